"""How much an article has been clicked lately."""

import math

import numpy as np

from dnrcli.core.ages import DAY, HOUR, MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.decay import Decayed
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, decayed_counts, elapsed

HALF_LIVES = (30 * MINUTE, 3 * HOUR, DAY, 8 * MINUTE, 2 * MINUTE)
_COUNTS = len(HALF_LIVES)


def trend(value: float, neutral: float, noun: str) -> str:
    """The phrase of the logarithm of a short count over a long one, which is `neutral` at a steady rate."""
    return f"{noun} are {'rising' if value > neutral else 'not rising'}"


class Popularity(FeatureGroup):
    features = (
        *decayed_counts("click", HALF_LIVES, 0.1),
        Feature("idle", elapsed("its last click, or else its first sighting, was {} ago", MINUTE)),
        Feature("click trend", lambda value: trend(value, math.log(1 / 6), "its clicks")),
        Feature("quick click trend", lambda value: trend(value, math.log(8 / 30), "its clicks")),
    )

    def __init__(self, catalogue: Catalogue, age: Age) -> None:
        super().__init__(catalogue)
        self.age = age
        self.clicks = Decayed(catalogue, HALF_LIVES)
        self.latest = self.table("latest", catalogue, np.int64, fill=NEVER)
        self.include(clicks=self.clicks)

    def observe(self, events: Events) -> None:
        if len(events.clicks):
            self.clicks.add(events.clicks.news, events.clicks.time)
            np.maximum.at(self.latest, events.clicks.news, events.clicks.time)

    def compute(self, query: Query, out: np.ndarray) -> None:
        self.clicks.logs(query.articles, query.now, 0.1, out[:_COUNTS])
        _compute(self.latest, self.age.first, query.articles, query.now, out)


@compiled
def _compute(latest: np.ndarray, first: np.ndarray, articles: np.ndarray, now: np.ndarray, out: np.ndarray) -> None:
    for place, article in enumerate(articles):
        out[_COUNTS, place] = math.log1p(max(now[place] - max(latest[article], first[article]), 0) / MINUTE)
        out[_COUNTS + 1, place] = out[0, place] - out[1, place]
        out[_COUNTS + 2, place] = out[3, place] - out[0, place]
