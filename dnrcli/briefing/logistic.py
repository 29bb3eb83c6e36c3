"""A logistic regression that corrects a first guess."""

import numpy as np
from scipy import optimize, sparse, special

_TOLERANCE = 1e-4  # of the gradient; a closer fit moves a score only in its last printed digit


def fit_logistic(
    words: sparse.csr_array, dense: np.ndarray, offsets: np.ndarray, labels: np.ndarray, importance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the columns of `words`, and those of `dense`. Both matrices have a row for each example.

    An example's logit is its offset plus its weighted columns. `labels` is 1 or 0, and `importance` is how much each
    example counts. The L2 penalty is half the sum of the squared weights, so a column with larger values learns faster.
    """
    word_count = words.shape[1]
    by_column = words.T.tocsr()

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offsets + words @ weights[:word_count] + dense @ weights[word_count:]
        cross_entropy = np.logaddexp(0, logits) - labels * logits
        errors = importance * (special.expit(logits) - labels)
        gradient = np.concatenate([by_column @ errors, errors @ dense]) + weights
        return importance @ cross_entropy + weights @ weights / 2, gradient

    start = np.zeros(word_count + dense.shape[1])
    weights = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"gtol": _TOLERANCE}).x
    return weights[:word_count], weights[word_count:]
