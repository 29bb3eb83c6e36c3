"""For each article, the latest articles that readers paired with it. Older ones drop out, so this follows the news."""

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import MINUTE
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged
from dnrcli.models.state import State

NEAR = 5  # a reader's clicks that are this close count as read together
FADING = 30 * MINUTE  # a pair of this age counts half, where age counts
_TIME, _ARTICLE = 0, 1
_PRIOR_PAIRS = 3.0  # added to the pairs that a share is taken of, so that one pair is not everything


class RecentClicks(State):
    """Each reader's last few articles."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.articles = self.table("articles", catalogue.readers, np.int32, NEAR, fill=UNKNOWN)  # the newest last

    def push(self, clicks: Clicks) -> np.ndarray:
        """Take in clicks. Gives [clicks, NEAR]: what each reader had read before that click."""
        return _push(self.articles, clicks.user, clicks.news)

    def of(self, users: np.ndarray) -> np.ndarray:
        return _of(self.articles, users)


@compiled
def _push(recent: np.ndarray, users: np.ndarray, news: np.ndarray) -> np.ndarray:
    before = np.full((len(users), NEAR), UNKNOWN, np.int32)
    for row, user in enumerate(users):
        if user >= 0:
            for place in range(NEAR):
                before[row, place] = recent[user, place]
                recent[user, place] = recent[user, place + 1] if place + 1 < NEAR else news[row]
    return before


@compiled
def _of(recent: np.ndarray, users: np.ndarray) -> np.ndarray:
    found = np.full((len(users), NEAR), UNKNOWN, np.int32)
    for row, user in enumerate(users):
        if user >= 0:
            found[row] = recent[user]
    return found


class Partners(State):
    """Sources are [rows, articles] and hold UNKNOWN where a reader has fewer."""

    def __init__(self, catalogue: Catalogue, size: int) -> None:
        super().__init__()
        self.ring = self.table("ring", catalogue, np.uint32, size, 2)
        self.added = self.table("added", catalogue, np.int64)
        self._scratch = np.zeros((0, 2))

    def add(self, sources: np.ndarray, articles: np.ndarray, times: np.ndarray, both_ways: bool = False) -> None:
        """Pair each row's sources with its article."""
        _add(self.ring, self.added, sources, articles, times, both_ways)

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source, partner and time of every pair that is kept, each source's oldest first."""
        size = self.ring.shape[1]
        kept = Ragged.from_lengths(np.zeros(np.minimum(self.added, size).sum()), np.minimum(self.added, size))
        source = kept.rows()
        entries = self.ring[source, (np.maximum(self.added - size, 0)[source] + kept.places()) % size]
        return source, entries[:, _ARTICLE].astype(np.int32), entries[:, _TIME].astype(np.int64)

    def count(self, sources: np.ndarray, times: np.ndarray, articles: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """[candidates, 2]: how often each is a partner of its row's sources.

        The first column divides by the square root of a source's pairs, so that a much-read source counts for less.
        The second is the candidate's share of each source's pairs, in which recent pairs weigh more.
        """
        return _count(self.ring, self.added, sources, times, articles, offsets, self._zeros())

    def add_shares(
        self, sources: np.ndarray, times: np.ndarray, pool: np.ndarray, weight: float, out: np.ndarray
    ) -> None:
        """Add `weight` times the second column of `count` to [rows, pool] scores."""
        _add_shares(self.ring, self.added, sources, times, pool, weight, out, self._zeros())

    def _zeros(self) -> np.ndarray:
        """A row for each article, which the compiled loops sum into and then clear."""
        if len(self._scratch) < len(self.added):
            self._scratch = np.zeros((len(self.added), 2))
        return self._scratch


@compiled
def _add(
    ring: np.ndarray, added: np.ndarray, sources: np.ndarray, articles: np.ndarray, times: np.ndarray, both_ways: bool
) -> None:
    for row, article in enumerate(articles):
        for source in sources[row]:
            if source != UNKNOWN and source != article:
                _append(ring, added, source, article, times[row])
                if both_ways:
                    _append(ring, added, article, source, times[row])


@compiled
def _append(ring: np.ndarray, added: np.ndarray, source: int, partner: int, time: int) -> None:
    slot = added[source] % ring.shape[1]
    ring[source, slot, _TIME], ring[source, slot, _ARTICLE] = time, partner
    added[source] += 1


@compiled
def _spread(ring: np.ndarray, added: np.ndarray, sources: np.ndarray, now: int, sums: np.ndarray) -> None:
    weights = np.empty(ring.shape[1])
    for source in sources:
        if source != UNKNOWN:
            filled = min(added[source], ring.shape[1])
            for slot in range(filled):
                weights[slot] = FADING / (FADING + max(now - int(np.int64(ring[source, slot, _TIME])), 0))
            each = (filled + 1.0) ** -0.5
            scale = filled / (filled + _PRIOR_PAIRS) / weights[:filled].sum()
            for slot in range(filled):
                sums[ring[source, slot, _ARTICLE], 0] += each
                sums[ring[source, slot, _ARTICLE], 1] += weights[slot] * scale


@compiled
def _clear(ring: np.ndarray, added: np.ndarray, sources: np.ndarray, sums: np.ndarray) -> None:
    for source in sources:
        if source != UNKNOWN:
            for slot in range(min(added[source], ring.shape[1])):
                sums[ring[source, slot, _ARTICLE], 0] = sums[ring[source, slot, _ARTICLE], 1] = 0


@compiled
def _count(
    ring: np.ndarray,
    added: np.ndarray,
    sources: np.ndarray,
    times: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    found = np.empty((len(articles), 2))
    for row in range(len(sources)):
        _spread(ring, added, sources[row], times[row], sums)
        for place in range(offsets[row], offsets[row + 1]):
            found[place, 0], found[place, 1] = sums[articles[place], 0], sums[articles[place], 1]
        _clear(ring, added, sources[row], sums)
    return found


@compiled
def _add_shares(
    ring: np.ndarray,
    added: np.ndarray,
    sources: np.ndarray,
    times: np.ndarray,
    pool: np.ndarray,
    weight: float,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(sources)):
        _spread(ring, added, sources[row], times[row], sums)
        for place, article in enumerate(pool):
            out[row, place] += weight * sums[article, 1]
        _clear(ring, added, sources[row], sums)
