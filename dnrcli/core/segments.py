"""Segments: facts about a reader at a request, such as their region. Readers who share one often read alike."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from dnrcli.core.folding import fold

_CACHED_SELECTIONS = 64  # a replay selects the same columns for every request
NO_VALUE = 0  # the code of a value that is not known

# Where a click came from is known only after the click. So no request has a value for this segment.
REFERRER = "referrer"

# A user may name the device as a segment. But it has a field of its own, and is never a column of `Segments`.
DEVICE = "device"

# In a table, the column `segment.region` holds the codes of the segment `region`, and null in place of NO_VALUE.
COLUMN_PREFIX = "segment."


def segment_name(given: str) -> str:
    """A segment's name in its standard form, so that `Region` and `region` are one segment."""
    return fold(given).strip()


def segment_columns(columns: Iterable[str]) -> list[str]:
    """Those of a table's columns that hold segments, sorted."""
    return sorted(column for column in columns if column.startswith(COLUMN_PREFIX))


def names_in(columns: Iterable[str]) -> tuple[str, ...]:
    """The names of the segments that a table with these columns has, sorted."""
    return tuple(column.removeprefix(COLUMN_PREFIX) for column in segment_columns(columns))


def code_of(value: str) -> int:
    """A number for a segment's value, whatever its letter case. Datasets and models store it, so it must never change.

    It is a hash, so that all datasets, logs and models agree on it without a shared list of values.
    """
    folded = fold(value).strip()
    if not folded:
        return NO_VALUE
    checksum = zlib.crc32(folded.encode())
    return NO_VALUE + 1 if checksum == NO_VALUE else checksum  # a real value must not get the code of an unknown one


@dataclass(frozen=True)
class Segments:
    """A table with a row for each request, list or click, and a column for each segment."""

    names: tuple[str, ...]
    codes: np.ndarray  # uint32 [rows, names]: the `code_of` each value

    @classmethod
    def repeated(cls, values: Mapping[str, str], rows: int) -> "Segments":
        """A table of `rows` identical rows. Each has these values, such as {"region": "north"}."""
        row = np.array([code_of(value) for value in values.values()], np.uint32)
        return cls(tuple(values), row[np.newaxis].repeat(rows, axis=0))

    @classmethod
    def of_rows(cls, rows: Sequence[Iterable[tuple[str, str]]]) -> "Segments | None":
        """Each row has pairs of a name and a value. The result is None if all rows are empty."""
        names = sorted({name for row in rows for name, _ in row})
        if not names:
            return None
        codes = np.full((len(rows), len(names)), NO_VALUE, np.uint32)
        for number, row in enumerate(rows):
            for name, value in row:
                codes[number, names.index(name)] = code_of(value)
        return cls(tuple(names), codes)

    @classmethod
    def of_table(cls, table: pl.DataFrame) -> "Segments | None":
        """The table's columns of segments, or None if it has none."""
        names = names_in(table.columns)
        if not names:
            return None
        codes = np.empty((table.height, len(names)), np.uint32)
        for column, name in enumerate(names):
            codes[:, column] = table[COLUMN_PREFIX + name].fill_null(NO_VALUE).to_numpy()
        return cls(names, codes)

    def as_columns(self) -> dict[str, pl.Series]:
        """The reverse of `of_table`."""
        columns = {}
        for name, codes in zip(self.names, self.codes.T, strict=True):
            columns[COLUMN_PREFIX + name] = pl.Series(codes).replace(NO_VALUE, None)
        return columns

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray | slice) -> "Segments":
        return Segments(self.names, self.codes[rows])

    def select(self, names: Sequence[str]) -> "Segments":
        """These columns, in this order. A column that the table lacks is filled with NO_VALUE."""
        wanted = tuple(names)
        if wanted == self.names:
            return self
        if not self.names:
            return Segments(wanted, np.full((len(self), len(wanted)), NO_VALUE, np.uint32))
        source_columns, missing_columns = _columns_to_select(self.names, wanted)
        codes = self.codes.take(source_columns, axis=1)
        if missing_columns:
            codes[:, missing_columns] = NO_VALUE
        return Segments(wanted, codes)

    def known_beforehand(self) -> "Segments":
        """The table without the referrer, which is the only segment that is not known before a click."""
        return self.select([name for name in self.names if name != REFERRER])


@lru_cache(maxsize=_CACHED_SELECTIONS)
def _columns_to_select(names: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[np.ndarray, list[int]]:
    """For each wanted name, its place in `names`, or 0 if it has none; and the places in `wanted` of the latter."""
    source_columns = [names.index(name) if name in names else 0 for name in wanted]
    missing_columns = [column for column, name in enumerate(wanted) if name not in names]
    return np.array(source_columns, np.intp), missing_columns


def take_segments(segments: Segments | None, rows: np.ndarray | slice) -> Segments | None:
    """`Segments.take`, for a source that may have no segments."""
    return None if segments is None else segments.take(rows)


def concatenate_segments(parts: Sequence[Segments | None], lengths: Sequence[int]) -> Segments | None:
    """The rows of all parts, with the columns of all, sorted by name. `lengths` has the number of rows of each part."""
    names = sorted({name for part in parts if part is not None for name in part.names})
    if not names:
        return None
    blocks = []
    for part, length in zip(parts, lengths, strict=True):
        given = Segments.repeated({}, length) if part is None else part  # None becomes a table without columns
        blocks.append(given.select(names).codes)
    return Segments(tuple(names), np.concatenate(blocks))
