"""Finds the rows in a JSON value. It may be one row, a list of rows, or an envelope.

An envelope is an object that wraps lists of rows, as in `{"status": "ok", "data": {"articles": [...]}}`.
A list is judged by its name and by the keys of its first object. A *table* is a list of articles or of events, and a
*log* is a table of events. `key(name)` is a name in lower case, with only its letters and digits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dnrcli.datasets.tables.columns import LOG_HEADERS, NEWS_HEADERS, ColumnRules, key, keys_of
from dnrcli.datasets.tables.nested import DEPTH, Row, is_objects
from dnrcli.datasets.tables.words import EVENTS, LOG_FILE, NEWS_FILE, holds_word

# Names of lists whose objects have ids and titles too, but are not published articles.
_NOT_ARTICLES = (
    r"(sections?|categories|tags|topics|authors|sources|feeds|menus?|pages|ads"
    r"|drafts?|deleted|removed|trash|unpublished)"
)
_LIST_OF_READERS = "(users|readers|visitors)"
_ID_AND_TITLE_KEYS = keys_of(NEWS_HEADERS["news_id"], NEWS_HEADERS["title"])
_CANDIDATES_KEYS = keys_of(LOG_HEADERS["candidates"])


@dataclass
class Contents:
    """What was found in one JSON value."""

    rows: Sequence[object]  # the events if there are any, or else the articles. Not yet checked to be objects.
    articles: list[Row] = field(default_factory=list)  # the articles, if `rows` holds events
    unread: list[str] = field(default_factory=list)  # the names of the other lists


@dataclass(frozen=True, eq=False)  # compared by identity
class _NamedList:
    """A list of objects inside an envelope."""

    name: str  # its key in the envelope
    objects: list[Row]
    is_table: bool  # whether its objects look like articles or events

    @property
    def first(self) -> Row:
        return self.objects[0]


def contents(value: object, rules: ColumnRules) -> Contents:
    """The rows in a JSON value. `rules` knows which keys can mean our columns, such as `user_id` or `title`."""
    if isinstance(value, dict):
        lists = list(_lists_in(value, rules, DEPTH, needs_table_name=False))
    elif is_objects(value):  # a list of JSON objects
        lists = _lists_in_each(value, rules, DEPTH)
    else:
        lists = []
    tables = [inner for inner in lists if inner.is_table]
    if not tables:  # this is no envelope
        return Contents(rows=value if isinstance(value, list) else [value])

    logs = [table for table in tables if _is_log(table, rules)]
    log_set = set(logs)
    news_tables = _likely_news_tables([table for table in tables if table not in log_set])
    if logs:  # beside a log, only a list with titles counts as articles
        news_tables = [table for table in news_tables if rules.has("title", table.first)]
    tables_read = {*logs, *news_tables}
    unread = [inner.name for inner in lists if inner not in tables_read]
    articles = [row for table in news_tables for row in table.objects]
    if logs:
        return Contents(rows=_events(logs, rules), articles=articles, unread=unread)
    return Contents(rows=articles, unread=unread)


def _lists_in(envelope: Row, rules: ColumnRules, depth: int, needs_table_name: bool) -> Iterator[_NamedList]:
    """The lists of objects in an envelope, down to `depth` levels.

    With `needs_table_name`, a list is a table only if it has a name such as `articles` or `clicks`.
    """
    for name, inner in envelope.items():
        if isinstance(inner, dict) and depth:
            yield from _lists_in(inner, rules, depth - 1, needs_table_name)
        elif is_objects(inner):
            # The envelope's plain values, such as `"user_id": 7`. The functions below judge the envelope by these.
            scalars = {field: value for field, value in envelope.items() if not isinstance(value, list | dict)}
            first = inner[0]
            if _is_one_readers_log(name, first, scalars, rules):
                rows_with_reader = [scalars | row for row in inner]  # the reader's id is among the scalars
                yield _NamedList(name, rows_with_reader, is_table=True)
                continue
            deeper_lists = _lists_in_each(inner, rules, depth - 1)
            if deeper_lists:
                yield from deeper_lists
                continue
            name_fits = not needs_table_name or holds_word(name, NEWS_FILE) or holds_word(name, LOG_FILE)
            is_table = name_fits and _is_table(name, first, scalars, rules)
            yield _NamedList(name, inner, is_table)


def _lists_in_each(objects: list[Row], rules: ColumnRules, depth: int) -> list[_NamedList]:
    """The lists inside objects that are all envelopes themselves, such as the sections of a front page.

    The result is empty if the objects are ordinary rows. A row may hold lists too, such as an article's `related`.
    So here a list counts as a table only if it has a name such as `articles` or `clicks`.
    """
    if depth <= 0:
        return []
    lists: list[_NamedList] = []
    for envelope in objects:
        inner_lists = list(_lists_in(envelope, rules, depth, needs_table_name=True))
        has_empty_list = [] in envelope.values()  # such as a section without articles
        if not _has_table(inner_lists) and not has_empty_list:
            return []
        lists += inner_lists
    return lists if _has_table(lists) else []


def _has_table(lists: list[_NamedList]) -> bool:
    return any(inner.is_table for inner in lists)


def _is_one_readers_log(name: str, first: Row, envelope: Row, rules: ColumnRules) -> bool:
    """Whether the list holds one reader's events, as in `{"user_id": 7, "clicks": [{"news_id": 1, "time": ...}]}`.

    `name` is the list's key in the envelope, and `first` is its first object.
    """
    if not rules.has("time", first) or not rules.has("user_id", envelope):
        return False
    if holds_word(name, LOG_FILE) or key(name) in EVENTS:
        return True
    # The name says nothing. The objects must then look like clicks, and the envelope must not be an event itself.
    return rules.has("news_id", first) and not rules.has("title", first) and not rules.has("time", envelope)


def _is_table(name: str, first: Row, envelope: Row, rules: ColumnRules) -> bool:
    """A list is a table if its `first` object has more known keys than its envelope has.

    Otherwise the envelope is itself a row, and the list is only one of its cells, such as an impression's candidates.
    """
    if not rules.is_header(first):  # no key names an article's id, a title or a reader
        return False
    is_list_of_one_impression = (
        key(name) in _CANDIDATES_KEYS and rules.has("user_id", envelope) and rules.has("time", envelope)
    )
    return not is_list_of_one_impression and rules.count_known(first) > rules.count_known(envelope)


def _is_log(table: _NamedList, rules: ColumnRules) -> bool:
    if not rules.has("user_id", table.first):
        return False
    if holds_word(table.name, NEWS_FILE) and rules.has("title", table.first):  # the user is the article's author
        return False
    describes_readers = holds_word(table.name, _LIST_OF_READERS) and not rules.has("news_id", table.first)
    return not describes_readers


def _likely_news_tables(tables: list[_NamedList]) -> list[_NamedList]:
    """The longest list of articles, and the lists like it. A list with other keys for ids or titles is not news."""
    if not tables:
        return []
    likely = [table for table in tables if not holds_word(table.name, _NOT_ARTICLES)]
    if not likely:  # there are only lists such as `pages`, so take the longest (the last one, in a tie)
        return [max(reversed(tables), key=lambda table: len(table.objects))]
    longest = max(likely, key=lambda table: len(table.objects))
    return [table for table in likely if _id_and_title_keys(table) == _id_and_title_keys(longest)]


def _id_and_title_keys(table: _NamedList) -> set[str]:
    return {name for name in table.first if key(name) in _ID_AND_TITLE_KEYS}


def _events(logs: list[_NamedList], rules: ColumnRules) -> list[Row]:
    """The rows of all logs. If the lists have names such as `clicks` or `shares`, that is each row's kind of event."""
    rows_have_kinds = any(rules.has("event", log.first) or rules.has("label", log.first) for log in logs)
    names_are_kinds = any(key(log.name) in EVENTS for log in logs)
    if names_are_kinds and not rows_have_kinds:
        return [{"event": log.name} | row for log in logs for row in log.objects]
    return [row for log in logs for row in log.objects]
