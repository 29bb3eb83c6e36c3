"""What each reader had read, as stretches of one shared array, so that a long history is not copied
for each request.
"""

from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.ragged import Ragged

LONGEST = 10_000  # newest clicks of a history that count. It keeps a robot's cost from growing with its square.


@dataclass(frozen=True)
class Histories:
    """History `i` is `articles[starts[i]:stops[i]]`, oldest first."""

    articles: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    times: np.ndarray | None = None  # of each entry of `articles`, where histories grow with the log's own clicks

    @classmethod
    def of(cls, lists: Ragged) -> "Histories":
        return cls(lists.values, lists.offsets[:-1], lists.offsets[1:])

    @classmethod
    def empty(cls, count: int) -> "Histories":
        return cls(np.zeros(0, np.int32), np.zeros(count, np.int64), np.zeros(count, np.int64))

    @classmethod
    def by_reader(cls, user: np.ndarray, news: np.ndarray, time: np.ndarray, readers: int) -> "Histories":
        """One history a reader, from clicks in time order. The last, which the number -1 finds, is empty."""
        order, offsets = group(user, readers)
        return cls(news[order], offsets, np.append(offsets[1:], offsets[-1]), time[order])

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def take(self, rows: np.ndarray | slice) -> "Histories":
        return Histories(self.articles, self.starts[rows], self.stops[rows], self.times)

    def before(self, times: np.ndarray) -> "Histories":
        """Each history with only the clicks that came before its own one of `times`."""
        if self.times is None:
            return self
        return replace(self, stops=_first_at(self.times, self.starts, self.stops, times))

    def lists(self, newest: int = LONGEST) -> Ragged:
        return Ragged(*_copy(self.articles, self.starts, self.stops, newest))

    def mark(self, marks: np.ndarray, newest: int = LONGEST) -> None:
        """Set the mark of each article among the newest clicks of some history."""
        _mark(self.articles, self.starts, self.stops, newest, marks)

    def count(self, marks: np.ndarray) -> np.ndarray:
        """How many clicks of each history are on marked articles."""
        totals = np.zeros(len(self.articles) + 1, np.int32)
        np.cumsum(marks[self.articles], out=totals[1:])
        return totals[self.stops] - totals[self.starts]


@compiled
def group(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the rows of key 0, then of key 1 and so on, and where each key starts. Negative keys go."""
    offsets = np.zeros(size + 1, np.int64)
    for key in keys:
        if key >= 0:
            offsets[key + 1] += 1
    offsets = np.cumsum(offsets)
    order = np.empty(offsets[-1], np.int64)
    free = offsets[:-1].copy()
    for row, key in enumerate(keys):
        if key >= 0:
            order[free[key]] = row
            free[key] += 1
    return order, offsets


@compiled
def _first_at(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        found[row] = starts[row] + np.searchsorted(times[starts[row] : stops[row]], wanted[row])
    return found


@compiled
def _copy(articles: np.ndarray, starts: np.ndarray, stops: np.ndarray, newest: int) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + min(stops[row] - starts[row], newest)
    values = np.empty(offsets[-1], np.int32)
    for row in range(len(starts)):
        shift = stops[row] - offsets[row + 1]
        for place in range(offsets[row], offsets[row + 1]):
            values[place] = articles[place + shift]
    return values, offsets


@compiled
def _mark(articles: np.ndarray, starts: np.ndarray, stops: np.ndarray, newest: int, marks: np.ndarray) -> None:
    for row in range(len(starts)):
        for place in range(max(starts[row], stops[row] - newest), stops[row]):
            marks[articles[place]] = True
