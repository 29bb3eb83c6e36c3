"""The record of what each reader has read.

It also decides which clicks count. A reader's first click on an article counts, and a reload does not.
"""

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.histories import LONGEST, Histories
from dnrcli.core.ragged import Ragged, grown, with_spare_rows
from dnrcli.core.session import Snapshot

# All histories lie in one shared array. A reader's part of it is a segment. These are the columns of `_segments`.
_START = 0
_LENGTH = 1
_CAPACITY = 2
_COLUMN_COUNT = 3
_SMALLEST_CAPACITY = 2
_LARGE_BATCH = 10_000  # clicks. Each reader of such a batch gets room for all their clicks at once.
_NO_TALLY = np.zeros(0, np.int64)  # a smaller batch passes this as `clicks_per_reader`, which saves counting its clicks


class ReadingRecord:
    """The history of every reader, which grows as clicks are added.

    Each history is in the order of the clicks' own times. Within one second, it is in the order of arrival.
    """

    def __init__(self) -> None:
        # One row for each reader. The last row stays empty, so that the anonymous reader (-1) has an empty history.
        self._segments = np.zeros((1, _COLUMN_COUNT), np.int64)
        self._articles = np.zeros(0, np.int32)  # the shared array: the article of each click
        self._times = np.zeros(0, np.uint32)  # the time of each of those clicks, in Unix seconds
        self._used = 0  # where the last segment ends in `_articles` and `_times`

    @classmethod
    def of(cls, clicks: Clicks, readers: int) -> "ReadingRecord":
        record = cls()
        record.make_room(readers)
        record.add(clicks.user, clicks.news, clicks.time)
        return record

    def make_room(self, readers: int) -> None:
        """Make room for this many readers. Call this before a new reader's number is used."""
        self._segments = grown(self._segments, readers + 1)  # one more for the anonymous reader's empty row

    def add(self, users: np.ndarray, articles: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Record clicks. Returns a flag for each, which is False if its reader had clicked that article before.

        An anonymous click always counts, but it is not recorded.
        """
        is_large = len(users) >= _LARGE_BATCH
        is_counted, self._articles, self._times, self._used = _add(
            segments=self._segments,
            articles=self._articles,
            times=self._times,
            used=self._used,
            users=users,
            clicked=articles,
            click_times=times,
            clicks_per_reader=np.bincount(users[users >= 0]) if is_large else _NO_TALLY,
        )
        return is_counted

    def move(self, source: int, target: int) -> None:
        """Give one reader's clicks to another."""
        articles, times = self.clicks_of(source)
        self._segments[source] = 0  # an empty segment
        self.add(np.full(len(articles), target, np.int32), articles, times)

    def clicks_of(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """Copies of one reader's articles and their times."""
        start, length, _capacity = self._segments[user]
        rows = slice(start, start + length)
        return self._articles[rows].copy(), self._times[rows].astype(np.int64)

    def histories(self, users: np.ndarray) -> Histories:
        """A view of these readers' histories. It is valid only until the record changes."""
        starts = self._segments[users, _START]
        return Histories(self._articles, starts, starts + self._segments[users, _LENGTH], self._times)

    def lists(self, users: np.ndarray) -> Ragged:
        """The articles of these readers' histories, with a row for each reader."""
        return self.histories(users).lists()

    def readers(self) -> np.ndarray:
        """The numbers of the readers who have read anything."""
        return np.flatnonzero(self._segments[:, _LENGTH]).astype(np.int32)

    def snapshot(self) -> Snapshot:
        used = slice(self._used)
        return {"segments": self._segments, "articles": self._articles[used], "times": self._times[used]}

    def restore(self, snapshot: Snapshot) -> None:
        self._segments = snapshot["segments"]
        self._articles = with_spare_rows(snapshot["articles"])
        self._times = with_spare_rows(snapshot["times"])
        self._used = len(snapshot["articles"])


@compiled
def _add(
    segments: np.ndarray,
    articles: np.ndarray,
    times: np.ndarray,
    used: int,
    users: np.ndarray,
    clicked: np.ndarray,
    click_times: np.ndarray,
    clicks_per_reader: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Add the new clicks (`users`, `clicked`, `click_times`) to the record (`segments`, `articles`, `times`, `used`).

    Returns which clicks count, and the new `articles`, `times` and `used`. `segments` is changed in place.
    """
    is_counted = np.ones(len(users), np.bool_)
    for row, user in enumerate(users):
        if user < 0:  # anonymous
            continue
        start = segments[user, _START]
        length = segments[user, _LENGTH]
        # Only the newest LONGEST clicks are searched for a repeat, or a robot's clicks would take quadratic time.
        too_old_count = max(0, length - LONGEST)
        newest_articles = articles[start + too_old_count : start + length]
        if _contains(newest_articles, clicked[row]):
            is_counted[row] = False
            continue
        if length == segments[user, _CAPACITY]:  # move the full segment to the end of the arrays, with more room
            is_large_batch = len(clicks_per_reader) > 0
            wanted = (length + clicks_per_reader[user]) if is_large_batch else _SMALLEST_CAPACITY
            capacity = max(2 * length, wanted)
            if used + capacity > len(articles):
                articles = _enlarged(articles, used + capacity)
                times = _enlarged(times, used + capacity)
            for place in range(length):
                articles[used + place] = articles[start + place]
                times[used + place] = times[start + place]
            start = used
            used += capacity
            segments[user, _START] = start
            segments[user, _CAPACITY] = capacity
        # Insert the click by its time. A late click moves the newer ones to the right.
        place = start + length
        while place > start and times[place - 1] > click_times[row]:
            articles[place] = articles[place - 1]
            times[place] = times[place - 1]
            place -= 1
        articles[place] = clicked[row]
        times[place] = click_times[row]
        segments[user, _LENGTH] = length + 1
    return is_counted, articles, times, used


@compiled
def _contains(articles: np.ndarray, wanted: np.int32) -> bool:
    matches = 0
    for place in range(len(articles)):  # no early exit, so that the loop is vectorised
        matches += articles[place] == wanted
    return matches > 0


@compiled
def _enlarged(array: np.ndarray, needed: int) -> np.ndarray:
    """A copy whose length is 1.5 times `needed`. Compiled code cannot call `ragged.grown`."""
    larger = np.zeros(needed * 3 // 2, array.dtype)
    larger[: len(array)] = array
    return larger
