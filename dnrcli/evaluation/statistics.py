"""Intervals and paired tests for a mean. Two things make it uncertain: which readers came, and the seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtr as t_distribution
from scipy.special import stdtrit as t_quantile

SIGNIFICANCE_LEVEL = 0.05  # It gives 95% intervals.
_NEGLIGIBLE = 1e-24  # A smaller variance is only rounding.
_SMALLEST_P = 1e-300  # so that its logarithm is finite
_BISECTIONS = 60


@dataclass(frozen=True)
class Variance:
    """An estimate of one part of a mean's variance."""

    value: float
    degrees_of_freedom: float


_NO_VARIANCE = Variance(value=0.0, degrees_of_freedom=1.0)


class Uncertainty:
    """Gives intervals and p-values for means over one set of impressions.

    One reader's impressions are not independent, so errors are clustered by reader.

    A model is given by a metric's values, as [seeds, impressions]. With several seeds, the variance between them is
    added. With one seed, an interval or a test is about that one trained model, and not about its method.
    """

    def __init__(self, users: np.ndarray) -> None:
        """`users` has each impression's reader, or a negative number if it is anonymous.

        Each anonymous impression counts as a separate reader.
        """
        distinct_negatives = -1 - np.arange(len(users))
        users = np.where(users < 0, distinct_negatives, users)
        _, reader_of_impression, counts = np.unique(users, return_inverse=True, return_counts=True)
        self._reader_of = reader_of_impression  # the readers are numbered from 0
        self._impressions_per_reader = counts
        self.readers = len(self._impressions_per_reader)

    def standard_error(self, values: np.ndarray) -> float:
        variance = _total(self._variances(values))
        return float(np.sqrt(variance))

    def interval(self, values: np.ndarray) -> tuple[float, float] | None:
        """The 95% interval of the mean. None if there is only one reader, or if the values do not vary."""
        if self.readers < 2:
            return None
        variances = self._variances(values)
        if not variances:
            return None
        half_width = _half_width(variances, SIGNIFICANCE_LEVEL)
        return float(values.mean() - half_width), float(values.mean() + half_width)

    def paired_p(self, first: np.ndarray, second: np.ndarray) -> float:
        """The two-sided p-value for two models having the same mean."""
        difference = abs(first.mean() - second.mean())
        if self.readers < 2 or difference**2 < _NEGLIGIBLE:
            return 1.0
        variances = self._variances(first, second)
        if not variances:  # Every reader differs by the same amount, so we use the sign test.
            return 0.5 ** (self.readers - 1)  # the chance that all readers have the same sign, whether plus or minus
        return _level_that_reaches(variances, difference)

    def against_best(self, best: str, models: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Each other model's p-value against `best`.

        The best was chosen after seeing the results. So the correction must count all pairs of models.
        """
        pairs = list(combinations(models, 2))
        uncorrected = [self.paired_p(models[first], models[second]) for first, second in pairs]
        corrected = holm(np.array(uncorrected))
        p_values = {}
        for (first, second), p_value in zip(pairs, corrected.tolist(), strict=True):
            if first == best:
                p_values[second] = p_value
            elif second == best:
                p_values[first] = p_value
        return p_values

    def against_reference(self, reference: str, models: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Each other model's p-value against `reference`. That was named in advance, so only its pairs count."""
        others = [name for name in models if name != reference]
        uncorrected = [self.paired_p(models[reference], models[name]) for name in others]
        corrected = holm(np.array(uncorrected))
        return dict(zip(others, corrected.tolist(), strict=True))

    def _variances(self, first: np.ndarray, second: np.ndarray | None = None) -> list[Variance]:
        """The non-zero parts of the variance of one model's mean, or of the difference between two models' means."""
        runs = [first]
        per_impression = first.mean(axis=0)
        if second is not None:
            runs.append(second)
            per_impression = per_impression - second.mean(axis=0)
        parts = [self._between_readers(per_impression), self._between_seeds(runs)]
        return [part for part in parts if part.value > 0]

    def _residuals(self, per_impression: np.ndarray) -> np.ndarray:
        """[readers]: how far each reader's impressions move the mean.

        The mean lies close to a reader with many impressions, which makes that residual too small. The division by
        the square root corrects this.
        """
        impressions = len(per_impression)
        deviations = per_impression - per_impression.mean()
        sum_per_reader = np.bincount(self._reader_of, weights=deviations)
        share_per_reader = self._impressions_per_reader / impressions
        return sum_per_reader / impressions / np.sqrt(1 - share_per_reader)

    def _between_readers(self, per_impression: np.ndarray) -> Variance:
        squares = self._residuals(per_impression) ** 2
        variance = squares.sum()
        if variance < _NEGLIGIBLE:
            return _NO_VARIANCE
        # A few large residuals leave fewer degrees of freedom than there are readers. The 3 is the kurtosis of a
        # normal distribution, so that normal residuals give about the number of readers.
        effective_readers = 3 * variance**2 / (squares**2).sum()
        return Variance(variance, degrees_of_freedom=min(self.readers - 1, effective_readers))

    def _between_seeds(self, runs: Sequence[np.ndarray]) -> Variance:
        """The variance that the choice of seeds adds. `runs` has the values of one model, or of two.

        The means of two seeds differ partly because each seed is lucky with some readers and unlucky with others.
        The variance between readers already counts that noise, so we subtract it here.
        """
        spreads = []  # for each model with several seeds, the variance of its mean over the seeds
        noise = 0.0
        for values in runs:
            seeds = len(values)
            if seeds > 1:
                seed_means = values.mean(axis=1)
                spreads.append(Variance(seed_means.var(ddof=1) / seeds, degrees_of_freedom=seeds - 1))
                residuals = np.stack([self._residuals(one_seed) for one_seed in values])  # [seeds, readers]
                noise += residuals.var(axis=0, ddof=1).sum() / seeds
        total = _total(spreads)
        if total - noise < _NEGLIGIBLE:
            return _NO_VARIANCE
        # This is Satterthwaite's formula for the degrees of freedom of a sum of variances.
        satterthwaite = total**2 / sum(spread.value**2 / spread.degrees_of_freedom for spread in spreads)
        return Variance(total - noise, degrees_of_freedom=satterthwaite)


def _total(variances: Sequence[Variance]) -> float:
    return sum(part.value for part in variances)


def _half_width(variances: Sequence[Variance], level: float) -> float:
    """Half the width of Cochran and Cox's interval.

    `variances` are the parts of the mean's variance, and `level` is 0.05 for a 95% interval.
    The interval's quantile is the mean of the parts' t quantiles, weighted by variance.
    The usual way, Satterthwaite's, pools the degrees of freedom. With three seeds, its 95% interval
    holds the true mean in as few as 91% of the cases.
    """
    total = _total(variances)
    quantile = 0.0
    for part in variances:
        upper_quantile = -t_quantile(part.degrees_of_freedom, level / 2)  # the distribution is symmetric
        quantile += upper_quantile * part.value / total
    return float(quantile * np.sqrt(total))


def _level_that_reaches(variances: Sequence[Variance], difference: float) -> float:
    """The p-value: the level at which the interval's half width equals `difference`.

    A t-test with one part's degrees of freedom gives a p-value. The answer lies between the smallest and the largest of
    these p-values. We find it by bisection, on a logarithmic scale.
    """
    t_statistic = difference / np.sqrt(_total(variances))
    p_values = [2 * t_distribution(part.degrees_of_freedom, -t_statistic) for part in variances]
    log_p_values = np.log(np.maximum(p_values, _SMALLEST_P))
    low = log_p_values.min()
    high = log_p_values.max()
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _half_width(variances, np.exp(middle)) < difference:
            high = middle
        else:
            low = middle
    return float(np.exp(high))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for making several tests. The p-values keep their order."""
    smallest_first = np.argsort(p_values)
    tests_left = np.arange(len(p_values), 0, -1)
    corrected = np.empty(len(p_values))
    scaled = p_values[smallest_first] * tests_left
    corrected[smallest_first] = np.maximum.accumulate(scaled)  # A larger p-value must never end below a smaller one.
    return np.minimum(corrected, 1)
