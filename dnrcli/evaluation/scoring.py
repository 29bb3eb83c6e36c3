"""Replays a split to a model's session, and collects the scores that it gives.

A *session* is a model in use, which may observe events. A `Past` has a split's impressions, and the events until then.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged, spans
from dnrcli.core.ranking import ABOVE, NOT_OFFERED, OTHERS, rank_clicks, without_broadcast
from dnrcli.core.replay import Protocol, replay
from dnrcli.core.requests import Impressions, fixed_sample
from dnrcli.core.session import Session
from dnrcli.errors import InputError
from dnrcli.evaluation import beyond, metrics

_FEWEST_CLICKS = 100  # at least this many are ranked, however slow the model is
_RANK_COLUMNS = 3  # above, tied and others; see `Scored.ranks`
_SORTED_AT_ONCE = 2**20  # scores. Sorting takes over 100 bytes for each.


class NotFinite(InputError):
    def __init__(self) -> None:
        super().__init__("The model gives scores that are not finite. Train it again with a lower learning_rate.")


@dataclass(frozen=True)
class Scored:
    """A model's scores, with one row for each impression.

    A click log has no shown lists. There an impression is one click, and its list is a pool of recent articles.
    """

    impressions: Impressions
    articles: Ragged  # each impression's candidates; on a click log, the top of its list if that was kept, best first
    scores: np.ndarray  # one for each of `articles.values`
    # Only a click log has the next two.
    # `ranks` is [clicks, 3]. Its columns count the pool's other articles: how many rank above the clicked one, how many
    # are tied with it, and how many there are in all.
    ranks: np.ndarray | None = None
    returning: np.ndarray | None = None  # whether the site knew a history of each click's reader
    unscored: float | None = None  # for a file: the share of the candidates, or on a pool of the clicks, that it lacks

    def measure(self, names: Sequence[str] = metrics.DEFAULT, past: Past | None = None) -> np.ndarray:
        """[impressions, metrics], with NaN where there is no value. The metrics beyond accuracy need `past`."""
        accuracy_names = [name for name in names if not name.startswith(beyond.NAMES)]
        beyond_names = [name for name in names if name.startswith(beyond.NAMES)]
        if not beyond_names:
            return self._accuracy(accuracy_names)

        assert past is not None
        if not accuracy_names:
            # Computing the AUC checks that the scores are finite. Its value is not returned.
            accuracy_names = ["auc"]
        accuracy = self._accuracy(accuracy_names)
        columns = dict(zip(accuracy_names, accuracy.T, strict=True))
        largest_cutoff = metrics.depth(beyond_names)  # 10 for diversity@5 and novelty@10
        longest_top = self.top(largest_cutoff)
        for name in beyond_names:
            kind, cutoff = metrics.kind_and_cutoff(name)
            columns[name] = beyond.measure(kind, _first(longest_top, cutoff), past)
        return np.column_stack([columns[name] for name in names])

    def _accuracy(self, names: Sequence[str]) -> np.ndarray:
        if self.ranks is not None:
            return metrics.per_click(self.ranks, names)
        return metrics.per_impression(self.impressions.labels, self.scores, names)

    def mean(self, name: str = "auc", past: Past | None = None) -> float:
        return float(np.nanmean(self.measure([name], past)))

    def top(self, count: int) -> Ragged:
        """Each impression's best articles. Ties are broken at random, in the same way each time."""
        if self.ranks is not None:  # On a click log, `articles` is in order already.
            return _first(self.articles, count)
        rng = np.random.default_rng(0)
        scores = self.articles.with_values(self.scores)
        parts = [Ragged.empty(0)]
        for rows in spans(scores.lengths, budget=_SORTED_AT_ONCE):
            ordered = _best_first(self.articles.take(rows), scores.take(rows).values, rng)
            parts.append(_first(ordered, count))
        return Ragged.concatenate(parts)


def _best_first(lists: Ragged, scores: np.ndarray, rng: np.random.Generator) -> Ragged:
    tie_breaks = rng.random(len(scores), np.float32)
    table = pl.DataFrame({"row": lists.rows(), "minus_score": -scores, "tie_break": tie_breaks})
    order = table.select(pl.arg_sort_by("row", "minus_score", "tie_break")).to_series().to_numpy()
    return lists.with_values(lists.values[order])


def places_in(lists: Ragged, wanted: Ragged, missing: int) -> np.ndarray:
    """For each of `wanted.values`, its place from 0 in the list of the same row, or else `missing`."""
    found = lists.find(wanted)
    return np.where(found < 0, missing, found - lists.offsets[wanted.rows()])


