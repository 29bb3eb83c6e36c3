"""The floor of every table."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli.data.schema import Requests
from dnrcli.models.base import Recommender, Session, Stateless, Training


class Random(Recommender):
    """A score is a hash of the seed, the user, the time and the article, so it repeats anywhere."""

    refusal = "it knows nothing about readers or articles"
    seeded = True
    seed = 0

    def fit(self, training: Training) -> dict[str, Any]:
        self.seed = training.seed
        return {}

    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        articles = self._hashes(news["news_id"])

        def score(requests: Requests) -> np.ndarray:
            readers = _mix(self._hashes(requests.user) + requests.time.astype(np.uint64))
            mixed = _mix(readers.repeat(requests.candidates.lengths) ^ articles[requests.candidates.values])
            return (mixed >> 40).astype(np.float32) / 2**24

        return Stateless(score)

    def _hashes(self, names: Iterable[str]) -> np.ndarray:
        return _mix(np.array([zlib.crc32(name.encode()) | self.seed << 32 for name in names], np.uint64))

    def save(self, folder: Path) -> None:
        (folder / "seed.txt").write_text(str(self.seed))

    def load(self, folder: Path) -> None:
        self.seed = int((folder / "seed.txt").read_text())


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)
