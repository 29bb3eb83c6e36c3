"""EB-NeRD as a publisher would export it: a news table, and a row for each article of each shown list.

    python -m tests.benchmarks.ebnerd_export EBNERD_FOLDER OUT

The bundle's articles have no times, so each counts as published ten minutes before its first showing.
"""

import sys
from pathlib import Path

import polars as pl

ARTICLE_LEAD = 600  # seconds from an article's time to its first showing


def tables(folder):
    """The news and the showings. Times are Unix seconds, and ids are text."""
    log = pl.concat(pl.read_parquet(folder / part / "behaviors.parquet") for part in ("train", "validation"))
    showings = (
        log.explode("article_ids_inview")
        .select(
            impression_id=pl.col("impression_id").cast(pl.String),
            user_id=pl.col("user_id").cast(pl.String),
            news_id=pl.col("article_ids_inview").cast(pl.String),
            time=pl.col("impression_time").dt.epoch("s"),
            label=pl.col("article_ids_clicked").list.contains(pl.col("article_ids_inview")).cast(pl.Int8),
            device=pl.col("device_type").cast(pl.String),
            reading=pl.col("article_id").cast(pl.String),
        )
        .sort("time", "impression_id", maintain_order=True)
    )
    mentions = pl.concat([showings.select("news_id", "time"), showings.select(news_id="reading", time="time")])
    published = mentions.group_by("news_id").agg(pl.min("time") - ARTICLE_LEAD)
    articles = pl.read_parquet(folder / "articles.parquet").select(
        news_id=pl.col("article_id").cast(pl.String),
        title="title",
        abstract="subtitle",
        category=pl.col("category").cast(pl.String),
    )
    return articles.join(published, "news_id").sort("time", "news_id"), showings


if __name__ == "__main__":
    news, showings = tables(Path(sys.argv[1]))
    out = Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    news.write_parquet(out / "news.parquet")
    showings.write_parquet(out / "showings.parquet")
