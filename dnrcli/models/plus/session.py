"""The model dnr-plus in use.

A session does two jobs, each with its own ranker. It orders the candidates that a request brings, and it chooses from a
pool, which is all recent articles. On a pool, retrieval first makes a shortlist by cheap scores, for the ranker.
"""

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
    """The rankers of one session. Two or all three of them may be the same one."""

    page: Ranker  # orders a given list
    pool: Ranker  # chooses from all recent articles
    without_showings: Ranker | None = None  # replaces both while the site does not report what it shows


class _RankerInUse:
    """A ranker with the source of its features, and what it caches for one session."""

    def __init__(self, ranker: Ranker, source: FeatureSource, descriptions: Descriptions) -> None:
        self.ranker = ranker
        self.source = source
        self.explainer = Explainer(ranker.inputs, descriptions)
        self._descriptions = descriptions  # a description is a vector that says what an article is about
        self._priors = np.zeros(0, np.float32)  # with the same rows as `descriptions.vectors`
        self._prior_count = 0  # how many of its rows are filled

    def click_priors(self, articles: np.ndarray) -> np.ndarray:
        """The part of each article's score that depends only on what it is about."""
        encodings = self._descriptions.encodings
        rows = encodings.rows(articles)  # this may add rows to `descriptions.vectors`
        if self._prior_count < encodings.count:
            new_vectors = self._descriptions.vectors[self._prior_count : encodings.count]
            # A matrix-vector product. In float32, an article's result would depend a little on the rest of the batch.
            new_priors = np.einsum("ij,j->i", new_vectors, self.ranker.blend.prior, dtype=np.float64)
            self._priors = appended(self._priors, self._prior_count, new_priors.astype(np.float32))
            self._prior_count = encodings.count
        return self._priors.take(rows)


@dataclass(frozen=True)
class _Featurised:
    """Some requests' candidates, with their features for one ranker."""

    by: _RankerInUse
    requests: Requests
    read: ReadSoFar  # what each request's reader has read
    candidates: Ragged  # a row for each request
    features: np.ndarray  # [features, candidates]

    @classmethod
    def of(cls, by: _RankerInUse, requests: Requests, read: ReadSoFar, candidates: Ragged) -> "_Featurised":
        features = by.source.features(requests.with_candidates(candidates), read)
        return cls(by, requests, read, candidates, features)

    def scores(self) -> np.ndarray:
        return self.by.ranker.score(self.features, self.by.click_priors(self.candidates.values))


