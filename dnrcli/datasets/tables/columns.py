"""What the columns of users' tables are called, and the options that name others."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from dnrcli.errors import InputError, UsageError

_ARTICLE = "news_id article_id click_article_id item_id content_id doc_id document_id story_id post_id iid nid"
_COOKIES = "cookie_id user_pseudo_id anonymous_id domain_userid"
# Each of our columns with the headers that mean it. Where a table has several, the first listed is read.
NEWS_HEADERS = {
    "news_id": f"{_ARTICLE} id guid",
    "title": "title headline title.rendered post_title",
    "category": "category category_name section category_id category1",
    "subcategory": "subcategory subsection",
    "abstract": "abstract summary description short_description subtitle teaser excerpt excerpt.rendered post_excerpt",
    "body": "body content text full_text content.rendered post_content",
    "tags": "tags keywords topics",
    "images": "images image",
    "url": "url link permalink canonical_url",
    "time": "time timestamp published_at published_time publish_time published pub_date datetime created_at "
    "created_at_ts date_gmt post_date_gmt",
    "date": "date publish_date published_date post_date",
    "eligible": "eligible",
}
LOG_HEADERS = {
    "user_id": f"user_id reader_id visitor_id uid user reader user_pseudo_id client_id customer_id {_COOKIES}",
    "cookie_id": f"{_COOKIES} visitor_id client_id device_id browser_id",
    "news_id": f"{_ARTICLE} item article",
    "time": "time timestamp click_timestamp event_timestamp click_time event_time impression_time clicked_at "
    "datetime ts "
    "created_at",
    "date": "date event_date day",
    "label": "label clicked click is_click is_clicked clicks article_ids_clicked",
    "event": "event event_name event_type action interaction interaction_type behavior behaviour event_action "
    "action_type behavior_type feedback_type hit_type type kind activity",
    "impression_id": "impression_id list_id request_id slate_id",
    "candidates": "candidates article_ids_inview inview slate impressions shown items",
    "history": "history",
    "device": "device device_type device_category",
    "reading": "reading",
    "title": "title headline",
}
# What else a log may say of its articles. These need --column, because a log's `category` or `url` may be the event's.
DESCRIBING = {
    "category": "category1",
    "subcategory": "",
    "abstract": "",
    "body": "",
    "tags": "",
    "url": "",
    "published": "",
}
LOOSE_LISTS = {"impressions", "shown", "items"}  # beside a column of articles, these may be counts
_WORDPRESS_HEADERS = {"status": "post_status status", "post_type": "post_type type", "password": "post_password"}
_WORDPRESS_SIGNS = {"titlerendered", "posttitle", "poststatus", "posttype"}
_OURS = list(NEWS_HEADERS | LOG_HEADERS | DESCRIBING)


class NoSuchColumn(InputError):
    """The file is not the table that it was taken for."""


@lru_cache(4096)
def key(header: str) -> str:
    """A header without case, spaces, punctuation, or the type that RecBole writes after it."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?\s*$", "", header.lower()))


@lru_cache(256)
def keys_of(*headers: str) -> frozenset[str]:
    """The keys of names that are separated by spaces."""
    return frozenset(key(header) for names in headers for header in names.split())


def is_wordpress(keys: Iterable[str]) -> bool:
    return not _WORDPRESS_SIGNS.isdisjoint(keys)


_KNOWN = keys_of(*NEWS_HEADERS.values(), *LOG_HEADERS.values())
_TELLING = keys_of(_ARTICLE, NEWS_HEADERS["title"], LOG_HEADERS["user_id"])


