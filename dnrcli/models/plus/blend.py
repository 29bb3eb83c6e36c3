"""The first stage of a ranker: a linear term and one hidden layer over the features, and a click prior."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from dnrcli import progress
from dnrcli.core.ragged import Ragged, renumber

_EVALUATIONS = 120
# Each penalty is divided by the number of impressions, so more data frees the prior and the hidden layer.
_LINEAR_PENALTY, _HIDDEN_PENALTY = 300.0, 60.0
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
        """Without the prior."""
        weights, bias = self._folded
        units = weights @ features + bias
        return units[0] + self.outer @ np.maximum(units[1:], 0)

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

        lists, mean, spread = logged.candidates, logged.features.mean(axis=1), logged.features.std(axis=1)
        spread = np.maximum(spread, _RANGE_SHARE * np.ptp(logged.features, axis=1))
        spread = np.where(spread > _CONSTANT, spread, np.float32(np.inf))
        x = np.vstack([(logged.features - mean[:, None]) / spread[:, None], np.ones(len(lists.values), np.float32)])
        distinct, places = renumber(lists.values, len(described))
        table, starts = described[distinct], lists.offsets[:-1]
        shares = (logged.weights / logged.weights.sum()).repeat(lists.lengths).astype(np.float32)
        targets = shares * logged.labels / lists.like(logged.labels).sums().repeat(lists.lengths).astype(np.float32)

        def unpack(vector: np.ndarray) -> list[np.ndarray]:
            """[1 + hidden, features + 1] weights with the linear term first and the bias last; outer; prior."""
            units, outer, prior = np.split(vector, np.cumsum([(1 + hidden) * len(x), hidden]))
            return [units.reshape(1 + hidden, len(x)), outer, prior]

        start, penalties = (np.zeros((1 + hidden) * len(x) + hidden + table.shape[1]) for _ in range(2))
        (units, outer, _), (on_units, on_outer, on_prior) = unpack(start), unpack(penalties)
        units[1:, :-1], outer[:] = rng.normal(0, len(x) ** -0.5, units[1:, :-1].shape), rng.normal(0, 0.2, hidden)
        on_units[0], on_units[1:, :-1], on_outer[:], on_prior[:] = (
            _LINEAR_PENALTY,
            _HIDDEN_PENALTY,
            _HIDDEN_PENALTY,
            prior_penalty,
        )
        penalties /= len(lists)

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            units, outer, prior = unpack(vector.astype(np.float32))
            activations = units @ x
            np.maximum(activations[1:], 0, out=activations[1:])
            scores = activations[0] + outer @ activations[1:] + (table @ prior)[places]
            scores -= np.maximum.reduceat(scores, starts).repeat(lists.lengths)
            log_chances = scores - np.log(np.add.reduceat(np.exp(scores), starts)).repeat(lists.lengths)
            slopes = shares * np.exp(log_chances) - targets
            by_outer = activations[1:] @ slopes
            np.multiply(activations[1:] > 0, slopes, out=activations[1:])
            activations[0] = slopes
            by_units = (activations @ x.T) * np.append(1, outer)[:, None]
            by_prior = np.bincount(places, slopes, len(table)).astype(np.float32) @ table
            advance(1)
            loss = penalties @ vector**2 - (targets * log_chances).sum(dtype=np.float64)
            return loss, np.concatenate([by_units.ravel(), by_outer, by_prior]) + 2 * penalties * vector

        with progress.task("Fitting the blend", _EVALUATIONS) as advance:
            found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxfun": _EVALUATIONS}).x
        units, outer, prior = unpack(found.astype(np.float32))
        return cls(mean, spread, units[0, :-1], units[1:, :-1].T.copy(), units[1:, -1], outer, prior)
