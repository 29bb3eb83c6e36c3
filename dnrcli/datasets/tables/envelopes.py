"""Finds the rows in a JSON value, which may be one row, a list of them, or an envelope round several lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dnrcli.datasets.tables.columns import LOG_HEADERS, NEWS_HEADERS, ColumnRules, key, keys_of
from dnrcli.datasets.tables.nested import DEPTH, Row, is_objects
from dnrcli.datasets.tables.words import EVENTS, LOG_FILE, NEWS_FILE, holds_word

_NOT_ARTICLES = (  # lists whose objects have ids and titles too
    r"(sections?|categories|tags|topics|authors|sources|feeds|menus?|pages|ads|drafts?|deleted|removed|trash|unpublished)"
)
_NAMING = keys_of(NEWS_HEADERS["news_id"], NEWS_HEADERS["title"])
_CANDIDATES = keys_of(LOG_HEADERS["candidates"])


@dataclass
class Contents:
    rows: list[Any]
    articles: list[Row] = field(default_factory=list)  # those beside a log
    unread: list[str] = field(default_factory=list)  # names of lists


@dataclass(frozen=True)
class _List:
    name: str
    objects: list[Row]
    is_table: bool


def contents(value: Any, rules: ColumnRules) -> Contents:
    if isinstance(value, dict):
        lists = list(_lists_in(value, rules, DEPTH, by_name=False))
    else:
        lists = _lists_in_each(value, rules, DEPTH) if is_objects(value) else []
    tables = [found for found in lists if found.is_table]
    if not tables:
        return Contents(value if isinstance(value, list) else [value])
    of_readers = [found for found in tables if rules.has("user_id", found.objects[0])]
    logs = [found for found in of_readers if _is_log(found, rules)]
    articles = _alike([found for found in tables if not any(found is log for log in logs)])
    if logs:
        articles = [found for found in articles if rules.has("title", found.objects[0])]
    read = {id(found) for found in (*logs, *articles)}
    unread = [found.name for found in lists if id(found) not in read]
    article_rows = [row for found in articles for row in found.objects]
    return Contents(_events(logs, rules), article_rows, unread) if logs else Contents(article_rows, [], unread)


def _lists_in(envelope: Row, rules: ColumnRules, depth: int, by_name: bool) -> Iterator[_List]:
    """A list is a table if its objects have more known keys than the envelope has.

    With `by_name` the envelope could well be a row itself, so a table must also be named like one.
    """
    for name, inner in envelope.items():
        if isinstance(inner, dict) and depth:
            yield from _lists_in(inner, rules, depth - 1, by_name)
        elif is_objects(inner):
            own = {name: value for name, value in envelope.items() if not isinstance(value, list | dict)}
            if _is_a_readers_log(name, inner[0], own, rules):
                yield _List(name, [own | row for row in inner], is_table=True)
            elif deeper := _lists_in_each(inner, rules, depth - 1):
                yield from deeper
            else:
                named = not by_name or holds_word(name, NEWS_FILE) or holds_word(name, LOG_FILE)
                yield _List(name, inner, is_table=named and _is_table(name, inner[0], own, rules))


def _lists_in_each(objects: list[Row], rules: ColumnRules, depth: int) -> list[_List]:
    """The lists inside objects that are envelopes themselves, such as a page's sections."""
    if depth <= 0:
        return []
    lists: list[_List] = []
    for envelope in objects:
        inside = list(_lists_in(envelope, rules, depth, by_name=True))
        if not any(found.is_table for found in inside) and [] not in envelope.values():
            return []
        lists += inside
    return lists if any(found.is_table for found in lists) else []


def _is_a_readers_log(name: str, first: Row, own: Row, rules: ColumnRules) -> bool:
    """As in `{"user_id": 7, "clicks": [{"news_id": 1, "time": ...}]}`."""
    if not rules.has("time", first) or not rules.has("user_id", own):
        return False
    if holds_word(name, LOG_FILE) or key(name) in EVENTS:
        return True
    return not rules.has("time", own) and not rules.has("title", first) and rules.has("news_id", first)


def _is_table(name: str, first: Row, own: Row, rules: ColumnRules) -> bool:
    if not rules.is_header(list(first)):
        return False
    if key(name) in _CANDIDATES and rules.has("user_id", own) and rules.has("time", own):
        return False
    return rules.recognised(list(first)) > rules.recognised(list(own))


def _is_log(found: _List, rules: ColumnRules) -> bool:
    first = found.objects[0]
    if holds_word(found.name, NEWS_FILE) and rules.has("title", first):
        return False
    return not holds_word(found.name, "(users|readers|visitors)") or rules.has("news_id", first)


def _alike(lists: list[_List]) -> list[_List]:
    """The longest list of articles, and those whose ids and titles have the same keys."""
    likely = [found for found in lists if not holds_word(found.name, _NOT_ARTICLES)]
    if not likely:
        return sorted(lists, key=lambda found: len(found.objects))[-1:]
    longest = max(likely, key=lambda found: len(found.objects))
    return [found for found in likely if _naming_keys(found.objects[0]) == _naming_keys(longest.objects[0])]


def _naming_keys(names: Iterable[str]) -> set[str]:
    return {name for name in names if key(name) in _NAMING}


def _events(logs: list[_List], rules: ColumnRules) -> list[Row]:
    """Where lists are named `clicks`, `impressions` or `shares`, the name is each row's kind of event."""
    names = {key(log.name) for log in logs}
    told = any(rules.has(column, log.objects[0]) for log in logs for column in ("event", "label"))
    if told or not names & EVENTS:
        return [row for log in logs for row in log.objects]
    return [{"event": log.name} | row for log in logs for row in log.objects]
