"""For each article, the latest articles that readers paired with it. Older ones drop out, so this follows the news."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged, grown, with_spare_rows
from dnrcli.core.session import Snapshot
from dnrcli.models.state import State

NEAR = 5  # a reader's clicks that are this close count as read together
FADING = 30 * MINUTE  # a pair of this age counts half, where age counts
_TIME = 0
_ARTICLE = 1
_PRIOR_PAIRS = 3.0  # added to the pairs that a share is taken of, so that one pair is not everything


class RecentClicks(State):
    """Each reader's last few articles, in the order of the clicks' own times."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.articles = self.table("articles", catalogue.readers, np.int32, NEAR, fill=UNKNOWN)  # the newest last
        self.times = self.table("times", catalogue.readers, np.uint32, NEAR)

    def push(self, clicks: Clicks) -> np.ndarray:
        """Take in clicks. Gives [clicks, NEAR]: what each reader had read before that click."""
        return _push(self.articles, self.times, clicks.user, clicks.news, clicks.time)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        self.articles[reader] = UNKNOWN
        self.times[reader] = 0
        _push(self.articles, self.times, np.full(len(articles), reader, np.int32), articles, times)

    def of(self, users: np.ndarray) -> np.ndarray:
        return _of(self.articles, users)


@compiled
def _push(
    recent: np.ndarray, recent_times: np.ndarray, users: np.ndarray, news: np.ndarray, times: np.ndarray
) -> np.ndarray:
    before = np.full((len(users), NEAR), UNKNOWN, np.int32)
    for row, user in enumerate(users):
        if user < 0:
            continue
        earlier = NEAR  # how many of the kept clicks came before this one
        while earlier and recent_times[user, earlier - 1] > times[row]:
            earlier -= 1
        for place in range(earlier):
            before[row, NEAR - earlier + place] = recent[user, place]
            is_last = place == earlier - 1
            recent[user, place] = news[row] if is_last else recent[user, place + 1]
            recent_times[user, place] = times[row] if is_last else recent_times[user, place + 1]
    return before


@compiled
def _of(recent: np.ndarray, users: np.ndarray) -> np.ndarray:
    found = np.full((len(users), NEAR), UNKNOWN, np.int32)
    for row, user in enumerate(users):
        if user >= 0:
            found[row] = recent[user]
    return found


class Rings(NamedTuple):
    """The arrays of `Partners`, for the compiled loops."""

    entries: np.ndarray
    starts: np.ndarray
    added: np.ndarray
    size: int


