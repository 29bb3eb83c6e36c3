"""Pretrained models through transformers, and the cache that keeps their vectors by content."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dnrcli import artifacts, progress
from dnrcli.errors import InputError


def installed() -> bool:
    return find_spec("transformers") is not None


def require_extra(purpose: str) -> None:
    if not installed():
        raise InputError(f"{purpose} needs the `pretrained` extra. In dnr's folder, run: pip install '.[pretrained]'")


def load(name: str, model_class: str, *others: str) -> list[Any]:
    """A model and its tokenizer or processor, by their transformers class names. Downloads them once."""
    require_extra(name)
    import transformers

    transformers.logging.set_verbosity_error()

    def parts(local: bool) -> list[Any]:
        loaded = [getattr(transformers, kind).from_pretrained(name, local_files_only=local) for kind in others]
        model = getattr(transformers, model_class).from_pretrained(name, local_files_only=local, use_safetensors=True)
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
        raise InputError(
            f"Could not load {name}: {str(error).splitlines()[0][:160]}\n"
            "Check the name and the network, or download the model elsewhere and give its folder."
        ) from None


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def cached_vectors(
    model: str, keys: Sequence[bytes], compute: Callable[[list[int]], Iterable[tuple[list[int], np.ndarray]]]
) -> dict[bytes, np.ndarray]:
    """Vectors by key. `compute` gets the places of the keys that are new, and yields them in batches.

    Each batch is stored at once, so an interrupted run loses nothing.
    """
    identity: list[object] = [model]
    if Path(model).is_dir():
        identity += [(path.name, path.stat().st_mtime_ns) for path in sorted(Path(model).iterdir())]
    folder = artifacts.cache_folder("vectors")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / f"{artifacts.key_of(identity)}.sqlite", timeout=600)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        found, new = {}, []
        for key, place in {key: place for place, key in enumerate(keys)}.items():
            if row := store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                found[key] = np.frombuffer(row[0], np.float32)
            else:
                new.append(place)
        for places, vectors in compute(new) if new else ():
            batch = {keys[place]: vector for place, vector in zip(places, vectors, strict=True)}
            with store:
                rows = [(key, vector.tobytes()) for key, vector in batch.items()]
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            found |= batch
    return found
