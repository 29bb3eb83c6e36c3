"""The first stage of a ranker: a linear term and one hidden layer over the features, and a click prior."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from dnrcli import progress
from dnrcli.core.compiled import vectorised
from dnrcli.core.ragged import Ragged, renumber, spans

_EVALUATIONS = 120
_ROWS_IN_CACHE = 2048
# Each penalty is divided by the number of impressions, so more data frees the prior and the hidden layer.
_LINEAR_PENALTY = 300.0
_HIDDEN_PENALTY = 60.0
_RANGE_SHARE = 0.1  # a spread is at least this share of the range, or a rare value would count many times over
_CONSTANT = 1e-4  # a feature with less spread than this is ignored


@dataclass(frozen=True)
class Logged:
    """Features as the replay of the training days had them."""

    features: np.ndarray  # float32 [features, candidates]
    candidates: Ragged
    labels: np.ndarray  # for each candidate
    weights: np.ndarray  # for each list

    def take(self, rows: np.ndarray) -> "Logged":
        places = self.candidates.like(np.arange(len(self.labels))).take(rows).values
        return Logged(self.features[:, places], self.candidates.take(rows), self.labels[places], self.weights[rows])


@dataclass(frozen=True)
class Blend:
    mean: np.ndarray  # [features]
    spread: np.ndarray  # [features]; infinite for one that never varied
    linear: np.ndarray  # [features]
    inner: np.ndarray  # [features, hidden]
    bias: np.ndarray  # [hidden]
    outer: np.ndarray  # [hidden]
    prior: np.ndarray  # [description width]: how much an article is clicked for what it is about

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> "Blend":
        return cls(*(arrays[f"{prefix}.{item.name}"] for item in fields(cls)))

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}.{item.name}": np.ascontiguousarray(getattr(self, item.name)) for item in fields(self)}

    def widened(self, rows: list[int], width: int) -> "Blend":
        """The same blend for a matrix of `width` features, among which its own are in `rows`."""

        def placed(values: np.ndarray, fill: float) -> np.ndarray:
            wide = np.full((width, *values.shape[1:]), fill, np.float32)
            wide[rows] = values
            return wide

        features = (placed(self.mean, 0), placed(self.spread, np.inf), placed(self.linear, 0), placed(self.inner, 0))
        return Blend(*features, self.bias, self.outer, self.prior)

    def scaled(self, weight: float) -> "Blend":
        return replace(self, linear=weight * self.linear, outer=weight * self.outer, prior=weight * self.prior)

    @cached_property
    def _folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The linear term and the hidden units as one product with the raw features."""
        weights = np.ascontiguousarray(np.vstack([self.linear, self.inner.T]) / self.spread)
        return weights, (np.append(np.float32(0), self.bias) - weights @ self.mean)[:, None]

    def score(self, features: np.ndarray) -> np.ndarray:
        """Without the prior. In float32, a product would depend on the batch enough to swap two close articles."""
        weights, bias = self._folded
        units = np.matmul(weights, features, dtype=np.float64) + bias
        return (units[0] + self.outer @ np.maximum(units[1:], 0)).astype(np.float32)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """[features, candidates]: each feature's distance from its usual value, times the score's slope in it."""
        weights, bias = self._folded
        active = (weights[1:] @ features + bias[1:] > 0) * self.outer[:, None]
        return (weights[0][:, None] + weights[1:].T @ active) * (features - self.mean[:, None])

    @classmethod
    def fit(
        cls, logged: Logged, described: np.ndarray, hidden: int, prior_penalty: float, rng: np.random.Generator
    ) -> "Blend":
        """Softmax loss over each list, by L-BFGS. `described` has a row for each value of `logged.candidates`."""
        from scipy.optimize import minimize
        from threadpoolctl import threadpool_limits

        lists = logged.candidates
        mean = logged.features.mean(axis=1)
        spread = logged.features.std(axis=1)
        spread = np.maximum(spread, _RANGE_SHARE * np.ptp(logged.features, axis=1))
        spread = np.where(spread > _CONSTANT, spread, np.float32(np.inf))
        distinct, places = renumber(lists.values, len(described))
        table = described[distinct]
        width = len(mean) + 1
        shares = (logged.weights / logged.weights.sum()).repeat(lists.lengths).astype(np.float32)
        targets = shares * logged.labels / lists.like(logged.labels).sums().repeat(lists.lengths).astype(np.float32)
        chunks = []
        for span in spans(lists.lengths, _ROWS_IN_CACHE):
            rows = slice(lists.offsets[span.start], lists.offsets[span.stop])
            x = np.pad((logged.features[:, rows].T - mean) / spread, ((0, 0), (0, 1)), constant_values=1)
            chunks.append((rows, np.ascontiguousarray(x), lists.take(span).offsets))

        def unpack(vector: np.ndarray) -> list[np.ndarray]:
            """[1 + hidden, features + 1] weights with the linear term first and the bias last; outer; prior."""
            units, outer, prior = np.split(vector, np.cumsum([(1 + hidden) * width, hidden]))
            return [units.reshape(1 + hidden, width), outer, prior]

        start, penalties = (np.zeros((1 + hidden) * width + hidden + table.shape[1]) for _ in range(2))
        (units, outer, _) = unpack(start)
        (on_units, on_outer, on_prior) = unpack(penalties)
        units[1:, :-1] = rng.normal(0, width**-0.5, units[1:, :-1].shape)
        outer[:] = rng.normal(0, 0.2, hidden)
        on_units[0] = _LINEAR_PENALTY
        on_units[1:, :-1] = _HIDDEN_PENALTY
        on_outer[:] = _HIDDEN_PENALTY
        on_prior[:] = prior_penalty
        penalties /= len(lists)

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            units, outer, prior = unpack(vector.astype(np.float32))
            priors = (table @ prior)[places]
            slopes = np.empty(len(places), np.float32)
            loss = penalties @ vector**2
            by_units = np.zeros(units.shape)
            by_outer = np.zeros(hidden)
            for rows, x, offsets in chunks:
                inputs = x @ units.T
                loss += _backward(
                    inputs, outer, priors[rows], offsets, shares[rows], targets[rows], slopes[rows], by_outer
                )
                by_units += inputs.T @ x
            by_prior = np.bincount(places, slopes, len(table)).astype(np.float32) @ table
            advance(1)
            return loss, np.concatenate([by_units.ravel(), by_outer, by_prior]) + 2 * penalties * vector

        # The products are small, and the two thread pools of numpy and scipy would only wait for each other.
        with progress.task("Fitting the blend", _EVALUATIONS) as advance, threadpool_limits(1, "blas"):
            found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxfun": _EVALUATIONS}).x
        units, outer, prior = unpack(found.astype(np.float32))
        return cls(mean, spread, units[0, :-1], units[1:, :-1].T.copy(), units[1:, -1], outer, prior)


