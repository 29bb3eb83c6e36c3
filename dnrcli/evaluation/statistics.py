"""Intervals and paired tests. Users are resampled, because one user's impressions are not independent."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy.special import stdtr

RESAMPLES = 2000
_GROUPS = 2000  # more users are dealt at random into this many groups, which are then resampled


class Bootstrap:
    """One fixed set of resamples, so that all runs are compared on the same ones."""

    def __init__(self, users: np.ndarray) -> None:
        """`users` holds a number for the user of each impression."""
        rng = np.random.default_rng(0)
        distinct, user = np.unique(users, return_inverse=True)
        self.groups = min(len(distinct), _GROUPS)
        self._group = (rng.permutation(len(distinct)) % self.groups)[user]
        picks = rng.integers(self.groups, size=(RESAMPLES, self.groups)) + self.groups * np.arange(RESAMPLES)[:, None]
        self._times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float64)
        self._sizes = self._times @ np.bincount(self._group)

    def means(self, values: np.ndarray) -> np.ndarray:
        """[resamples, seeds] from [seeds, impressions]."""
        sums = np.stack([np.bincount(self._group, row) for row in values], axis=1)
        return self._times @ sums / self._sizes[:, None]

    def interval(self, values: np.ndarray) -> tuple[float, float]:
        """The 95% interval of the mean over seeds."""
        low, high = np.quantile(self.means(values).mean(axis=1), [0.025, 0.975])
        return float(low), float(high)

    def paired_p(self, first: np.ndarray, second: np.ndarray) -> float:
        """The two-sided p-value that two models, each [seeds, impressions], have the same mean.

        The variance is that of resampling users plus that between seeds. Part of the spread between
        seeds is noise that resampling already shows; it is subtracted so as not to count twice.
        """
        difference = first.mean() - second.mean()
        if self.groups < 2 or abs(difference) < 1e-12:
            return 1.0
        resampled = [self.means(values) for values in (first, second)]
        paired = resampled[0].mean(axis=1) - resampled[1].mean(axis=1)
        parts = [(paired.var() * self.groups / (self.groups - 1), self.groups - 1)]
        for values, means in zip((first, second), resampled, strict=True):
            if (seeds := len(values)) > 1:
                noise = (means - means.mean(axis=1, keepdims=True)).var(axis=0).sum() / (seeds - 1)
                parts.append((max(0.0, values.mean(axis=1).var(ddof=1) - noise) / seeds, seeds - 1))
        variance = sum(part for part, _ in parts)
        if variance < 1e-24:
            return 0.5 ** (self.groups - 1)  # every user differs by the same amount: the sign test
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)  # Satterthwaite
        return float(2 * stdtr(freedom, -abs(difference) / np.sqrt(variance)))

    def against(self, best: str, models: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Each other model's p-value against `best`. The best was picked by looking, so all pairs count."""
        pairs = list(combinations(models, 2))
        corrected = holm(np.array([self.paired_p(models[a], models[b]) for a, b in pairs]))
        return {b if a == best else a: float(p) for (a, b), p in zip(pairs, corrected, strict=True) if best in (a, b)}


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)
