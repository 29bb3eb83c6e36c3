"""Features that say how much an article has been clicked lately."""

import math
from collections.abc import Mapping

import numpy as np

from dnrcli.core.ages import DAY, HOUR, MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.decay import DecayedCounts
from dnrcli.models.plus.features.group import (
    Feature,
    FeatureGroup,
    Query,
    decayed_counts,
    row_of,
    slice_of,
)

HALF_LIVES = (30 * MINUTE, 3 * HOUR, DAY, 8 * MINUTE, 2 * MINUTE)  # stored snapshots depend on this order
CLICK_SMOOTHING = 0.1  # added to a count before its logarithm is taken

# Each half-life has a feature with a name such as "clicks 30m". Its value is log(decayed count of clicks + smoothing).
# `with_gap_to_best` adds a second feature: that value minus the highest value among the request's candidates.
_CLICK_FEATURES = decayed_counts("click", HALF_LIVES, with_gap_to_best=True)
_FEATURES = (
    *_CLICK_FEATURES,
    Feature("idle"),  # log(1 + minutes since the article's last click, or since it was first shown if it has none)
    Feature("click trend"),
    Feature("quick click trend"),
)
_CLICK_ROWS = slice_of(_CLICK_FEATURES, _FEATURES)
_CLICKS_8M = row_of("clicks 8m", _FEATURES)
_CLICKS_30M = row_of("clicks 30m", _FEATURES)
_CLICKS_3H = row_of("clicks 3h", _FEATURES)
_IDLE = row_of("idle", _FEATURES)
_TREND = row_of("click trend", _FEATURES)
_QUICK_TREND = row_of("quick click trend", _FEATURES)


def half_life_weights(weights: Mapping[int, float]) -> np.ndarray:
    """A weight for each of HALF_LIVES, in their order. A half-life that is not named gets 0."""
    return np.array([weights.get(half_life, 0.0) for half_life in HALF_LIVES])


class Popularity(FeatureGroup):
    features = _FEATURES

    def __init__(self, catalogue: Catalogue, age: Age) -> None:
        super().__init__(catalogue)
        self.age = age  # `age.first` has the time at which each article was first shown or clicked
        self.clicks = DecayedCounts(catalogue, HALF_LIVES)
        self.latest = self.table("latest", catalogue, np.int64, fill=NEVER)  # the time of each article's last click
        self.include(clicks=self.clicks)  # so that it grows and is saved with this state

    def observe(self, events: Events) -> None:
        clicks = events.clicks
        if len(clicks):
            self.clicks.add(clicks.news, clicks.time)
            np.maximum.at(self.latest, clicks.news, clicks.time)

    def compute(self, query: Query, out: np.ndarray) -> None:
        self.clicks.logs(query.candidates, query.times, CLICK_SMOOTHING, out=out[_CLICK_ROWS])  # log(count + smoothing)
        _compute_idle_and_trends(self.latest, self.age.first, query.candidates, query.times, out)


@compiled
def _compute_idle_and_trends(
    last_clicked: np.ndarray, first_seen: np.ndarray, candidates: np.ndarray, times: np.ndarray, out: np.ndarray
) -> None:
    """`out` is [features, candidates]. It already holds the logarithms of the click counts.

    `last_clicked` and `first_seen` are indexed by article. `times` has the time of each candidate's request.
    A trend is the logarithm of a ratio: the count with a short half-life, divided by the count with a longer one.
    """
    for column, article in enumerate(candidates):
        last_active = max(last_clicked[article], first_seen[article])
        idle_seconds = max(times[column] - last_active, 0)
        out[_IDLE, column] = math.log1p(idle_seconds / MINUTE)
        out[_TREND, column] = out[_CLICKS_30M, column] - out[_CLICKS_3H, column]
        out[_QUICK_TREND, column] = out[_CLICKS_8M, column] - out[_CLICKS_30M, column]
