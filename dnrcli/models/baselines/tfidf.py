"""Scores an article by the cosine of its TF-IDF vector with the reader's profile: the sum of the history's vectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.encodings import Encodings
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender
from dnrcli.settings import setting
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer, full_text

_SMALLEST_NORM = 1e-12  # so that an empty profile scores 0


class SparseRows(NamedTuple):
    """A sparse matrix that compiled code can read. The entries of row `n` are `range(starts[n], starts[n + 1])`."""

    starts: np.ndarray
    terms: np.ndarray  # the column of each entry
    weights: np.ndarray

    def followed_by(self, more: sparse.csr_array) -> "SparseRows":
        """A new matrix, with the rows of `more` below these."""
        more = more.sorted_indices()
        entry_count = self.starts[-1]
        ends_of_new_rows = entry_count + more.indptr[1:]
        return SparseRows(
            starts=np.concatenate([self.starts, ends_of_new_rows]),
            terms=np.concatenate([self.terms, more.indices], dtype=np.int32),
            weights=np.concatenate([self.weights, more.data], dtype=np.float32),
        )


_NO_ROWS = SparseRows(starts=np.zeros(1, np.int64), terms=np.zeros(0, np.int32), weights=np.zeros(0, np.float32))


@dataclass(frozen=True)
class ProfileSettings:
    history: int = setting(50, "newest clicks that are read", low=1)


class TfidfSession(Session):
    rowwise = True  # a request's scores do not depend on the other requests

    def __init__(self, catalogue: Catalogue, model: "TfidfModel") -> None:
        super().__init__(catalogue)
        self.model = model
        self.history = model.settings.history  # how many of the newest clicks are used
        self.encodings = Encodings(catalogue, self._append)  # gives each article's row in the two matrices below
        self.as_candidate = _NO_ROWS  # each article's TF-IDF vector, with an L2 norm of 1
        self.as_click = _NO_ROWS  # what each article adds to a profile
        self.profile = np.zeros(len(model.tfidf.terms))  # scratch space for one reader's profile, by term

    def _append(self, articles: np.ndarray) -> None:
        """`encodings` calls this with the articles that have no row yet."""
        documents = self.model.documents(self.catalogue.news[articles])
        vectors = self.model.tfidf.transform(documents)
        vectors.sort_indices()  # A fixed order of the terms keeps the rounding of sums the same.
        self.as_candidate = self.as_candidate.followed_by(vectors)
        self.as_click = self.as_click.followed_by(self.model.spread(vectors))

    def expect(self, articles: np.ndarray) -> None:
        """These articles will be needed soon. Asking for their rows encodes any that are new, in one batch."""
        self.encodings.rows(articles)

    def score(self, requests: Requests) -> np.ndarray:
        all_requests = slice(None)
        newest_clicks = requests.history.take(all_requests, newest=self.history)
        # Both have a list for each request, with the articles given as rows of the two matrices.
        history = self.encodings.lists(newest_clicks)
        candidates = self.encodings.lists(requests.candidates)
        return _cosines(
            as_click=self.as_click,
            as_candidate=self.as_candidate,
            history=history.values,
            history_offsets=history.offsets,
            candidates=candidates.values,
            offsets=candidates.offsets,
            profile=self.profile,
        )


@compiled
def _cosines(
    as_click: SparseRows,
    as_candidate: SparseRows,
    history: np.ndarray,
    history_offsets: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    profile: np.ndarray,
) -> np.ndarray:
    """The cosine of each candidate with the profile of its request. `profile` is all zero before and after."""
    scores = np.zeros(len(candidates), np.float32)
    for request in range(len(offsets) - 1):
        clicks = history[history_offsets[request] : history_offsets[request + 1]]

        squared_norm = 0.0
        for article in clicks:
            for entry in range(as_click.starts[article], as_click.starts[article + 1]):
                term = as_click.terms[entry]
                weight = as_click.weights[entry]
                squared_norm += weight * (2 * profile[term] + weight)  # this term's square grows by (p + w)² - p²
                profile[term] += weight
        norm = max(np.sqrt(squared_norm), _SMALLEST_NORM)

        for place in range(offsets[request], offsets[request + 1]):
            article = candidates[place]
            product = 0.0
            for entry in range(as_candidate.starts[article], as_candidate.starts[article + 1]):
                product += as_candidate.weights[entry] * profile[as_candidate.terms[entry]]
            scores[place] = product / norm

        # Clear the profile for the next request. Only the terms that were set need it.
        for article in clicks:
            for entry in range(as_click.starts[article], as_click.starts[article + 1]):
                profile[as_click.terms[entry]] = 0
    return scores


class TfidfModel(Recommender):
    Settings: ClassVar[type] = ProfileSettings
    seconds_per_candidate = 5e-8  # a rough time for scoring, from which evaluation decides whether to take a sample
    explores = False  # a site gives no places in this model's lists to new articles, so it stays a pure baseline
    tfidf: Tfidf
    tokenizer: Tokenizer

    def documents(self, news: pl.DataFrame) -> pl.Series:
        """A list of terms for each article."""
        return self.tokenizer.content_words(full_text(news))

    def spread(self, articles: sparse.csr_array) -> sparse.csr_array:
        """What each article adds to a reader's profile. Here that is its own vector. A subclass may add more terms."""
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
