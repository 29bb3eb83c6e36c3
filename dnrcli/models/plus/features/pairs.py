"""Co-visits: pairs of articles that one reader clicked shortly after each other.

A pair leads from a source article to a partner article. Each source remembers only its latest pairs, so the counts
follow the news.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged, grown, with_spare_rows
from dnrcli.core.session import Snapshot
from dnrcli.models.state import State

_HALF_WEIGHT_AGE = 30 * MINUTE  # in a share, a pair of this age weighs half as much as a new one
_PRIOR_PAIRS = 3.0  # shrinks the shares of a source with few pairs; with one pair, the share is 1/4 and not 1

# An entry is one pair in a source's buffer. These are its two columns.
_TIME = 0
_PARTNER = 1

# The two columns that `ArticlePairs.strengths` returns.
COUNT = 0
SHARE = 1


class _Buffers(NamedTuple):
    """The fields of `ArticlePairs`, in a form that compiled functions accept."""

    entries: np.ndarray
    starts: np.ndarray
    added: np.ndarray
    capacity: int


class ArticlePairs(State):
    """For each source article, its latest `capacity` pairs.

    Each source has a ring buffer, in which a new pair overwrites the oldest. All buffers lie in one array, `entries`.
    A buffer starts with one entry and doubles up to `capacity`, so that a rarely read article takes little memory.

    The methods take `sources` as a matrix. It has a row for each click or request, with the articles that its reader
    clicked just before. Unused cells hold UNKNOWN.
    """

    def __init__(self, catalogue: Catalogue, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.starts = self.table("starts", catalogue, np.int64)  # where each source's buffer starts in `entries`
        self.added = self.table("added", catalogue, np.int64)  # how many pairs each source has ever had
        self.entries = np.zeros((0, 2), np.uint32)  # the columns are _TIME and _PARTNER
        self.used = 0  # how many rows at the start of `entries` are taken; the rest are free
        self._scratch = np.zeros((0, 2))  # a row for each article; the columns are COUNT and SHARE

    def add(self, sources: np.ndarray, articles: np.ndarray, times: np.ndarray, *, both_ways: bool = False) -> None:
        """Add a pair from each of `sources[i]` to `articles[i]`. With `both_ways`, add the reverse pair too."""
        # At worst, every new pair makes a buffer grow, which moves that buffer to the free end of `entries`.
        most_pairs_per_click = 2 * sources.shape[1]  # a pair and a reverse pair for each source
        room_per_click = most_pairs_per_click * self.capacity
        click = 0
        while click < len(articles):  # compiled code cannot grow `entries`, so it returns whenever it needs more room
            self.entries = grown(self.entries, self.used + room_per_click)
            click, self.used = _add_while_there_is_room(
                buffers=self._buffers(),
                used=self.used,
                room_per_click=room_per_click,
                first_click=click,
                sources=sources,
                articles=articles,
                times=times,
                both_ways=both_ways,
            )

    def all_pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sources, partners and times of all remembered pairs. Each source's oldest pair comes first."""
        lengths = np.minimum(self.added, self.capacity)
        layout = Ragged.from_lengths(np.zeros(lengths.sum()), lengths)  # a row for each source; the values are unused
        sources = layout.rows()  # each source, repeated once for each of its pairs
        positions = layout.places()  # 0, 1, 2... among the remembered pairs of each source
        overwritten_counts = self.added - lengths  # by source
        pair_numbers = overwritten_counts[sources] + positions  # the position among all pairs that the source ever had
        slots = pair_numbers % self.capacity
        entries = self.entries[self.starts[sources] + slots]
        return sources, entries[:, _PARTNER].astype(np.int32), entries[:, _TIME].astype(np.int64)

    def strengths(
        self, sources: np.ndarray, times: np.ndarray, candidates: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """[candidates, 2]: how strongly the sources of a request lead to each of its candidates.

        Request `i` has `sources[i]`, `times[i]` and `candidates[offsets[i]:offsets[i + 1]]`. Both columns are sums over
        its sources:

        - COUNT: the pairs to the candidate, divided by sqrt(1 + all the source's pairs). So a popular source does not
          outweigh the others.
        - SHARE: the candidate's share of the source's pairs, in which recent pairs weigh more.
        """
        return _strengths(self._buffers(), sources, times, candidates, offsets, self._zeroed_scratch())

    def add_shares(
        self, sources: np.ndarray, times: np.ndarray, pool: np.ndarray, *, weight: float, scores: np.ndarray
    ) -> None:
        """Add `weight` times the SHARE of `strengths` to `scores`, which is [requests, pool]."""
        _add_shares(
            buffers=self._buffers(),
            sources=sources,
            times=times,
            pool=pool,
            weight=weight,
            scores=scores,
            scratch=self._zeroed_scratch(),
        )

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"entries": self.entries[: self.used].copy()}

    def restore(self, snapshot: Mapping[str, np.ndarray], prefix: str = "") -> None:
        super().restore(snapshot, prefix)
        entries = snapshot[prefix + "entries"]
        self.entries = with_spare_rows(entries)
        self.used = len(entries)

    def _buffers(self) -> _Buffers:
        return _Buffers(self.entries, self.starts, self.added, self.capacity)

    def _zeroed_scratch(self) -> np.ndarray:
        """Zeros with a row for each article. A compiled loop sums into them, and sets them back to zero afterwards."""
        article_rows = len(self.added)
        self._scratch = grown(self._scratch, article_rows)
        return self._scratch


