import inspect

import pytest
from typer.testing import CliRunner

from dnrcli.cli.app import app


@pytest.mark.parametrize("width", [60, 80, 110])
def test_help_groups_the_commands_by_user_and_cuts_nothing_off(width):
    text = CliRunner().invoke(app, ["--help"], prog_name="dnr", terminal_width=width).stdout
    assert max(len(line) for line in text.splitlines()) <= width
    words = " ".join(text.split())
    for command in app.registered_commands:
        assert f"{command.name} {inspect.getdoc(command.callback)}" in words
    for heading in ("researchers: build-dataset", "analysts: subscribe", "publishers: lists", "everyone: info"):
        assert f"For {heading}" in words
