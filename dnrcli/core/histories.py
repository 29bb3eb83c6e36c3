"""Readers' histories. A history is the list of articles that a reader had read.

All histories are slices of one shared array, so a long history is not copied for each request.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.ragged import Ragged, ranges

# Only this many of a history's newest clicks count. Otherwise a robot's clicks would take quadratic time to process.
LONGEST = 10_000


@dataclass(frozen=True)
class Histories:
    """Several histories in one array. History `i` is `articles[starts[i]:stops[i]]`, oldest first."""

    articles: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    times: np.ndarray | None = None  # when each entry of `articles` was clicked; None if the source gave fixed lists
    # Fixed lists may come with times too, as in EB-NeRD. Few models need those, so this function reads them on demand.
    read_times: Callable[[], np.ndarray] | None = None

    @classmethod
    def of(cls, lists: Ragged) -> "Histories":
        return cls(lists.values, lists.offsets[:-1], lists.offsets[1:])

    @classmethod
    def empty(cls, count: int) -> "Histories":
        return cls(np.zeros(0, np.int32), np.zeros(count, np.int64), np.zeros(count, np.int64))

    @classmethod
    def by_reader(cls, user: np.ndarray, news: np.ndarray, time: np.ndarray, readers: int) -> "Histories":
        """One history for each reader, from clicks in time order. `readers` is the number of readers."""
        order, offsets = group(user, readers)  # `order` sorts the clicks by reader
        return cls.of_readers(Ragged(news[order], offsets), time[order])

    @classmethod
    def of_readers(cls, lists: Ragged, times: np.ndarray | None = None) -> "Histories":
        """Like `of`, with one more history at the end. It is empty, and the reader number UNKNOWN (-1) finds it."""
        starts = lists.offsets  # the extra history starts and stops at the last offset
        stops = np.append(lists.offsets[1:], lists.offsets[-1])
        return cls(lists.values, starts, stops, times)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def take(self, rows: np.ndarray | slice) -> "Histories":
        return Histories(self.articles, self.starts[rows], self.stops[rows], self.times, self.read_times)

    def before(self, times: np.ndarray) -> "Histories":
        """History `i` with only the clicks before `times[i]`. Histories without times are unchanged."""
        if self.times is None:
            return self
        return replace(self, stops=_stops_before(self.times, self.starts, self.stops, times))

    def lists(self, newest: int = LONGEST) -> Ragged:
        """A copy of the `newest` articles of each history."""
        values, offsets = _copy_newest(self.articles, self.starts, self.stops, newest)
        return Ragged(values, offsets)

    def click_times(self) -> np.ndarray | None:
        """The time of each of `lists().values`. None if the source gave no times."""
        times = self.read_times() if self.read_times else self.times
        if times is None:
            return None
        lengths = np.minimum(self.lengths, LONGEST)
        return times[ranges(self.stops - lengths, lengths)]

    def mark(self, marks: np.ndarray, newest: int = LONGEST) -> None:
        """Set `marks[article]` to True for each of the `newest` articles of each history."""
        _mark(self.articles, self.starts, self.stops, newest, marks)

    def count(self, marks: np.ndarray) -> np.ndarray:
        """For each history, the number of its articles for which `marks[article]` is True."""
        running_totals = np.zeros(len(self.articles) + 1, np.int32)
        np.cumsum(marks[self.articles], out=running_totals[1:])
        return running_totals[self.stops] - running_totals[self.starts]


@compiled
def group(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows by their keys, which are below `size`. Rows with a negative key are left out.

    This is a stable counting sort. The rows with the key `k` are `order[offsets[k]:offsets[k + 1]]`.
    """
    offsets = np.zeros(size + 1, np.int64)
    for key in keys:
        if key >= 0:
            offsets[key + 1] += 1
    offsets = np.cumsum(offsets)
    order = np.empty(offsets[-1], np.int64)
    next_place = offsets[:-1].copy()
    for row, key in enumerate(keys):
        if key >= 0:
            order[next_place[key]] = row
            next_place[key] += 1
    return order, offsets


@compiled
def _stops_before(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each history, the place of its first click at or after its time limit."""
    new_stops = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        new_stops[row] = starts[row] + np.searchsorted(times[starts[row] : stops[row]], limits[row])
    return new_stops


@compiled
def _copy_newest(
    articles: np.ndarray, starts: np.ndarray, stops: np.ndarray, newest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Copy the last `newest` articles of each history. Returns the values and offsets of a Ragged."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + min(stops[row] - starts[row], newest)
    values = np.empty(offsets[-1], np.int32)
    for row in range(len(starts)):
        # The copy ends at `offsets[row + 1]` in `values`, and the history ends at `stops[row]` in `articles`.
        shift = stops[row] - offsets[row + 1]
        for place in range(offsets[row], offsets[row + 1]):
            values[place] = articles[place + shift]
    return values, offsets


@compiled
def _mark(articles: np.ndarray, starts: np.ndarray, stops: np.ndarray, newest: int, marks: np.ndarray) -> None:
    for row in range(len(starts)):
        start = max(starts[row], stops[row] - newest)
        for place in range(start, stops[row]):
            marks[articles[place]] = True
