"""Maps the names that logs give to devices onto ours: desktop, mobile, tablet and unknown."""

import polars as pl

from dnrcli.core.requests import DEVICES

_SYNONYMS = {
    "1": "desktop",  # EB-NeRD numbers its devices
    "2": "mobile",
    "3": "tablet",
    "phone": "mobile",
    "smartphone": "mobile",
    "pc": "desktop",
    "computer": "desktop",
    "laptop": "desktop",
}
_DEVICE_BY_NAME = {device: device for device in DEVICES} | _SYNONYMS


def device_name(word: str) -> str:
    return _DEVICE_BY_NAME.get(word.strip().lower(), "unknown")


def device_names(words: pl.Series) -> pl.Series:
    return words.cast(pl.String).str.strip_chars().str.to_lowercase().replace_strict(_DEVICE_BY_NAME, default="unknown")
