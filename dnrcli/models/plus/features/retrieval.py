"""A cheap score for every article of a pool, which is the set of articles that may be recommended.

Only the articles with the best cheap scores get features, and reach the ranker.
"""

import numpy as np

from dnrcli.core.ages import DAY, HOUR, MINUTE
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.covisits import CoVisits
from dnrcli.models.plus.features.popularity import Popularity, half_life_weights
from dnrcli.models.plus.features.recent import LAST, one_column

# The score is a weighted sum of an article's shares of clicks. Six sets of weights were tried on validation days. This
# set retrieved the clicked article most often, on the datasets of two news sites (caixin and Globo).
# The first weights are for the article's share of all recent clicks. Each key is a half-life with which clicks decay.
_POPULARITY_WEIGHTS = half_life_weights({2 * MINUTE: 0.5, 8 * MINUTE: 1.0, 30 * MINUTE: 1.0, 3 * HOUR: 1.0, DAY: 0.5})
_NEXT_WEIGHT = 1.0  # for its share of all readers' clicks that came right after this reader's last article
_TOGETHER_WEIGHT = 0.4  # for its share of the clicks shortly before or after each of this reader's recent articles


def retrieval_scores(
    requests: Requests, pool: np.ndarray, popularity: Popularity, covisits: CoVisits | None
) -> np.ndarray:
    """float32 [requests, pool]. Without `covisits`, all readers get the same scores."""
    scores = popularity.clicks.weighted_shares(pool, _POPULARITY_WEIGHTS, copies=len(requests))
    if covisits is not None:
        recent = covisits.recent.windows_of(requests.user)  # [requests, clicks]: each reader's last few articles
        last = one_column(recent, LAST)  # [requests, 1]
        # Each call adds to `scores` in place.
        covisits.next.add_shares(last, requests.time, pool, weight=_NEXT_WEIGHT, scores=scores)
        covisits.together.add_shares(recent, requests.time, pool, weight=_TOGETHER_WEIGHT, scores=scores)
    return scores
