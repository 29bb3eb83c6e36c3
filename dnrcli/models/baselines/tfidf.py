"""The cosine between an article's TF-IDF and that of the history."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.core.catalogue import Catalogue, Encodings
from dnrcli.core.compiled import compiled
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender
from dnrcli.settings import setting
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer, full_text

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sparse matrix: where each row starts, and the column and weight of each entry."""


@dataclass(frozen=True)
class ProfileSettings:
    history: int = setting(50, "newest clicks that are read", 1)


class TfidfSession(Session):
    rowwise = True

    def __init__(self, catalogue: Catalogue, model: "TfidfModel") -> None:
        super().__init__(catalogue)
        self.model = model
        self.history = model.settings.history
        self.encodings = Encodings(catalogue, self._append)
        self.shown = self.read = (np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
        self.profile = np.zeros(len(model.tfidf.terms))

    def _append(self, articles: np.ndarray) -> None:
        rows = self.model.tfidf.transform(self.model.documents(self.catalogue.news[articles]))
        self.shown = _extended(self.shown, rows)
        self.read = _extended(self.read, self.model.spread(rows))

    def expect(self, articles: np.ndarray) -> None:
        self.encodings.rows(articles)

    def score(self, requests: Requests) -> np.ndarray:
        read = self.encodings.lists(requests.history.take(slice(None), self.history))
        shown = self.encodings.lists(requests.candidates)
        return _cosines(self.read, self.shown, read.values, read.offsets, shown.values, shown.offsets, self.profile)


def _extended(rows: Rows, more: sparse.csr_array) -> Rows:
    starts, columns, weights = rows
    more.sort_indices()
    return (
        np.concatenate([starts, starts[-1] + more.indptr[1:]]),
        np.concatenate([columns, more.indices], dtype=np.int32),
        np.concatenate([weights, more.data], dtype=np.float32),
    )


@compiled
def _cosines(
    read: Rows,
    shown: Rows,
    history: np.ndarray,
    history_offsets: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    profile: np.ndarray,
) -> np.ndarray:
    """Each candidate's row of `shown`, times the unit sum of its history's rows of `read`. `profile` stays zero."""
    (read_starts, read_terms, read_weights) = read
    (starts, terms, weights) = shown
    scores = np.zeros(len(candidates), np.float32)
    for row in range(len(offsets) - 1):
        articles = history[history_offsets[row] : history_offsets[row + 1]]
        squares = 0.0
        for article in articles:
            for entry in range(read_starts[article], read_starts[article + 1]):
                squares += read_weights[entry] * (2 * profile[read_terms[entry]] + read_weights[entry])
                profile[read_terms[entry]] += read_weights[entry]
        for place in range(offsets[row], offsets[row + 1]):
            product = 0.0
            for entry in range(starts[candidates[place]], starts[candidates[place] + 1]):
                product += weights[entry] * profile[terms[entry]]
            scores[place] = product / max(np.sqrt(squares), 1e-12)
        for article in articles:
            for entry in range(read_starts[article], read_starts[article + 1]):
                profile[read_terms[entry]] = 0
    return scores


class TfidfModel(Recommender):
    Settings: ClassVar[type] = ProfileSettings
    seconds_per_candidate = 5e-8
    tfidf: Tfidf
    tokenizer: Tokenizer

    def documents(self, news: pl.DataFrame) -> pl.Series:
        return self.tokenizer.content_words(full_text(news))

    def spread(self, articles: sparse.csr_array) -> sparse.csr_array:
        """What each article adds to a reader's profile."""
        return articles

    def fit(self, train: Past, valid: Past) -> Facts:
        self.tokenizer = Tokenizer.of(train.catalogue.news)
        self.tfidf = Tfidf.fit(self.documents(train.catalogue.news))
        return {}

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        return TfidfSession(catalogue, self)

    def save(self, folder: Path) -> None:
        self.tfidf.table.write_parquet(folder / "idf.parquet")
        self.tokenizer.save(folder)

    def load(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.load(folder)
        self.tfidf = Tfidf(pl.read_parquet(folder / "idf.parquet", glob=False))
