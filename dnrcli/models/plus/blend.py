"""The blend, which is the first stage of a ranker: a linear term and one hidden layer over the features.

    x     = (features - mean) / spread
    score = linear @ x  +  outer @ relu(x @ inner + bias)  +  prior @ (the article's description)

The last term is the click prior: how often articles on such a subject are clicked, whoever the reader is.
An article's description is a vector that is made from its text and categories.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

# The linear term and the hidden units are computed by one matrix product. These are their rows in it.
LINEAR = 0
HIDDEN = slice(1, None)


@dataclass(frozen=True)
class Blend:
    mean: np.ndarray  # [features]
    spread: np.ndarray  # [features]; infinite for a feature that is ignored, which makes its x zero
    linear: np.ndarray  # [features]
    inner: np.ndarray  # [features, hidden units]
    bias: np.ndarray  # [hidden units]
    outer: np.ndarray  # [hidden units]
    prior: np.ndarray  # [description width]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> "Blend":
        return cls(**{field.name: arrays[f"{prefix}.{field.name}"] for field in fields(cls)})

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """The fields for saving, with keys such as "PREFIX.mean"."""
        return {f"{prefix}.{field.name}": np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    def widened(self, rows: list[int], feature_count: int) -> "Blend":
        """The same blend for a larger set of features. Its feature `i` becomes `rows[i]`; the others are ignored."""

        def widen(values: np.ndarray, fill: float) -> np.ndarray:
            wide = np.full((feature_count, *values.shape[1:]), fill, np.float32)
            wide[rows] = values
            return wide

        return replace(
            self,
            mean=widen(self.mean, fill=0),
            spread=widen(self.spread, fill=np.inf),
            linear=widen(self.linear, fill=0),
            inner=widen(self.inner, fill=0),
        )

    def scaled(self, factor: float) -> "Blend":
        """A blend whose scores are this one's times `factor`."""
        return replace(self, linear=factor * self.linear, outer=factor * self.outer, prior=factor * self.prior)

    def score(self, features: np.ndarray) -> np.ndarray:
        """A score for each candidate, without the click prior. `features` is [features, candidates]."""
        weights, biases = self._raw_layer
        # In float32, rounding would depend on the size of the batch, enough to swap two articles with close scores.
        units = np.matmul(weights, features, dtype=np.float64) + biases  # [1 + hidden units, candidates]
        scores = units[LINEAR] + self.outer @ np.maximum(units[HIDDEN], 0)
        return scores.astype(np.float32)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """[features, candidates]: each feature's distance from its mean, times the score's gradient for it."""
        weights, biases = self._raw_layer
        is_active = (weights[HIDDEN] @ features + biases[HIDDEN]) > 0  # [hidden units, candidates]
        unit_gradients = is_active * self.outer[:, np.newaxis]  # [hidden units, candidates]
        hidden_gradients = weights[HIDDEN].T @ unit_gradients  # [features, candidates]
        gradients = weights[LINEAR][:, np.newaxis] + hidden_gradients
        return gradients * (features - self.mean[:, np.newaxis])

    @cached_property
    def _raw_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights [1 + hidden units, features] and biases [1 + hidden units, 1] that apply to the raw features.

        `mean` and `spread` are merged into them, so that scoring need not standardise the features first.
        """
        for_standardised = np.vstack([self.linear, self.inner.T])  # the rows LINEAR and HIDDEN
        weights = np.ascontiguousarray(for_standardised / self.spread)
        linear_bias = np.float32(0)
        biases = np.append(linear_bias, self.bias) - weights @ self.mean
        return weights, biases[:, np.newaxis]
