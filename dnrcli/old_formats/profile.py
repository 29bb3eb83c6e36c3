"""A reader's profile in formats 1 and 2: one JSON file. briefing/archive/migration.py fills an archive from it."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

from dnrcli.core.folding import fold
from dnrcli.errors import InputError
from dnrcli.store import artifacts
from dnrcli.store.files import beside

ListedItem = dict[str, Any]
"""An article of the last list, as `dnr recommend --format json` printed it."""

SHOWN_FIELDS = ("news_id", "title", "url", "abstract", "category", "subcategory")

_OPTION_TYPES = {"top": int, "since": int | float, "min_score": int | float, "encoder": str}
_KEY_CHARACTERS = 16  # how much of a hash `item_key` keeps
_FIRST_BYTES = 100  # a file without "{" in this many first bytes is no profile, and is not read further

_SCHEME_AND_WWW = re.compile(r"^https?://(www\.)?")  # such as "https://www."

# The tracking parameters of a link. Each pattern includes the "&" after the parameter, if there is one.
_TRACKING_NAME = r"(?:utm_\w+|at_\w+|fbclid|gclid|ocid|cmpid|traffic_source)"
_CAMPAIGN_PARAMETER = rf"{_TRACKING_NAME}=[^&#]*&?"  # such as "utm_source=mail&"
_RSS_PARAMETER = r"\b(?:mod|ref|source)=rss\w*&?"  # such as "ref=rss_world&"
_TRACKING_PARAMETER = re.compile(f"{_CAMPAIGN_PARAMETER}|{_RSS_PARAMETER}")


@dataclass
class JsonProfile:
    """The contents of the file. Format 1 had only the fields that have no default."""

    kind: str
    format: int
    interests: list[str]  # keywords
    # The articles that the reader was shown, by the short id that the reader types to like or skip an article.
    shown: dict[str, dict[str, Any]]  # each has SHOWN_FIELDS, `tags`, `day`, and in format 2 `keys` (see `item_key`)
    verdicts: dict[str, bool]  # by short id: True if liked and False if skipped, the oldest first
    known: list[str] = field(default_factory=list)  # the short ids that were marked "knew this"
    named_topics: dict[str, list[str]] = field(default_factory=dict)
    exclusions: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    subscriptions: list[str] = field(default_factory=list)
    # For each feed, the `item_key` of each of its items that the last list considered, whether or not it was shown.
    covered: dict[str, list[str]] = field(default_factory=dict)
    last: dict[str, Any] | None = None  # the last reading list that was made

    def is_whole(self) -> bool:
        """Whether the fields have the right types. A missing or malformed value may raise an error instead."""
        lists_of_text = [self.interests, self.known, self.exclusions, self.subscriptions]
        lists_of_text += [*self.named_topics.values(), *self.covered.values()]
        for item in self.shown.values():
            date.fromisoformat(item["day"])  # only a check: it raises ValueError
            lists_of_text += [item["tags"], [item[name] for name in SHOWN_FIELDS]]
        for item in self.listed_items():
            lists_of_text.append([item[name] for name in ("id", "news_id", "title", "url", "feed")])
        if not all(_is_list_of_text(value) for value in lists_of_text):
            return False
        if not all(isinstance(value, _OPTION_TYPES[name]) for name, value in self.options.items()):
            return False
        marked_ids = {*self.verdicts, *self.known}  # the reader can only have marked an article that was shown
        return marked_ids.issubset(self.shown.keys())

    def listed_stories(self) -> Iterator[tuple[ListedItem, bool]]:
        """Each story of the last list, and whether it was shown. A story that was not shown was kept in reserve."""
        if self.last is None:
            return
        for section in self.last["sections"]:
            yield from ((story, True) for story in section["items"])
            yield from ((story, False) for story in section["next_items"])

    def listed_items(self) -> list[ListedItem]:
        """The lead article of each story of the last list, and the story's other articles."""
        items: list[ListedItem] = []
        for story, _was_shown in self.listed_stories():
            items.append(story)  # a story is stored as its lead article, with the others under "also"
            items.extend(story["also"])
        return items


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(text, str) for text in value)


def read_json_profile(path: Path) -> JsonProfile:
    try:
        with path.open("rb") as file:
            beginning = file.peek(1)[:_FIRST_BYTES]  # `peek` returns a whole buffer, and does not move on
            stored = json.load(file) if b"{" in beginning else {}
        if stored["kind"] == "profile":
            artifacts.check_format(path, stored["format"])  # refuses a format that this dnr cannot read
            profile = JsonProfile(**stored)
            if profile.is_whole():
                return profile
    except (ValueError, KeyError, TypeError, AttributeError, IsADirectoryError):
        pass  # every kind of damage gets the one message below
    raise InputError(f"{path} is not a dnr profile, or is damaged. It was left alone.")


def cached_articles_file(profile: Path) -> Path:
    """The articles that were fetched for the last list, as a news table with `id` and `feed`. It may be missing."""
    return beside(profile.resolve(), "cache") / "articles.parquet"


def item_key(*, url: str, feed: str, guid: str, title: str, abstract: str, time: datetime | None) -> str:
    """Format 2's key for a feed item: a hash of its link, or else of its guid, or else of its text and UTC time."""
    without_scheme = _SCHEME_AND_WWW.sub("", url.strip())
    page, _, query = without_scheme.partition("?")
    query_without_tracking = _TRACKING_PARAMETER.sub("", query)
    link = f"{page.rstrip('/')}?{query_without_tracking}".rstrip("?&")
    has_path_or_query = "/" in link or "?" in link  # a bare host name does not identify an item
    if has_path_or_query:
        name = link
    elif guid:
        name = f"{feed}\n{guid}"
    else:
        name = fold(f"{title}\n{abstract}")  # normalises the text, such as its letter case
        if time is not None:
            name += f"\n{time:%Y-%m-%d %H:%M:%S}"
    return hashlib.sha256(name.encode()).hexdigest()[:_KEY_CHARACTERS]
