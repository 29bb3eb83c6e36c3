"""The cache of a pretrained model's vectors. A vector's key is a digest of its text or picture."""

import hashlib
import sqlite3
import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from dnrcli.store.cache import cache_folder, key_of
from dnrcli.text.model_files import folder_digest

VectorBatch = tuple[list[int], np.ndarray]  # positions in a list of keys, and a float32 vector of length 1 for each

_KEY_BYTES = 16
_FLOAT32_BYTES = 4
_KEYS_PER_QUERY = 900  # older versions of SQLite allow 999 parameters
_LOCK_WAIT_SECONDS = 600  # how long to wait while another process writes to the cache
_NORM_TOLERANCE = 1e-4


def digest(content: bytes) -> bytes:
    """The key of a text or a picture."""
    return hashlib.sha256(content).digest()[:_KEY_BYTES]


def cached_vectors(
    model: str, keys: Sequence[bytes], compute: Callable[[list[int]], Iterable[VectorBatch]]
) -> dict[bytes, np.ndarray]:
    """The vector of each key. `model` is the model's folder, or a name that changes whenever its vectors do.

    `compute` is given the positions of the keys that are not cached, and yields their vectors in batches. Each batch
    is stored at once, so an interrupted run loses nothing. A key that `compute` leaves out is not in the result.
    """
    model_identity = folder_digest(Path(model)) if Path(model).is_dir() else model
    model_hash = key_of([model_identity])
    path = cache_folder("vectors", f"{model_hash}.sqlite")  # each model has a file of its own
    position_of = {key: position for position, key in enumerate(keys)}  # a repeated key is computed only once
    with closing(_VectorStore(path)) as store:
        vectors = store.read(list(position_of))
        missing = [position for key, position in position_of.items() if key not in vectors]
        if not missing:
            return vectors
        for positions, matrix in compute(missing):
            batch = {keys[position]: vector for position, vector in zip(positions, matrix, strict=True)}
            store.write(batch)
            vectors |= batch
    return vectors


class _VectorStore:
    """Vectors by key, in an SQLite file. A damaged file is replaced. If no file can be used, nothing is stored."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = _connect(path) or _replace_with_empty(path)

    def read(self, keys: list[bytes]) -> dict[bytes, np.ndarray]:
        """The vectors of those keys that are stored and undamaged."""
        if self._connection is None:
            return {}
        blobs: dict[bytes, bytes] = {}
        try:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some_keys = keys[start : start + _KEYS_PER_QUERY]
                placeholders = ",".join("?" * len(some_keys))
                query = f"SELECT key, vector FROM vectors WHERE key IN ({placeholders})"
                blobs.update(self._connection.execute(query, some_keys))
        except sqlite3.Error:  # the file is damaged
            self.close()
            self._connection = _replace_with_empty(self._path)
            return {}
        return _undamaged_vectors(blobs)

    def write(self, vectors: dict[bytes, np.ndarray]) -> None:
        if self._connection is None:
            return
        rows = [(key, vector.tobytes()) for key, vector in vectors.items()]
        # A failed write is ignored, because the vectors can be computed again.
        with suppress(sqlite3.Error), self._connection:  # leaving the connection's block commits
            self._connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()


def _connect(path: Path) -> sqlite3.Connection | None:
    """None if the file is damaged or cannot be created."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS)
    except (OSError, sqlite3.Error):
        return None
    try:
        connection.execute("PRAGMA synchronous = OFF")  # faster, and a cache can afford to lose data in a power cut
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    except sqlite3.Error:
        connection.close()
        return None
    return connection


def _replace_with_empty(path: Path) -> sqlite3.Connection | None:
    with suppress(OSError):
        path.unlink()
    return _connect(path)


def _undamaged_vectors(blobs: dict[bytes, bytes]) -> dict[bytes, np.ndarray]:
    """An undamaged vector has as many bytes as most of the others, and its norm is 1."""
    if not blobs:
        return {}
    usual_size = statistics.mode(len(blob) for blob in blobs.values())
    if usual_size % _FLOAT32_BYTES != 0:
        return {}
    vectors = {key: np.frombuffer(blob, np.float32) for key, blob in blobs.items() if len(blob) == usual_size}
    with np.errstate(all="ignore"):  # damaged numbers may overflow
        return {key: vector for key, vector in vectors.items() if _has_unit_norm(vector)}


def _has_unit_norm(vector: np.ndarray) -> bool:
    squared_norm = vector @ vector
    return bool(abs(squared_norm - 1) < _NORM_TOLERANCE)
