"""What a run depends on: recorded in its manifest, and hashed to tell whether it can be reused."""

import hashlib
import platform
import shlex
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import dnrcli
from dnrcli.models import registry
from dnrcli.store.cache import key_of
from dnrcli.store.files import file_digest

_LIBRARIES = ("torch", "numpy", "polars", "numba", "lightgbm", "gensim", "transformers")
_MODEL_CODE = ("core", "models", "site", "tags", "text")  # the packages that decide a model's scores


def provenance() -> dict[str, Any]:
    return {
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "code": code_digest(),
        "versions": versions(),
    }


def versions() -> dict[str, str]:
    found = {"dnr": dnrcli.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


@cache
def code_digest() -> str:
    root = Path(dnrcli.__file__).parent
    digest = hashlib.sha256()
    for path in sorted(
        path for package in _MODEL_CODE for path in (root / package).rglob("*") if path.suffix in (".py", ".txt")
    ):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


def vectors_identity(vectors: str | None) -> dict[str, str]:
    """What `--vectors` named, with the digest of a file's contents."""
    if vectors and Path(vectors).is_file():
        return {"name": Path(vectors).name, "sha256": file_digest(Path(vectors)).hex()}
    return {"name": (vectors or "word2vec").lower()}


def run_key(data: str, model: str, seed: int, settings: dict[str, Any], vectors: str | None, refit: bool) -> str:
    """Two runs with the same key give the same model. `data` is a fingerprint."""
    return key_of(data, model, seed, settings, vectors_identity(vectors), refit, code_digest(), source_identity(model))


def source_identity(model: str) -> dict[str, str]:
    """The digest of an outside model's file."""
    source = registry.outside(model)
    return {"source_sha256": source.digest()} if source else {}
