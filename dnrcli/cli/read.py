import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli import progress
from dnrcli.cli.options import given_or_piped


def read(
    profile: Annotated[
        Path | None, Argument(metavar="PROFILE", help="Made if it does not exist. Read from stdin if left out.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
) -> None:
    """Read the briefing on a private local page."""
    profile = given_or_piped(profile, "PROFILE")
    from dnrcli.briefing.page.server import ReadingPage

    with ReadingPage(profile, port) as page:
        print(page.url, flush=True)
        progress.note("The address is the key to your list, so keep it to yourself. Ctrl-C stops.")
        if browser and sys.stdout.isatty():
            page.open_in_browser()
        page.serve_forever()
