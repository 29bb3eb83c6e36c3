"""Ranking metrics within each impression, as MIND defines them.

Tied scores get their expected value over all orders, so neither labels nor candidate order can help.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnrcli.core.ragged import Ragged, spans
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import beyond

DEFAULT = ("auc", "mrr", "ndcg@5", "ndcg@10")
_AT_K = ("mrr", "ndcg", "hit", "f1", *beyond.NAMES)
_CHUNK = 1_000_000  # candidates


def parse(names: Sequence[str]) -> tuple[str, ...]:
    """MIND's four metrics, and then the others that were asked for."""
    asked = [re.sub(r"\s", "", name.lower()) for name in names if name.strip()]
    for name in asked:
        if not re.fullmatch(rf"auc|mrr|({'|'.join(_AT_K)})@[1-9]\d{{0,5}}", name):
            raise UsageError(f"There is no metric {name!r}. Use auc, mrr, or as in hit@5 one of: {', '.join(_AT_K)}.")
    return tuple(dict.fromkeys([*DEFAULT, *asked]))


def depth(names: Sequence[str]) -> int:
    """How many of each list's best articles these metrics need to know."""
    return max((int(name.partition("@")[2]) for name in names if name.startswith(beyond.NAMES)), default=0)


def usable(labels: Ragged) -> np.ndarray:
    """Whether each impression has both a click and an unclicked candidate."""
    clicks = labels.sums()
    return (clicks > 0) & (clicks < labels.lengths)


def per_impression(labels: Ragged, scores: np.ndarray, metrics: Sequence[str] = DEFAULT) -> np.ndarray:
    """[impressions, metrics]; NaN in the rows that are not `usable`."""
    if not np.isfinite(scores).all():
        raise InputError(f"{np.count_nonzero(~np.isfinite(scores)):,} scores are not finite, so nothing can be ranked.")
    values = np.full((len(labels), len(metrics)), np.nan)
    for span in spans(labels.lengths, _CHUNK):
        values[span] = _Ranks.of(labels.take(span), labels.like(scores).take(span).values).measure(metrics)
    values[~usable(labels)] = np.nan
    return values


def per_click(ranks: np.ndarray, metrics: Sequence[str] = DEFAULT) -> np.ndarray:
    """The same for clicks in a pool, from `rank_clicks`. One that was not offered scores 0."""
    above, tied, rivals = ranks.T
    rows = np.arange(len(ranks))
    values = _Ranks(rows, np.maximum(above, 0), tied + 1, np.zeros_like(rows), rivals + 1).measure(metrics)
    values[rivals == 0] = np.nan_to_num(values[rivals == 0], nan=1.0)
    values[above < 0] = 0
    return values


def mean(labels: Ragged, scores: np.ndarray, metric: str = "auc") -> float:
    return float(np.nanmean(per_impression(labels, scores, [metric])))


def _descending_keys(scores: np.ndarray) -> np.ndarray:
    """Numbers below 2**32 that rise as the scores fall, and are equal where the scores are."""
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float32) + np.float32(0)  # adding 0 makes -0.0 equal to 0.0 bit for bit
    if scores.dtype != np.float32 and (narrow != scores).any():
        return len(scores) - np.unique(scores, return_inverse=True)[1]
    bits = narrow.view(np.int32)
    return 0x7FFFFFFF - (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)


@dataclass(frozen=True)
class _Ranks:
    row: np.ndarray  # for each click: its impression
    above: np.ndarray  # how many candidates score higher
    tied: np.ndarray  # how many score the same, itself too
    tied_before: np.ndarray  # how many earlier clicks are among those
    size: np.ndarray  # for each impression: its candidates

    @classmethod
    def of(cls, labels: Ragged, scores: np.ndarray) -> "_Ranks":
        keys = (labels.rows() << 32) | _descending_keys(scores)  # one sort then orders by impression and by score
        clicks = np.sort(keys[labels.values.astype(bool, copy=False)])
        keys.sort()
        row = clicks >> 32
        first = keys.searchsorted(clicks)
        tied = keys.searchsorted(clicks, "right") - first
        tied_before = np.arange(len(clicks)) - clicks.searchsorted(clicks)
        return cls(row, first - labels.offsets[row], tied, tied_before, labels.lengths)

    def measure(self, metrics: Sequence[str]) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.stack([self._measure(metric) for metric in metrics], axis=1)

    def _total(self, gain: np.ndarray) -> np.ndarray:
        """The expected sum of `gain[rank - 1]` over each impression's clicks."""
        sums = np.concatenate([[0], gain.cumsum()])
        expected = (sums[self.above + self.tied] - sums[self.above]) / self.tied
        return np.bincount(self.row, expected, len(self.size))

    def _measure(self, metric: str) -> np.ndarray:
        name, _, cutoff = metric.partition("@")
        rank = np.arange(1, self.size.max() + 1)
        clicks = np.bincount(self.row, minlength=len(self.size))
        k = int(cutoff or len(rank))
        top = rank <= k
        if name == "auc":
            unclicked_above = self._total(rank) - clicks * (clicks + 1) / 2
            return 1 - unclicked_above / (clicks * (self.size - clicks))
        if name == "mrr":
            return self._total(top / rank) / clicks
        if name == "ndcg":
            gain = top / np.log2(rank + 1)
            return self._total(gain) / gain.cumsum()[clicks - 1]
        if name == "f1":
            return 2 * self._total(top) / (np.minimum(k, self.size) + clicks)
        return self._hit(k)

    def _hit(self, k: int) -> np.ndarray:
        # The n-th click of a tie group misses the top k if it takes one of the places below k still free.
        below = np.clip(self.above + self.tied - k, 0, self.tied)
        misses = np.log(np.maximum(below - self.tied_before, 0) / (self.tied - self.tied_before))
        return 1 - np.exp(np.bincount(self.row, misses, len(self.size)))
