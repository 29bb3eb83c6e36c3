"""Retrieval: the choice of the few articles of a pool that get features and reach the ranker.

Most are chosen by a cheap score from recent clicks and showings. A few places are kept for the newest articles, and a
few for those that are closest to the reader in content, because such articles may have no clicks yet.
"""

from typing import NamedTuple

import numpy as np

from dnrcli.core.ages import DAY, HOUR, MINUTE
from dnrcli.core.clock import NEVER
from dnrcli.core.encodings import PoolRows
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.covisits import CoVisits
from dnrcli.models.plus.features.exposure import Exposure
from dnrcli.models.plus.features.popularity import Popularity, half_life_weights
from dnrcli.models.plus.features.recent import LAST, one_column
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.stack import FeatureStack, ReadSoFar
from dnrcli.models.plus.ranker import Inputs

# The cheap score is a weighted sum of an article's shares of all clicks, at several half-lives. Six sets of weights
# were tried on validation days. This set retrieved the clicked article most often, on both the caixin and Globo logs.
_CLICK_WEIGHTS = half_life_weights({2 * MINUTE: 0.5, 8 * MINUTE: 1.0, 30 * MINUTE: 1.0, 3 * HOUR: 1.0, DAY: 0.5})
# The score has three more terms. These are their weights.
_SHOWING_WEIGHTS = half_life_weights({8 * MINUTE: 2.0, 30 * MINUTE: 2.0})  # for the article's shares of all showings
_NEXT_WEIGHT = 1.0  # for its share of the clicks that came right after the reader's last article
_TOGETHER_WEIGHT = 0.4  # for its share of the clicks that came near each of the reader's recent articles

_CLICKS_FOR_CONTENT = 5  # A reader's interest is the sum of the content vectors of this many of their last articles.


class Retrieved(NamedTuple):
    articles: Ragged  # a row for each request
    cheap_scores: np.ndarray  # float32 [requests, pool]


class Retriever:
    """Retrieves for one ranker, from the state of a session's feature groups."""

    def __init__(self, inputs: Inputs, stack: FeatureStack, descriptions: Descriptions) -> None:
        self._inputs = inputs  # the ranker's feature groups, and how many articles of each kind it wants
        self._descriptions = descriptions  # a description is a vector that says what an article is about
        self._catalogue = descriptions.catalogue
        # Retrieval needs these two groups' state, even if the ranker leaves their features out.
        self._popularity = stack.require(Popularity)
        self._age = stack.require(Age)
        # "trails" is the name of the group of co-visit features.
        self._covisits = stack.require(CoVisits) if "trails" in inputs.groups else None
        self._exposure = stack.require(Exposure) if "exposure" in inputs.groups else None
        self._pool_vectors: PoolRows[np.ndarray] = PoolRows(self._vectors_at)  # caches the pool's descriptions

    def retrieve(self, requests: Requests, read: ReadSoFar, pool: np.ndarray) -> Retrieved:
        """For each request, articles of the pool that its reader has not read."""
        inputs = self._inputs
        precedence = self._catalogue.precedence  # breaks ties
        cheap_scores = self._cheap_scores(requests, read.just_opened, pool)
        articles, _ = best_of(cheap_scores, pool, skipped=read.articles, count=inputs.retrieved, precedence=precedence)

        def extended(chosen: Ragged, scores: np.ndarray, count: int) -> Ragged:
            """Each request's chosen articles, followed by the `count` best that are neither chosen nor read."""
            read_or_chosen = read.articles.followed_by(chosen)
            others, _ = best_of(scores, pool, skipped=read_or_chosen, count=count, precedence=precedence)
            return chosen.followed_by(others)

        if inputs.newest:
            articles = extended(articles, self._times_of_appearance(pool), count=inputs.newest)
        if inputs.closest:
            articles = extended(articles, self._closeness(read.articles, pool), count=inputs.closest)
        return Retrieved(articles, cheap_scores)

    def _cheap_scores(self, requests: Requests, just_opened: np.ndarray, pool: np.ndarray) -> np.ndarray:
        """[requests, pool]. `just_opened` has the article that each request's reader has open, if that is known."""
        # The shares are the same for every request. `copies` is the number of equal rows in the result.
        scores = self._popularity.clicks.weighted_shares(pool, _CLICK_WEIGHTS, copies=len(requests))
        if self._exposure is not None:
            scores += self._exposure.showings.weighted_shares(pool, _SHOWING_WEIGHTS, copies=1)
        if self._covisits is not None:
            covisits = self._covisits
            recent = covisits.last_articles(requests.user, just_opened)  # [requests, a few]
            last = one_column(recent, LAST)  # [requests, 1]
            # These two calls add to `scores` in place.
            covisits.next.add_shares(last, requests.time, pool, weight=_NEXT_WEIGHT, scores=scores)
            covisits.together.add_shares(recent, requests.time, pool, weight=_TOGETHER_WEIGHT, scores=scores)
        return scores

    def _times_of_appearance(self, pool: np.ndarray) -> np.ndarray:
        """[1, pool]: when each article was published, or else first seen. Without either time, it is the newest."""
        published = self._catalogue.published[pool]
        # NEVER marks an unknown publication time. `first` is FOREVER for an article that was never seen.
        times = np.where(published == NEVER, self._age.first[pool], published)
        return times.astype(np.float64)[np.newaxis]

    def _closeness(self, histories: Ragged, pool: np.ndarray) -> np.ndarray:
        """[requests, pool]: the dot product of each article's description with the sum of the reader's last ones."""
        encodings = self._descriptions.encodings  # it describes new articles, and gives their rows in `vectors`
        all_requests = slice(None)
        last_rows = encodings.lists(histories.take(all_requests, newest=_CLICKS_FOR_CONTENT))
        # `pool_vectors` may hold more articles than the pool. `places` has each pool article's row in it.
        pool_vectors, places = self._pool_vectors.of(encodings.rows(pool))
        closeness = np.empty((len(histories), len(pool)), np.float32)
        for request in range(len(histories)):  # one at a time, so that the rounding does not depend on the batch
            interest = self._vectors_at(last_rows[request]).sum(axis=0)
            dot_products = np.einsum("aw,w->a", pool_vectors, interest)  # [articles, width] by [width]
            closeness[request] = dot_products[places]
        return closeness

    def _vectors_at(self, rows: np.ndarray) -> np.ndarray:
        return self._descriptions.vectors[rows]
