"""dnr-plus in use. One session orders given lists and chooses from a pool, each with its own ranker."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dnrcli.core.ages import HOUR
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged, appended, spans
from dnrcli.core.reasons import RANKED, Reason
from dnrcli.core.requests import Requests
from dnrcli.models.plus.feature_session import FeatureSession, FeatureSource
from dnrcli.models.plus.features.covisits import CoVisits
from dnrcli.models.plus.features.popularity import half_life_weights
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.stack import ReadSoFar
from dnrcli.models.plus.ranker import Ranker
from dnrcli.models.plus.reasons import Explainer

_CANDIDATES_AT_ONCE = 2**15
_NOT_RETRIEVED_PENALTY = np.float32(1000)  # puts the rest of a pool below all retrieved articles
_TINY = np.float32(1e-30)  # avoids log(0)

# The score of a related article is a weighted sum of three things: how often the two articles are read together, how
# similar their texts are, and the related article's share of recent clicks (which decay with a half-life of 3 hours).
_RELATED_COVISIT_WEIGHT = 1.0
_RELATED_TEXT_WEIGHT = np.float32(0.1)
_RELATED_POPULARITY_WEIGHTS = half_life_weights({3 * HOUR: 0.01})


class Rankers(NamedTuple):
    """The rankers for one protocol. Two or all three of them may be the same one."""

    page: Ranker  # orders a given list
    pool: Ranker  # chooses from all recent articles
    without_showings: Ranker | None = None  # replaces both while the site does not report what it shows


class _RankerInUse:
    """A ranker with the source of its features, and what it caches for one session."""

    def __init__(self, ranker: Ranker, source: FeatureSource, descriptions: Descriptions) -> None:
        self.ranker = ranker
        self.source = source
        self.explainer = Explainer(ranker.inputs, descriptions)
        self._descriptions = descriptions
        self._priors = np.zeros(0, np.float32)  # with the same rows as `descriptions.vectors`
        self._prior_count = 0  # how many of its rows are filled

    def click_priors(self, articles: np.ndarray) -> np.ndarray:
        """The part of each article's score that depends only on what it is about."""
        encodings = self._descriptions.encodings
        rows = encodings.rows(articles)  # this may add rows to `descriptions.vectors`
        if self._prior_count < encodings.count:
            new_vectors = self._descriptions.vectors[self._prior_count : encodings.count]
            # A matrix-vector product, in float64 so that it does not depend on the batch.
            new_priors = np.einsum("ij,j->i", new_vectors, self.ranker.blend.prior, dtype=np.float64)
            self._priors = appended(self._priors, self._prior_count, new_priors.astype(np.float32))
            self._prior_count = encodings.count
        return self._priors.take(rows)


@dataclass(frozen=True)
class _Described:
    """Some requests' candidates, with their features for one ranker."""

    by: _RankerInUse
    requests: Requests
    read: ReadSoFar
    candidates: Ragged  # a row for each request
    features: np.ndarray  # [features, candidates]

    @classmethod
    def of(cls, by: _RankerInUse, requests: Requests, read: ReadSoFar, candidates: Ragged) -> "_Described":
        features = by.source.features(requests.with_candidates(candidates), read)
        return cls(by, requests, read, candidates, features)

    def scores(self) -> np.ndarray:
        return self.by.ranker.score(self.features, self.by.click_priors(self.candidates.values))


