from pathlib import Path
from typing import Annotated

from typer import Argument

from dnrcli import progress
from dnrcli.cli.options import given_or_piped


def fetch(
    profile: Annotated[Path | None, Argument(metavar="PROFILE", help="Read from stdin if left out.")] = None,
) -> None:
    """Fetch a profile's feeds into its archive."""
    profile = given_or_piped(profile, "PROFILE")
    from dnrcli.briefing import fetch as workflow

    progress.note(workflow.fetch(profile).summary)
    print(profile)  # so that the next command in a pipe can read the path
