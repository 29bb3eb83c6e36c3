"""Datasets of formats 1 and 2. Each function adds what such a dataset did not store."""

from typing import Any

import polars as pl

from dnrcli.core.ages import HOUR
from dnrcli.core.pool import DEFAULT_SECONDS


def completed_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest with values for the keys that later releases added."""
    defaults = {
        "news_table": manifest["counts"]["articles"] > 0,  # whether the source had a table of articles
        # "exposed" is true if the log says which articles were shown. Such a log gave each reader's history as a list.
        # For any other log, the histories were made from its clicks.
        "histories": "lists" if manifest["exposed"] else "clicks",
        "delayed_clicks": False,  # whether a click may be reported later than the list that it was made in
    }
    # The pool holds the articles that were clicked within this many hours. They are the candidates on a click log.
    settings = {"pool_hours": DEFAULT_SECONDS / HOUR} | manifest["settings"]
    return defaults | manifest | {"settings": settings}  # a stored value overrides its default


def reader_ids(clicks: pl.LazyFrame, impressions: pl.LazyFrame) -> pl.Series:
    """Format 1 had no table of readers. They are numbered in the order in which they appear."""
    ids = pl.concat([clicks.select("user_id"), impressions.select("user_id")])
    return ids.unique(maintain_order=True).collect().to_series()


def lacks_numbers(table: pl.LazyFrame) -> bool:
    """Format 1 stored only the ids of readers and articles. Later formats also store their numbers."""
    return "user_num" not in table.collect_schema()


def with_numbers(table: pl.LazyFrame, readers: pl.Series, articles: pl.Series) -> pl.LazyFrame:
    """The table with `user_num`, and with `news_num` if it has `news_id`.

    `readers` and `articles` hold all ids. An id's number is its position there.
    """
    table = table.with_columns(user_num=_place_among("user_id", readers))
    if "news_id" in table.collect_schema():
        table = table.with_columns(news_num=_place_among("news_id", articles))
    return table


def _place_among(column: str, ids: pl.Series) -> pl.Expr:
    """The position in `ids` of each value of the column."""
    as_enum = pl.col(column).cast(pl.Enum(ids))
    return as_enum.to_physical().cast(pl.Int32)  # an enum is stored as the position among its categories


def split_bounds(first_time: int, last_time: int) -> tuple[int, int]:
    """A split's start and end, which format 2 did not store. They follow from its first and last impression's time."""
    return first_time, last_time + 1  # seconds; the end is exclusive
