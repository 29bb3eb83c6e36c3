"""Results that can be made again, kept by content between runs. Nothing depends on the cache being usable."""

import hashlib
import json
import os
from pathlib import Path

from platformdirs import user_cache_path


def key_of(*parts: object) -> str:
    """A short, stable name for these values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def cache_folder(*names: str) -> Path:
    return Path(os.environ.get("DNR_CACHE") or user_cache_path("dnr")).joinpath(*names)
