"""Articles as rows of a news table, and back."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from dnrcli.briefing.article import Article
from dnrcli.core.news import NEWS

_TEXT_FIELDS = ("title", "category", "subcategory", "abstract", "body", "url")
_LIST_FIELDS = ("tags", "entities")


def as_frame(articles: Sequence[Article]) -> pl.DataFrame:
    """A table with the columns of the schema NEWS, and `feed`. An article's `id` stands in for a missing `news_id`."""
    columns: dict[str, list[Any]] = {}
    for name in (*_TEXT_FIELDS, "feed"):
        columns[name] = [getattr(article, name) for article in articles]
    columns["news_id"] = [article.news_id or article.id for article in articles]
    # The body also gets `other_text`, which is what other feeds say about the same article.
    columns["body"] = [f"{article.body}\n{article.other_text}".strip() for article in articles]
    columns["time"] = [article.time for article in articles]
    for name in _LIST_FIELDS:  # these go in as JSON and are decoded below, which is far quicker than Python lists
        columns[name] = [json.dumps(getattr(article, name)) for article in articles]
    schema = dict.fromkeys(columns, pl.String) | {"time": pl.Int64}
    frame = pl.DataFrame(columns, schema).with_columns(
        *(pl.col(name).str.json_decode(NEWS[name]) for name in _LIST_FIELDS),
        time=pl.from_epoch("time").cast(NEWS["time"]),
        images=pl.lit([], NEWS["images"]),  # the schema needs this column, but an Article has no images
    )
    return frame.select(*NEWS.names(), "feed")


def articles_of(news: pl.DataFrame) -> list[Article]:
    rows = news.select("news_id", *_TEXT_FIELDS, *_LIST_FIELDS, pl.col("time").dt.epoch("s"))
    return [Article(**row) for row in rows.iter_rows(named=True)]
