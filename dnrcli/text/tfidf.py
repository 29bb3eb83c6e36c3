"""TF-IDF over lists of terms."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.core.ids import numbered
from dnrcli.core.ragged import Ragged


def inverse_document_frequency(containing: np.ndarray, documents: int) -> np.ndarray:
    """For each term, from the number of documents that contain it. It is smoothed, as scikit-learn's is."""
    return np.log((1 + documents) / (1 + containing)) + 1


def as_matrix(rows: Ragged, width: int, weights: np.ndarray | None = None) -> sparse.csr_array:
    """A sparse matrix with 1, or the weight, at each listed column. Repeats add up."""
    weights = np.ones(len(rows.values), np.float32) if weights is None else weights
    matrix = sparse.csr_array((weights, rows.values, rows.offsets), shape=(len(rows), width), copy=True)
    matrix.sum_duplicates()
    return matrix


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    norms = np.sqrt(matrix.multiply(matrix).sum(axis=1))
    return sparse.diags_array(1 / np.maximum(norms, 1e-12)) @ matrix


@dataclass(frozen=True)
class Tfidf:
    table: pl.DataFrame  # term, idf

    @classmethod
    def fit(cls, documents: pl.Series) -> "Tfidf":
        counts = documents.list.unique().explode().drop_nulls().alias("term").value_counts().sort("term")
        idf = inverse_document_frequency(counts["count"].to_numpy(), len(documents))
        return cls(counts.select("term", idf=pl.Series(idf, dtype=pl.Float32)))

    @property
    def terms(self) -> pl.Series:
        return self.table["term"]

    def transform(self, documents: pl.Series) -> sparse.csr_array:
        """Rows of length 1. Unknown terms are left out."""
        rows = numbered(documents, self.terms)
        rows = rows.where(rows.values >= 0)
        return unit_rows(as_matrix(rows, len(self.terms), self.table["idf"].to_numpy()[rows.values]))
