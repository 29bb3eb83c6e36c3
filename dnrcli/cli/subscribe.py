from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli import progress


def subscribe(
    profile: Annotated[Path, Argument(metavar="PROFILE", help="Made if it does not exist.")],
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Feed URLs, files, folders or OPML.")],
    remove: Annotated[bool, Option("--remove", help="Stop following them.")] = False,
) -> None:
    """Follow feeds, so that `recommend` fetches them."""
    from dnrcli.briefing import subscribe as workflow

    progress.note(f"Subscriptions: {len(workflow.subscribe(profile, sources, remove).subscriptions):,}")
    print(profile)
