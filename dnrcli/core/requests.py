"""What a model is asked, and the impressions of a log, which also hold the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged

DEVICES = ("unknown", "desktop", "mobile", "tablet")


def fixed_sample(count: int, most: int | None) -> np.ndarray:
    """At most `most` of `count` rows, in order and always the same."""
    if most is None or count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


@dataclass(frozen=True)
class Requests:
    """All that is known before a reader chooses. What is known only afterwards has no field here."""

    user: np.ndarray  # int32 numbers among the catalogue's readers; UNKNOWN for an anonymous one
    time: np.ndarray  # int64
    history: Ragged  # article numbers, oldest first
    candidates: Ragged  # article numbers; empty where the pool is asked about
    device: np.ndarray  # int8 places in DEVICES
    reading: np.ndarray  # int32: the article on whose page the list is shown, or UNKNOWN
    keywords: tuple[str, ...] = ()  # typed interests, which replace the categories that the histories show

    @classmethod
    def of(cls, user: Sequence[int] | np.ndarray, time: int, history: Ragged, candidates: Ragged | None) -> "Requests":
        """Requests of one moment, without context."""
        count = len(user)
        return cls(
            np.asarray(user, np.int32),
            np.full(count, time, np.int64),
            history,
            Ragged.empty(count) if candidates is None else candidates,
            np.zeros(count, np.int8),
            np.full(count, UNKNOWN, np.int32),
        )

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray | slice) -> "Requests":
        lists = (self.history.take(rows), self.candidates.take(rows))
        return Requests(self.user[rows], self.time[rows], *lists, self.device[rows], self.reading[rows], self.keywords)

    def about(self, candidates: Ragged) -> "Requests":
        return Requests(self.user, self.time, self.history, candidates, self.device, self.reading, self.keywords)


@dataclass(frozen=True)
class Impressions:
    """Requests that were made, in time order, with what was clicked.

    On a click log an impression is one click: it is the only candidate, and is ranked against the pool of its moment.
    """

    ids: np.ndarray  # 0 for an impression outside the dataset's domain
    user: np.ndarray
    time: np.ndarray
    device: np.ndarray
    reading: np.ndarray
    history: Histories
    candidates: Ragged
    labels: Ragged  # whether each candidate was clicked; all False where that is not known
    # Only a live site gives these two. A list may be reported in parts, which have one id.
    known: np.ndarray | None = None  # when it became known, which may be after its time
    already_shown: Ragged | None = None  # the articles of the earlier parts of the same list

    @classmethod
    def of(
        cls, ids: np.ndarray, user: np.ndarray, time: np.ndarray, history: Histories, candidates: Ragged, labels: Ragged
    ) -> "Impressions":
        """Impressions without context."""
        count = len(ids)
        return cls(
            ids, user, time, np.zeros(count, np.int8), np.full(count, UNKNOWN, np.int32), history, candidates, labels
        )

    @classmethod
    def none(cls) -> "Impressions":
        numbers = np.zeros(0, np.int64)
        nothing = Ragged.empty(0)
        labels = nothing.like(np.zeros(0, bool))
        return cls.of(numbers, np.zeros(0, np.int32), numbers, Histories.empty(0), nothing, labels)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "Impressions":
        return Impressions(
            self.ids[rows],
            self.user[rows],
            self.time[rows],
            self.device[rows],
            self.reading[rows],
            self.history.take(rows),
            self.candidates.take(rows),
            self.labels.take(rows),
            None if self.known is None else self.known[rows],
            None if self.already_shown is None else self.already_shown.take(rows),
        )

    def between(self, start: int, stop: int) -> "Impressions":
        """Those with `start <= time < stop`."""
        return self.take(slice(*self.time.searchsorted([start, stop])))

    def sample(self, most: int | None) -> "Impressions":
        """A fixed sample, in the same order."""
        return self if most is None or len(self) <= most else self.take(fixed_sample(len(self), most))

    def requests(self, rows: np.ndarray | slice = slice(None)) -> Requests:
        lists = (self.history.take(rows).lists(), self.candidates.take(rows))
        return Requests(self.user[rows], self.time[rows], *lists, self.device[rows], self.reading[rows])

    def unlabelled(self) -> "Impressions":
        return replace(self, labels=self.labels.like(np.zeros(len(self.labels.values), bool)))
