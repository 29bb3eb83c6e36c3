"""One article of a feed or a table."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Verdict = Literal["liked", "skipped", "knew"]

_SITE = re.compile(r"(?i)https?://(?:www\.)?([^/:?#]+)")


class Version(NamedTuple):
    """What an article said before its feed edited it."""

    title: str
    abstract: str


@dataclass(slots=True)
class Article:
    title: str
    url: str = ""
    news_id: str = ""  # the feed's guid, or the table's id
    abstract: str = ""
    body: str = ""
    time: int | None = None  # of publication
    feed: str = ""  # the feed's title, or the outlet that an aggregator names
    outlet: str = ""  # only if the item names one
    category: str = ""
    subcategory: str = ""
    tags: list[str] = field(default_factory=list)
    entities: list[dict[str, Any]] = field(default_factory=list)

    # The archive fills in the rest.
    num: int = 0  # its row there
    id: str = ""  # the short id that users type
    other_text: str = ""  # what other feeds say of it in other words
    fetched: int = 0  # when it first came
    versions: list[Version] = field(default_factory=list)  # before its feed edited it, the oldest first
    shown_on: str | None = None  # the day of the last list that showed it
    title_tags: list[str] | None = None  # the tags that a verdict on it teaches; None until a list has tagged it
    verdict: Verdict | None = None

    @property
    def earlier_title(self) -> str | None:
        """Its first headline, if that was another."""
        return next((version.title for version in self.versions if version.title != self.title), None)

    @property
    def texts(self) -> list[str]:
        """All that a search reads."""
        return [
            self.title,
            self.abstract,
            self.body,
            self.other_text,
            *self.tags,
            *(text for version in self.versions for text in version),
        ]

    @property
    def site(self) -> str:
        """The host of its link."""
        found = _SITE.match(self.url)
        return found[1].lower() if found else ""

    @property
    def publisher(self) -> str:
        """Several feeds of one paper have the same publisher."""
        return self.outlet or self.site or self.feed


def short_id(news_id: str, url: str, title: str) -> str:
    """Seven characters that stay the same from day to day. The first is a letter, so no spreadsheet sees a number."""
    link = re.sub(r"^https?://(www\.)?|[?&](utm_\w+|fbclid|gclid)=[^&#]*", "", url.strip()).rstrip("/")
    digest = hashlib.sha256(f"{link or news_id}\n{title}".encode()).digest()
    letter = chr(ord("g") + digest[0] % 20)  # g to z, which are no hexadecimal digits either
    rest = base64.b32encode(digest[1:6]).decode().lower()
    return letter + rest[:6]
