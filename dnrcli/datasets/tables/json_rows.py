"""JSON and JSON Lines: objects one after another, in a list, or in a list inside an envelope."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.delimited import Choose
from dnrcli.errors import at_line

_ROWS_AT_ONCE = 100_000
_SPACE = re.compile(r"\s*")
_DEPTH = 3  # of envelopes, and of objects inside a row


def read_json(file: InputFile, text: str, rules: ColumnRules, choose: Choose) -> tuple[list[str], pl.DataFrame]:
    """All keys, and our columns as text, with the `line` of each row. A key inside an object is `outer.inner`."""
    parts: list[pl.DataFrame] = []
    rows: list[dict[str, Any]] = []
    lines: list[int] = []
    keys: dict[str, None] = {}
    columns: dict[str, str] = {}

    def flush() -> None:
        """Keys are matched to columns over all rows so far, because a row may lack some."""
        keys.update({key: None for layout in dict.fromkeys(map(tuple, rows)) for key in layout})
        header = list(keys)
        columns.update({name: header[place] for name, place in choose(header).items()})
        cells = {
            name: pl.Series([_cell(row.get(key)) for row in rows], dtype=pl.String) for name, key in columns.items()
        }
        parts.append(pl.DataFrame({"line": pl.Series(lines, dtype=pl.UInt32), **cells}))
        rows.clear()
        lines.clear()

    for line, value in _values(file, text):
        for row in _rows_in(value, rules):
            if not isinstance(row, dict):
                raise at_line(file, line, "each article or click must be a JSON object.")
            rows.append(_flat(row) if dict in map(type, row.values()) else row)
            lines.append(line)
            if len(rows) == _ROWS_AT_ONCE:
                flush()
    flush()
    return list(keys), pl.concat(parts, how="diagonal")


def _values(file: InputFile, text: str) -> Iterator[tuple[int, Any]]:
    decoder, place, line = json.JSONDecoder(), 0, 1
    while (start := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", place, start)
        try:
            value, place = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise at_line(file, line, "this is not valid JSON. Is it cut off?") from None
        yield line, value
        line += text.count("\n", start, place)


def _rows_in(value: Any, rules: ColumnRules) -> list[Any]:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        return [value]
    return max(_lists_of_rows(value, rules, _DEPTH), key=len, default=[value])


def _lists_of_rows(envelope: dict[str, Any], rules: ColumnRules, depth: int) -> Iterator[list[Any]]:
    """Lists whose objects have more known keys than the envelope has."""
    for inner in envelope.values():
        if isinstance(inner, dict) and depth:
            yield from _lists_of_rows(inner, rules, depth - 1)
        elif isinstance(inner, list) and inner and isinstance(inner[0], dict) and rules.is_header(list(inner[0])):
            own = [key for key, value in envelope.items() if not isinstance(value, list | dict)]
            if rules.recognised(list(inner[0])) > rules.recognised(own):
                yield inner


def _flat(row: dict[str, Any], prefix: str = "", depth: int = _DEPTH) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict) and depth:
            flat |= _flat(value, f"{prefix}{key}.", depth - 1)
        else:
            flat[prefix + key] = value
    return flat


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