@compiled
def _entries_of(buffers: _Buffers, source: int) -> np.ndarray:
    """The filled part of a source's buffer."""
    start = buffers.starts[source]
    length = min(buffers.added[source], buffers.capacity)
    return buffers.entries[start : start + length]


@compiled
def _add_while_there_is_room(
    buffers: _Buffers,
    used: int,
    room_per_click: int,
    first_click: int,
    sources: np.ndarray,
    articles: np.ndarray,
    times: np.ndarray,
    both_ways: bool,
) -> tuple[int, int]:
    """Returns the first click whose pairs were not added, and how many entries are now used."""
    for click in range(first_click, len(articles)):
        if used + room_per_click > len(buffers.entries):
            return click, used
        for source in sources[click]:
            if source == UNKNOWN or source == articles[click]:
                continue
            used = _add_pair(buffers, used, source, articles[click], times[click])
            if both_ways:
                used = _add_pair(buffers, used, articles[click], source, times[click])
    return len(articles), used


@compiled
def _add_pair(buffers: _Buffers, used: int, source: int, partner: int, time: int) -> int:
    """Returns how many entries are now used."""
    count = buffers.added[source]
    # A buffer's size doubles (0, 1, 2, 4...), so the buffer is full whenever its count is one of those numbers.
    is_zero_or_power_of_two = (count & (count - 1)) == 0
    if is_zero_or_power_of_two and count < buffers.capacity:  # move the buffer to the free rows, and double its size
        buffers.entries[used : used + count] = _entries_of(buffers, source)
        buffers.starts[source] = used
        doubled_size = max(2 * count, 1)
        used += min(doubled_size, buffers.capacity)
    slot = buffers.starts[source] + count % buffers.capacity
    buffers.entries[slot, _TIME] = time
    buffers.entries[slot, _PARTNER] = partner
    buffers.added[source] += 1
    return used


@compiled
def _sum_into_scratch(buffers: _Buffers, sources: np.ndarray, now: int, scratch: np.ndarray) -> None:
    """For one request, add the COUNT and the SHARE of each partner to that partner's row of `scratch`."""
    weights = np.empty(buffers.capacity)
    for source in sources:
        if source == UNKNOWN:
            continue
        entries = _entries_of(buffers, source)
        pair_count = len(entries)
        for pair in range(pair_count):
            pair_time = int(np.int64(entries[pair, _TIME]))  # signed, because it may be later than `now`
            age = max(now - pair_time, 0)
            weights[pair] = _HALF_WEIGHT_AGE / (_HALF_WEIGHT_AGE + age)
        count_per_pair = (pair_count + 1.0) ** -0.5  # what one pair adds to its partner's COUNT
        shrinkage = pair_count / (pair_count + _PRIOR_PAIRS)
        # Without pairs this is 0 / 0. In compiled code that is NaN and no error, and the loop below does not run.
        share_per_weight = shrinkage / weights[:pair_count].sum()
        for pair in range(pair_count):
            partner = entries[pair, _PARTNER]
            scratch[partner, COUNT] += count_per_pair
            scratch[partner, SHARE] += weights[pair] * share_per_weight


@compiled
def _clear_scratch(buffers: _Buffers, sources: np.ndarray, scratch: np.ndarray) -> None:
    """Undo `_sum_into_scratch`. This is faster than clearing the rows of all articles."""
    for source in sources:
        if source == UNKNOWN:
            continue
        for partner in _entries_of(buffers, source)[:, _PARTNER]:
            scratch[partner, COUNT] = 0
            scratch[partner, SHARE] = 0


@compiled
def _strengths(
    buffers: _Buffers,
    sources: np.ndarray,
    times: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    strengths = np.empty((len(candidates), 2))
    for request in range(len(sources)):
        _sum_into_scratch(buffers, sources[request], times[request], scratch)
        for index in range(offsets[request], offsets[request + 1]):
            strengths[index, COUNT] = scratch[candidates[index], COUNT]
            strengths[index, SHARE] = scratch[candidates[index], SHARE]
        _clear_scratch(buffers, sources[request], scratch)
    return strengths


@compiled
def _add_shares(
    buffers: _Buffers,
    sources: np.ndarray,
    times: np.ndarray,
    pool: np.ndarray,
    weight: float,
    scores: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for request in range(len(sources)):
        _sum_into_scratch(buffers, sources[request], times[request], scratch)
        for column, article in enumerate(pool):  # a pool is the candidates that all requests share
            scores[request, column] += weight * scratch[article, SHARE]
        _clear_scratch(buffers, sources[request], scratch)
