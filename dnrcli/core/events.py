"""What happened: lists that were shown and clicks, each in the order in which it became known."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dnrcli.core.requests import Impressions

NOTHING_SHOWN = Impressions.none()
_PART = 2**16  # lists or clicks that a session takes in at a time


class Origin(IntEnum):
    LABEL = 0  # a label of one of the dataset's impressions
    LOOSE = 1  # any other click by the dataset's readers
    BACKGROUND = 2  # from an impression outside the domain, or from a history that the source gave with times
    GIVEN = 3  # an entry of a history that the source gave without times. Sessions never observe these.


@dataclass(frozen=True)
class Clicks:
    user: np.ndarray  # int32; UNKNOWN for an anonymous reader
    news: np.ndarray  # int32
    time: np.ndarray  # int64: when it happened
    known: np.ndarray  # int64: when it became known; ascending
    origin: np.ndarray  # int8 values of Origin
    answers: np.ndarray | None = None  # int64: the id of the list that a click answers later, or 0

    @classmethod
    def of(cls, user: np.ndarray, news: np.ndarray, time: np.ndarray) -> "Clicks":
        """Loose clicks in the order of their arrival. One that is late became known with the newest before it."""
        return cls(user, news, time, np.maximum.accumulate(time), np.full(len(time), Origin.LOOSE, np.int8))

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray | slice) -> "Clicks":
        answers = None if self.answers is None else self.answers[rows]
        return Clicks(self.user[rows], self.news[rows], self.time[rows], self.known[rows], self.origin[rows], answers)


@dataclass(frozen=True)
class Events:
    """Within one second, lists come before clicks."""

    shown: Impressions  # empty for a click log
    clicks: Clicks
    pool_seconds: int | None = None  # for a click log: an article is a candidate for this long after a click
    delayed: bool = False  # whether a list without a label may yet be answered by a click

    def __len__(self) -> int:
        return len(self.shown) + len(self.clicks)

    def take(self, shown: slice, clicks: slice) -> "Events":
        lists = self.shown.take(shown) if shown.stop > shown.start else NOTHING_SHOWN
        return Events(lists, self.clicks.take(clicks), self.pool_seconds, self.delayed)

    def between(self, start: int, stop: int) -> "Events":
        """The events that became known at `start <= time < stop`."""
        bounds = [start, stop]
        return self.take(slice(*self.shown.time.searchsorted(bounds)), slice(*self.clicks.known.searchsorted(bounds)))

    def parts(self) -> Iterator["Events"]:
        """The same events in order, in parts that keep a session's temporaries small."""
        if len(self) <= _PART:
            yield self
            return
        starts = np.union1d(self.shown.time[::_PART], self.clicks.known[::_PART])
        for start, stop in zip(starts, [*starts[1:], 2**62], strict=True):
            yield self.between(start, stop)
