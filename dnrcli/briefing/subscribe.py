"""The feeds that a profile follows. A profile is one reader's file: `path` names it, and an `Archive` is it when open.

A feed's `source` is what the reader subscribed to. Its `address` is where it is now, after any redirects.
Its `name` is that address without secret keys, and is what messages show.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dnrcli import limits, progress
from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive, open_archive
from dnrcli.briefing.archive.feeds import WEB_ADDRESS, Feed, Subscription
from dnrcli.briefing.feeds.names import without_secrets
from dnrcli.briefing.feeds.opml import read_feed_list, write_opml
from dnrcli.datasets.files import InputFile
from dnrcli.errors import InputError

# Some sites and feed readers write an address as feed://a.example/rss or as feed:https://a.example/rss.
_FEED_SCHEME = re.compile(r"(?i)^feed:(?://|(?P<web_scheme>https?://))")


def subscribe(path: Path, sources: Sequence[str]) -> int:
    """A source is a URL, a file or folder, or a list of URLs. Nothing is fetched yet. Gives the number of feeds."""
    subscriptions = [subscription for source in sources for subscription in _expanded(source)]
    with open_archive(path, create=True) as archive, archive.transaction():
        for subscription in subscriptions:
            archive.feeds.follow(subscription)
        return archive.feeds.count()


def unsubscribe(path: Path, sources: Sequence[str]) -> int:
    """A source may also be a feed's number or name in `--list`. Gives the number of feeds that are left."""
    with open_archive(path) as archive, archive.transaction():
        feeds = archive.feeds.all()
        for source in sources:
            named = [feed for feed in feeds if source in (feed.source, feed.address, feed.name, str(feed.num))]
            if not named:  # the source may be a file that lists feeds, or another spelling of an address
                listed = {subscription.source for subscription in _expanded(source, must_exist=False)}
                named = [feed for feed in feeds if feed.source in listed or feed.address in listed]
            if not named:
                advice = f"`dnr subscribe {path} --list` shows what it follows."
                raise InputError(f"{path} does not follow {without_secrets(source)}. {advice}")
            for feed in named:
                remove(archive, feed)
        return archive.feeds.count()


def remove(archive: Archive, feed: Feed) -> None:
    """Stop following the feed. Its articles stay, but today's reading list (the edition) no longer shows its error."""
    archive.feeds.remove(feed)
    edition = archive.editions.get(local_time.today())
    if edition:
        archive.editions.set_problems(edition.day, [problem for problem in edition.problems if problem != feed.error])


def _expanded(source: str, must_exist: bool = True) -> list[Subscription]:
    """The feeds that a source stands for: those that it lists, if it is a list of feeds, or else itself."""
    if "://" in source:
        return [Subscription(web_address(source))]
    file = Path(source).expanduser()
    if must_exist and not file.exists():
        raise InputError(f"{source} does not exist. An address starts with https://.")
    if file.is_file():
        data = InputFile.on_disk(file).read(limits.FEED_BYTES)
        listed = feeds_listed_in(source, data)
        if listed is not None:
            return listed
    if must_exist and file.is_dir():
        _refuse_only_subfolders(file)
    return [Subscription(str(file.absolute()))]


def _refuse_only_subfolders(folder: Path) -> None:
    """An empty folder is fine, because feeds may be saved into it later."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if entries and all(path.is_dir() for path in entries):
        raise InputError(f"{folder} has only folders, and those are not read. Name one of them, such as {entries[0]}.")


def web_address(address: str) -> str:
    """The address with the scheme http or https. The scheme is put in lower case, and `feed:` is replaced."""
    address = address.strip().rstrip(",;")  # an address that was copied from a list may end with its separator
    address = _FEED_SCHEME.sub(lambda found: found["web_scheme"] or "https://", address)
    if not WEB_ADDRESS.match(address):
        raise InputError(f"{without_secrets(address)} cannot be fetched. Only http and https addresses can.")
    scheme, _, rest = address.partition("://")
    return f"{scheme.lower()}://{rest}"


def feeds_listed_in(name: str, data: bytes) -> list[Subscription] | None:
    """The feeds that a file such as OPML lists, or None if it is not a list of feeds.

    Only web addresses count, because a list from someone else must not make dnr read files on this machine.
    """
    if not data.strip():
        raise InputError(f"{name} is empty.")
    listed = read_feed_list(name, data)
    if listed is None:
        return None
    on_the_web = [entry for entry in listed if WEB_ADDRESS.match(entry.source) or _FEED_SCHEME.match(entry.source)]
    if not on_the_web:
        raise InputError(f"{name} lists no feed with an http or https address.")
    left_out = len(listed) - len(on_the_web)
    if left_out:
        progress.note(f"{left_out:,} entries of {name} have no http or https address, and were left out.")
    return [replace(entry, source=web_address(entry.source)) for entry in on_the_web]


def exported(archive: Archive) -> str:
    """The feeds as OPML. The addresses are whole, so they include the secret keys of private feeds."""
    feeds = archive.feeds.all()
    on_disk = sum(not feed.on_the_web for feed in feeds)
    if on_disk:
        progress.note(f"{on_disk:,} subscriptions are files or folders, which OPML cannot hold.")
    return write_opml(Subscription(feed.address, feed.title, feed.folder) for feed in feeds if feed.on_the_web)


def health_of(feed: Feed) -> dict[str, Any]:
    """A row of `subscribe --list`."""
    times = {"last_tried": feed.tried, "last_read": feed.succeeded, "last_new_article": feed.grew}
    return {
        "number": feed.num,
        "title": feed.title,
        "folder": feed.folder,
        "feed": feed.name,
        "health": feed.health,
        "articles": len(feed.held),  # how many the feed held when it was last read
        **{name: local_time.iso_text(time) if time else time for name, time in times.items()},
        "failures": feed.failures,
        "error": feed.error,
    }
