"""Reads JSON and JSON Lines. The objects may follow each other, or stand in a list, or in lists in an envelope.

An envelope is an object that wraps the rows, as in `{"status": "ok", "articles": [...]}`.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from dnrcli import progress
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables import metarank, wordpress
from dnrcli.datasets.tables.columns import ColumnRules, listed
from dnrcli.datasets.tables.envelopes import contents
from dnrcli.datasets.tables.nested import Row, flat_row
from dnrcli.datasets.tables.table import UserTable, is_named_as_news
from dnrcli.errors import at_line

_ROWS_AT_ONCE = 100_000
_NOT_SPACE = re.compile(r"\S")
_NESTED_TYPES = {dict, list}


class RowCollector:
    """Collects JSON objects into a table. Their keys are its header.

    "Our columns" have dnr's names, such as `news_id`. The file may use other keys for them, such as `item_id`.
    """

    def __init__(self, file: InputFile, rules: ColumnRules, is_news: bool) -> None:
        self.count = 0
        self._file = file
        self._rules = rules
        self._is_news = is_news
        self._header: dict[str, None] = {}  # an ordered set of all keys so far
        self._source: dict[str, str] = {}  # the file's key for each of our columns
        self._frames: list[pl.DataFrame] = []
        self._pending_rows: list[Row] = []  # not yet in a frame
        self._pending_lines: list[int] = []

    def add(self, line: int, row: Row) -> None:
        if not _is_flat(row):
            row = wordpress.with_term_names(row)  # adds `category` and `tags` to a post from WordPress
            row = flat_row(row, self._rules)
        self._pending_rows.append(row)
        self._pending_lines.append(line)
        self.count += 1
        if len(self._pending_rows) == _ROWS_AT_ONCE:
            self._flush()

    def table(self) -> UserTable:
        self._flush()
        rows = pl.concat(self._frames, how="diagonal")
        # If all rows are in one JSON value, they have the same line number. Errors must then name the row instead.
        if rows.height > 1 and rows["line"].n_unique() == 1:
            rows = rows.drop("line").with_row_index("row")
        return UserTable(self._file, list(self._header), self._source, rows, self._rules)

    def _flush(self) -> None:
        """Turn the pending rows into a frame. The columns are matched again each time, because new keys may appear."""
        distinct_key_tuples = dict.fromkeys(map(tuple, self._pending_rows))  # most rows have the same keys
        for keys in distinct_key_tuples:
            self._header.update(dict.fromkeys(keys))
        header = list(self._header)
        places = self._rules.places(self._file, header, self._is_news)  # for each of our columns, its index in `header`
        self._source.update({name: header[place] for name, place in places.items()})
        columns = {"line": pl.Series(self._pending_lines, dtype=pl.UInt32)}
        for ours, theirs in self._source.items():
            cells = [_as_text(row.get(theirs)) for row in self._pending_rows]
            columns[ours] = pl.Series(cells, dtype=pl.String)
        self._frames.append(pl.DataFrame(columns))
        self._pending_rows.clear()
        self._pending_lines.clear()


def read_json(file: InputFile, text: str, rules: ColumnRules) -> list[UserTable]:
    """The file's table. If the file has both a log and articles, two tables, in that order."""
    main_rows = RowCollector(file, rules, is_news=is_named_as_news(file))  # a log or a news table
    article_rows = RowCollector(file, rules, is_news=True)  # articles that come beside a log
    unread_lists: dict[str, None] = {}  # an ordered set of their names
    left_out = Counter[str]()

    def add(line: int, row: object) -> None:
        if not isinstance(row, dict):
            raise at_line(file, line, "each article or click must be a JSON object.")
        match metarank.kind_of(row):  # Metarank is a ranking service, whose files mix articles and events
            case None:  # an ordinary row
                main_rows.add(line, row)
            case "item":
                article_rows.add(line, metarank.as_article(row, rules))
            case "user":
                left_out["rows of other events"] += 1
            case "ranking" | "interaction":
                main_rows.add(line, metarank.as_event(row, rules))

    for line, value in _values(file, text):
        if isinstance(value, dict) and _is_flat(value):  # the usual case, which cannot be an envelope
            add(line, value)
            continue
        # This unwraps a list or an envelope. `unread` names the envelope's lists that hold neither rows nor articles.
        inside = contents(value, rules)
        unread_lists.update(dict.fromkeys(inside.unread))
        for row in inside.rows:
            add(line, row)
        for article in inside.articles:
            article_rows.add(line, article)
    if unread_lists:
        progress.note(f"Not read: lists {listed(list(unread_lists))} of {file}.")
    collectors = [collector for collector in (main_rows, article_rows) if collector.count]
    if not collectors:  # a file without rows gives one empty table
        collectors = [main_rows]
    tables = [collector.table() for collector in collectors]
    tables[0] = replace(tables[0], left_out=left_out)  # the counts are for the whole file, so only one table has them
    return tables


def _is_flat(row: Row) -> bool:
    return _NESTED_TYPES.isdisjoint(map(type, row.values()))


def _values(file: InputFile, text: str) -> Iterator[tuple[int, object]]:
    """For each top-level JSON value: the number of the line on which it starts, and the value."""
    decoder = json.JSONDecoder()
    line = 1
    end = 0  # of the previous value
    while first_character := _NOT_SPACE.search(text, end):
        start = first_character.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise at_line(file, line, "this is not valid JSON. Is it cut off?") from None
        yield line, value
        line += text.count("\n", start, end)


def _as_text(value: object) -> str:
    """A value as a cell of a CSV file would hold it."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair, which polars refuses
