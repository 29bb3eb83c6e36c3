"""One id and one row for each article, however the sources spell and repeat it."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from dnrcli.core.addresses import ADDRESS, Addresses, clean_id, is_address, without_tracking
from dnrcli.core.news import NEWS
from dnrcli.datasets.tables.columns import listed
from dnrcli.errors import InputError

_ID_COLUMNS = ("news_id", "reading", "history")
_TEXT = ("abstract", "body")  # which must be in the language of the title
_TOO_MANY_FOR_CHANCE = 10  # ids in a log, none of which is in the news table


def one_row_each(rows: pl.DataFrame) -> pl.DataFrame:
    """Each id's first row, with its empty fields filled from later ones. Any row can deny eligibility."""
    news = rows.unique("news_id", keep="first", maintain_order=True)
    if news.height == rows.height:
        return news
    for name in ("title", *(name for name in rows.columns if name not in ("news_id", "title"))):
        on = ["news_id", "title"] if name in _TEXT else ["news_id"]
        values = rows.select(*on, name).filter(_is_filled(name, rows.schema[name]))
        if name == "eligible":
            values = values.sort(name)
        firsts = news.select(on).join(values.unique(on, keep="first"), on, "left", maintain_order="left")
        news = news.with_columns(pl.coalesce(firsts[name], name))
    return news


def _is_filled(name: str, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.List):
        return pl.col(name).list.len() > 0
    return pl.col(name) != "" if dtype == pl.String else pl.col(name).is_not_null()


def match_addresses(
    news: Sequence[pl.DataFrame], logs: Sequence[pl.DataFrame], known: pl.DataFrame | None
) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
    """The tables, with one id for all the links and paths of an article.

    That is its id in `known`, or else in the news tables, or else the commonest spelling in the logs.
    """
    in_logs = _addresses_in(logs)
    if not in_logs and not _addresses_in(news):
        return list(news), list(logs)
    addresses = Addresses(NEWS.to_frame() if known is None else known)
    matched = [_with_article_ids(table, addresses) for table in news]
    for table in matched:
        for news_id, url in table.select("news_id", "url").iter_rows():
            addresses.add(news_id, url)
    ids = {}
    for text in in_logs:
        ids[text] = addresses.resolve(text)
        addresses.add(ids[text], None)
    return matched, _renamed(logs, ids)


def _with_article_ids(news: pl.DataFrame, addresses: Addresses) -> pl.DataFrame:
    """Rows whose ids differ in their fragments stay apart: the table says that each is an article."""
    ids = {}
    for text in filter(is_address, news["news_id"]):
        ids[text] = addresses.find(text) or without_tracking(text)
        addresses.add(ids[text], None)
    return _renamed([news], ids)[0]


def _addresses_in(tables: Sequence[pl.DataFrame]) -> list[str]:
    """Links before paths, so that a path can be matched to its link; and then the commonest first."""
    columns = [table[name] for table in tables for name in _ID_COLUMNS if name in table.columns]
    if not columns:
        return []
    ids = pl.concat([column.explode() if column.dtype == pl.List else column for column in columns]).alias("id")
    counts = ids.filter(ids.str.contains("/", literal=True)).value_counts().filter(pl.col("id").str.contains(ADDRESS))
    cleaned = {text: clean_id(text) for text in counts["id"]}
    uses = Counter[str]()
    for text, count in counts.iter_rows():
        uses[cleaned[text]] += count
    return sorted(cleaned, key=lambda text: (text.startswith("/"), -uses[cleaned[text]], text))


def _renamed(tables: Sequence[pl.DataFrame], ids: dict[str, str]) -> list[pl.DataFrame]:
    def renamed(column: pl.Series) -> pl.Series:
        is_lists = column.dtype == pl.List
        present = (column.explode() if is_lists else column).unique()
        changed = {text: ids[text] for text in present if ids.get(text, text) != text}
        if not changed:
            return column
        return column.list.eval(pl.element().replace(changed)) if is_lists else column.replace(changed)

    return [
        table.with_columns(renamed(table[name]) for name in _ID_COLUMNS if name in table.columns) for table in tables
    ]


def check_some_match(news: Sequence[pl.DataFrame], logs: Sequence[pl.DataFrame]) -> None:
    """Refuse a log and a news table that name their articles in different ways."""
    if not any(map(len, news)) or not any(map(len, logs)):
        return
    described = pl.concat([table["news_id"] for table in news])
    if any(log["news_id"].is_in(described.implode()).any() for log in logs):
        return
    read = pl.concat([log["news_id"] for log in logs]).unique(maintain_order=True)
    if len(read) >= _TOO_MANY_FOR_CHANCE or read.str.contains(ADDRESS).any():
        raise InputError(
            f"No article of the log ({listed(read.head(3).to_list(), 2)}) is in the news table "
            f"({listed(described.head(3).to_list(), 2)}).\n"
            "Name the columns that match with --column news_id=THEIRS, or the articles' links with --column url=THEIRS."
        )