@vectorised
def _backward(
    inputs: np.ndarray,
    outer: np.ndarray,
    priors: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    targets: np.ndarray,
    slopes: np.ndarray,
    by_outer: np.ndarray,
) -> float:
    """The loss of some lists, from their [candidates, 1 + hidden] `inputs` to the units.

    It replaces those by the loss's slopes in them, writes its `slopes` in the scores, and adds to those in `outer`.
    """
    loss = 0.0
    zero = np.float32(0)
    for place in range(len(inputs)):
        score = inputs[place, 0] + priors[place]
        for unit in range(len(outer)):
            score += outer[unit] * max(inputs[place, unit + 1], zero)
        slopes[place] = score
    for row in range(len(offsets) - 1):
        scores = slopes[offsets[row] : offsets[row + 1]]
        scores -= scores.max()
        log_total = np.log(np.exp(scores).sum())
        for place in range(offsets[row], offsets[row + 1]):
            loss -= targets[place] * (slopes[place] - log_total)
            slopes[place] = shares[place] * np.exp(slopes[place] - log_total) - targets[place]
    for place in range(len(inputs)):
        inputs[place, 0] = slope = slopes[place]
        for unit in range(len(outer)):
            active = max(inputs[place, unit + 1], zero)
            by_outer[unit] += active * slope
            inputs[place, unit + 1] = outer[unit] * slope if active > 0 else zero
    return loss
