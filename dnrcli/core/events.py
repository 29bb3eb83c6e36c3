"""Events: the lists that were shown, and the clicks. Each kind is in the order in which it became known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise

import numpy as np

from dnrcli.core.clock import FOREVER
from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged, rows_between
from dnrcli.core.requests import UNKNOWN_DEVICE, Impressions
from dnrcli.core.segments import Segments, concatenate_segments, take_segments

NOTHING_SHOWN = Impressions.none()
_PART_SIZE = 2**16  # a session (a model in use) observes about this many lists and clicks at a time
_AFTER_ALL_TIMES = 2**62
_ARTICLE_BITS = 32  # article numbers are int32


class Origin(IntEnum):
    """Where a click comes from."""

    LABEL = 0  # the click is a positive label in one of the dataset's impressions
    OUTSIDE_IMPRESSIONS = 1  # the click was logged as an event of its own, and not as a label of an impression
    # The click is from an impression outside the categories that the dataset was limited to, or from a supplied history
    # that has click times.
    BACKGROUND = 2
    GIVEN = 3  # the click is from a supplied history without click times; a model never observes it as an event


@dataclass(frozen=True)
class Clicks:
    """A batch of clicks. Each array has one entry for each click. Times are Unix seconds."""

    user: np.ndarray  # int32 reader numbers; UNKNOWN for an anonymous reader
    news: np.ndarray  # int32 article numbers
    time: np.ndarray  # int64: when the click happened
    known: np.ndarray  # int64: when it became known; ascending
    origin: np.ndarray  # int8 values of Origin
    answers: np.ndarray | None = None  # int64: the id of the earlier list in which the click was made, or 0
    # The context of each click. A field is None if no click has it.
    device: np.ndarray | None = None  # int8: the kind of the reader's device, such as mobile
    reading: np.ndarray | None = None  # int32: the article on whose page the click was made, or UNKNOWN
    segments: Segments | None = None  # groups that the reader belongs to, such as a region

    @classmethod
    def of(cls, user: np.ndarray, news: np.ndarray, time: np.ndarray) -> "Clicks":
        """Clicks outside any impression, given in the order of their arrival.

        A click is known from the time of the newest click so far. So the times [5, 3, 8] are known at [5, 5, 8].
        """
        origin = np.full(len(time), Origin.OUTSIDE_IMPRESSIONS, np.int8)
        return cls(user, news, time, known=np.maximum.accumulate(time), origin=origin)

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray | slice) -> "Clicks":
        return Clicks(
            user=self.user[rows],
            news=self.news[rows],
            time=self.time[rows],
            known=self.known[rows],
            origin=self.origin[rows],
            answers=None if self.answers is None else self.answers[rows],
            device=None if self.device is None else self.device[rows],
            reading=None if self.reading is None else self.reading[rows],
            segments=take_segments(self.segments, rows),
        )

    def times_of_request(self, list_ids: np.ndarray, list_times: np.ndarray) -> np.ndarray:
        """For each click, when the site would have asked for the list that it was made in.

        For a click in one of these shown lists, that is the list's time. At the click's own time a model would already
        know that list, which gives the answer away. Any other click has its own time.
        """
        if self.answers is None or not len(list_ids):
            return self.time
        time_by_id = np.full(max(list_ids.max(), self.answers.max(initial=0)) + 1, FOREVER)
        time_by_id[list_ids] = list_times
        time_by_id[0] = FOREVER  # the id 0 means no list
        return np.minimum(self.time, time_by_id[self.answers])

    def as_impressions(self, ids: np.ndarray, times: np.ndarray, whole_histories: Histories) -> Impressions:
        """Each click as an impression in its own context, whose only candidate is the clicked article.

        It is asked at its entry of `times`, with its reader's history up to then. The result is sorted by those times.
        """
        one_each = Ragged(self.news, offsets=np.arange(len(self) + 1))
        labels = one_each.with_values(np.ones(len(self), bool))
        impressions = Impressions.of(ids, self.user, times, whole_histories.before(times), one_each, labels)
        impressions = replace(
            impressions,
            device=impressions.device if self.device is None else self.device,
            reading=impressions.reading if self.reading is None else self.reading,
            segments=self.segments,
        )
        is_sorted = (times[:-1] <= times[1:]).all()
        return impressions if is_sorted else impressions.take(times.argsort(kind="stable"))

    def followed_by(self, other: "Clicks") -> "Clicks":
        """These clicks, and then the others. A field that only one side has is filled in as not known."""
        lengths = [len(self), len(other)]
        return Clicks(
            user=np.concatenate([self.user, other.user]),
            news=np.concatenate([self.news, other.news]),
            time=np.concatenate([self.time, other.time]),
            known=np.concatenate([self.known, other.known]),
            origin=np.concatenate([self.origin, other.origin]),
            answers=_concatenate_optional([self.answers, other.answers], lengths, missing=np.int64(0)),
            device=_concatenate_optional([self.device, other.device], lengths, missing=np.int8(UNKNOWN_DEVICE)),
            reading=_concatenate_optional([self.reading, other.reading], lengths, missing=np.int32(UNKNOWN)),
            segments=concatenate_segments([self.segments, other.segments], lengths),
        )

    def made_in(self, lists: Impressions) -> np.ndarray:
        """For each of `lists.candidates.values`, whether one of these clicks was made on it in that list."""
        candidates = lists.candidates
        if self.answers is None:
            return np.zeros(len(candidates.values), bool)
        # A key holds a list's id in its high bits, and an article's number in its low bits.
        showing_keys = (lists.ids.repeat(candidates.lengths) << _ARTICLE_BITS) | candidates.values
        click_keys = (self.answers << _ARTICLE_BITS) | self.news
        return np.isin(showing_keys, click_keys)


def _concatenate_optional(parts: list[np.ndarray | None], lengths: list[int], missing: np.integer) -> np.ndarray | None:
    """A part that is None becomes its length of `missing`. If all parts are None, so is the result."""
    if all(part is None for part in parts):
        return None
    filled = [np.full(length, missing) if part is None else part for part, length in zip(parts, lengths, strict=True)]
    return np.concatenate(filled)


@dataclass(frozen=True)
class Events:
    """The lists and clicks of one period. Within one second, lists come before clicks."""

    shown: Impressions  # the lists; a log of clicks has only those that the site happened to report
    clicks: Clicks
    pool_seconds: int | None = None  # for a click log: an article is a candidate for this long after a click
    delayed: bool = False  # whether clicks arrive after their lists, so that a list comes without its labels

    def __len__(self) -> int:
        return len(self.shown) + len(self.clicks)

    def take(self, shown: slice, clicks: slice) -> "Events":
        """These rows of the lists, and these rows of the clicks."""
        lists = self.shown.take(shown) if shown.stop > shown.start else NOTHING_SHOWN  # a shortcut for no rows
        return Events(lists, self.clicks.take(clicks), self.pool_seconds, self.delayed)

    def between(self, start: int, stop: int) -> "Events":
        """The events that became known at `start <= time < stop`."""
        return self.take(rows_between(self.shown.time, start, stop), rows_between(self.clicks.known, start, stop))

    def parts(self) -> Iterator["Events"]:
        """The same events in consecutive parts. This keeps a session's temporary arrays small."""
        if len(self) <= _PART_SIZE:
            yield self
            return
        # A new part starts at the time of every _PART_SIZE-th list, and of every _PART_SIZE-th click.
        starts = np.union1d(self.shown.time[::_PART_SIZE], self.clicks.known[::_PART_SIZE])
        for start, stop in pairwise([*starts, _AFTER_ALL_TIMES]):
            yield self.between(start, stop)
