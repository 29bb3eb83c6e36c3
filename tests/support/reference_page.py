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
    rows = [
        f"| `{item.name}` | {'auto' if value is None else str(value).lower()} | {item.metadata['meaning']} |"
        for item in fields(settings)
        if (value := getattr(settings, item.name)) != getattr(shared, item.name, ...)
    ]
    return "\n".join([f"### {title}\n", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""]) if rows else ""


def page():
    parts = [INTRODUCTION]
    for name in (command.callback.__name__.replace("_", "-") for command in app.registered_commands):
        text = CliRunner().invoke(app, [name, "--help"], prog_name="dnr", terminal_width=110).stdout
        parts.append(f"## {name}\n\n```text\n{text}```\n")
    parts.append("## Settings\n\nGive them with `--set KEY=VALUE`. `dnr` also takes `preset=paper`.\n")
    parts += [settings_table("refactor-tags", TagSettings()), settings_table("tag-graph", GraphSettings())]
    parts.append(settings_table("Every neural model", NetworkSettings()))
    for name in registry.MODELS:
        model = registry.create(name)
        parts.append(settings_table(name, model.settings, NetworkSettings() if model.distributed else None))
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
