"""JSON and JSON Lines: objects one after another, in a list, or in lists inside an envelope."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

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
_SPACE = re.compile(r"\s*")
_NESTED = {dict, list}


class RowCollector:
    """Makes a table of objects, whose keys are its header."""

    def __init__(self, file: InputFile, rules: ColumnRules, is_news: bool) -> None:
        self.count = 0
        self._file = file
        self._rules = rules
        self._is_news = is_news
        self._keys: dict[str, None] = {}
        self._source: dict[str, str] = {}
        self._parts: list[pl.DataFrame] = []
        self._rows: list[Row] = []
        self._lines: list[int] = []

    def add(self, line: int, row: Row) -> None:
        if not _NESTED.isdisjoint(map(type, row.values())):
            row = flat_row(wordpress.with_term_names(row), self._rules)
        self._rows.append(row)
        self._lines.append(line)
        self.count += 1
        if len(self._rows) == _ROWS_AT_ONCE:
            self._flush()

    def table(self) -> UserTable:
        self._flush()
        rows = pl.concat(self._parts, how="diagonal")
        if rows.height > 1 and rows["line"].n_unique() == 1:  # one JSON value, so errors name the row
            rows = rows.drop("line").with_row_index("row")
        return UserTable(self._file, list(self._keys), self._source, rows, self._rules)

    def _flush(self) -> None:
        """Keys are matched to columns over all rows so far, because a row may lack some."""
        self._keys.update({key: None for layout in dict.fromkeys(map(tuple, self._rows)) for key in layout})
        header = list(self._keys)
        places = self._rules.places(self._file, header, self._is_news)
        self._source.update({name: header[place] for name, place in places.items()})
        cells = {
            name: pl.Series([_cell(row.get(key)) for row in self._rows], dtype=pl.String)
            for name, key in self._source.items()
        }
        self._parts.append(pl.DataFrame({"line": pl.Series(self._lines, dtype=pl.UInt32), **cells}))
        self._rows.clear()
        self._lines.clear()


def read_json(file: InputFile, text: str, rules: ColumnRules) -> list[UserTable]:
    """The file's table; and then its articles, if it has some beside a log."""
    main = RowCollector(file, rules, is_named_as_news(file))
    articles = RowCollector(file, rules, is_news=True)
    unread: dict[str, None] = {}
    left_out = Counter[str]()

    def add(line: int, row: Any) -> None:
        if not isinstance(row, dict):
            raise at_line(file, line, "each article or click must be a JSON object.")
        match metarank.kind_of(row):
            case None:
                main.add(line, row)
            case "item":
                articles.add(line, metarank.as_article(row, rules))
            case "user":
                left_out["rows of other events"] += 1
            case _:
                main.add(line, metarank.as_event(row, rules))

    for line, value in _values(file, text):
        if isinstance(value, dict) and _NESTED.isdisjoint(map(type, value.values())):
            add(line, value)
            continue
        found = contents(value, rules)
        unread.update(dict.fromkeys(found.unread))
        for row in found.rows:
            add(line, row)
        for row in found.articles:
            articles.add(line, row)
    if unread:
        progress.note(f"Not read: lists {listed(list(unread))} of {file}.")
    first, *others = [rows.table() for rows in (main, articles) if rows.count] or [main.table()]
    return [replace(first, left_out=left_out), *others]


def _values(file: InputFile, text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    place = 0
    line = 1
    while (start := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", place, start)
        try:
            value, place = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise at_line(file, line, "this is not valid JSON. Is it cut off?") from None
        yield line, value
        line += text.count("\n", start, place)


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
