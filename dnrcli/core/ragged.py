"""Lists of lists as two flat arrays, and helpers for slicing and growing arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each list starts, and where the last one ends: [2, 0, 3] gives [0, 2, 2, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, end to end: [7, 20] and [2, 3] give [7, 8, 20, 21, 22]."""
    ends_in_result = lengths.cumsum()
    starts_in_result = ends_in_result - lengths
    total = ends_in_result[-1] if len(lengths) else 0
    shifts = starts - starts_in_result  # for each range, what to add to a place in the result to get its value
    return np.arange(total) + shifts.repeat(lengths)


def rows_between(ascending: np.ndarray, start: int, stop: int) -> slice:
    """The rows of a sorted array with `start <= value < stop`."""
    first_row, stop_row = ascending.searchsorted([start, stop])
    return slice(first_row, stop_row)


def renumber(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, ascending, and each value's place among them. All values must be below `size`.

    This is `np.unique(values, return_inverse=True)` without a sort.
    """
    present = np.zeros(size, bool)
    present[values] = True
    distinct = np.flatnonzero(present)
    number = np.empty(size, np.int64)
    number[distinct] = np.arange(len(distinct))
    return distinct, number[values]


def appended(table: np.ndarray, used: int, rows: np.ndarray, room: int = 0) -> np.ndarray:
    """Write `rows` after the first `used` rows of `table`, and return the table.

    If they do not fit, the result is a larger copy, with at least `room` rows. It is at least a quarter larger, so that
    repeated appending seldom copies.
    """
    needed = used + len(rows)
    if needed > len(table):
        capacity = max(room, needed, _plus_a_quarter(len(table)))
        larger = np.zeros((capacity, *rows.shape[1:]), rows.dtype)
        if used:  # an empty table may have another shape
            larger[:used] = table[:used]
        table = larger
    table[used:needed] = rows
    return table


def grown(array: np.ndarray, rows: int, fill: float = 0) -> np.ndarray:
    """`array` itself if it has at least this many rows. Otherwise a longer copy, whose new rows hold `fill`."""
    return array if len(array) >= rows else with_spare_rows(array, rows, fill)


def with_spare_rows(array: np.ndarray, rows: int = 0, fill: float = 0) -> np.ndarray:
    """A copy with at least `rows` rows, and then a quarter more. The new rows hold `fill`."""
    capacity = _plus_a_quarter(max(rows, len(array))) + 1  # the 1 gives even a tiny array a spare row
    shape = (capacity, *array.shape[1:])
    # `np.zeros` takes no memory until it is written to.
    longer = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    longer[: len(array)] = array
    return longer


def _plus_a_quarter(count: int) -> int:
    return count + count // 4


def spans(costs: np.ndarray, budget: int) -> Iterator[slice]:
    """Cut items into consecutive slices that each cost at most `budget`. An item that costs more is a slice alone."""
    cost_before = offsets_of(costs)
    start = 0
    while start < len(costs):
        cost_limit = cost_before[start] + budget
        last_affordable_stop = int(cost_before.searchsorted(cost_limit, "right")) - 1
        stop = max(start + 1, last_affordable_stop)
        yield slice(start, stop)
        start = stop


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths. Row `i` is `values[offsets[i]:offsets[i + 1]]`. Offsets start at 0."""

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
        values = np.concatenate([part.values for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.from_lengths(values, lengths)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def rows(self) -> np.ndarray:
        """The row of each value. Rows of the lengths [2, 0, 3] give [0, 0, 2, 2, 2]."""
        return np.arange(len(self)).repeat(self.lengths)

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        """The row of each of these places in `values`."""
        return self.offsets.searchsorted(places, "right") - 1

    def places(self) -> np.ndarray:
        """The place of each value in its row. Rows of the lengths [2, 0, 3] give [0, 1, 0, 1, 2]."""
        return np.arange(len(self.values)) - self.offsets[:-1].repeat(self.lengths)

    def last(self, default: int) -> np.ndarray:
        """The last value of each row, or `default` for an empty row."""
        last_values = np.full(len(self), default, self.values.dtype)
        is_filled = self.lengths > 0
        row_ends = self.offsets[1:][is_filled]
        last_values[is_filled] = self.values[row_ends - 1]
        return last_values

    def with_values(self, values: np.ndarray) -> "Ragged":
        """Other values in rows of the same lengths."""
        return Ragged(values, self.offsets)

    def take(self, rows: np.ndarray | slice, newest: int | None = None) -> "Ragged":
        """The given rows. With `newest`, each keeps only its last values, such as a history's newest clicks."""
        if not len(self.values):  # a shortcut: all rows are empty
            count = len(self.offsets[1:][rows])  # indexing counts the rows, whether `rows` is a slice, mask or array
            return Ragged(self.values, np.zeros(count + 1, np.int64))
        if isinstance(rows, slice) and newest is None:  # a view, without copying the values
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : stop + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        lengths = self.lengths[rows] if newest is None else np.minimum(self.lengths[rows], newest)
        ends = self.offsets[1:][rows]
        places = ranges(ends - lengths, lengths)
        return Ragged.from_lengths(self.values[places], lengths)

    def find(self, wanted: "Ragged") -> np.ndarray:
        """Look up each value of row `i` of `wanted` in row `i` of this Ragged.

        For each of `wanted.values`, the result has its first place in `self.values`, or -1 if it is not in that row.
        """
        if not len(self.values):
            return np.full(len(wanted.values), -1)
        keys = self._row_and_value_keys()
        wanted_keys = wanted._row_and_value_keys()
        order = keys.argsort(kind="stable")
        places_in_order = keys.searchsorted(wanted_keys, sorter=order)
        places_in_order = places_in_order.clip(max=len(keys) - 1)  # a key above all others would be out of range
        places = order[places_in_order]  # where each wanted key is, if it is there at all
        return np.where(keys[places] == wanted_keys, places, -1)

    def _row_and_value_keys(self) -> np.ndarray:
        """An int64 for each value: its row in the high 32 bits, and the value in the low ones."""
        return (self.rows() << 32) + self.values

    def where(self, keep: np.ndarray) -> "Ragged":
        """The same rows with only the values that `keep` marks."""
        kept_per_row = self.with_values(keep).sums()
        return Ragged.from_lengths(self.values[keep], kept_per_row)

    def followed_by(self, other: "Ragged") -> "Ragged":
        """Each row, with the same row of `other` after it."""
        if not len(other.values):
            return self
        insert_at = self.offsets[1:].repeat(other.lengths)  # for each value of `other`, the end of its row here
        values = np.insert(self.values, insert_at, other.values)
        return Ragged(values, self.offsets + other.offsets)  # the lengths add up, and so do their running sums

    def sums(self) -> np.ndarray:
        """The sum of each row. For flags, this is the number that are True."""
        sums = np.zeros(len(self), np.result_type(self.values.dtype, np.int64))
        filled = self.lengths > 0
        starts = self.offsets[:-1][filled]  # `reduceat` would give an empty row the next row's first value
        sums[filled] = np.add.reduceat(self.values, starts, dtype=sums.dtype)
        return sums

    def repeats(self) -> np.ndarray:
        """Whether each row equals the row before it."""
        is_as_long_as_next = self.lengths[:-1] == self.lengths[1:]
        rows = np.flatnonzero(is_as_long_as_next) + 1  # the rows that are as long as the row before them
        current = self.take(rows)
        previous = self.take(rows - 1)
        differences = current.with_values(current.values != previous.values).sums()
        is_repeat = np.zeros(len(self), bool)
        is_repeat[rows] = differences == 0
        return is_repeat


def compact(first: Ragged, second: Ragged, size: int) -> tuple[np.ndarray, Ragged, Ragged]:
    """Renumber the values of two Raggeds together, from 0 and without gaps. All values must be below `size`.

    Returns the distinct old values, ascending, and both Raggeds with the new numbers.
    """
    is_used = np.zeros(size, bool)
    is_used[first.values] = True
    is_used[second.values] = True
    new_number = is_used.cumsum(dtype=np.int32) - 1  # indexed by old value: how many smaller values are in use
    return (
        np.flatnonzero(is_used),
        first.with_values(new_number[first.values]),
        second.with_values(new_number[second.values]),
    )
