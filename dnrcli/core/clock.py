"""Times inside dnr are whole Unix seconds."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

NEVER, FOREVER = -(2**40), 2**40  # before and after every real time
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
