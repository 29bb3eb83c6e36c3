"""The feeds that a profile follows, and the health of each."""

import json
import re
import sqlite3
from dataclasses import dataclass, field

from dnrcli.briefing import local_time
from dnrcli.briefing.archive.database import Database
from dnrcli.briefing.feeds.names import distinct_names
from dnrcli.core.ages import DAY

WEB_ADDRESS = re.compile(r"(?i)https?://[^\s/]")  # the scheme and the host's first character, as in "https://a"

_JSON_COLUMNS = ("held", "covered")
# `Feed.title` in SQL: the reader's own title for the feed, or else the one that came with the feed.
_TITLE = "iif(own_title != '', own_title, given_title)"
_QUIET_DAYS = 30  # a feed without a new article for so long is called quiet


@dataclass(frozen=True)
class Subscription:
    source: str  # a web address, or the path of a file or folder
    title: str = ""
    folder: str = ""  # the group in which the reader keeps the feed, as in OPML; it is not a folder on disk


@dataclass
class Feed:
    """A subscription, and what is known of it. It is a row of the table `feeds`; times are Unix seconds."""

    num: int
    source: str  # as subscribed: an address, a file or a folder
    address: str  # where it is now, after discovery and permanent redirects
    own_title: str = ""  # the title that the reader gave the feed
    folder: str = ""  # as in Subscription
    given_title: str = ""  # the title that the feed gives itself
    etag: str = ""
    last_modified: str = ""
    tried: int | None = None  # the time of the last attempt
    succeeded: int | None = None  # the time of the last attempt that worked
    grew: int | None = None  # the time of the last attempt that brought a new article
    failures: int = 0  # how many attempts in a row have failed
    error: str = ""  # of the last attempt
    not_before: int = 0  # the time until which its host asked to be left alone
    gone: bool = False  # whether the server answered "410 Gone"
    held: list[int] = field(default_factory=list)  # the numbers of the articles that it held when it was last read
    # This is empty unless the feed was migrated from a profile in an old format. It then has hashes of the items that
    # the old profile's reading lists had considered, so that those do not count as new.
    covered: list[str] = field(default_factory=list)
    name: str = ""  # for messages: its address without passwords or tokens, made unique; it is not stored

    @property
    def title(self) -> str:
        return self.own_title or self.given_title

    @property
    def on_the_web(self) -> bool:
        return WEB_ADDRESS.match(self.address) is not None

    @property
    def cause(self) -> str:
        """The error message without the feed's name. For example, `NAME is empty` becomes `it is empty`."""
        return self.error.removeprefix(f"{self.name}: ").replace(f"{self.name} ", "it ", 1)

    @property
    def health(self) -> str:
        if self.gone:
            return "gone"
        if self.error:
            return "failing"
        if self.succeeded is None:
            return "not fetched yet"
        if (self.grew or 0) < local_time.now() - _QUIET_DAYS * DAY:
            return "quiet"
        return "ok"


class Feeds:
    def __init__(self, database: Database) -> None:
        self.database = database

    def all(self) -> list[Feed]:
        rows = self.database.execute("SELECT * FROM feeds ORDER BY num")
        feeds = [_feed(row) for row in rows]
        names = distinct_names({feed.num: feed.address for feed in feeds})
        for feed in feeds:
            feed.name = names[feed.num]
        return feeds

    def label(self, feed: Feed) -> str:
        """The feed's title, or its `name` if it has no title or another feed has the same title."""
        namesakes = self.database.value(
            f"SELECT count(*) FROM feeds WHERE {_TITLE} = ? AND num != ?", feed.title, feed.num
        )
        return feed.title if feed.title and not namesakes else feed.name

    def errors(self) -> list[str]:
        return self.database.column("SELECT error FROM feeds WHERE error != '' ORDER BY num")

    def count(self) -> int:
        return self.database.value("SELECT count(*) FROM feeds")

    def last_tried(self) -> int:
        """When the feeds were last fetched. It is 0 if any feed has never been tried, so that a fetch is then due."""
        # `count(tried)` skips NULL. Without any feeds, `max` gives NULL.
        return self.database.value("SELECT iif(count(tried) = count(*), max(tried), 0) FROM feeds") or 0

    def follow(self, subscription: Subscription) -> int:
        """Add the feed, and give its number. If it is followed already, only its `gone` flag is cleared."""
        source = subscription.source
        num = self.database.value("SELECT num FROM feeds WHERE ? IN (source, address)", source)
        if num is None:
            row = {"source": source, "address": source, "own_title": subscription.title, "folder": subscription.folder}
            return self.database.insert("feeds", row)
        self.database.execute("UPDATE feeds SET gone = 0 WHERE num = ? AND gone", [num])
        return num

    def remove(self, feed: Feed) -> None:
        """The feed's articles stay in the archive."""
        self.database.execute("DELETE FROM feeds WHERE num = ?", [feed.num])

    def save(self, feed: Feed) -> None:
        columns = vars(feed) | {name: json.dumps(getattr(feed, name)) for name in _JSON_COLUMNS}
        del columns["name"]
        self.database.update("feeds", feed.num, columns)


def _feed(row: sqlite3.Row) -> Feed:
    columns = dict(row) | {name: json.loads(row[name]) for name in _JSON_COLUMNS}
    return Feed(**columns)
