"""Random scores: the baseline that shows what chance achieves."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.encodings import Encodings
from dnrcli.core.past import Past
from dnrcli.core.ragged import appended
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender

_SCORE_BITS = 24  # float32 holds this many exactly.


class RandomSession(Session):
    """A score is a hash of the seed, the user, the time and the article, so it is the same in every run."""

    rowwise = True  # a request's scores do not depend on the other requests

    def __init__(self, catalogue: Catalogue, seed: int) -> None:
        super().__init__(catalogue)
        self.seed = seed
        self.encodings = Encodings(catalogue, self._append)  # gives each article's row of `article_hashes`
        self.article_hashes = np.zeros(0, np.uint64)

    def _append(self, articles: np.ndarray) -> None:
        """`encodings` calls this with the articles that have no hash yet."""
        hashes = self._hash(self.catalogue.articles.names_of(articles))
        self.article_hashes = appended(self.article_hashes, used=self.encodings.count, rows=hashes)

    def _hash(self, names: Iterable[str | None]) -> np.ndarray:
        """64 bits for each name. They are mixed from the seed (the upper half) and the name's checksum (the lower)."""
        checksums = [zlib.crc32((name or "").encode()) for name in names]
        upper_half = self.seed << 32
        unmixed = np.array([upper_half | checksum for checksum in checksums], np.uint64)
        return _mix(unmixed)

    def score(self, requests: Requests) -> np.ndarray:
        names = self.catalogue.readers.names
        # An anonymous reader has a negative number, and no name.
        user_names = [names[user] if user >= 0 else None for user in requests.user.tolist()]
        user_hashes = self._hash(user_names)
        request_hashes = _mix(user_hashes + requests.time.astype(np.uint64))
        rows = self.encodings.rows(requests.candidates.values)
        request_hash_of_candidate = request_hashes.repeat(requests.candidates.lengths)
        hashes = _mix(request_hash_of_candidate ^ self.article_hashes[rows])
        top_bits = hashes >> (64 - _SCORE_BITS)
        return top_bits.astype(np.float32) / 2**_SCORE_BITS  # from 0 to 1


class Random(Recommender):
    # A user who asks this model for a personal reading list is refused, and is told this reason.
    refusal = "it knows nothing about readers or articles"
    seeded = True  # another seed gives other scores
    needs_text = False
    seconds_per_candidate = 2e-8  # a rough time for one score
    explores = False  # a site does not mix new articles into its lists, so that it stays a pure baseline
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


def _mix(bits: np.ndarray) -> np.ndarray:
    """Scrambles 64-bit numbers, so that similar ones give unrelated results. It is the last step of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)
