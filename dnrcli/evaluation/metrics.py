"""Ranking metrics within each impression, as MIND defines them.

Tied scores get their expected value over all orders, so neither labels nor candidate order can help.
"""

import re
from collections.abc import Sequence

import numpy as np

from dnrcli.errors import InputError, UsageError
from dnrcli.ragged import Ragged, spans

DEFAULT = ("auc", "mrr", "ndcg@5", "ndcg@10")
_CHUNK = 1_000_000  # candidates


def parse(names: Sequence[str]) -> tuple[str, ...]:
    """MIND's four metrics, and then the others that were asked for."""
    asked = [re.sub(r"\s", "", name.lower()) for name in names if name.strip()]
    for name in asked:
        if not re.fullmatch(r"auc|mrr|(mrr|ndcg|hit|f1)@[1-9]\d{0,5}", name):
            raise UsageError(f"There is no metric {name!r}. Use auc, mrr, ndcg@K, mrr@K, hit@K or f1@K, as in hit@5.")
    return tuple(dict.fromkeys([*DEFAULT, *asked]))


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
        part = labels.take(span)
        ranks = _Ranks(part, labels.like(scores).take(span).values)
        with np.errstate(divide="ignore", invalid="ignore"):
            values[span] = np.stack([ranks.measure(metric) for metric in metrics], axis=1)
    values[~usable(labels)] = np.nan
    return values


def mean(labels: Ragged, scores: np.ndarray, metric: str = "auc") -> float:
    return float(np.nanmean(per_impression(labels, scores, [metric])))


def auc_or_nan(labels: Ragged, scores: np.ndarray) -> float:
    return mean(labels, scores) if np.isfinite(scores).all() else np.nan


def _descending_keys(scores: np.ndarray) -> np.ndarray:
    """Numbers below 2**32 that rise as the scores fall, and are equal where the scores are."""
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float32) + np.float32(0)  # adding 0 makes -0.0 equal to 0.0 bit for bit
    if scores.dtype != np.float32 and (narrow != scores).any():
        return len(scores) - np.unique(scores, return_inverse=True)[1]
    bits = narrow.view(np.int32)
    return 0x7FFFFFFF - (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)


class _Ranks:
    """For each click: how many candidates score higher (`above`), and how many the same (`tied`, itself too)."""

    def __init__(self, labels: Ragged, scores: np.ndarray) -> None:
        keys = (labels.rows() << 32) | _descending_keys(scores)
        self.keys = np.sort(keys[labels.values.astype(bool, copy=False)])
        keys.sort()
        self.row, self.size = self.keys >> 32, labels.lengths
        first = keys.searchsorted(self.keys)
        self.above, self.tied = first - labels.offsets[self.row], keys.searchsorted(self.keys, "right") - first
        self.clicks = np.bincount(self.row, minlength=len(labels))
        self.rank = np.arange(1, self.size.max() + 1)

    def _total(self, gain: np.ndarray) -> np.ndarray:
        """The expected sum of `gain[rank - 1]` over each impression's clicks."""
        sums = np.concatenate([[0], gain.cumsum()])
        expected = (sums[self.above + self.tied] - sums[self.above]) / self.tied
        return np.bincount(self.row, expected, len(self.size))

    def measure(self, metric: str) -> np.ndarray:
        name, _, cutoff = metric.partition("@")
        k = int(cutoff or len(self.rank))
        top = self.rank <= k
        if name == "auc":
            unclicked_above = self._total(self.rank) - self.clicks * (self.clicks + 1) / 2
            return 1 - unclicked_above / (self.clicks * (self.size - self.clicks))
        if name == "mrr":
            return self._total(top / self.rank) / self.clicks
        if name == "ndcg":
            gain = top / np.log2(self.rank + 1)
            return self._total(gain) / gain.cumsum()[self.clicks - 1]
        if name == "f1":
            return 2 * self._total(top) / (np.minimum(k, self.size) + self.clicks)
        return self._hit(k)

    def _hit(self, k: int) -> np.ndarray:
        # The n-th click of a tie group misses the top k if it takes one of the places below k still free.
        before = np.arange(len(self.keys)) - self.keys.searchsorted(self.keys)
        below = np.clip(self.above + self.tied - k, 0, self.tied)
        misses = np.log(np.maximum(below - before, 0) / (self.tied - before))
        return 1 - np.exp(np.bincount(self.row, misses, len(self.size)))
