"""What the columns of users' tables are called, and the options that name others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from dnrcli.errors import InputError, UsageError

_ARTICLE = "news_id article_id click_article_id item_id content_id doc_id document_id story_id post_id iid nid"
# Each of our columns with the headers that mean it. Where a table has several, the first listed is read.
NEWS_HEADERS = {
    "news_id": f"{_ARTICLE} id guid",
    "title": "title headline",
    "category": "category category_name section category_id",
    "subcategory": "subcategory subsection",
    "abstract": "abstract summary description short_description subtitle teaser excerpt",
    "body": "body content text full_text",
    "tags": "tags keywords topics",
    "images": "images image",
    "url": "url link",
    "time": "time timestamp published_at published_time publish_time published pub_date datetime created_at "
    "created_at_ts",
    "date": "date publish_date published_date",
    "eligible": "eligible",
}
LOG_HEADERS = {
    "user_id": "user_id reader_id visitor_id uid user reader user_pseudo_id client_id customer_id",
    "news_id": f"{_ARTICLE} item article",
    "time": "time timestamp click_timestamp event_timestamp click_time event_time impression_time clicked_at "
    "datetime ts "
    "created_at",
    "date": "date event_date day",
    "label": "label clicked click is_click is_clicked clicks article_ids_clicked",
    "event": "event event_name event_type action interaction interaction_type behavior behaviour type",
    "impression_id": "impression_id list_id request_id slate_id",
    "candidates": "candidates article_ids_inview inview slate impressions shown",
    "history": "history",
    "device": "device device_type device_category",
    "reading": "reading",
    "title": "title headline",
}
_LISTS_ONLY_ALONE = {"impressions", "shown"}  # beside a column of articles, these are counts
_OURS = [name for name in NEWS_HEADERS | LOG_HEADERS if name != "eligible"]


@lru_cache(4096)
def key(header: str) -> str:
    """A header without case, spaces, punctuation, or the type that RecBole writes after it."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?\s*$", "", header.lower()))


_KNOWN = {key(header) for headers in (*NEWS_HEADERS.values(), *LOG_HEADERS.values()) for header in headers.split()}
_TELLING = {key(header) for header in f"{_ARTICLE} {NEWS_HEADERS['title']} {LOG_HEADERS['user_id']}".split()}


@dataclass
class ColumnRules:
    """`--column` and `--click-when`, and which of them some table has answered to."""

    mapped: list[tuple[str, str]] = field(default_factory=list)  # ours, theirs
    click_values: list[str] = field(default_factory=list)  # of the column that is mapped to `event`
    _used: set[str] = field(default_factory=set)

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

    def recognised(self, header: Sequence[str]) -> int:
        return sum(key(cell) in _KNOWN or key(cell) in self._their_keys() for cell in header)

    def is_header(self, cells: Sequence[str]) -> bool:
        return any(key(cell) in _TELLING or key(cell) in self._their_keys() for cell in cells)

    def tells_clicks(self, header: str) -> bool:
        """Whether this is the column of `--click-when`."""
        return bool(self.click_values) and key(header) == key(self.mapped[-1][1])

    def _their_keys(self) -> set[str]:
        return {key(theirs) for _, theirs in self.mapped}

    def places(self, file: object, header: Sequence[str], news_by_name: bool) -> dict[str, int]:
        """The place of each of our columns.

        A table with readers is a log, unless it is named as news and has titles.
        """
        found = self._match(file, header, LOG_HEADERS)
        if "user_id" not in found or (news_by_name and "title" in found):
            found = self._match(file, header, NEWS_HEADERS)
        elif "news_id" in found and "candidates" in found and key(header[found["candidates"]]) in _LISTS_ONLY_ALONE:
            del found["candidates"]
        self._used |= {key(header[place]) for place in found.values()}
        return found

    def _match(self, file: object, header: Sequence[str], vocabulary: dict[str, str]) -> dict[str, int]:
        keys = [key(cell) for cell in header]
        taken = {key(theirs) for ours, theirs in self.mapped if ours in vocabulary}
        found = {}
        for name, synonyms in vocabulary.items():
            given = [key(theirs) for ours, theirs in self.mapped if ours == name]
            usual = [synonym for synonym in map(key, synonyms.split()) if synonym not in taken - {key(name)}]
            chosen = next((option for option in (*given, *usual) if option in keys), None)
            if chosen is not None and keys.count(chosen) > 1:
                raise InputError(f"{file} has two columns named {name}. Remove or rename one.")
            if chosen is not None:
                found[name] = keys.index(chosen)
        return found

    def check_used(self, headers: Sequence[str]) -> None:
        for _, theirs in self.mapped:
            if key(theirs) not in self._used:
                raise InputError(f"No table has a column {theirs!r} to read. Their columns are: {listed(headers)}.")


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = [name.strip()[:40] for name in dict.fromkeys(names) if name.strip()]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def _pair(text: str, usage: str) -> tuple[str, str]:
    first, _, second = (part.strip() for part in text.partition("="))
    if not first or not second:
        raise UsageError(f"{usage}, not {text!r}.")
    return first, second
