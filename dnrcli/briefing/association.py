"""Which articles and terms occur together with some given articles."""

import numpy as np
from scipy import sparse

_HOPS = 6
_RESTART = 0.1  # the share of the weight that goes back to the seeds in each hop
_SMOOTHING = 5  # articles added to each term's count, so that one chance meeting means little
_DAMPING = 0.75  # an exponent; it keeps long articles, and strong ones, from taking all the weight
_TINY = 1e-12  # in place of a divisor of 0


def spread(present: sparse.csr_array, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spread weight from the seed articles to their terms, from those to other articles, and so on.

    `present` is [articles, terms]: 1 where the article has the term. `seeds` is [articles]: the starting weights.
    Gives a weight for each article, at most 1, and a weight for each term.
    A weight is above 0 only for what occurs with the seeds more often than by chance.
    """
    if not seeds.any():
        return np.zeros(len(seeds)), np.zeros(present.shape[1])
    articles_with_term = present.sum(axis=0)
    is_shared = articles_with_term > 1  # a term that only one article has cannot lead to another article
    terms_in_article = np.maximum(present.sum(axis=1), 1)
    weights = seeds
    for _ in range(_HOPS):
        above_chance = present.T @ (weights - weights.mean())  # [terms]
        by_term = above_chance / (articles_with_term + _SMOOTHING) * is_shared
        by_article = (present @ by_term) / terms_in_article**_DAMPING
        reached = np.maximum(by_article, 0) ** _DAMPING
        passed_on = (1 - _RESTART) * reached * seeds.sum() / max(reached.sum(), _TINY)  # the total weight stays
        weights = _RESTART * seeds + passed_on
    return by_article / max(np.abs(by_article).max(), _TINY), by_term
