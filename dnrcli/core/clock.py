"""Times inside dnr are whole Unix seconds."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from dnrcli.errors import UsageError

MINUTE, HOUR, DAY = 60, 3600, 86_400
NEVER, FOREVER = -(2**40), 2**40  # before and after every real time
_UNITS = {"m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_EPOCH = datetime(1970, 1, 1)


def seconds(times: pl.Series, missing: int = NEVER) -> np.ndarray:
    return times.dt.epoch("s").fill_null(missing).to_numpy(writable=True)


def datetimes(times: np.ndarray) -> pl.Series:
    return (pl.Series("time", times, pl.Int64) * 1_000_000).cast(pl.Datetime("us"))


def written(time: int) -> str:
    """As in 2024-01-31 09:30:00, which `read` takes back."""
    return (_EPOCH + timedelta(seconds=int(time))).isoformat(" ")


def read(text: str) -> int:
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def parse_age(text: str, option: str) -> int:
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)\s*(m|min(?:ute)?s?|h|hours?|d|days?|w|weeks?)", text.strip().lower())
    if not found:
        raise UsageError(f"{option} cannot be {text!r}. Give an age such as 90m, 12h, 2d or 1w.")
    return round(float(found[1]) * _UNITS[found[2][0]])


def written_age(age: int) -> str:
    """The reverse of `parse_age`."""
    unit = next((unit for unit in "dh" if age % _UNITS[unit] == 0), "m")
    return f"{age / _UNITS[unit]:g}{unit}"
