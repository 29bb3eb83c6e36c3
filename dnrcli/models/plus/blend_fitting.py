"""Fitting a blend. The loss is the softmax cross-entropy of each list, and L-BFGS minimises it.

A blend scores a candidate by the sum of a linear term, one hidden ReLU layer, and a click prior. The first two read the
candidate's features. The prior is linear in the article's description, which is a vector.

One matrix holds the weights of all *units*. Its row LINEAR (0) is the linear term, and its rows HIDDEN (1 and up) are
the hidden units. *Inner* weights lead from the features to the hidden units, and *outer* weights from those to the
score. A feature is standardised by subtracting its mean, and dividing by its *spread*.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dnrcli import progress
from dnrcli.core.compiled import vectorised
from dnrcli.core.ragged import renumber, spans
from dnrcli.models.plus.blend import HIDDEN, LINEAR, Blend
from dnrcli.models.plus.examples import Examples

_MOST_EVALUATIONS = 120  # of the loss
_CANDIDATES_PER_CHUNK = 2048  # so that a chunk stays in the processor's cache
_INITIAL_OUTER_DEVIATION = 0.2  # the standard deviation of the outer weights at the random start

# L2 penalties. They are divided by the number of lists, so they matter less on a larger log.
_LINEAR_PENALTY = 300.0
_HIDDEN_PENALTY = 60.0

# A feature's spread is its standard deviation, but at least this share of its range. Without that limit, the rare
# values of a mostly constant feature would be huge after the division.
_LEAST_SPREAD_OF_RANGE = 0.1
_CONSTANT_SPREAD = 1e-4  # a feature with no more spread than this is ignored

# The columns of `_Parameters.units`.
_WEIGHTS = slice(0, -1)
_BIAS = -1

_FIRST_HIDDEN = HIDDEN.start  # the compiled loops need a number, not a slice


class _Parameters(NamedTuple):
    """Views of the parts of one flat vector, which is what L-BFGS works on."""

    units: np.ndarray  # [1 + hidden units, features + 1]: the rows are LINEAR and HIDDEN
    outer: np.ndarray  # [hidden units]: the weight of each in the score
    prior: np.ndarray  # [description width]: times an article's description, it gives that article's click prior


@dataclass(frozen=True)
class _Layout:
    """Where the parameters lie in the flat vector."""

    feature_count: int
    hidden_units: int
    description_width: int

    @property
    def units_shape(self) -> tuple[int, int]:
        return 1 + self.hidden_units, self.feature_count + 1

    def zeros(self) -> np.ndarray:
        return np.zeros(math.prod(self.units_shape) + self.hidden_units + self.description_width)

    def split(self, vector: np.ndarray) -> _Parameters:
        outer_start = math.prod(self.units_shape)
        prior_start = outer_start + self.hidden_units
        return _Parameters(
            units=vector[:outer_start].reshape(self.units_shape),
            outer=vector[outer_start:prior_start],
            prior=vector[prior_start:],
        )


class _Chunk(NamedTuple):
    """Some consecutive lists of candidates. No list is split between two chunks."""

    candidates: slice  # the chunk's range among all candidates
    offsets: np.ndarray  # where each list starts within the chunk
    inputs: np.ndarray  # [candidates, features + 1]: the standardised features, and then a 1 for the bias
    weights: np.ndarray  # for each candidate, the weight of its list; the weights of all lists add up to 1
    targets: np.ndarray  # for each candidate: its list's weight divided among the clicks, and 0 if it was not clicked


def fit_blend(
    examples: Examples, descriptions: np.ndarray, *, hidden_units: int, prior_penalty: float, rng: np.random.Generator
) -> Blend:
    """`descriptions` has a vector for each article. The values of `examples.candidates` must be its row numbers."""
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    mean = examples.features.mean(axis=1)  # `features` is [features, candidates]
    spread = _spread_of(examples.features)
    chunks = _split_into_chunks(examples, mean, spread)
    # `used_rows` are the distinct articles, and `article_of_candidate` holds positions among them.
    used_rows, article_of_candidate = renumber(examples.candidates.values, len(descriptions))
    used_descriptions = descriptions[used_rows]
    layout = _Layout(feature_count=len(mean), hidden_units=hidden_units, description_width=descriptions.shape[1])
    list_count = len(examples.candidates)
    penalties = _penalties(layout, prior_penalty) / list_count

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = layout.split(vector.astype(np.float32))
        article_priors = used_descriptions @ parameters.prior
        click_priors = article_priors[article_of_candidate]
        loss = penalties @ (vector**2)
        flat_gradient = layout.zeros()
        gradient = layout.split(flat_gradient)
        score_gradients = np.empty(len(click_priors), np.float32)
        for chunk in chunks:
            unit_values = chunk.inputs @ parameters.units.T  # [candidates, 1 + hidden units]
            scores = _forward(unit_values, parameters.outer, click_priors[chunk.candidates])
            chunk_gradients = score_gradients[chunk.candidates]  # a view, which the next line fills
            loss += _softmax_loss(scores, chunk.offsets, chunk.weights, chunk.targets, gradients=chunk_gradients)
            unit_gradients = _backward(unit_values, parameters.outer, chunk_gradients, outer_gradient=gradient.outer)
            gradient.units[:] += unit_gradients.T @ chunk.inputs
        article_gradients = np.bincount(article_of_candidate, weights=score_gradients, minlength=len(used_rows))
        gradient.prior[:] = article_gradients.astype(np.float32) @ used_descriptions
        advance(1)  # the progress bar, which is opened below
        return loss, flat_gradient + 2 * penalties * vector

    start = _random_start(layout, rng)
    # The products are small. With more threads, the thread pools of numpy and scipy would only wait for each other.
    with progress.task("Fitting the blend", _MOST_EVALUATIONS) as advance, threadpool_limits(1, "blas"):
        result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxfun": _MOST_EVALUATIONS})
    best = layout.split(result.x.astype(np.float32))
    return Blend(
        mean=mean,
        spread=spread,
        linear=best.units[LINEAR, _WEIGHTS],
        inner=best.units[HIDDEN, _WEIGHTS].T.copy(),
        bias=best.units[HIDDEN, _BIAS],
        outer=best.outer,
        prior=best.prior,
    )


def _spread_of(features: np.ndarray) -> np.ndarray:
    """What each feature is divided by. It is infinite for a constant feature, which then always counts as 0."""
    spread = np.maximum(features.std(axis=1), _LEAST_SPREAD_OF_RANGE * np.ptp(features, axis=1))
    return np.where(spread > _CONSTANT_SPREAD, spread, np.float32(np.inf))


def _split_into_chunks(examples: Examples, mean: np.ndarray, spread: np.ndarray) -> list[_Chunk]:
    lists = examples.candidates
    list_weights = examples.weights / examples.weights.sum()
    list_clicks = lists.with_values(examples.labels).sums()
    # The next three arrays have an entry for each candidate.
    weights = list_weights.repeat(lists.lengths).astype(np.float32)
    clicks_in_list = list_clicks.repeat(lists.lengths).astype(np.float32)
    targets = weights * examples.labels / clicks_in_list
    chunks = []
    for span in spans(lists.lengths, _CANDIDATES_PER_CHUNK):
        candidates = slice(lists.offsets[span.start], lists.offsets[span.stop])
        standardised = (examples.features[:, candidates].T - mean) / spread
        ones = np.ones(len(standardised), standardised.dtype)
        chunk = _Chunk(
            candidates=candidates,
            offsets=lists.take(span).offsets,
            inputs=np.ascontiguousarray(np.column_stack([standardised, ones])),
            weights=weights[candidates],
            targets=targets[candidates],
        )
        chunks.append(chunk)
    return chunks


def _random_start(layout: _Layout, rng: np.random.Generator) -> np.ndarray:
    """The hidden layer's weights start at random, and all else at 0."""
    vector = layout.zeros()
    start = layout.split(vector)
    inner_deviation = (layout.feature_count + 1) ** -0.5
    start.units[HIDDEN, _WEIGHTS] = rng.normal(0, inner_deviation, (layout.hidden_units, layout.feature_count))
    start.outer[:] = rng.normal(0, _INITIAL_OUTER_DEVIATION, layout.hidden_units)
    return vector


