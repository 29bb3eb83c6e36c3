"""How new an article is."""

import math

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, elapsed

AGE_UNIT = 600


class Age(FeatureGroup):
    features = (
        Feature("age", elapsed("first seen {} ago", AGE_UNIT)),
        Feature("age in list", lambda value: "the newest of these" if value == 0 else "not the newest of these"),
        Feature("published", lambda value: "undated" if value < 0 else elapsed("published {} ago", AGE_UNIT)(value)),
    )

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.first = self.table("first", catalogue, np.int64, fill=FOREVER)  # when it was first shown or clicked

    def observe(self, events: Events) -> None:
        shown = events.shown
        clicks = events.clicks
        _observe(self.first, shown.candidates.values, shown.candidates.offsets, shown.time, clicks.news, clicks.time)

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(self.first, self.catalogue.published, query.articles, query.offsets, query.now, out)


@compiled
def _observe(
    first: np.ndarray, shown: np.ndarray, offsets: np.ndarray, times: np.ndarray, news: np.ndarray, clicked: np.ndarray
) -> None:
    for row in range(len(times)):
        for article in shown[offsets[row] : offsets[row + 1]]:
            first[article] = min(first[article], times[row])
    for row in range(len(news)):
        first[news[row]] = min(first[news[row]], clicked[row])


@compiled
def _compute(
    first: np.ndarray,
    published: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    now: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        newest = np.inf
        for place in range(offsets[row], offsets[row + 1]):
            article = articles[place]
            out[0, place] = math.log1p(max(now[place] - first[article], 0) / AGE_UNIT)
            dated = published[article] != NEVER
            out[2, place] = math.log1p(max(now[place] - published[article], 0) / AGE_UNIT) if dated else -1
            newest = min(newest, out[0, place])
        for place in range(offsets[row], offsets[row + 1]):
            out[1, place] = out[0, place] - newest
