"""Intervals and paired tests for a mean that two things make uncertain: which readers came, and the seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtr, stdtrit

LEVEL = 0.05
_NEGLIGIBLE = 1e-24  # a variance that is only rounding
_HALVINGS = 60


@dataclass(frozen=True)
class Variance:
    value: float
    freedom: float  # of its estimate


class Uncertainty:
    """One reader's impressions are not independent, so errors are clustered by reader.

    Values are [seeds, impressions]. The spread between seeds is added where there are several; with one, an interval
    or a test is about that one trained model, not about its method.
    """

    def __init__(self, users: np.ndarray) -> None:
        """`users` holds a number for the reader of each impression. Each negative one counts as another reader."""
        users = np.where(users < 0, -1 - np.arange(len(users)), users)
        _, self._reader, self._sizes = np.unique(users, return_inverse=True, return_counts=True)
        self.readers = len(self._sizes)

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        """[seeds, readers]: each reader's pull on the mean, enlarged for the part of it that the mean absorbs."""
        total = values.shape[1]
        sums = np.stack([np.bincount(self._reader, row - row.mean()) for row in values])
        return sums / total / np.sqrt(1 - self._sizes / total)

    def _by_readers(self, residuals: np.ndarray) -> Variance:
        """A few heavy readers leave fewer degrees of freedom than there are readers."""
        squares = residuals**2
        if squares.sum() < _NEGLIGIBLE:
            return Variance(0.0, 1.0)
        return Variance(squares.sum(), min(self.readers - 1, 3 * squares.sum() ** 2 / (squares**2).sum()))

    def _by_seeds(self, runs: Sequence[np.ndarray]) -> Variance:
        """Part of the spread between seeds is noise that the readers' variance has already; it is taken out."""
        spreads = []
        noise = 0.0
        for values in runs:
            if (seeds := len(values)) > 1:
                spreads.append(Variance(values.mean(axis=1).var(ddof=1) / seeds, seeds - 1))
                noise += self._residuals(values).var(axis=0, ddof=1).sum() / seeds
        total = sum(spread.value for spread in spreads)
        if total - noise < _NEGLIGIBLE:
            return Variance(0.0, 1.0)
        return Variance(total - noise, total**2 / sum(spread.value**2 / spread.freedom for spread in spreads))

    def _variances(self, first: np.ndarray, second: np.ndarray | None = None) -> list[Variance]:
        runs = [first] if second is None else [first, second]
        means = first.mean(axis=0) if second is None else first.mean(axis=0) - second.mean(axis=0)
        parts = [self._by_readers(self._residuals(means[None])[0]), self._by_seeds(runs)]
        return [part for part in parts if part.value > 0]

    def standard_error(self, values: np.ndarray) -> float:
        return float(np.sqrt(sum(part.value for part in self._variances(values))))

    def interval(self, values: np.ndarray) -> tuple[float, float] | None:
        """The 95% interval of the mean; None if there is one reader, or no spread to judge by."""
        parts = self._variances(values) if self.readers > 1 else []
        if not parts:
            return None
        reach = _reach(parts, LEVEL)
        return float(values.mean() - reach), float(values.mean() + reach)

    def paired_p(self, first: np.ndarray, second: np.ndarray) -> float:
        """The two-sided p-value that two models have the same mean."""
        difference = abs(first.mean() - second.mean())
        if self.readers < 2 or difference**2 < _NEGLIGIBLE:
            return 1.0
        parts = self._variances(first, second)
        if not parts:
            return 0.5 ** (self.readers - 1)  # every reader differs by the same amount: the sign test
        # The p-value is the level at which the interval just reaches the difference. It lies between those of the
        # parts.
        t = difference / np.sqrt(sum(part.value for part in parts))
        bounds = np.log([max(2 * stdtr(part.freedom, -t), 1e-300) for part in parts])
        low = bounds.min()
        high = bounds.max()
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (low, middle) if _reach(parts, np.exp(middle)) < difference else (middle, high)
        return float(np.exp(high))

    def against(self, best: str, models: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Each other model's p-value against `best`. The best was picked by looking, so all pairs count."""
        pairs = list(combinations(models, 2))
        corrected = holm(np.array([self.paired_p(models[a], models[b]) for a, b in pairs]))
        return {b if a == best else a: float(p) for (a, b), p in zip(pairs, corrected, strict=True) if best in (a, b)}

    def against_reference(self, reference: str, models: Mapping[str, np.ndarray]) -> dict[str, float]:
        """The reference was named beforehand, so only its own pairs count."""
        others = [name for name in models if name != reference]
        corrected = holm(np.array([self.paired_p(models[reference], models[name]) for name in others]))
        return dict(zip(others, corrected.tolist(), strict=True))


def _reach(parts: Sequence[Variance], level: float) -> float:
    """Half the width of Cochran and Cox's interval, whose quantile is the mean of its variances' own t quantiles.

    Satterthwaite's pooled degrees of freedom cover as little as 91% with three seeds.
    """
    variance = sum(part.value for part in parts)
    quantile = sum(-stdtrit(part.freedom, level / 2) * part.value / variance for part in parts)
    return float(quantile * np.sqrt(variance))


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)
