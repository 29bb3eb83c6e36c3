"""The pool: the articles that were clicked, shown or published lately. Lists are chosen from it."""

from time import time as wall_clock

import numpy as np

from dnrcli.core.ages import DAY
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.ragged import grown
from dnrcli.core.session import Snapshot

DEFAULT_SECONDS = 2 * DAY
_SILENCE_SHARE = 0.25


class Pool:
    """A time without events, a silence, ages the pool by at most a quarter of its length. So it never empties the pool.

    Take a pool of 48 hours. After three days without any event, it still has the last 36 hours before them.
    """

    def __init__(self, catalogue: Catalogue, seconds: int) -> None:
        self.catalogue = catalogue
        self.seconds = seconds
        self.longest_silence = max(1, int(seconds * _SILENCE_SHARE))
        self.clock = NEVER  # when the newest event became known. This is the site's clock.
        self._skipped: list[tuple[int, int]] = []  # the start and end of each stretch of time that does not count
        self._first = np.zeros(0, np.int64)  # each article's earliest event
        self._latest = np.zeros(0, np.int64)  # and its newest

    def advance(self, known: np.ndarray) -> None:
        """Move the clock over the ascending times at which events became known."""
        if not len(known):
            return
        if known[-1] - self.clock > self.longest_silence:
            times = np.append(known[0] if self.clock == NEVER else self.clock, known)
            for row in np.flatnonzero(np.diff(times) > self.longest_silence):
                self._skipped.append((int(times[row]) + self.longest_silence, int(times[row + 1])))
        self.clock = max(self.clock, int(known[-1]))

    def touch(self, articles: np.ndarray, times: np.ndarray) -> None:
        self._make_room()
        _touch(self._first, self._latest, articles, times)

    def keep_from(self, article: int, time: int) -> None:
        """Let an article without a time of its own be in the pool as if it were published then.

        One that has had an event is not new, and stays as it is.
        """
        if self.first_events()[article] == FOREVER:
            self._latest[article] = max(self._latest[article], time)

    def moment(self, now: int) -> int:
        """The time for which a model is asked: not before the newest event, and at most one silence after it."""
        if self.clock == NEVER:
            return now
        return min(max(now, self.clock), self.clock + self.longest_silence)

    def horizon(self, now: int) -> int:
        """An article is in the pool if its last event, or its publication, is not older than this."""
        horizon = self.moment(now) - self.seconds
        for start, end in reversed(self._skipped):
            if end < horizon:
                break
            horizon -= end - start
        return horizon

    def published_by(self, now: int) -> int:
        """Articles up to this time are out. A client's fast clock can move ours, but never ends an embargo."""
        return max(now, min(self.clock, int(wall_clock())))

    def at(self, now: int, allowed: np.ndarray | None = None, not_before: int = NEVER) -> np.ndarray:
        """Article numbers, ascending. An article whose time is still to come is not among them."""
        self._make_room()
        allowed = np.ones(len(self.catalogue), bool) if allowed is None else allowed
        horizon = max(self.horizon(now), not_before, NEVER + 1)
        return _members(self._latest, self.catalogue.published, allowed, horizon, self.published_by(now))

    def first_events(self) -> np.ndarray:
        """For each article; FOREVER if it has had none."""
        self._make_room()
        return self._first

    def _make_room(self) -> None:
        if len(self._latest) < len(self.catalogue):
            self._first = grown(self._first, len(self.catalogue), FOREVER)
            self._latest = grown(self._latest, len(self.catalogue), NEVER)

    def snapshot(self) -> Snapshot:
        skipped = np.array(self._skipped, np.int64).reshape(-1, 2)
        return {"clock": np.array([self.clock]), "skipped": skipped, "first": self._first, "latest": self._latest}

    def restore(self, snapshot: Snapshot) -> None:
        self.clock = int(snapshot["clock"][0])
        self._skipped = [(start, end) for start, end in snapshot["skipped"].tolist()]
        self._first = snapshot["first"]
        self._latest = snapshot["latest"]


@compiled
def _touch(first: np.ndarray, latest: np.ndarray, articles: np.ndarray, times: np.ndarray) -> None:
    for row, article in enumerate(articles):
        first[article] = min(first[article], times[row])
        latest[article] = max(latest[article], times[row])


@compiled
def _members(latest: np.ndarray, published: np.ndarray, allowed: np.ndarray, horizon: int, now: int) -> np.ndarray:
    inside = np.empty(len(published), np.bool_)
    for article in range(len(published)):  # no branch, so that the loop is vectorised
        recent = max(latest[article], published[article]) >= horizon
        inside[article] = recent & (published[article] <= now) & allowed[article]
    members = np.empty(len(published) + 1, np.int32)
    count = 0
    for article in range(len(published)):
        members[count] = article
        count += inside[article]
    return members[:count]
