"""The sessions of dnr-plus. They observe events, compute features from them, and give those to a ranker."""

from dataclasses import dataclass

import numpy as np

from dnrcli.core.ages import HOUR
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged, appended, spans
from dnrcli.core.ranking import best_of
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.covisits import CoVisits
from dnrcli.models.plus.features.popularity import Popularity, half_life_weights
from dnrcli.models.plus.features.retrieval import retrieval_scores
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.stack import FeatureStack
from dnrcli.models.plus.ranker import Inputs, Ranker
from dnrcli.models.stateful import StatefulSession

_CANDIDATES_AT_ONCE = 2**15
_NOT_RETRIEVED_PENALTY = np.float32(1000)  # puts the rest of a pool below all retrieved articles
_TINY = np.float32(1e-30)  # avoids log(0)

# The score of a related article is a weighted sum of three things: how often the two articles are read together, how
# similar their texts are, and the related article's share of recent clicks (which decay with a half-life of 3 hours).
_RELATED_COVISIT_WEIGHT = 1.0
_RELATED_TEXT_WEIGHT = np.float32(0.1)
_RELATED_POPULARITY_WEIGHTS = half_life_weights({3 * HOUR: 0.01})


class FeatureSession(StatefulSession):
    """Computes features, but cannot score. Training uses it, so that training and scoring have the same features."""

    def __init__(self, descriptions: Descriptions, inputs: Inputs, history_limit: int) -> None:
        self.stack = FeatureStack(inputs.groups, descriptions, history_limit)
        super().__init__(descriptions.catalogue, self.stack, adapts=inputs.sees != "nothing")
        self.descriptions = descriptions
        self.inputs = inputs
        self.history = history_limit  # how many of a history's newest articles are encoded
        if inputs.retrieved:  # how many articles of a pool are retrieved for the ranker; 0 means no retrieval
            self.stack.require(Popularity)  # retrieval needs its counts, even if its features are left out

    def expect(self, articles: np.ndarray) -> None:
        """Encode these articles now, in one batch."""
        self.descriptions.encodings.rows(articles)

    def observe(self, events: Events) -> None:
        self.grow_state()
        if self.inputs.sees == "lists":  # it may know what was shown, but not what was clicked
            no_clicks = events.clicks.take(slice(0, 0))
            events = Events(events.shown.unlabelled(), no_clicks)
        self.stack.observe(events)

    def features(self, requests: Requests) -> np.ndarray:
        """float32 [features, candidates]"""
        self.grow_state()
        return self.stack.compute(requests)

    def score(self, requests: Requests) -> np.ndarray:
        raise NotImplementedError("A FeatureSession has no ranker.")

    def retrieve(self, requests: Requests, pool: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """Returns each request's best unread articles by a cheap score, and all cheap scores as [requests, pool].

        `pool` has the articles that may be recommended. It is the same for all requests.
        """
        self.grow_state()
        popularity = self.stack.require(Popularity)
        covisits = self.stack.find(CoVisits)  # None if the ranker does not use co-visits
        cheap_scores = retrieval_scores(requests, pool, popularity, covisits)
        retrieved, _ = best_of(
            cheap_scores,
            pool,
            skipped=requests.history,
            count=self.inputs.retrieved,
            precedence=self.catalogue.precedence,  # breaks ties
        )
        return retrieved, cheap_scores


@dataclass(frozen=True)
class _Retrieval:
    """The articles that were retrieved for some requests, with their features."""

    requests: Requests
    candidates: Ragged
    features: np.ndarray


class PlusSession(FeatureSession):
    """A feature session with a trained ranker, so that it can score."""

    def __init__(self, descriptions: Descriptions, ranker: Ranker, history_limit: int) -> None:
        super().__init__(descriptions, ranker.inputs, history_limit)
        self.ranker = ranker
        self._priors = np.zeros(0, np.float32)  # the cache of `_click_priors`, with the rows of `descriptions.vectors`
        self._prior_count = 0  # how many of its rows are filled
        self._last_retrieval: _Retrieval | None = None  # so that `reasons` need not compute the features again

    def observe(self, events: Events) -> None:
        self._last_retrieval = None
        super().observe(events)

    def score(self, requests: Requests) -> np.ndarray:
        candidates = requests.candidates
        if len(candidates.values) > _CANDIDATES_AT_ONCE and len(requests) > 1:
            batches = spans(candidates.lengths, _CANDIDATES_AT_ONCE)
            return np.concatenate([self.score(requests.take(batch)) for batch in batches])
        return self.ranker.score(self.features(requests), self._click_priors(candidates.values))

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        """The ranker scores the retrieved articles. The rest of the pool follows, in the order of the cheap scores."""
        if not self.inputs.retrieved:
            return super().score_pool(requests, pool)
        retrieved, cheap_scores = self.retrieve(requests, pool)
        features = self.features(requests.with_candidates(retrieved))
        self._last_retrieval = _Retrieval(requests, retrieved, features)
        ranker_scores = self.ranker.score(features, self._click_priors(retrieved.values))

        # Cheap scores can be tiny. Without the logarithm, float32 would make them equal after the penalty.
        scores = np.log(cheap_scores + _TINY, out=cheap_scores)
        scores -= _NOT_RETRIEVED_PENALTY
        pool_columns = pool.searchsorted(retrieved.values)  # a pool's article numbers ascend
        request_rows = retrieved.rows()  # the request of each retrieved article
        scores[request_rows, pool_columns] = ranker_scores
        return scores

    def score_related(self, articles: np.ndarray, time: int, pool: np.ndarray) -> np.ndarray:
        """[articles, pool]: high for what is read together with each article, and for what resembles it.

        The ranker is not used. It works from a reader's clicks, so it would give every article much the same list.
        """
        covisits = self.stack.find(CoVisits)
        if covisits is None:
            return super().score_related(articles, time, pool)
        self.grow_state()
        article_rows = self.descriptions.encodings.rows(articles)
        pool_rows = self.descriptions.encodings.rows(pool)
        vectors = self.descriptions.vectors
        scores = covisits.clicks.weighted_shares(pool, _RELATED_POPULARITY_WEIGHTS, copies=len(articles))
        similarities = vectors[article_rows] @ vectors[pool_rows].T
        scores += _RELATED_TEXT_WEIGHT * similarities
        covisits.together.add_shares(
            sources=articles.reshape(-1, 1),
            times=np.full(len(articles), time),
            pool=pool,
            weight=_RELATED_COVISIT_WEIGHT,
            scores=scores,
        )
        return scores

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        """A phrase for each chosen article. `chosen` has a row of articles for each request."""
        ranked, features = self._ranked_candidates(requests, chosen, pool)
        columns = ranked.find(chosen)  # each chosen article's column in `features`; -1 if it was not retrieved
        was_ranked = columns >= 0
        ranked_columns = columns[was_ranked]
        has_history = (requests.history.lengths > 0).repeat(chosen.lengths)
        reasons = np.full(len(columns), "among the more read articles", dtype=object)
        reasons[was_ranked] = self.ranker.reasons(
            features=np.ascontiguousarray(features[:, ranked_columns]),
            priors=self._click_priors(ranked.values[ranked_columns]),
            has_history=has_history[was_ranked],
        )
        return reasons.tolist()

    def _ranked_candidates(
        self, requests: Requests, chosen: Ragged, pool: np.ndarray | None
    ) -> tuple[Ragged, np.ndarray]:
        """The candidates among which the reasons are worked out, and their features."""
        last = self._last_retrieval
        if pool is None:  # the requests bring their own candidates
            candidates = requests.candidates
        elif last is not None and last.requests is requests:
            return last.candidates, last.features
        elif self.inputs.retrieved:
            candidates, _ = self.retrieve(requests, pool)
        else:
            candidates = chosen
        return candidates, self.features(requests.with_candidates(candidates))

    def _click_priors(self, articles: np.ndarray) -> np.ndarray:
        """The part of each article's score that depends only on what it is about."""
        encodings = self.descriptions.encodings
        rows = encodings.rows(articles)  # this may add rows to `descriptions.vectors`
        if self._prior_count < encodings.count:
            new_vectors = self.descriptions.vectors[self._prior_count : encodings.count]
            # A matrix-vector product, in float64 so that it does not depend on the batch.
            new_priors = np.einsum("ij,j->i", new_vectors, self.ranker.blend.prior, dtype=np.float64)
            self._priors = appended(self._priors, self._prior_count, new_priors.astype(np.float32))
            self._prior_count = encodings.count
        return self._priors.take(rows)
