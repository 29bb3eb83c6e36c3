"""Where other readers went from this reader's last articles."""

import math
from collections.abc import Callable

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query
from dnrcli.models.plus.features.popularity import Popularity
from dnrcli.models.plus.features.rings import Partners, RecentClicks

NEXT_KEPT = 128
TOGETHER_KEPT = 512
_COUNT_FLOOR = 0.03
_SHARE_FLOOR = 0.001


def _either(floor: float, some: str, none: str) -> Callable[[float], str]:
    return lambda value: some if math.exp(value) > 1.001 * floor else none


_NEXT = ("others went to it from this reader's last article", "nobody lately went to it from their last article")
_WITH_LAST = ("others read it with this reader's last article", "nobody lately read it with their last article")
_TOGETHER = ("others read it with this reader's recent articles", "nobody lately read it with their recent articles")
_BEFORE_LAST = ("others went to it from their last article but one", "nobody lately went to it from their last but one")


class Trails(FeatureGroup):
    features = (
        Feature("next", _either(_COUNT_FLOOR, *_NEXT)),
        Feature("next share", _either(_SHARE_FLOOR, *_NEXT), relative=True),
        Feature("together", _either(_COUNT_FLOOR, *_TOGETHER)),
        Feature("together share", _either(_SHARE_FLOOR, *_TOGETHER), relative=True),
        Feature("with the last", _either(_COUNT_FLOOR, *_WITH_LAST)),
        Feature("with the last share", _either(_SHARE_FLOOR, *_WITH_LAST), relative=True),
        Feature("next but one", _either(_COUNT_FLOOR, *_BEFORE_LAST)),
        Feature("next but one share", _either(_SHARE_FLOOR, *_BEFORE_LAST)),
        Feature(
            "next lift", lambda value: f"read {'more' if value > 0 else 'less'} after their last article than usual"
        ),
        Feature(
            "together lift", lambda value: f"read {'more' if value > 0 else 'less'} by similar readers than by all"
        ),
        Feature("last article's pairs"),
    )

    def __init__(self, catalogue: Catalogue, popularity: Popularity) -> None:
        super().__init__(catalogue)
        self.clicks = popularity.clicks
        self.recent = RecentClicks(catalogue)
        self.next = Partners(catalogue, NEXT_KEPT)
        self.together = Partners(catalogue, TOGETHER_KEPT)
        self.include(recent=self.recent, next=self.next, together=self.together)

    def observe(self, events: Events) -> None:
        if len(clicks := events.clicks):
            before = self.recent.push(clicks)
            self.next.add(before[:, -1:].copy(), clicks.news, clicks.time)
            self.together.add(before, clicks.news, clicks.time, both_ways=True)

    def compute(self, query: Query, out: np.ndarray) -> None:
        near = self.recent.of(query.requests.user)
        last = near[:, -1:].copy()
        asked = (query.requests.time, query.articles, query.offsets)
        counts = (
            self.next.count(last, *asked),
            self.together.count(near, *asked),
            self.together.count(last, *asked),
            self.next.count(near[:, -2:-1].copy(), *asked),
        )
        _compute(counts, self.clicks.shares(query.articles, 1), near, self.next.added, query.offsets, out)


@compiled
def _compute(
    counts: tuple[np.ndarray, ...],
    usual: np.ndarray,
    near: np.ndarray,
    pairs: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    for kind in range(len(counts)):
        for place in range(len(usual)):
            out[2 * kind, place] = math.log(counts[kind][place, 0] + _COUNT_FLOOR)
            out[2 * kind + 1, place] = math.log(counts[kind][place, 1] + _SHARE_FLOOR)
    for row in range(len(near)):
        sources = (near[row] >= 0).sum()
        for place in range(offsets[row], offsets[row + 1] if sources else 0):
            expected = math.log(usual[place] + _SHARE_FLOOR)
            out[8, place] = out[1, place] - expected
            out[9, place] = math.log(counts[1][place, 1] / sources + _SHARE_FLOOR) - expected
            out[10, place] = math.log1p(pairs[near[row, -1]])
