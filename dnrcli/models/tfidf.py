"""The cosine between an article's TF-IDF and that of the history."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.data.schema import Requests
from dnrcli.models.base import Recommender, Session, Stateless, Training
from dnrcli.ragged import Ragged, spans
from dnrcli.settings import setting
from dnrcli.text.tfidf import Tfidf, as_matrix, unit_rows
from dnrcli.text.tokens import content_words, full_text


@dataclass(frozen=True)
class ProfileSettings:
    history: int = setting(50, "newest clicks that are read", 1)


def profile_cosines(history: Ragged, candidates: Ragged, read: sparse.csr_array, shown: sparse.csr_array) -> np.ndarray:
    """Each candidate's row of `shown`, times the unit sum of its history's rows of `read`."""
    scores = []
    for span in spans(candidates.lengths + history.lengths, 200_000):
        profiles = unit_rows(as_matrix(history.take(span), read.shape[0]) @ read)
        profiles.sort_indices()
        part = candidates.take(span)
        terms = shown[part.values]
        readers = part.rows().repeat(np.diff(terms.indptr))
        products = terms.data * profiles[readers, terms.indices] if terms.nnz else terms.data
        scores.append(Ragged(products, terms.indptr).sums())
    return np.concatenate(scores).astype(np.float32)


class TfidfModel(Recommender):
    Settings = ProfileSettings
    tfidf: Tfidf

    def documents(self, news: pl.DataFrame) -> pl.Series:
        return content_words(full_text(news))

    def spread(self, articles: sparse.csr_array) -> sparse.csr_array:
        """What each article adds to a reader's profile."""
        return articles

    def fit(self, training: Training) -> dict[str, Any]:
        self.tfidf = Tfidf.fit(self.documents(training.dataset.news))
        return {}

    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        def score(requests: Requests) -> np.ndarray:
            rows, requests = requests.newest(self.settings.history).compact(news.height)
            articles = self.tfidf.transform(self.documents(news[rows]))
            return profile_cosines(requests.history, requests.candidates, self.spread(articles), articles)

        return Stateless(score)

    def save(self, folder: Path) -> None:
        self.tfidf.table.write_parquet(folder / "idf.parquet")

    def load(self, folder: Path) -> None:
        self.tfidf = Tfidf(pl.read_parquet(folder / "idf.parquet", glob=False))
