"""Articles as rows of a news table, and back."""

from collections.abc import Sequence

import polars as pl

from dnrcli.briefing.article import Article
from dnrcli.core.news import NEWS

_SAME_FIELDS = ("title", "category", "subcategory", "abstract", "body", "url", "tags", "entities")


def as_frame(articles: Sequence[Article]) -> pl.DataFrame:
    """The columns of NEWS, and `feed`. The short id stands in for a missing `news_id`."""
    columns = {name: [getattr(article, name) for article in articles] for name in (*_SAME_FIELDS, "feed", "time")}
    columns["news_id"] = [article.news_id or article.id for article in articles]
    schema = {name: NEWS.get(name, pl.String) for name in columns} | {"time": pl.Int64}
    frame = pl.DataFrame(columns, schema).with_columns(
        time=pl.from_epoch("time").cast(NEWS["time"]),
        images=pl.lit([], NEWS["images"]),
    )
    return frame.select(*NEWS.names(), "feed")


def articles_of(news: pl.DataFrame) -> list[Article]:
    rows = news.select("news_id", *_SAME_FIELDS, pl.col("time").dt.epoch("s"))
    return [Article(**row) for row in rows.iter_rows(named=True)]