class PlusSession(FeatureSession):
    """A feature session with trained rankers, so that it can score."""

    uses_open_article = True

    def __init__(self, descriptions: Descriptions, rankers: Rankers, history_limit: int) -> None:
        distinct = {id(ranker): ranker for ranker in rankers if ranker is not None}
        super().__init__(descriptions, [ranker.inputs for ranker in distinct.values()], history_limit)
        in_use = {
            key: _RankerInUse(ranker, source, descriptions)
            for (key, ranker), source in zip(distinct.items(), self.sources, strict=True)
        }
        self._for_pages = in_use[id(rankers.page)]
        self._for_pools = in_use[id(rankers.pool)]
        self._without_showings = in_use.get(id(rankers.without_showings))
        self._last_pool: _Described | None = None  # so that `reasons` need not compute the features again

    def observe(self, events: Events) -> None:
        self._last_pool = None
        super().observe(events)

    def _ranker_for(self, requests: Requests, on_a_pool: bool) -> _RankerInUse:
        self.grow_state()
        has_choice = self._without_showings is not None and len(requests) > 0
        if has_choice and not self.showings_are_reported(int(requests.time[0])):
            assert self._without_showings is not None
            return self._without_showings
        return self._for_pools if on_a_pool else self._for_pages

    def _describe(self, requests: Requests, candidates: Ragged) -> _Described:
        """For the ranker of given lists."""
        ranker = self._ranker_for(requests, on_a_pool=False)
        return _Described.of(ranker, requests, ranker.source.read_so_far(requests), candidates)

    def _retrieve(self, requests: Requests, pool: np.ndarray) -> tuple[_Described, np.ndarray]:
        """The retrieved articles; and retrieval's cheap scores, as [requests, pool]."""
        ranker = self._ranker_for(requests, on_a_pool=True)
        read = ranker.source.read_so_far(requests)
        retrieved = ranker.source.retrieve(requests, read, pool)
        return _Described.of(ranker, requests, read, retrieved.articles), retrieved.cheap_scores

    @property
    def _retrieves(self) -> bool:
        return self._for_pools.ranker.inputs.retrieved > 0

    def score(self, requests: Requests) -> np.ndarray:
        candidates = requests.candidates
        if len(candidates.values) > _CANDIDATES_AT_ONCE and len(requests) > 1:
            batches = spans(candidates.lengths, _CANDIDATES_AT_ONCE)  # slices of the requests
            return np.concatenate([self.score(requests.take(batch)) for batch in batches])
        return self._describe(requests, candidates).scores()

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        """The ranker scores the retrieved articles. The rest of the pool follows, in the order of the cheap scores."""
        if not self._retrieves:
            return super().score_pool(requests, pool)
        described, cheap_scores = self._retrieve(requests, pool)
        self._last_pool = described

        # Cheap scores can be tiny. Without the logarithm, float32 would make them equal after the penalty.
        scores = np.log(cheap_scores + _TINY, out=cheap_scores)
        scores -= _NOT_RETRIEVED_PENALTY
        retrieved = described.candidates
        pool_columns = pool.searchsorted(retrieved.values)  # a pool's article numbers ascend
        scores[retrieved.rows(), pool_columns] = described.scores()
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

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        described = self._described_for_reasons(requests, chosen, pool)
        columns = described.candidates.find(chosen)  # of its features; -1 for an article that was not retrieved
        ranked_places = np.flatnonzero(columns >= 0)  # in `chosen.values`
        articles = chosen.values[ranked_places]
        request_rows = chosen.rows()[ranked_places]
        features = np.ascontiguousarray(described.features[:, columns[ranked_places]])
        ranker = described.by
        ranked_reasons = ranker.explainer.reasons(
            articles=articles,
            times=requests.time[request_rows],
            histories=[described.read.articles[row] for row in request_rows.tolist()],
            features=features,
            contributions=ranker.ranker.contributions(features, ranker.click_priors(articles)),
        )
        reason_by_place = dict(zip(ranked_places.tolist(), ranked_reasons, strict=True))
        return [reason_by_place.get(place, RANKED) for place in range(len(columns))]

    def _described_for_reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None) -> _Described:
        """The candidates among which `chosen` were scored. Some features compare a candidate with the others."""
        if pool is None:  # the requests bring their own candidates
            return self._describe(requests, requests.candidates)
        if not self._retrieves:
            return self._describe(requests, chosen)
        if self._last_pool is not None and self._last_pool.requests is requests:
            return self._last_pool
        described, _ = self._retrieve(requests, pool)
        return described