def _penalties(layout: _Layout, prior_penalty: float) -> np.ndarray:
    """The L2 penalty of each parameter. The biases of the hidden units have none."""
    vector = layout.zeros()
    penalties = layout.split(vector)
    penalties.units[LINEAR] = _LINEAR_PENALTY
    penalties.units[HIDDEN, _WEIGHTS] = _HIDDEN_PENALTY
    penalties.outer[:] = _HIDDEN_PENALTY
    penalties.prior[:] = prior_penalty
    return vector


@vectorised
def _forward(unit_values: np.ndarray, outer: np.ndarray, click_priors: np.ndarray) -> np.ndarray:
    """Each candidate's score. `unit_values` is [candidates, 1 + hidden units], before the ReLU."""
    scores = np.empty(len(unit_values), np.float32)
    for candidate in range(len(unit_values)):
        score = unit_values[candidate, LINEAR] + click_priors[candidate]
        for unit in range(len(outer)):
            score += outer[unit] * max(unit_values[candidate, _FIRST_HIDDEN + unit], np.float32(0))
        scores[candidate] = score
    return scores


@vectorised
def _softmax_loss(
    scores: np.ndarray, offsets: np.ndarray, weights: np.ndarray, targets: np.ndarray, gradients: np.ndarray
) -> float:
    """The weighted cross-entropy, summed over the lists. Its gradient for each score is written to `gradients`.

    Each list's `scores` are shifted in place, which saves a copy.
    """
    loss = 0.0
    for index in range(len(offsets) - 1):
        start = offsets[index]
        stop = offsets[index + 1]
        list_scores = scores[start:stop]
        list_scores -= list_scores.max()  # changes no probability, and keeps exp from overflowing
        log_total = np.log(np.exp(list_scores).sum())
        for candidate in range(start, stop):
            log_probability = scores[candidate] - log_total
            loss -= targets[candidate] * log_probability
            gradients[candidate] = weights[candidate] * np.exp(log_probability) - targets[candidate]
    return loss


@vectorised
def _backward(
    unit_values: np.ndarray, outer: np.ndarray, score_gradients: np.ndarray, outer_gradient: np.ndarray
) -> np.ndarray:
    """Returns the gradients for `unit_values`. The gradients for `outer` are added to `outer_gradient`."""
    unit_gradients = np.empty_like(unit_values)
    for candidate in range(len(unit_values)):
        score_gradient = score_gradients[candidate]
        unit_gradients[candidate, LINEAR] = score_gradient
        for unit in range(len(outer)):
            column = _FIRST_HIDDEN + unit
            activation = max(unit_values[candidate, column], np.float32(0))
            outer_gradient[unit] += activation * score_gradient
            unit_gradients[candidate, column] = outer[unit] * score_gradient if activation > 0 else np.float32(0)
    return unit_gradients
