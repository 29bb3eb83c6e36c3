from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli import progress
from dnrcli.cli.console import show
from dnrcli.cli.options import Format
from dnrcli.errors import UsageError
from dnrcli.reports.table import Table


def subscribe(
    profile: Annotated[Path, Argument(metavar="PROFILE", help="Made if it does not exist.")],
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE...]", help="Feeds or their sites; files and folders; OPML, or a file of addresses."),
    ] = None,
    remove: Annotated[
        bool, Option("--remove", help="Stop following them. A feed's number in --list also works.")
    ] = False,
    listing: Annotated[bool, Option("--list", help="Print the feeds, with the health of each.")] = False,
    export: Annotated[bool, Option("--export", help="Print the feeds as OPML.")] = False,
    style: Format = "table",
) -> None:
    """Follow feeds, list them, or export them."""
    actions = [bool(sources), listing, export]
    has_nothing_to_remove = remove and not sources
    if actions.count(True) != 1 or has_nothing_to_remove:
        raise UsageError(
            "Give either feeds, --list or --export. To stop following feeds, give them with --remove. "
            "--export prints to stdout."
        )
    from dnrcli.briefing import subscribe as workflow
    from dnrcli.briefing.archive import open_archive

    if sources:
        count = workflow.unsubscribe(profile, sources) if remove else workflow.subscribe(profile, sources)
        progress.note(f"Subscriptions: {count:,}")
        print(profile)  # the path goes to stdout, so that it can be piped to the next command
    elif export:
        with open_archive(profile) as archive:
            print(workflow.exported(archive), end="")
    else:
        _show_feeds(profile, style)


def _show_feeds(profile: Path, style: str) -> None:
    from dnrcli.briefing.archive import open_archive
    from dnrcli.briefing.local_time import local_text
    from dnrcli.briefing.subscribe import health_of

    with open_archive(profile) as archive:
        feeds = archive.feeds.all()
    rows = [
        [
            str(feed.num),
            f"{feed.title}\n{feed.name}".strip(),  # the name is the feed's address or path
            f"{feed.health}\n{feed.cause}".strip(),  # the cause says why the feed fails, if it does
            local_text(feed.succeeded) if feed.succeeded else "never",  # the time of the last successful fetch
            f"{len(feed.held):,}",  # the articles that the feed had when it was last read
        ]
        for feed in feeds
    ]
    table = Table(["number", "feed", "health", "last read", "articles"], rows, text_column_count=4)
    # `records` is the same information for the formats that programs read, such as JSON.
    show(style, [table], title="Feeds", records=[health_of(feed) for feed in feeds])