def scored_by_place(
    clicks: Impressions, lists: Ragged, top: int, was_offered: np.ndarray, returning: np.ndarray | None = None
) -> Scored:
    """Clicks that are ranked by finished lists of up to `top` articles. Only metrics up to @top are right.

    A click that its list lacks ranks just below the top. `was_offered` says whether the list could have held it.
    """
    places = places_in(lists, clicks.candidates, missing=top)
    is_listed = places < top
    ranks = np.zeros((len(clicks), _RANK_COLUMNS), np.int64)
    ranks[:, ABOVE] = np.where(is_listed | was_offered, places, NOT_OFFERED)
    ranks[:, OTHERS] = np.where(is_listed, lists.lengths - 1, top)
    return Scored(clicks, lists, -lists.places().astype(np.float32), ranks, returning)


def _first(lists: Ragged, count: int) -> Ragged:
    """The first `count` items of each list."""
    return lists.where(lists.places() < count)


def require_finite(scores: np.ndarray) -> np.ndarray:
    """Returns `scores` if all are finite. They are one list, or [requests, pool]."""
    # A model may broadcast one row of scores to all requests. Then `without_broadcast` lets us check it only once.
    to_check = scores if scores.ndim == 1 else without_broadcast(scores)
    if not np.isfinite(to_check).all():
        raise NotFinite
    return scores


def score(past: Past, session: Session, protocol: Protocol, trained_until: int | None = None) -> Scored:
    """Score each impression's candidates.

    On a click log, the result has only each click's rank in its pool, which is all that validation needs.
    For a result that also has the top of each list, see `dnrcli.site.backtest`.
    """
    impressions = past.impressions
    # A question is a batch of requests. Before each, `replay` gives the session the events that it may know by then.
    questions = replay(past, session, protocol, trained_until)
    no_scores = np.zeros(0, np.float32)  # `np.concatenate` needs one array even if there are no questions
    if not past.is_click_log:
        batches = [require_finite(session.score(question.requests)) for question in questions]
        return Scored(impressions, impressions.candidates, scores=np.concatenate([no_scores, *batches]))

    ranks = np.zeros((len(impressions), _RANK_COLUMNS), np.int64)
    for question in questions:
        assert question.pool is not None
        requests = question.requests
        scores = require_finite(session.score_pool(requests, question.pool))
        request_of_click = np.arange(len(requests))  # Click `n` belongs to request `n`.
        rows = question.rows  # the impressions that this batch holds
        clicked = impressions.candidates.values[rows]  # On a click log, an impression's only candidate is its click.
        ranks[rows] = rank_clicks(
            scores=scores,
            pool=question.pool,
            skipped=requests.history,  # articles that the reader has read already do not compete
            requests=request_of_click,
            clicked=clicked,
            precedence=past.catalogue.precedence,  # breaks ties
        )
    return Scored(impressions, articles=Ragged.empty(len(impressions)), scores=no_scores, ranks=ranks)


def measurable_sample(past: Past, most: int | None) -> Past | None:
    """`past` with a fixed sample of at most `most` impressions that can be measured. None if there are none.

    A shown list can be measured if it has both a click and an unclicked candidate. A click in a pool always can.
    """
    shown = past.impressions
    if past.is_click_log:
        sample = shown.sample(most)
    else:
        usable_rows = np.flatnonzero(metrics.usable(shown.labels))
        sampled_places = fixed_sample(len(usable_rows), most)
        sample = shown.take(usable_rows[sampled_places])
    return replace(past, impressions=sample) if len(sample) else None


def affordable_clicks(past: Past, seconds_per_candidate: float, seconds: float, seconds_per_click: float = 0) -> int:
    """How many clicks of a click log a model can rank in about `seconds`. We go by the size of the last pool."""
    assert past.events.pool_seconds is not None  # A pool has the articles that were clicked in this many seconds.
    if not len(past.impressions):
        return _FEWEST_CLICKS
    end = int(past.impressions.time[-1])
    last_clicks = past.events.between(end - past.events.pool_seconds, end).clicks
    pool_size = max(len(np.unique(last_clicks.news)), 1)
    clicks = seconds / (seconds_per_candidate * pool_size + seconds_per_click)
    to_one_digit = float(f"{clicks:.1g}")  # 3,456 becomes 3,000, because this is only a rough estimate
    return max(_FEWEST_CLICKS, int(to_one_digit))
