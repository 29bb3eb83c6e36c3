"""Writes the result of `dnr lists` as Parquet, CSV or JSON Lines. The result comes in parts, to save memory."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow.parquet as pq

from dnrcli.errors import UsageError
from dnrcli.reports.table import FORMULA_START

Writer = Callable[[Iterator[pl.DataFrame], BinaryIO], None]
"""Writes tables with the same columns to one open file."""

_ROWS_AT_ONCE = 500_000
# An id such as -17 or -Nx3_a starts like a spreadsheet formula, but escaping would change the id. It is left alone,
# which is safe because a harmful formula needs a bracket, a bar or a colon.
_SIGN = r"[+\-]"
_ID_CHARACTER = r"[\w.\-]"
_HARMLESS_ID = rf"^{_SIGN}{_ID_CHARACTER}*$"


def writer_for(output: Path) -> Writer:
    """The file's ending decides the format."""
    match output.suffix.lower():
        case ".parquet":
            return _write_parquet
        case ".csv":
            return _write_csv
        case ".jsonl" | ".ndjson":
            return _write_json_lines
    raise UsageError(f"{output} must end in .parquet, .csv or .jsonl.")


def _write_parquet(parts: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    with ExitStack() as cleanup:
        writer = None
        for batch in _in_large_batches(parts):
            table = batch.to_arrow()
            if writer is None:  # it needs the schema, which only the first batch tells
                writer = cleanup.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)


def _write_csv(parts: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for number, batch in enumerate(_in_large_batches(parts)):
        _with_formulas_escaped(batch).write_csv(file, include_header=number == 0)


def _write_json_lines(parts: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for batch in _in_large_batches(parts):
        batch.write_ndjson(file)


def _with_formulas_escaped(table: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a cell such as =1+1. A leading apostrophe makes it plain text."""
    text = pl.col(pl.String)  # every text column
    escaped = text.str.replace(FORMULA_START, "'$0")  # $0 is the character that matched
    is_harmless = text.str.contains(_HARMLESS_ID)
    return table.with_columns(pl.when(is_harmless).then(text).otherwise(escaped))


def _in_large_batches(parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Joins small tables into large ones, which are quicker to write and compress better."""
    pending: list[pl.DataFrame] = []
    pending_rows = 0
    for part in parts:
        pending.append(part)
        pending_rows += part.height
        if pending_rows >= _ROWS_AT_ONCE:
            yield pl.concat(pending, rechunk=True)
            pending = []
            pending_rows = 0
    if pending:
        yield pl.concat(pending, rechunk=True)
