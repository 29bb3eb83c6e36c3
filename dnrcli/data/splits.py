"""Splits by day."""

from collections.abc import Iterable
from datetime import date

import polars as pl

from dnrcli.data.schema import SPLITS
from dnrcli.errors import InputError

DAY = pl.col("time").dt.date()


def split_by_day(heads: pl.DataFrame, days: Iterable[date], test_days: int, valid_days: int) -> pl.Series:
    """The split of each impression. `days` are the labelled days of the sources, before any domain's filter."""
    newest_first = sorted(days, reverse=True)
    test, valid = newest_first[:test_days], newest_first[test_days : test_days + valid_days]
    split = (
        pl.when(~pl.col("labelled"))
        .then(pl.lit("unlabelled"))
        .when(DAY.is_in(pl.Series(test, dtype=pl.Date).implode()))
        .then(pl.lit("test"))
        .when(DAY.is_in(pl.Series(valid, dtype=pl.Date).implode()))
        .then(pl.lit("valid"))
        .otherwise(pl.lit("train"))
    )
    splits = heads.select(split=split.cast(pl.Enum(SPLITS))).to_series()
    # One day alone, such as MIND's dev file, is a test set for a model trained elsewhere.
    only_test = len(newest_first) <= test_days
    wanted = {"test": test_days, "valid": valid_days and not only_test, "train": not only_test}
    for name in (name for name, needed in wanted.items() if needed and newest_first):
        if not (splits == name).any():
            counts = dict(heads.filter("labelled").group_by(DAY).len().iter_rows())
            by_day = ", ".join(f"{day}: {counts.get(day, 0):,}" for day in reversed(newest_first[:14]))
            raise InputError(
                f"The split {name} would be empty. Change --test-days, --valid-days or --domain.\n"
                f"Impressions by day: {by_day}."
            )
    return splits
