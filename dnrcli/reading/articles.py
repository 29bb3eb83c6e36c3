"""Today's articles, from feeds and tables."""

import base64
import hashlib
import re
from collections.abc import Sequence

import polars as pl

from dnrcli import limits, progress
from dnrcli.errors import InputError
from dnrcli.sources import mind, tables
from dnrcli.sources.files import InputFile, is_web_page


def read_articles(files: Sequence[InputFile]) -> pl.DataFrame:
    """The columns of a news table, with `feed` and the short `id`. One bad file among good ones is only noted."""
    parts, errors = [], []
    for file in files:
        try:
            parts.append(_read(file))
        except InputError as error:
            errors.append(error)
    if not parts:
        raise errors[0] if errors else InputError("--news names no file with articles.")
    for skipped in errors:
        progress.note(f"Skipped: {skipped}")
    return with_ids(pl.concat(parts))


def _read(file: InputFile) -> pl.DataFrame:
    data = file.read(limits.FEED_BYTES)
    if not data.strip():
        raise InputError(f"{file} is empty. Did the download fail?")
    if is_web_page(data[:512].lstrip(b"\xff\xfe\0")):
        from dnrcli.sources.feeds import read_feeds

        return read_feeds(str(file), data)
    held = InputFile.in_memory(str(file).removesuffix(".gz"), data)
    if mind.looks_like_news(held):
        return mind.read_news(held).with_columns(feed=pl.lit(""))
    return tables.as_articles(tables.read_table(held), need_ids=False).with_columns(feed=pl.lit(""))


def with_ids(news: pl.DataFrame) -> pl.DataFrame:
    """Add the short ids, which also stand in for a missing `news_id`. Rows with no title go."""
    news = news.filter(pl.col("title") != "")
    ids = pl.Series([short_id(*row) for row in news.select("news_id", "url", "title").iter_rows()], dtype=pl.String)
    news = news.with_columns(id=ids).unique(["id", "feed"], keep="first", maintain_order=True)
    return news.with_columns(pl.when(pl.col("news_id") == "").then("id").otherwise("news_id").alias("news_id"))


def short_id(news_id: str, url: str, title: str) -> str:
    """Seven characters that stay the same from day to day. The first is a letter, so no spreadsheet sees a number."""
    digest = hashlib.sha256(f"{address(url) or news_id}\n{title}".encode()).digest()
    return chr(ord("g") + digest[0] % 20) + base64.b32encode(digest[1:6]).decode().lower()[:6]


def address(url: str) -> str:
    """A link without its scheme and tracking parameters."""
    return re.sub(r"^https?://(www\.)?|[?&](utm_\w+|fbclid|gclid)=[^&#]*", "", url.strip()).rstrip("/")