class PlusSession(FeatureSession):
    """A feature session with trained rankers, so that it can score."""

    uses_open_article = True  # the scores depend on the article on whose page a list is shown

    def __init__(self, descriptions: Descriptions, rankers: Rankers, history_limit: int) -> None:
        # A ranker that has several roles is set up only once. The base class makes one of `sources` for each ranker.
        distinct = {id(ranker): ranker for ranker in rankers if ranker is not None}
        super().__init__(descriptions, [ranker.inputs for ranker in distinct.values()], history_limit)
        in_use = {
            key: _RankerInUse(ranker, source, descriptions)
            for (key, ranker), source in zip(distinct.items(), self.sources, strict=True)
        }
        self._for_pages = in_use[id(rankers.page)]
        self._for_pools = in_use[id(rankers.pool)]
        self._without_showings = in_use.get(id(rankers.without_showings))  # None if there is no such ranker
        # The shortlists of the last `score_pool`, so that `reasons` need not compute their features again.
        self._last_pool: _Featurised | None = None

    def observe(self, events: Events) -> None:
        self._last_pool = None  # new events change the features
        super().observe(events)

    def _ranker_for(self, requests: Requests, on_a_pool: bool) -> _RankerInUse:
        self.grow_state()  # makes room for new articles and readers
        has_choice = self._without_showings is not None and len(requests) > 0
        if has_choice and not self.showings_are_reported(int(requests.time[0])):
            assert self._without_showings is not None
            return self._without_showings
        return self._for_pools if on_a_pool else self._for_pages

    def _featurise(self, requests: Requests, candidates: Ragged) -> _Featurised:
        """The candidates with their features, for the ranker that orders a given list."""
        ranker = self._ranker_for(requests, on_a_pool=False)
        return _Featurised.of(ranker, requests, ranker.source.read_so_far(requests), candidates)

    def _retrieve(self, requests: Requests, pool: np.ndarray) -> tuple[_Featurised, np.ndarray]:
        """The retrieved articles; and retrieval's cheap scores, as [requests, pool]."""
        ranker = self._ranker_for(requests, on_a_pool=True)
        read = ranker.source.read_so_far(requests)
        retrieved = ranker.source.retrieve(requests, read, pool)
        return _Featurised.of(ranker, requests, read, retrieved.articles), retrieved.cheap_scores

    @property
    def _retrieves(self) -> bool:
        return self._for_pools.ranker.inputs.retrieved > 0

    def score(self, requests: Requests) -> np.ndarray:
        candidates = requests.candidates
        if len(candidates.values) > _CANDIDATES_AT_ONCE and len(requests) > 1:
            batches = spans(candidates.lengths, _CANDIDATES_AT_ONCE)  # slices of the requests
            return np.concatenate([self.score(requests.take(batch)) for batch in batches])
        return self._featurise(requests, candidates).scores()

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        """The ranker scores the retrieved articles. The rest of the pool follows, in the order of the cheap scores."""
        if not self._retrieves:
            return super().score_pool(requests, pool)
        featurised, cheap_scores = self._retrieve(requests, pool)
        self._last_pool = featurised

        # Cheap scores can be tiny. Without the logarithm, float32 would make them equal after the penalty.
        scores = np.log(cheap_scores + _TINY, out=cheap_scores)
        scores -= _NOT_RETRIEVED_PENALTY
        retrieved = featurised.candidates
        pool_columns = pool.searchsorted(retrieved.values)  # a pool's article numbers ascend
        scores[retrieved.rows(), pool_columns] = featurised.scores()
        return scores

    def score_related(self, articles: np.ndarray, time: int, pool: np.ndarray) -> np.ndarray:
        """[articles, pool]: high for what is read together with each article, and for what resembles it.

        The ranker is not used. It works from a reader's clicks, so it would give every article much the same list.
        """
        covisits = self.stack.find(CoVisits)  # counts which articles are read together; None if no ranker uses that
        if covisits is None:
            return super().score_related(articles, time, pool)
        self.grow_state()
        article_rows = self.descriptions.encodings.rows(articles)
        pool_rows = self.descriptions.encodings.rows(pool)
        vectors = self.descriptions.vectors
        # The three terms follow: recent clicks (the same in every row), similar texts, and being read together.
        scores = covisits.clicks.weighted_shares(pool, _RELATED_POPULARITY_WEIGHTS, copies=len(articles))
        similarities = vectors[article_rows] @ vectors[pool_rows].T
        scores += _RELATED_TEXT_WEIGHT * similarities
        covisits.together.add_shares(
            sources=articles.reshape(-1, 1),  # each row of `scores` starts from a single article
            times=np.full(len(articles), time),
            pool=pool,
            weight=_RELATED_COVISIT_WEIGHT,
            scores=scores,
        )
        return scores

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        """A reason for each of `chosen.values`. An article that the ranker did not score gets the general RANKED."""
        featurised = self._featurised_for_reasons(requests, chosen, pool)
        # Each chosen article's column in `featurised.features`, or -1 if it was not retrieved.
        columns = featurised.candidates.find(chosen)
        ranked_places = np.flatnonzero(columns >= 0)  # positions in `chosen.values`
        articles = chosen.values[ranked_places]
        request_rows = chosen.rows()[ranked_places]
        features = np.ascontiguousarray(featurised.features[:, columns[ranked_places]])
        in_use = featurised.by
        ranked_reasons = in_use.explainer.reasons(
            articles=articles,
            times=requests.time[request_rows],
            histories=[featurised.read.articles[row] for row in request_rows.tolist()],
            features=features,
            contributions=in_use.ranker.contributions(features, in_use.click_priors(articles)),
        )
        reason_by_place = dict(zip(ranked_places.tolist(), ranked_reasons, strict=True))
        return [reason_by_place.get(place, RANKED) for place in range(len(columns))]

    def _featurised_for_reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None) -> _Featurised:
        """The candidates among which `chosen` were scored. Some features compare a candidate with the others."""
        if pool is None:  # the requests bring their own candidates
            return self._featurise(requests, requests.candidates)
        if not self._retrieves:  # there is no shortlist, so the chosen articles stand in for the whole pool
            return self._featurise(requests, chosen)
        if self._last_pool is not None and self._last_pool.requests is requests:
            return self._last_pool
        featurised, _ = self._retrieve(requests, pool)
        return featurised
