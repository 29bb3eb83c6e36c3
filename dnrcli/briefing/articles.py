"""Today's articles, from feeds and tables, and what makes two of them the same item."""

import base64
import hashlib
import re
from collections.abc import Sequence

import polars as pl

from dnrcli import limits
from dnrcli.briefing.feeds.parsing import is_feed, read_feeds
from dnrcli.core.addresses import address
from dnrcli.core.news import NEWS
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.site_exports import is_site_export
from dnrcli.errors import InputError
from dnrcli.text.tokens import normalise

_GZIP = b"\x1f\x8b"
_STORED_TRACKING = r"(?:utm_\w+|at_\w+|fbclid|gclid|ocid|cmpid|traffic_source)=[^&#]*&?|\b(?:mod|ref|source)=rss\w*&?"
_ROW_NUMBER = r"^\d{0,4}$"  # tomorrow's export will use it again


def read_articles(
    files: Sequence[InputFile | InputError], names: Sequence[str], tolerant: bool = False
) -> tuple[pl.DataFrame, list[InputError]]:
    """The articles of the files that can be read, with their name in `source`; and what is wrong with the others.

    That none can be read is an error, unless `tolerant`.
    """
    parts = []
    errors = []
    for file, name in zip(files, names, strict=True):
        try:
            if isinstance(file, InputError):
                raise file
            parts.append(_read(file).with_columns(source=pl.lit(name)))
        except InputError as error:
            errors.append(error)
        except OSError as error:
            errors.append(InputError(f"{file}: {error.strerror}."))
    if not parts and tolerant:
        parts.append(NEWS.to_frame().with_columns(feed=pl.lit(""), outlet=pl.lit(""), source=pl.lit("")))
    if not parts:
        raise errors[0] if errors else InputError("--news names no file with articles.")
    return with_ids(pl.concat(parts)), errors


def _read(file: InputFile) -> pl.DataFrame:
    data = file.read(limits.FEED_BYTES)
    name = str(file).removesuffix(".gz").replace(":/", "://", 1)
    if data.startswith(_GZIP):
        data = InputFile.in_memory(f"{name}.gz", data).read(limits.FEED_BYTES)
    if not data.strip():
        raise InputError(f"{name} is empty. Did the download fail?")
    if not is_site_export(data):
        if is_feed(data):
            return read_feeds(name, data)
        if re.match("https?://", name):
            raise InputError(f"{name} is not an RSS, Atom or JSON feed.")
    from dnrcli.datasets import mind
    from dnrcli.datasets.tables.columns import ColumnRules
    from dnrcli.datasets.tables.reading import as_articles, read_table

    held = InputFile.in_memory(name, data)
    news = mind.read_news(held) if mind.is_news(held, ColumnRules()) else as_articles(read_table(held), False)
    return news.with_columns(feed=pl.lit(""), outlet=pl.lit(""))


def with_ids(news: pl.DataFrame) -> pl.DataFrame:
    """Add the short `id`, which also stands in for a missing `news_id`, and the `keys`. Rows with no title go.

    An `outlet` that the feed does not name is the link's site, so that one paper's several feeds count once.
    """
    news = news.filter(pl.col("title") != "")
    ids = pl.Series([short_id(*row) for row in news.select("news_id", "url", "title").iter_rows()], dtype=pl.String)
    site = pl.col("url").str.to_lowercase().str.extract(r"^https?://(?:www\.)?([^/:?#]+)")
    news = news.with_columns(id=ids, outlet=pl.coalesce(pl.col("outlet").replace("", None), site, "feed"))
    news = news.unique(["id", "feed", "abstract", "time"], keep="first", maintain_order=True)
    news = news.with_columns(keys=item_keys(news))
    return news.with_columns(pl.when(pl.col("news_id") == "").then("id").otherwise("news_id").alias("news_id"))


def item_keys(news: pl.DataFrame) -> pl.Series:
    """For each article, the names by which the very same item is known again, even if it was edited.

    Those are its link and its feed's id for it, unless the feed gives several items the same. An item with neither is
    known by all its text and its time.
    """
    news = news.with_columns(
        link=pl.Series([address(url) for url in news["url"]], dtype=pl.String),
        stored=pl.Series([_stored_address(url) for url in news["url"]], dtype=pl.String),
    )
    text = normalise(news["title"] + "\n" + news["abstract"]) + news["time"].dt.to_string("\n%F %T").fill_null("")

    def own(column: str) -> pl.Expr:
        return (pl.col(column) != "") & (pl.col("title").n_unique().over("feed", column) == 1)

    numbered = (pl.col("feed") == "") & pl.col("news_id").str.contains(_ROW_NUMBER)
    link = pl.when(own("link") & pl.col("link").str.contains("[/?]")).then("link")
    guid = pl.when(own("news_id") & ~numbered).then(pl.col("feed") + "\n" + pl.col("news_id"))
    stored = pl.when(link.is_not_null()).then("stored")
    names = news.select(link, guid.alias("guid"), pl.when(link.is_null()).then(text).alias("text"), stored)
    return pl.Series([[_digest(name) for name in row if name] for row in names.iter_rows()], dtype=pl.List(pl.String))


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def short_id(news_id: str, url: str, title: str) -> str:
    """Seven characters that stay the same from day to day. The first is a letter, so no spreadsheet sees a number."""
    link = re.sub(r"^https?://(www\.)?|[?&](utm_\w+|fbclid|gclid)=[^&#]*", "", url.strip()).rstrip("/")
    digest = hashlib.sha256(f"{link or news_id}\n{title}".encode()).digest()
    return chr(ord("g") + digest[0] % 20) + base64.b32encode(digest[1:6]).decode().lower()[:6]


def _stored_address(url: str) -> str | None:
    """The link as the profiles of dnr 0.2 spell it, if that is another spelling of the same address."""
    page, _, query = re.sub(r"^https?://(www\.)?", "", url.strip()).partition("?")
    stored = f"{page.rstrip('/')}?{re.sub(_STORED_TRACKING, '', query)}".rstrip("?&")
    return stored if stored != address(url) == address(stored) else None