@dataclass
class ColumnRules:
    """`--column` and `--click-when`, and which of them some table has answered to."""

    mapped: list[tuple[str, str]] = field(default_factory=list)  # ours, theirs
    click_values: list[str] = field(default_factory=list)  # of the column that is mapped to `event`
    _used: set[str] = field(default_factory=set)
    _headers: dict[str, None] = field(default_factory=dict)  # of all tables so far

    @classmethod
    def parse(cls, columns: Sequence[str] = (), click_when: Sequence[str] = ()) -> "ColumnRules":
        rules = cls()
        for text in columns:
            ours, theirs = _pair(text, "--column takes OURS=THEIRS")
            name = next((name for name in _OURS if key(name) == key(ours)), None)
            if name is None:
                raise UsageError(f"--column cannot map {ours!r}. Our name comes first, one of: {', '.join(_OURS)}.")
            rules.mapped.append((name, theirs))
        conditions = [_pair(text, "--click-when takes COLUMN=VALUE") for text in click_when]
        if len({key(column) for column, _ in conditions}) > 1:
            raise UsageError("--click-when can be repeated for more values, but of one column.")
        rules.mapped += [("event", column) for column, _ in conditions[:1]]
        rules.click_values = [value.lower() for _, value in conditions]
        return rules

    def given(self, name: str) -> list[str]:
        """The headers that the options give for one of our columns."""
        return [theirs for ours, theirs in self.mapped if ours == name]

    def names(self, header: str) -> bool:
        """Whether an option names this column, in full or by its last part."""
        return any(key(theirs) in (key(header), _last_key(header)) for _, theirs in self.mapped)

    def has(self, name: str, header: Iterable[str]) -> bool:
        """Whether a log with this header would have one of our columns."""
        wanted = keys_of(LOG_HEADERS[name]).union(map(key, self.given(name)))
        return not wanted.isdisjoint(map(key, header))

    def recognised(self, header: Sequence[str]) -> int:
        return sum(key(cell) in _KNOWN or self.names(cell) for cell in header)

    def is_header(self, cells: Sequence[str]) -> bool:
        return any(key(cell) in _TELLING or self.names(cell) for cell in cells)

    def tells_clicks(self, header: str) -> bool:
        """Whether this is the column of `--click-when`."""
        return bool(self.click_values) and key(self.mapped[-1][1]) in (key(header), _last_key(header))

    def places(self, file: object, header: Sequence[str], news_by_name: bool) -> dict[str, int]:
        """The place of each of our columns.

        A table with readers is a log, unless it is named as news and has titles.
        """
        found = self._match(file, header, LOG_HEADERS)
        if "user_id" in found and not (news_by_name and "title" in found):
            found = self._settle_log(header, found) | self._match(file, header, DESCRIBING)
        else:
            found = self._match(file, header, NEWS_HEADERS)
            if is_wordpress(map(key, header)):
                found |= self._match(file, header, _WORDPRESS_HEADERS)
        self._headers.update(dict.fromkeys(header))
        for place in found.values():
            self._used |= {key(header[place]), _last_key(header[place])}
        return found

    def _settle_log(self, header: Sequence[str], found: dict[str, int]) -> dict[str, int]:
        """The choices that depend on the other columns."""
        found = dict(found)
        if found.get("cookie_id") == found["user_id"]:
            del found["cookie_id"]
        if "candidates" not in found:
            return found
        lists = header[found["candidates"]]
        loose = key(lists) in LOOSE_LISTS and not self.given("candidates")
        if loose and "news_id" in found and ("label" in found or "event" not in found):
            del found["candidates"]
        elif "label" not in found:
            for place, cell in enumerate(header):
                if cell.startswith(f"{lists}.") and _last_key(cell) in keys_of(LOG_HEADERS["label"]):
                    found.setdefault("label", place)
        return found

    def _match(self, file: object, header: Sequence[str], vocabulary: dict[str, str]) -> dict[str, int]:
        keys = [key(cell) for cell in header]
        taken = {key(theirs) for ours, theirs in self.mapped if ours in vocabulary}
        found = {}
        for name, synonyms in vocabulary.items():
            given = [_full_key(file, header, name, theirs) for theirs in self.given(name)]
            usual = [synonym for synonym in map(key, synonyms.split()) if synonym not in taken or synonym == key(name)]
            chosen = next((option for option in (*given, *usual) if option in keys), None)
            if chosen is not None and keys.count(chosen) > 1:
                raise InputError(f"{file} has two columns named {name}. Remove or rename one.")
            if chosen is not None:
                found[name] = keys.index(chosen)
        return found

    def check_used(self) -> None:
        """Refuse an option that none of the tables read so far has answered to."""
        for _, theirs in self.mapped:
            if key(theirs) not in self._used:
                columns = listed(list(self._headers))
                raise InputError(f"No table has a column {theirs!r} to read. Their columns are: {columns}.")


def _last_key(header: str) -> str:
    return key(header.rpartition(".")[2])


def _full_key(file: object, header: Sequence[str], name: str, theirs: str) -> str:
    """`page_location` means `event_params.page_location`, if no other column ends so."""
    if key(theirs) in map(key, header):
        return key(theirs)
    inner = [cell for cell in header if _last_key(cell) == key(theirs)]
    if len(inner) > 1:
        raise InputError(f"{file} has several {theirs}: {listed(inner)}. Name one, as in --column {name}={inner[0]}.")
    return key(inner[0] if inner else theirs)


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = [name.strip()[:40] for name in dict.fromkeys(names) if name.strip()]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def _pair(text: str, usage: str) -> tuple[str, str]:
    first, _, second = (part.strip() for part in text.partition("="))
    if not first or not second:
        raise UsageError(f"{usage}, not {text!r}.")
    return first, second
