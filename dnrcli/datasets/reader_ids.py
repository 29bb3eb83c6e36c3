"""One id for each reader of the user's logs, who may have a login on some rows and only a cookie on others."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from dnrcli import progress

_ZERO = "0"
_ZERO_AT_LEAST = 20  # rows
_ZERO_SHARE = 0.05
_ZERO_TIMES_BUSIEST = 3
_MOSTLY = 0.5
_COOKIE_PREFIX = "cookie:"  # for a cookie that is spelt like someone else's login


def match_readers(logs: Sequence[pl.DataFrame], counts: Counter[str]) -> list[pl.DataFrame]:
    """The logs without `cookie_id`, and with `user_id` filled from it where that is safe."""
    if not any(map(len, logs)):
        return [log.drop("cookie_id", strict=False) for log in logs]
    if _zero_is_nobody(pl.concat([log["user_id"] for log in logs])):
        progress.note("The user_id 0 has far more rows than any reader, so it is taken for visitors without an id.")
        logs = [log.with_columns(pl.col("user_id").replace(_ZERO, None)) for log in logs]
    if any("cookie_id" in log.columns for log in logs):
        return _with_cookies(logs, counts)
    if sum(log["user_id"].null_count() for log in logs) > _MOSTLY * sum(map(len, logs)):
        progress.note("Most rows have no user_id. If a column has a cookie's id, give --column cookie_id=THEIRS.")
    return list(logs)


def _zero_is_nobody(readers: pl.Series) -> bool:
    """WordPress and others write 0 for a visitor who is not logged in. Logs that number their readers start at 0."""
    is_zero = readers == _ZERO
    zeros = int(is_zero.sum())
    if zeros < _ZERO_AT_LEAST or zeros < _ZERO_SHARE * len(readers):
        return False
    others = readers.filter(~is_zero).unique_counts().to_numpy()
    return zeros > _ZERO_TIMES_BUSIEST * others.max(initial=0)


def _with_cookies(logs: Sequence[pl.DataFrame], counts: Counter[str]) -> list[pl.DataFrame]:
    """A cookie seen with one login is that reader. With none it is a reader of its own, and with several, nobody."""
    pairs = pl.concat([log.select("cookie_id", "user_id").unique() for log in logs if "cookie_id" in log.columns])
    logins = pl.concat([log["user_id"] for log in logs]).drop_nulls().unique()
    cookie = pl.col("cookie_id")
    seen = pl.col("user_id").list.len()
    reader = (
        pl.when(seen == 1)
        .then(pl.col("user_id").list.first())
        .when(seen > 1)
        .then(None)
        .when(cookie.is_in(logins.implode()))
        .then(_COOKIE_PREFIX + cookie)
        .otherwise(cookie)
    )
    by_cookie = pairs.drop_nulls("cookie_id").group_by("cookie_id").agg(pl.col("user_id").drop_nulls().unique())
    readers = by_cookie.select("cookie_id", reader=reader)
    matched = []
    for log in logs:
        if "cookie_id" in log.columns:
            unknown = log["user_id"].null_count()
            log = log.join(readers, "cookie_id", "left", maintain_order="left")
            log = log.with_columns(pl.coalesce("user_id", "reader")).drop("cookie_id", "reader")
            counts["rows whose reader is known by a cookie"] += unknown - log["user_id"].null_count()
        matched.append(log)
    return matched
