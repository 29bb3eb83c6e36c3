"""Segments: facts about a reader at a request, such as their region. A segment's readers may share a taste."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dnrcli.core.folding import fold

NO_VALUE = 0  # the code of a value that is not known

# Where a click came from is known only after the click. So no request has a value for this segment.
REFERRER = "referrer"


def code_of(value: str) -> int:
    """A number for a segment's value, whatever its letter case. Datasets and models store it, so it must never change.

    It is a hash, so that all datasets, logs and models agree on it without a shared list of values.
    """
    folded = fold(value).strip()
    if not folded:
        return NO_VALUE
    return zlib.crc32(folded.encode()) or NO_VALUE + 1


@dataclass(frozen=True)
class Segments:
    """A table with a row for each request, list or click, and a column for each segment."""

    names: tuple[str, ...]
    codes: np.ndarray  # uint32 [rows, names]: the `code_of` each value

    @classmethod
    def repeated(cls, values: Mapping[str, str], rows: int) -> "Segments":
        """Equal rows, with values such as {"region": "north"}."""
        row = np.array([code_of(value) for value in values.values()], np.uint32)
        return cls(tuple(values), np.tile(row, (rows, 1)))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray | slice) -> "Segments":
        return Segments(self.names, self.codes[rows])

    def select(self, names: Sequence[str]) -> "Segments":
        """These columns, in this order. A column that the table lacks is filled with NO_VALUE."""
        if tuple(names) == self.names:
            return self
        codes = np.full((len(self), len(names)), NO_VALUE, np.uint32)
        for column, name in enumerate(names):
            if name in self.names:
                codes[:, column] = self.codes[:, self.names.index(name)]
        return Segments(tuple(names), codes)

    def known_beforehand(self) -> "Segments":
        """What a request could have said about these clicks: all but the referrer."""
        return self.select([name for name in self.names if name != REFERRER])


def take_segments(segments: Segments | None, rows: np.ndarray | slice) -> Segments | None:
    """`Segments.take`, for a source that may have no segments."""
    return None if segments is None else segments.take(rows)
