"""Gives each reader of the user's logs one id. A reader may have a login on some rows, and only a cookie on others."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from dnrcli import progress

# The user_id 0 means "anonymous" if its number of rows passes all three of these.
_ZERO_MIN_ROWS = 20
_ZERO_MIN_SHARE = 0.05  # of all rows
_ZERO_MIN_RATIO = 3  # to the rows of the busiest other reader

_COOKIE_PREFIX = "cookie:"  # put before a cookie's id that equals someone else's login, to keep the two readers apart


def match_readers(logs: Sequence[pl.DataFrame], counts: Counter[str]) -> list[pl.DataFrame]:
    """The logs without the column `cookie_id`. Where it is safe, the cookie fills an empty `user_id`.

    `counts` collects figures for a summary. This adds the number of rows that a cookie has filled.
    """
    row_count = sum(log.height for log in logs)
    if not row_count:
        return [log.drop("cookie_id", strict=False) for log in logs]
    user_ids = pl.concat([log["user_id"] for log in logs])
    if _zero_is_anonymous(user_ids):
        progress.note("The user_id 0 has far more rows than any reader, so it is taken for visitors without an id.")
        logs = [log.with_columns(pl.col("user_id").replace("0", None)) for log in logs]
    if any("cookie_id" in log.columns for log in logs):
        reader_by_cookie = _reader_by_cookie(logs)
        return [_filled_from_cookies(log, reader_by_cookie, counts) for log in logs]
    anonymous_rows = sum(log["user_id"].null_count() for log in logs)
    if anonymous_rows > row_count / 2:
        progress.note("Most rows have no user_id. If a column has a cookie's id, give --column cookie_id=THEIRS.")
    return list(logs)


def _zero_is_anonymous(user_ids: pl.Series) -> bool:
    """WordPress and others write 0 for a visitor who is not logged in. In other logs, 0 is simply the first reader."""
    is_zero = user_ids == "0"
    zero_rows = int(is_zero.sum())
    if zero_rows < _ZERO_MIN_ROWS or zero_rows < _ZERO_MIN_SHARE * len(user_ids):
        return False
    rows_per_other_reader = user_ids.filter(~is_zero).unique_counts().to_numpy()
    return zero_rows > _ZERO_MIN_RATIO * rows_per_other_reader.max(initial=0)


def _reader_by_cookie(logs: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A table of `cookie_id` and `reader`.

    A cookie that appears with one login is that reader. With several logins, it is a shared device and has no reader.
    With no login, the cookie's own id names the reader.
    """
    logs_with_cookies = [log for log in logs if "cookie_id" in log.columns]
    pairs = pl.concat([log.select("cookie_id", "user_id").unique() for log in logs_with_cookies])
    by_cookie = pairs.drop_nulls("cookie_id").group_by("cookie_id").agg(logins=pl.col("user_id").drop_nulls().unique())
    all_logins = pl.concat([log["user_id"] for log in logs]).drop_nulls().unique()
    cookie = pl.col("cookie_id")
    logins = pl.col("logins")
    reader = (
        pl.when(logins.list.len() == 1)
        .then(logins.list.first())
        .when(logins.list.len() > 1)
        .then(None)
        .when(cookie.is_in(all_logins.implode()))  # no login, but the cookie is spelled like one
        .then(_COOKIE_PREFIX + cookie)
        .otherwise(cookie)
    )
    return by_cookie.select("cookie_id", reader=reader)


def _filled_from_cookies(log: pl.DataFrame, reader_by_cookie: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    if "cookie_id" not in log.columns:
        return log
    filled = log.join(reader_by_cookie, on="cookie_id", how="left", maintain_order="left")
    filled = filled.with_columns(pl.coalesce("user_id", "reader")).drop("cookie_id", "reader")
    counts["rows whose reader is known by a cookie"] += log["user_id"].null_count() - filled["user_id"].null_count()
    return filled
