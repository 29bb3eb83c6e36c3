"""Features that say how new an article is."""

import math

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of

AGE_UNIT = 10 * MINUTE  # as a feature, an age is log(1 + seconds / AGE_UNIT)
_UNDATED = -1  # the value of "published" for an article without a date

_FEATURES = (
    Feature("age"),  # the time since the article was first shown or clicked; 0 if it never was
    Feature("age in list"),  # "age" minus the lowest "age" among the request's candidates
    Feature("published"),  # the time since the article was published
)
_AGE = row_of("age", _FEATURES)
_AGE_IN_LIST = row_of("age in list", _FEATURES)
_PUBLISHED = row_of("published", _FEATURES)


class Age(FeatureGroup):
    features = _FEATURES

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        # When each article was first seen, which means shown or clicked. FOREVER is later than any real time.
        # `table` makes an array with an entry for each article, which grows with the catalogue and is saved.
        self.first = self.table("first", catalogue, np.int64, fill=FOREVER)

    def observe(self, events: Events) -> None:
        _update_first_seen(
            first_seen=self.first,
            shown=events.shown.candidates.values,
            list_offsets=events.shown.candidates.offsets,
            list_times=events.shown.time,
            clicked=events.clicks.news,
            click_times=events.clicks.time,
        )

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(self.first, self.catalogue.published, query.candidates, query.offsets, query.times, out)


@compiled
def _update_first_seen(
    first_seen: np.ndarray,
    shown: np.ndarray,
    list_offsets: np.ndarray,
    list_times: np.ndarray,
    clicked: np.ndarray,
    click_times: np.ndarray,
) -> None:
    for index, time in enumerate(list_times):
        for article in shown[list_offsets[index] : list_offsets[index + 1]]:
            first_seen[article] = min(first_seen[article], time)
    for click, article in enumerate(clicked):
        first_seen[article] = min(first_seen[article], click_times[click])


@compiled
def _log_age(now: int, since: int) -> float:
    return math.log1p(max(now - since, 0) / AGE_UNIT)


@compiled
def _compute(
    first_seen: np.ndarray,
    published: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    times: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates].

    `offsets` says where each request's candidates start. `times` has, for each candidate, the time of its request.
    """
    for request in range(len(offsets) - 1):
        columns = range(offsets[request], offsets[request + 1])
        lowest_age = np.inf
        for column in columns:
            article = candidates[column]
            out[_AGE, column] = _log_age(times[column], first_seen[article])
            lowest_age = min(lowest_age, out[_AGE, column])
            if published[article] == NEVER:  # the article has no date
                out[_PUBLISHED, column] = _UNDATED
            else:
                out[_PUBLISHED, column] = _log_age(times[column], published[article])
        for column in columns:
            out[_AGE_IN_LIST, column] = out[_AGE, column] - lowest_age
