"""Pretrained models through transformers, and the cache that keeps their vectors by content."""

import hashlib
import sqlite3
import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.store.cache import cache_folder, key_of

_KEYS_AT_ONCE = 900


def installed() -> bool:
    return find_spec("transformers") is not None


def require_extra(purpose: str) -> None:
    if not installed():
        raise InputError(f"{purpose} needs the `pretrained` extra. In dnr's folder, run: pip install '.[pretrained]'")


def file(name: str, revision: str | None, path: str) -> Path | None:
    """One file of a model, which is downloaded once; None if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, path) if Path(name, path).is_file() else None
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, path, revision=revision)
        if cached is None:
            hub.logging.set_verbosity_error()
            with hub.utils.disable_progress_bars():
                return Path(hub.hf_hub_download(name, path, revision=revision))
        return Path(cached) if isinstance(cached, str) else None
    except hub.errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from None


def _unavailable(name: str, error: Exception) -> InputError:
    return InputError(
        f"Could not load {name}: {str(error).splitlines()[0][:160]}\n"
        "Check the name and the network, or download the model elsewhere and give its folder."
    )


def load(name: str, model_class: str, *others: str, revision: str | None = None) -> list[Any]:
    """A model and its tokenizer or processor, by their transformers class names. Downloads them once.

    Code that comes with a model is never run, and weights are read from safetensors alone.
    """
    require_extra(name)
    import transformers

    transformers.logging.set_verbosity_error()

    def parts(local: bool) -> list[Any]:
        options = {"local_files_only": local, "revision": revision, "trust_remote_code": False}
        loaded = [getattr(transformers, kind).from_pretrained(name, **options) for kind in others]
        model = getattr(transformers, model_class).from_pretrained(name, use_safetensors=True, **options)
        return [model.float().eval(), *loaded]

    transformers.logging.disable_progress_bar()
    try:
        return parts(local=True)
    except (OSError, ValueError, TypeError, AttributeError):
        if not Path(name).is_dir():
            progress.note(f"Downloading {name}.")
            transformers.logging.enable_progress_bar()
    try:
        return parts(local=False)
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from None


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def cached_vectors(
    model: str,
    keys: Sequence[bytes],
    compute: Callable[[list[int]], Iterable[tuple[list[int], np.ndarray]]],
    options: Sequence[object] = (),
) -> dict[bytes, np.ndarray]:
    """Vectors by key. `compute` gets the places of the keys that are new, and yields them in batches.

    `options` is all else that decides the vectors. Each batch is stored at once, so an interrupted run loses nothing.
    """
    identity = [model, *options]
    if Path(model).is_dir():
        identity += [(path.name, path.stat().st_mtime_ns) for path in sorted(Path(model).iterdir())]
    with closing(_VectorStore(cache_folder("vectors", f"{key_of(identity)}.sqlite"))) as store:
        places = {key: place for place, key in enumerate(keys)}
        found = store.read(list(places))
        new = [place for key, place in places.items() if key not in found]
        for done, vectors in compute(new) if new else ():
            batch = {keys[place]: vector for place, vector in zip(done, vectors, strict=True)}
            store.write(batch)
            found |= batch
    return found


class _VectorStore:
    """Vectors of length 1, by key. A damaged file is begun again, and one that cannot be used is passed over."""

    def __init__(self, path: Path) -> None:
        self.path, self.connection = path, self._connect(path) or self._begin_again(path)

    def _connect(self, path: Path) -> sqlite3.Connection | None:
        connection = None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(path, timeout=600)
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        except (OSError, sqlite3.Error):
            if connection:
                connection.close()
            return None
        return connection

    def _begin_again(self, path: Path) -> sqlite3.Connection | None:
        with suppress(OSError):
            path.unlink()
        return self._connect(path)

    def read(self, keys: list[bytes]) -> dict[bytes, np.ndarray]:
        if not self.connection:
            return {}
        rows: list[tuple[bytes, bytes]] = []
        try:
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                part = keys[start : start + _KEYS_AT_ONCE]
                rows += self.connection.execute(
                    f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(part))})", part
                )
        except sqlite3.Error:
            self.close()
            self.connection = self._begin_again(self.path)
            rows = []
        size = statistics.mode(len(blob) for _, blob in rows) if rows else 0
        vectors = {key: np.frombuffer(blob, np.float32) for key, blob in rows if len(blob) == size and size % 4 == 0}
        with np.errstate(all="ignore"):
            return {key: vector for key, vector in vectors.items() if abs(vector @ vector - 1) < 1e-4}

    def write(self, vectors: dict[bytes, np.ndarray]) -> None:
        if self.connection:
            with suppress(sqlite3.Error), self.connection:
                rows = [(key, vector.tobytes()) for key, vector in vectors.items()]
                self.connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    def close(self) -> None:
        if self.connection:
            self.connection.close()
