"""Generates docs/commands.md: python -m tests.support.reference_page"""

from dataclasses import fields
from pathlib import Path

from typer.testing import CliRunner

from dnrcli.cli.app import app
from dnrcli.models import registry
from dnrcli.models.neural.network import NetworkSettings
from dnrcli.tags.graph import GraphSettings
from dnrcli.tags.tagger import TagSettings

PAGE = Path(__file__).parents[2] / "docs/commands.md"
INTRODUCTION = """\
# Commands and settings

Generated from `--help` and the settings' definitions by `python -m tests.support.reference_page`.

A step that writes an artifact prints its path, and nothing else, on stdout. A step whose input is left out reads that
path from stdin. Progress and errors go to stderr. The exit status is 0, 1 for bad input, 2 for bad usage and 130 for
an interrupt.
"""


def settings_table(title, settings, shared=None):
    """The settings, without those that are as in `shared`."""
    rows = []
    for setting in fields(settings):
        value = getattr(settings, setting.name)
        if hasattr(shared, setting.name) and getattr(shared, setting.name) == value:
            continue
        default = "auto" if value is None else str(value).lower()
        rows.append(f"| `{setting.name}` | {default} | {setting.metadata['meaning']} |")
    if not rows:
        return ""
    return "\n".join([f"### {title}\n", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def help_block(*arguments):
    text = CliRunner().invoke(app, [*arguments, "--help"], prog_name="dnr", terminal_width=110).stdout
    return f"```text\n{text}```\n"


def page():
    parts = [INTRODUCTION, help_block()]
    for command in app.registered_commands:
        parts.append(f"## {command.name}\n\n{help_block(command.name)}")
    parts.append("## Settings\n\nGive them with `--set KEY=VALUE`. `dnr` also takes `preset=paper`.\n")
    parts += [settings_table("refactor-tags", TagSettings()), settings_table("tag-graph", GraphSettings())]
    parts.append(settings_table("Every neural model", NetworkSettings()))
    for name in registry.MODELS:
        model = registry.create(name)
        parts.append(settings_table(name, model.settings, NetworkSettings() if model.distributed else None))
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
