"""The cache holds results that can be computed again, under keys made from their inputs. dnr works without it."""

import hashlib
import json
import os
from pathlib import Path

from platformdirs import user_cache_path

_KEY_LENGTH = 24  # hexadecimal digits


def key_of(*parts: object) -> str:
    """A short, stable name for these values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:_KEY_LENGTH]


def cache_folder(*names: str) -> Path:
    """A path within the cache. It may not exist yet."""
    root = os.environ.get("DNR_CACHE") or user_cache_path("dnr")
    return Path(root, *names)
