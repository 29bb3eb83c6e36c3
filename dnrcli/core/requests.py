"""Requests are what a model is asked. Impressions are logged requests, with what was clicked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN, numbers_of
from dnrcli.core.ragged import Ragged, rows_between
from dnrcli.core.segments import Segments, take_segments

DEVICES = ("unknown", "desktop", "mobile", "tablet")
UNKNOWN_DEVICE = DEVICES.index("unknown")
UNKNOWN_AGE = -1  # of a click whose time the source does not give


def device_numbers(names: pl.Series) -> np.ndarray:
    """The place of each name in DEVICES, as int8."""
    return numbers_of(names, pl.Series(DEVICES), UNKNOWN_DEVICE).astype(np.int8)


def fixed_sample(count: int, most: int | None) -> np.ndarray:
    """A random sample of at most `most` of `count` rows, ascending. It is the same on every call."""
    if most is None or count <= most:
        return np.arange(count)
    rng = np.random.default_rng(seed=0)
    return np.sort(rng.choice(count, most, replace=False))


@dataclass(frozen=True)
class Requests:
    """A batch of requests for scores. A request holds all that is known before its reader chooses.

    Each array has one entry, or one row, for each request.
    """

    user: np.ndarray  # int32 numbers among the catalogue's readers; UNKNOWN for an anonymous one
    time: np.ndarray  # int64 Unix seconds
    history: Ragged  # article numbers, oldest first
    candidates: Ragged  # article numbers; empty if the whole pool is to be scored
    device: np.ndarray  # int8 places in DEVICES
    reading: np.ndarray  # int32: the article on whose page the list is shown, or UNKNOWN
    keywords: tuple[str, ...] = ()  # interests that the user typed. They replace those inferred from the histories.
    segments: Segments | None = None  # such as the reader's region; None if no request has any
    timed_history: Histories | None = None  # where `history_ages` looks up the times of the clicks

    @classmethod
    def of(
        cls,
        user: Sequence[int] | np.ndarray,
        time: int,
        history: Ragged,
        candidates: Ragged | None,
        timed_history: Histories | None = None,
    ) -> "Requests":
        """Requests at one time. Their devices and the articles being read are unknown."""
        count = len(user)
        return cls(
            user=np.asarray(user, np.int32),
            time=np.full(count, time, np.int64),
            history=history,
            candidates=Ragged.empty(count) if candidates is None else candidates,
            device=np.full(count, UNKNOWN_DEVICE, np.int8),
            reading=np.full(count, UNKNOWN, np.int32),
            timed_history=timed_history,
        )

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray | slice) -> "Requests":
        return Requests(
            user=self.user[rows],
            time=self.time[rows],
            history=self.history.take(rows),
            candidates=self.candidates.take(rows),
            device=self.device[rows],
            reading=self.reading[rows],
            keywords=self.keywords,
            segments=take_segments(self.segments, rows),
            timed_history=None if self.timed_history is None else self.timed_history.take(rows),
        )

    def history_ages(self) -> np.ndarray:
        """For each of `history.values`, the seconds from that click to its request, or UNKNOWN_AGE.

        An open article that was added to the history has the age 0.
        """
        rows = self.history.rows()
        ages = np.full(len(rows), UNKNOWN_AGE, np.int64)
        click_times = None if self.timed_history is None else self.timed_history.click_times()
        if self.timed_history is None or click_times is None:
            return ages
        ages[self.history.values == self.reading[rows]] = 0
        places = self.timed_history.lists().find(self.history)  # -1 for an article without a click
        is_found = places >= 0
        request_times = self.time[rows[is_found]]
        ages[is_found] = np.maximum(request_times - click_times[places[is_found]], 0)
        return ages

    def with_open_article_read(self) -> "Requests":
        """The same requests, in which each history ends with the article whose page is open, if there is one."""
        if self.reading.max(initial=UNKNOWN) == UNKNOWN:
            return self
        is_added = (self.reading != UNKNOWN) & (self.reading != self.history.last(default=UNKNOWN))
        added = Ragged.from_lengths(self.reading[is_added], lengths=is_added)
        return replace(self, history=self.history.followed_by(added))

    def without_context(self) -> "Requests":
        """The same requests for lists that are made in advance, when no device, page or segment is known."""
        return replace(
            self,
            device=np.full_like(self.device, UNKNOWN_DEVICE),
            reading=np.full_like(self.reading, UNKNOWN),
            segments=None,
        )

    def with_candidates(self, candidates: Ragged) -> "Requests":
        """The same requests with other candidates."""
        return replace(self, candidates=candidates)


@dataclass(frozen=True)
class Impressions:
    """Logged requests in time order, with what was clicked. The fields without a comment are as in Requests.

    On a click log an impression is one click. The clicked article is its only candidate, and is ranked in the pool.
    """

    ids: np.ndarray  # 0 for an impression outside the dataset's domain (the categories that its readers follow)
    user: np.ndarray
    time: np.ndarray
    device: np.ndarray
    reading: np.ndarray
    history: Histories
    candidates: Ragged
    labels: Ragged  # whether each candidate was clicked; all False where that is not known
    # Only a live site sets the next two fields. It may report one list in several parts, which then share their id.
    known: np.ndarray | None = None  # when each impression became known, which may be after its `time`
    already_shown: Ragged | None = None  # the articles of the earlier parts of the same list
    segments: Segments | None = None

    @classmethod
    def of(
        cls, ids: np.ndarray, user: np.ndarray, time: np.ndarray, history: Histories, candidates: Ragged, labels: Ragged
    ) -> "Impressions":
        """Impressions whose devices and articles being read are unknown."""
        return cls(
            ids=ids,
            user=user,
            time=time,
            device=np.full(len(ids), UNKNOWN_DEVICE, np.int8),
            reading=np.full(len(ids), UNKNOWN, np.int32),
            history=history,
            candidates=candidates,
            labels=labels,
        )

    @classmethod
    def none(cls) -> "Impressions":
        no_lists = Ragged.empty(0)
        return cls.of(
            ids=np.zeros(0, np.int64),
            user=np.zeros(0, np.int32),
            time=np.zeros(0, np.int64),
            history=Histories.empty(0),
            candidates=no_lists,
            labels=no_lists.with_values(np.zeros(0, bool)),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "Impressions":
        return Impressions(
            ids=self.ids[rows],
            user=self.user[rows],
            time=self.time[rows],
            device=self.device[rows],
            reading=self.reading[rows],
            history=self.history.take(rows),
            candidates=self.candidates.take(rows),
            labels=self.labels.take(rows),
            known=None if self.known is None else self.known[rows],
            already_shown=None if self.already_shown is None else self.already_shown.take(rows),
            segments=take_segments(self.segments, rows),
        )

    def between(self, start: int, stop: int) -> "Impressions":
        """The impressions with `start <= time < stop`."""
        return self.take(rows_between(self.time, start, stop))

    def sample(self, most: int | None) -> "Impressions":
        """A fixed sample, in the same order."""
        if most is None or len(self) <= most:
            return self
        return self.take(fixed_sample(len(self), most))

    def requests(self, rows: np.ndarray | slice = slice(None)) -> Requests:
        """These rows without their ids and labels."""
        histories = self.history.take(rows)
        return Requests(
            user=self.user[rows],
            time=self.time[rows],
            history=histories.lists(),
            candidates=self.candidates.take(rows),
            device=self.device[rows],
            reading=self.reading[rows],
            segments=None if self.segments is None else self.segments.take(rows).known_beforehand(),
            timed_history=histories,
        )

    def unlabelled(self) -> "Impressions":
        """The same impressions with every label False."""
        all_false = np.zeros(len(self.labels.values), bool)
        return replace(self, labels=self.labels.with_values(all_false))
