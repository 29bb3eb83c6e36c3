"""Lists of lists as two flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, end to end."""
    ends = lengths.cumsum()
    return (starts - ends + lengths).repeat(lengths) + np.arange(ends[-1] if len(ends) else 0)


def renumber(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(values, return_inverse=True)` without a sort, for values below `size`."""
    present = np.zeros(size, bool)
    present[values] = True
    distinct = np.flatnonzero(present)
    number = np.empty(size, np.int64)
    number[distinct] = np.arange(len(distinct))
    return distinct, number[values]


def appended(table: np.ndarray, used: int, rows: np.ndarray, room: int = 0) -> np.ndarray:
    """`table` with `rows` after its `used` ones.

    A full table is replaced by a larger one, with at least `room` rows.
    """
    if used + len(rows) > len(table):
        larger = np.zeros((max(room, used + len(rows), len(table) * 5 // 4), *rows.shape[1:]), rows.dtype)
        if used:
            larger[:used] = table[:used]
        table = larger
    table[used : used + len(rows)] = rows
    return table


def grown(array: np.ndarray, rows: int, fill: float = 0) -> np.ndarray:
    """`array` if it has this many rows, or else a longer copy with some to spare."""
    return array if len(array) >= rows else with_spare_rows(array, rows, fill)


def with_spare_rows(array: np.ndarray, rows: int = 0, fill: float = 0) -> np.ndarray:
    """A copy with a quarter more rows than it has, or than `rows`. Zeros take no memory until they are written."""
    shape = (max(rows, len(array)) * 5 // 4 + 1, *array.shape[1:])
    longer = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    longer[: len(array)] = array
    return longer


def spans(costs: np.ndarray, budget: int) -> Iterator[slice]:
    """Consecutive slices that each cost about `budget`, and hold at least one item."""
    totals = offsets_of(costs)
    start = 0
    while start < len(costs):
        stop = max(start + 1, int(np.searchsorted(totals, totals[start] + budget, "right")) - 1)
        yield slice(start, stop)
        start = stop


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. Offsets start at 0."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> "Ragged":
        return cls(values, offsets_of(lengths))

    @classmethod
    def empty(cls, rows: int) -> "Ragged":
        return cls(np.zeros(0, np.int32), np.zeros(rows + 1, np.int64))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), np.int32), lengths)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        if not parts:
            return cls.from_lists([])
        return cls.from_lengths(np.concatenate([p.values for p in parts]), np.concatenate([p.lengths for p in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.arange(len(self)).repeat(self.lengths)

    def places(self) -> np.ndarray:
        """The place of each value in its row."""
        return np.arange(len(self.values)) - self.offsets[:-1].repeat(self.lengths)

    def like(self, values: np.ndarray) -> "Ragged":
        """Other values in rows of the same lengths."""
        return Ragged(values, self.offsets)

    def take(self, rows: np.ndarray | slice, newest: int | None = None) -> "Ragged":
        """The given rows, each cut to its last `newest` values."""
        if not len(self.values):
            return Ragged(self.values, np.zeros(len(self.offsets[1:][rows]) + 1, np.int64))
        if isinstance(rows, slice) and newest is None:
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : stop + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        lengths = self.lengths[rows] if newest is None else np.minimum(self.lengths[rows], newest)
        return Ragged.from_lengths(self.values[ranges(self.offsets[1:][rows] - lengths, lengths)], lengths)

    def find(self, wanted: "Ragged") -> np.ndarray:
        """Where in `values` each value of `wanted` first stands in the same row; -1 if it does not."""
        if not len(self.values):
            return np.full(len(wanted.values), -1)
        keys, wanted_keys = ((lists.rows() << 32) + lists.values for lists in (self, wanted))
        order = keys.argsort(kind="stable")
        places = order[keys.searchsorted(wanted_keys, sorter=order).clip(max=len(keys) - 1)]
        return np.where(keys[places] == wanted_keys, places, -1)

    def where(self, keep: np.ndarray) -> "Ragged":
        """The same rows with only the values that `keep` marks."""
        return Ragged.from_lengths(self.values[keep], self.like(keep).sums())

    def followed_by(self, other: "Ragged") -> "Ragged":
        """Each row, with the same row of `other` after it."""
        if not len(other.values):
            return self
        ends = self.offsets[1:].repeat(other.lengths)
        return Ragged(np.insert(self.values, ends, other.values), self.offsets + other.offsets)

    def sums(self) -> np.ndarray:
        sums = np.zeros(len(self), np.result_type(self.values.dtype, np.int64))
        filled = self.lengths > 0
        sums[filled] = np.add.reduceat(self.values, self.offsets[:-1][filled], dtype=sums.dtype)
        return sums

    def repeats(self) -> np.ndarray:
        """Whether each row equals the row before it."""
        same = np.zeros(len(self), bool)
        rows = np.flatnonzero(self.lengths[1:] == self.lengths[:-1]) + 1
        these = self.take(rows)
        same[rows] = these.like(these.values != self.take(rows - 1).values).sums() == 0
        return same


def compact(first: Ragged, second: Ragged, size: int) -> tuple[np.ndarray, Ragged, Ragged]:
    """The distinct values, all below `size`, of two lists; and both with places among those for values."""
    used = np.zeros(size, bool)
    used[first.values] = used[second.values] = True
    place = used.cumsum(dtype=np.int32) - 1
    return np.flatnonzero(used), first.like(place[first.values]), second.like(place[second.values])
