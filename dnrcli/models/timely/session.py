"""A timely model in use. A candidate's score is the timely term plus a weight times the personal model's score.

The *timely term* is a score from an article's age, showings and clicks, which is the same for all readers.
The *personal model*, such as a network, compares articles with the reader's history.

The personal scores are centred within each request. The term is in logits. Personal scores that are not logits have no
comparable scale, so they are also divided by their standard deviation.

A site asks for the order of a given list (a *page*), or for a choice from all recent articles (the *pool*). On a pool,
the personal model scores only the *shortlist*, which is the articles that the timely term ranks highest.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of
from dnrcli.core.reasons import Reason
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.composite import CompositeSession

_LEAST_DEVIATION = 1e-9  # scores that vary by less are equal, except for rounding


class Weights(NamedTuple):
    """How many logits of the timely term one unit of the personal scores is worth."""

    page: float
    pool: float


@dataclass(frozen=True)
class Parts:
    """The two parts of some scores. Each array has an entry for each of `asked.candidates.values`."""

    asked: Requests  # as the personal model got them
    term: np.ndarray
    personal: np.ndarray  # centred or standardised

    def scores(self, weight: float) -> np.ndarray:
        return (self.term + weight * self.personal).astype(np.float32)

    def is_personal_choice(self, weight: float) -> np.ndarray:
        """Whether the personal model likes each candidate, and has raised it above its rank by the term alone."""
        was_raised = self._ranks(self.scores(weight)) < self._ranks(self.term)
        return was_raised & (self.personal > 0)

    def _ranks(self, scores: np.ndarray) -> np.ndarray:
        """Each candidate's rank in its own list by these scores. The best has rank 0."""
        lists = self.asked.candidates
        best_first = np.lexsort((-scores, lists.rows()))  # the last key decides first
        ranks = np.empty(len(scores), np.int64)
        ranks[best_first] = lists.places()  # 0, 1, 2... within each list
        return ranks


class _ScoredPool(NamedTuple):
    requests: Requests
    pool: np.ndarray
    parts: Parts


class TimelySession(CompositeSession):
    uses_open_article = True
    serves_new_readers = True  # they get the timely term alone

    def __init__(
        self, personal: Session, term: Session, weights: Weights, shortlist_length: int | None, standardises: bool
    ) -> None:
        """Without a `shortlist_length`, the personal model scores the whole pool."""
        super().__init__(personal.catalogue, {"personal": personal, "term": term})
        self.personal = personal
        self.term = term
        self.weights = weights
        self.rowwise = personal.rowwise and term.rowwise
        self.history = personal.history
        self._shortlist_length = shortlist_length
        self._normalised = standardised if standardises else centred
        self._last_pool: _ScoredPool | None = None  # so that `reasons` need not score it again

    def expect(self, articles: np.ndarray) -> None:
        self.personal.expect(articles)
        self.term.expect(articles)

    def observe(self, events: Events) -> None:
        self._last_pool = None
        super().observe(events)

    def score(self, requests: Requests) -> np.ndarray:
        return self.parts(requests).scores(self.weights.page)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        scores = self.term.score_pool(requests, pool)
        parts = self._shortlist_parts(requests, pool, scores)
        self._last_pool = _ScoredPool(requests, pool, parts)
        shortlists = parts.asked.candidates
        pool_columns = pool.searchsorted(shortlists.values)  # a pool's article numbers ascend
        scores[shortlists.rows(), pool_columns] = parts.scores(self.weights.pool)
        return scores

    def score_related(self, articles: np.ndarray, time: int, pool: np.ndarray) -> np.ndarray:
        """The timely term is left out, because it would give every article much the same list."""
        return self.personal.score_related(articles, time, pool)

    def parts(self, requests: Requests, pool: np.ndarray | None = None) -> Parts:
        """The parts of the scores of the requests' own candidates, or of their shortlists from `pool`."""
        if pool is None:
            return Parts(requests, self.term.score(requests), self._personal_scores(requests))
        last = self._last_pool
        if last is not None and last.requests is requests and last.pool is pool:
            return last.parts
        return self._shortlist_parts(requests, pool, self.term.score_pool(requests, pool))

    def _shortlist_parts(self, requests: Requests, pool: np.ndarray, term_scores: np.ndarray) -> Parts:
        """`term_scores` is [requests, pool]."""
        requests = requests.with_open_article_read()  # on an article's page, that article counts as read
        length = self._shortlist_length or len(pool)
        tie_breakers = self.catalogue.precedence
        shortlists, term = best_of(term_scores, pool, skipped=requests.history, count=length, precedence=tie_breakers)
        asked = requests.with_candidates(shortlists)
        return Parts(asked, term, self._personal_scores(asked))

    def _personal_scores(self, requests: Requests) -> np.ndarray:
        """They are 0 for a reader of whom nothing is known."""
        lists = requests.candidates
        has_typed_interests = bool(requests.keywords)  # all the requests share one set of keywords
        is_known = (requests.history.lengths > 0) | has_typed_interests
        if not is_known.any() or not len(lists.values):
            return np.zeros(len(lists.values))
        scores = lists.with_values(self.personal.score(requests).astype(np.float64))
        return self._normalised(scores) * is_known.repeat(lists.lengths)

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        """The personal model's reason where its part decided, and otherwise the term's."""
        found = self.term.reasons(requests, chosen, pool)
        parts = self.parts(requests, pool)
        weight = self.weights.page if pool is None else self.weights.pool
        personal_choices = parts.asked.candidates.where(parts.is_personal_choice(weight))
        is_personal = personal_choices.find(chosen) >= 0
        if is_personal.any():
            personal_reasons = self.personal.reasons(parts.asked, chosen.where(is_personal))
            for place, reason in zip(np.flatnonzero(is_personal), personal_reasons, strict=True):
                found[place] = reason
        return found


def centred(scores: Ragged) -> np.ndarray:
    """The values, with the mean 0 in each list."""
    return scores.values - _mean_of_own_list(scores)


def standardised(scores: Ragged) -> np.ndarray:
    """The values, with the mean 0 and the standard deviation 1 in each list. A list of equal values gives zeros."""
    differences = centred(scores)
    deviations = np.sqrt(_mean_of_own_list(scores.with_values(differences**2)))
    return differences / np.where(deviations < _LEAST_DEVIATION, np.inf, deviations)


def _mean_of_own_list(lists: Ragged) -> np.ndarray:
    """An entry for each of `lists.values`."""
    means = lists.sums() / np.maximum(lists.lengths, 1)
    return means.repeat(lists.lengths)
