"""Word vectors for a small corpus, by latent semantic analysis. Words are close if they occur in the same articles."""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import ArpackError, svds

from dnrcli.text.tfidf import Tfidf

_ARPACK_ITERATIONS = 20  # a limit for scipy's sparse SVD solver; a corpus of news titles needs about five
_POWER_ITERATIONS = 4  # of the randomised SVD; more are slower and more exact


def co_occurrence_vectors(documents: pl.Series, words: pl.Series, width: int) -> np.ndarray:
    """[words, width]. `documents` holds lists of words. A word that is in no document gets zeros."""
    idf = Tfidf.fit(documents).table  # a row for each `term` of the documents, with its inverse document frequency
    # The rows of `idf_of_words` are in the order of `words`. So the rows of `word_by_document` are in that order too.
    idf_of_words = words.to_frame("term").join(idf, on="term", how="left", maintain_order="left").fill_null(0)
    word_by_document = Tfidf(idf_of_words).transform(documents).T.astype(np.float64)
    is_used = word_by_document.sum(axis=1) > 0
    vectors = np.zeros((len(words), width))
    if is_used.any():
        directions, singular_values = _largest_components(word_by_document, width)
        found = len(singular_values)  # if this is less than `width`, the other columns stay zero
        vectors[is_used, :found] = directions[is_used] * singular_values
    return vectors


def _largest_components(matrix: sparse.sparray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors, as columns, and their singular values. There may be fewer than `count`."""
    if min(matrix.shape) <= 2 * count:  # small enough for the full SVD
        directions, singular_values, _ = np.linalg.svd(matrix.toarray(), full_matrices=False)
        return directions[:, :count], singular_values[:count]
    try:
        directions, singular_values, _ = svds(matrix, count, maxiter=_ARPACK_ITERATIONS, rng=0)
        return directions, singular_values
    except ArpackError:
        # ARPACK fails when many singular values are equal, as with short titles that share no words.
        # The randomised SVD is less exact, but always ends.
        from gensim.models.lsimodel import stochastic_svd

        return stochastic_svd(
            sparse.csc_matrix(matrix),
            rank=count,
            num_terms=matrix.shape[0],
            power_iters=_POWER_ITERATIONS,
            random_seed=0,
        )
