"""Fits the weight of the personal scores beside the timely term, on the validation days.

The *timely term* is a score from an article's age, showings and clicks, which is the same for all readers.
The personal scores come from a model that compares articles with the reader's history.
"""

from dataclasses import dataclass

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import Protocol, replay
from dnrcli.evaluation import scoring
from dnrcli.models.timely.session import TimelySession

DEFAULT_WEIGHT = 0.3  # without validation days; the weights that were fitted on real logs lie around it
_PRIOR_DEVIATION = 0.3  # of the weight around its default, so that a few validation clicks cannot move it far
_HIGHEST_WEIGHT = 10.0
_MOST_IMPRESSIONS = 3000  # plenty for fitting one number


@dataclass(frozen=True)
class _Examples:
    """Lists that have a click. The arrays have an entry for each of `labels.values`."""

    labels: Ragged
    term: np.ndarray
    personal: np.ndarray

    def loss(self, weight: float) -> float:
        """The softmax cross-entropy, summed over all clicks."""
        scores = self.term + weight * self.personal
        log_totals = np.logaddexp.reduceat(scores, self.labels.offsets[:-1])  # one for each list
        log_probabilities = scores - log_totals.repeat(self.labels.lengths)
        return float(-log_probabilities[self.labels.values].sum())


def fit_weight(valid: Past, session: TimelySession, protocol: Protocol) -> float | None:
    """The most probable weight, given the clicks of `valid`. None if it has none to go by. `session` must be new."""
    from scipy.optimize import minimize_scalar

    sample = scoring.measurable_sample(valid, _MOST_IMPRESSIONS)
    if sample is None:
        return None
    examples = _collect_examples(sample, session, protocol)
    if not len(examples.labels):
        return None

    def loss_with_prior(weight: float) -> float:
        distance = (weight - DEFAULT_WEIGHT) / _PRIOR_DEVIATION
        return examples.loss(weight) + distance**2 / 2

    best = minimize_scalar(loss_with_prior, bounds=(0, _HIGHEST_WEIGHT), method="bounded")
    return round(float(best.x), 3)


def _collect_examples(past: Past, session: TimelySession, protocol: Protocol) -> _Examples:
    all_parts = []
    all_labels = []
    # A question is a batch of requests. The session has seen only the events that came before them.
    for question in replay(past, session, protocol):
        parts = session.parts(question.requests, question.pool)
        shown = past.impressions.take(question.rows)
        clicked = shown.candidates.where(shown.labels.values)
        lists = parts.asked.candidates
        all_parts.append((parts.term, parts.personal))
        all_labels.append(lists.with_values(clicked.find(lists) >= 0))
    term, personal = (np.concatenate(column) for column in zip(*all_parts, strict=True))
    labels = Ragged.concatenate(all_labels)
    has_click = labels.sums() > 0  # a shortlist from a pool may lack the clicked article
    is_kept = has_click.repeat(labels.lengths)
    return _Examples(labels.take(np.flatnonzero(has_click)), term[is_kept], scoring.require_finite(personal[is_kept]))
