"""TF-IDF over lists of terms."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.core.ids import numbered
from dnrcli.core.ragged import Ragged


def inverse_document_frequency(containing: np.ndarray, documents: int) -> np.ndarray:
    """Each term's IDF, smoothed as in scikit-learn. `containing` is how many of the `documents` have each term."""
    return np.log((1 + documents) / (1 + containing)) + 1


def as_matrix(rows: Ragged, width: int, weights: np.ndarray | None = None) -> sparse.csr_array:
    """A sparse matrix [rows, width]. `rows` lists the filled columns of each row.

    `weights` has a number for each of `rows.values`, and is all ones by default. A column that is listed twice in
    one row gets the sum of its weights.
    """
    if weights is None:
        weights = np.ones(len(rows.values), np.float32)
    # The arrays are copied, because `sum_duplicates` changes them in place.
    matrix = sparse.csr_array((weights, rows.values, rows.offsets), shape=(len(rows), width), copy=True)
    matrix.sum_duplicates()
    return matrix


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each row scaled to length 1. A row of zeros stays zero."""
    norms = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    row_factors = 1 / np.maximum(norms, 1e-12)  # the floor prevents a division by zero
    return sparse.diags_array(row_factors) @ matrix


@dataclass(frozen=True)
class Tfidf:
    table: pl.DataFrame  # term, idf

    @classmethod
    def fit(cls, documents: pl.Series) -> "Tfidf":
        """Learn the terms and their IDF. Each document is a list of terms."""
        terms_once_per_document = documents.list.unique().explode().drop_nulls().alias("term")
        counts = terms_once_per_document.value_counts().sort("term")
        idf = inverse_document_frequency(counts["count"].to_numpy(), len(documents))
        return cls(counts.select("term", idf=pl.Series(idf, dtype=pl.Float32)))

    @property
    def terms(self) -> pl.Series:
        return self.table["term"]

    def transform(self, documents: pl.Series) -> sparse.csr_array:
        """[documents, terms], with rows of length 1. Unknown terms are left out."""
        all_terms = numbered(documents, self.terms)  # each term as its row in the table, or -1
        known_terms = all_terms.where(all_terms.values >= 0)  # still one list for each document
        idf_by_term = self.table["idf"].to_numpy()
        weights = idf_by_term[known_terms.values]  # one for each occurrence, so the matrix sums them to TF times IDF
        return unit_rows(as_matrix(known_terms, len(self.terms), weights))