class Partners(State):
    """Sources are [rows, articles] and hold UNKNOWN where a reader has fewer.

    The rings lie in one shared array. Each starts small and doubles up to `size`, so that a rare article costs little.
    """

    def __init__(self, catalogue: Catalogue, size: int) -> None:
        super().__init__()
        self.size = size
        self.starts = self.table("starts", catalogue, np.int64)  # of each article's ring in `entries`
        self.added = self.table("added", catalogue, np.int64)
        self.entries = np.zeros((0, 2), np.uint32)
        self.used = 0
        self._scratch = np.zeros((0, 2))

    def _rings(self) -> Rings:
        return Rings(self.entries, self.starts, self.added, self.size)

    def add(self, sources: np.ndarray, articles: np.ndarray, times: np.ndarray, both_ways: bool = False) -> None:
        """Pair each row's sources with its article."""
        row = 0
        while row < len(articles):
            self.entries = grown(self.entries, self.used + 2 * sources.shape[1] * self.size)
            row, self.used = _add(self._rings(), self.used, row, sources, articles, times, both_ways)

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source, partner and time of every pair that is kept, each source's oldest first."""
        lengths = np.minimum(self.added, self.size)
        kept = Ragged.from_lengths(np.zeros(lengths.sum()), lengths)
        source = kept.rows()
        slots = ((self.added - lengths)[source] + kept.places()) % self.size
        entries = self.entries[self.starts[source] + slots]
        return source, entries[:, _ARTICLE].astype(np.int32), entries[:, _TIME].astype(np.int64)

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"entries": self.entries[: self.used].copy()}

    def restore(self, snapshot: Mapping[str, np.ndarray], prefix: str = "") -> None:
        super().restore(snapshot, prefix)
        self.entries = with_spare_rows(snapshot[prefix + "entries"])
        self.used = len(snapshot[prefix + "entries"])

    def count(self, sources: np.ndarray, times: np.ndarray, articles: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """[candidates, 2]: how often each is a partner of its row's sources.

        The first column divides by the square root of a source's pairs, so that a much-read source counts for less.
        The second is the candidate's share of each source's pairs, in which recent pairs weigh more.
        """
        return _count(self._rings(), sources, times, articles, offsets, self._zeros())

    def add_shares(
        self, sources: np.ndarray, times: np.ndarray, pool: np.ndarray, weight: float, out: np.ndarray
    ) -> None:
        """Add `weight` times the second column of `count` to [rows, pool] scores."""
        _add_shares(self._rings(), sources, times, pool, weight, out, self._zeros())

    def _zeros(self) -> np.ndarray:
        """A row for each article, which the compiled loops sum into and then clear."""
        if len(self._scratch) < len(self.added):
            self._scratch = np.zeros((len(self.added), 2))
        return self._scratch


@compiled
def _add(
    rings: Rings,
    used: int,
    first_row: int,
    sources: np.ndarray,
    articles: np.ndarray,
    times: np.ndarray,
    both_ways: bool,
) -> tuple[int, int]:
    """Goes on while `entries` surely has room for a row. Gives the next row, and the entries in use."""
    for row in range(first_row, len(articles)):
        if used + 2 * sources.shape[1] * rings.size > len(rings.entries):
            return row, used
        for source in sources[row]:
            if source != UNKNOWN and source != articles[row]:
                used = _append(rings, used, source, articles[row], times[row])
                if both_ways:
                    used = _append(rings, used, articles[row], source, times[row])
    return len(articles), used


@compiled
def _append(rings: Rings, used: int, source: int, partner: int, time: int) -> int:
    count = rings.added[source]
    is_power_of_two = count & (count - 1) == 0
    if count < rings.size and is_power_of_two:  # the ring is full and may grow, so it moves to the end
        rings.entries[used : used + count] = _ring(rings, source)
        rings.starts[source] = used
        used += min(max(2 * count, 1), rings.size)
    slot = rings.starts[source] + count % rings.size
    rings.entries[slot, _TIME] = time
    rings.entries[slot, _ARTICLE] = partner
    rings.added[source] += 1
    return used


@compiled
def _ring(rings: Rings, source: int) -> np.ndarray:
    start = rings.starts[source]
    return rings.entries[start : start + min(rings.added[source], rings.size)]


@compiled
def _spread(rings: Rings, sources: np.ndarray, now: int, sums: np.ndarray) -> None:
    weights = np.empty(rings.size)
    for source in sources:
        if source != UNKNOWN:
            ring = _ring(rings, source)
            filled = len(ring)
            for slot in range(filled):
                weights[slot] = FADING / (FADING + max(now - int(np.int64(ring[slot, _TIME])), 0))
            each = (filled + 1.0) ** -0.5
            scale = filled / (filled + _PRIOR_PAIRS) / weights[:filled].sum()
            for slot in range(filled):
                sums[ring[slot, _ARTICLE], 0] += each
                sums[ring[slot, _ARTICLE], 1] += weights[slot] * scale


@compiled
def _clear(rings: Rings, sources: np.ndarray, sums: np.ndarray) -> None:
    for source in sources:
        if source != UNKNOWN:
            for partner in _ring(rings, source)[:, _ARTICLE]:
                sums[partner, 0] = sums[partner, 1] = 0


@compiled
def _count(
    rings: Rings,
    sources: np.ndarray,
    times: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    found = np.empty((len(articles), 2))
    for row in range(len(sources)):
        _spread(rings, sources[row], times[row], sums)
        for place in range(offsets[row], offsets[row + 1]):
            found[place, 0], found[place, 1] = sums[articles[place], 0], sums[articles[place], 1]
        _clear(rings, sources[row], sums)
    return found


@compiled
def _add_shares(
    rings: Rings,
    sources: np.ndarray,
    times: np.ndarray,
    pool: np.ndarray,
    weight: float,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(sources)):
        _spread(rings, sources[row], times[row], sums)
        for place, article in enumerate(pool):
            out[row, place] += weight * sums[article, 1]
        _clear(rings, sources[row], sums)
