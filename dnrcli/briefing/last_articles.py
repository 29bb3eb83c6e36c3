"""The articles that were new at a profile's last list, kept so that any of them can be liked or ranked again."""

from pathlib import Path

import polars as pl

from dnrcli.briefing.profile import private_folder
from dnrcli.core.addresses import address
from dnrcli.store.files import replacing

_FILE = "articles.parquet"


def keep_articles(profile: Path, articles: pl.DataFrame) -> None:
    with replacing(private_folder(profile) / _FILE) as draft:
        articles.write_parquet(draft, compression="lz4")


def last_articles(profile: Path) -> pl.DataFrame | None:
    try:
        return pl.read_parquet(private_folder(profile) / _FILE, glob=False)
    except (OSError, pl.exceptions.PolarsError):
        return None


def find_article(articles: pl.DataFrame | None, name: str) -> int | None:
    """By its short id, `news_id` or link."""
    named, link = () if articles is None else articles.select("id", "news_id", "url").iter_rows(), address(name)
    for row, (short_id, news_id, url) in enumerate(named):
        if name.lower() == short_id or name == news_id or (url and link == address(url)):
            return row
    return None
