"""The cosine between an article's sentence vector and the mean of the history's. Nothing is trained."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dnrcli.core.catalogue import Catalogue, Encodings, PoolRows
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged, appended
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts
from dnrcli.models.baselines.tfidf import ProfileSettings
from dnrcli.models.encoded import EncodedRecommender
from dnrcli.models.plus.features.content import nearness
from dnrcli.settings import setting
from dnrcli.text.articles import ENCODER_HELP, ArticleEncoder
from dnrcli.text.vectors import unit


@dataclass(frozen=True)
class CosineSettings(ProfileSettings):
    encoder: str | None = setting(None, ENCODER_HELP)


class CosineSession(Session):
    rowwise = True

    def __init__(self, catalogue: Catalogue, encode: ArticleEncoder, history: int) -> None:
        super().__init__(catalogue)
        self.encode = encode
        self.history = history
        self.encodings = Encodings(catalogue, self._append)
        self.vectors = np.zeros((0, 1), np.float32)
        self.offered = PoolRows(self._gather)

    def _append(self, articles: np.ndarray) -> None:
        self.vectors = appended(self.vectors, self.encodings.count, self.encode(self.catalogue.news[articles]))

    def _gather(self, rows: np.ndarray) -> np.ndarray:
        return self.vectors[rows]

    def expect(self, articles: np.ndarray) -> None:
        self.encodings.rows(articles)

    def _read(self, requests: Requests) -> Ragged:
        return self.encodings.lists(requests.history.take(slice(None), self.history))

    def score(self, requests: Requests) -> np.ndarray:
        read = self._read(requests)
        shown = self.encodings.lists(requests.candidates)
        out = np.zeros((3, len(shown.values)), np.float32)
        nearness(self.vectors, self.vectors.shape[1], 1.0, read.values, read.offsets, shown.values, shown.offsets, out)
        return out[0]

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        read = self._read(requests)
        (offered, places) = self.offered.of(self.encodings.rows(pool))
        readers = unit(np.stack([self.vectors[read[row]].sum(axis=0) for row in range(len(read))]))
        return (readers @ offered.T).take(places, axis=1)


class Cosine(EncodedRecommender):
    Settings = CosineSettings
    seconds_per_candidate = 1e-7

    def fit(self, train: Past, valid: Past) -> Facts:
        self.settle_encoder(train)
        return self.encoder.facts()

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        return CosineSession(catalogue, self.encoder, self.settings.history)

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)

    def load(self, folder: Path) -> None:
        self.encoder = ArticleEncoder.load(self.settings.encoder, folder, self.options.device)
