"""Collects a session's answers to a replay."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import distinct_rows, rank_clicks
from dnrcli.core.replay import Protocol, replay
from dnrcli.core.requests import Impressions, fixed_sample
from dnrcli.core.session import Session
from dnrcli.errors import InputError
from dnrcli.evaluation import beyond, metrics

_FEWEST_CLICKS = 100


class NotFinite(InputError):
    def __init__(self) -> None:
        super().__init__("The model gives scores that are not finite. Train it again with a lower learning_rate.")


@dataclass(frozen=True)
class Scored:
    impressions: Impressions  # with the ids that the rows below belong to
    articles: Ragged  # each impression's candidates, or the top of its pool
    scores: np.ndarray  # one for each of those
    ranks: np.ndarray | None = None  # of each click in its whole pool, as `rank_clicks` gives them
    returning: np.ndarray | None = None  # whether the site knew a history of each click's reader

    def measure(self, names: Sequence[str] = metrics.DEFAULT, past: Past | None = None) -> np.ndarray:
        """[impressions, metrics]; NaN where an impression cannot be measured. Those beyond accuracy need `past`."""
        of_clicks = [name for name in names if not name.startswith(beyond.NAMES)] or ["auc"]
        if self.ranks is not None:
            values = metrics.per_click(self.ranks, of_clicks)
        else:
            values = metrics.per_impression(self.impressions.labels, self.scores, of_clicks)
        if not (depth := metrics.depth(names)):
            return values
        assert past is not None
        columns = dict(zip(of_clicks, values.T, strict=True))
        best = self.top(depth)
        for name in set(names) - columns.keys():
            kind, _, cutoff = name.partition("@")
            columns[name] = beyond.measure(kind, best.where(best.places() < int(cutoff)), past)
        return np.column_stack([columns[name] for name in names])

    def mean(self, name: str = "auc", past: Past | None = None) -> float:
        return float(np.nanmean(self.measure([name], past)))

    def top(self, count: int) -> Ragged:
        """Each impression's best articles. Ties fall in a fixed random order."""
        if self.ranks is not None:  # a site's list is in its own order already
            return self.articles.where(self.articles.places() < count)
        ties = np.random.default_rng(0).random(len(self.scores), np.float32)
        table = pl.DataFrame({"row": self.articles.rows(), "score": -self.scores, "tie": ties})
        order = table.select(pl.arg_sort_by("row", "score", "tie")).to_series().to_numpy()
        ranked = self.articles.like(self.articles.values[order])
        return ranked.where(ranked.places() < count)


def require_finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores if scores.ndim == 1 else distinct_rows(scores)).all():
        raise NotFinite
    return scores


def score(past: Past, session: Session, protocol: Protocol, trained_until: int | None = None) -> Scored:
    """Score the impressions' candidates or, while a model is validated on a click log, rank its clicks."""
    asked = past.impressions
    questions = replay(past, session, protocol, trained_until)
    no_scores = np.zeros(0, np.float32)
    if not past.pooled:
        found = [require_finite(session.score(question.requests)) for question in questions]
        return Scored(asked, asked.candidates, np.concatenate([no_scores, *found]))
    ranks = np.zeros((len(asked), 3), np.int64)
    for question in questions:
        requests = question.requests
        assert question.pool is not None
        scores = require_finite(session.score_pool(requests, question.pool))
        clicked = asked.candidates.values[question.rows]
        ranks[question.rows] = rank_clicks(
            scores, question.pool, requests.history, np.arange(len(requests)), clicked, past.catalogue.precedence
        )
    return Scored(asked, Ragged.empty(len(asked)), no_scores, ranks)


def measurable(past: Past, most: int | None) -> Past | None:
    """A fixed sample of the impressions that have both a click and an unclicked candidate; None if there is none."""
    shown = past.impressions
    if past.pooled:
        return Past(past.catalogue, past.events, shown.sample(most)) if len(shown) else None
    rows = np.flatnonzero(metrics.usable(shown.labels))
    return Past(past.catalogue, past.events, shown.take(rows[fixed_sample(len(rows), most)])) if len(rows) else None


def affordable(past: Past, seconds_per_candidate: float, seconds: float) -> int:
    """How many clicks of a click log a model can rank in about this time, judged by the last pool's size."""
    assert past.events.pool_seconds is not None
    if not len(past.impressions):
        return _FEWEST_CLICKS
    end = int(past.impressions.time[-1])
    pool = len(np.unique(past.events.between(end - past.events.pool_seconds, end).clicks.news))
    return max(_FEWEST_CLICKS, int(float(f"{seconds / seconds_per_candidate / max(pool, 1):.1g}")))
