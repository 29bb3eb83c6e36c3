"""A cheap score for a whole pool, so that only its best few articles need features."""

import numpy as np

from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.popularity import Popularity
from dnrcli.models.plus.features.trails import Trails

# The weights of an article's shares: of all clicks, at each of popularity's half-lives; of the next clicks after the
# reader's last article; and of the clicks near each of their recent articles. Of six sets tried on validation
# days, this had the best recall on both caixin and Globo.
_TRENDING = np.array([1.0, 1.0, 0.5, 1.0, 0.5])
_NEXT = 1.0
_TOGETHER = 0.4


def retrieval_scores(requests: Requests, pool: np.ndarray, popularity: Popularity, trails: Trails | None) -> np.ndarray:
    """float32 [requests, pool]"""
    scores = popularity.clicks.blended_shares(pool, _TRENDING, len(requests))
    if trails:
        near = trails.recent.of(requests.user)
        trails.next.add_shares(near[:, -1:].copy(), requests.time, pool, _NEXT, scores)
        trails.together.add_shares(near, requests.time, pool, _TOGETHER, scores)
    return scores
