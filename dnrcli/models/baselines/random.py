"""The floor of every table."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dnrcli.core.catalogue import Catalogue, Encodings
from dnrcli.core.past import Past
from dnrcli.core.ragged import appended
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender


class RandomSession(Session):
    """A score is a hash of the seed, the user, the time and the article, so it repeats anywhere."""

    rowwise = True

    def __init__(self, catalogue: Catalogue, seed: int) -> None:
        super().__init__(catalogue)
        self.seed = seed
        self.encodings = Encodings(catalogue, self._append)
        self.hashes = np.zeros(0, np.uint64)

    def _append(self, articles: np.ndarray) -> None:
        self.hashes = appended(
            self.hashes, self.encodings.count, self._hash(self.catalogue.articles.names_of(articles))
        )

    def _hash(self, names: Iterable[str | None]) -> np.ndarray:
        return mix(np.array([zlib.crc32((name or "").encode()) | self.seed << 32 for name in names], np.uint64))

    def score(self, requests: Requests) -> np.ndarray:
        names = self.catalogue.readers.names
        users = self._hash(names[user] if user >= 0 else None for user in requests.user.tolist())
        readers = mix(users + requests.time.astype(np.uint64))
        rows = self.encodings.rows(requests.candidates.values)
        mixed = mix(readers.repeat(requests.candidates.lengths) ^ self.hashes[rows])
        return (mixed >> 40).astype(np.float32) / 2**24


class Random(Recommender):
    refusal = "it knows nothing about readers or articles"
    seeded = True
    needs_text = False
    seconds_per_candidate = 2e-8
    seed = 0

    def fit(self, train: Past, valid: Past) -> Facts:
        self.seed = self.options.seed
        return {}

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        return RandomSession(catalogue, self.seed)

    def save(self, folder: Path) -> None:
        (folder / "seed.txt").write_text(str(self.seed))

    def load(self, folder: Path) -> None:
        self.seed = int((folder / "seed.txt").read_text())


def mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)
