"""Gives each article one id and one row, even if the sources spell its id in several ways or repeat its row."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from dnrcli.core.addresses import ADDRESS, Addresses, clean_id, is_address, without_tracking
from dnrcli.core.news import NEWS
from dnrcli.datasets.tables.columns import listed
from dnrcli.errors import InputError

_ID_COLUMNS = ("news_id", "reading", "history")  # these hold article ids; `reading` is the page that was open
_TEXT_COLUMNS = ("abstract", "body")
_TOO_MANY_FOR_CHANCE = 10  # if a log has this many ids and none is in the news table, the columns are mismatched
_IDS_IN_MESSAGE = 2


def one_row_each(rows: pl.DataFrame) -> pl.DataFrame:
    """Each id's first row, with its empty fields filled from later rows.

    The column `eligible` is an exception: if it is False in any of an article's rows, it is False in the result.
    """
    news = rows.unique("news_id", keep="first", maintain_order=True)
    if news.height == rows.height:
        return news
    news = _filled_from(rows, news, "title", keys=["news_id"])
    other_columns = rows.drop("news_id", "title").columns
    for column in other_columns:
        # Text comes only from a row with the same title. A row with another title may be in another language.
        keys = ["news_id", "title"] if column in _TEXT_COLUMNS else ["news_id"]
        news = _filled_from(rows, news, column, keys)
    return news


def _filled_from(rows: pl.DataFrame, news: pl.DataFrame, column: str, keys: list[str]) -> pl.DataFrame:
    """`news` with `column` taken from the first of the `rows` that has the same keys and a value there."""
    values = rows.select(*keys, column).filter(_is_filled(column, rows.schema[column]))
    if column == "eligible":
        values = values.sort(column)  # False comes first, so one row that withdraws the article wins
    first_values = values.unique(keys, keep="first")
    aligned = news.select(keys).join(first_values, on=keys, how="left", maintain_order="left")
    return news.with_columns(pl.coalesce(aligned[column], column))


def _is_filled(name: str, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.List):
        return pl.col(name).list.len() > 0
    return pl.col(name) != "" if dtype == pl.String else pl.col(name).is_not_null()


def match_addresses(
    news: Sequence[pl.DataFrame],
    logs: Sequence[pl.DataFrame],
    articles_of_logs: Sequence[pl.DataFrame],
    known: pl.DataFrame | None,
) -> tuple[list[pl.DataFrame], list[pl.DataFrame], list[pl.DataFrame]]:
    """The same three kinds of table, with all links and paths of one article replaced by one id.

    An "address" is a link or a path. The id is taken from the first of these that has the article:
    1. `known`, which is the news table of an existing dataset.
    2. The tables in `news`.
    3. The logs, where the commonest spelling wins.

    `articles_of_logs` are news tables that were made from the logs' own columns. They get the same ids as the logs.
    """
    log_addresses = _addresses_in([*logs, *articles_of_logs])
    if not log_addresses and not _addresses_in(news):
        return list(news), list(logs), list(articles_of_logs)
    index = Addresses(NEWS.to_frame() if known is None else known)
    renamed_news = []
    for table in news:
        new_news_ids = _register_news_ids(table, index)
        renamed_news.append(_with_new_ids(table, new_news_ids))
    # The articles' links are indexed too, because a log may name an article by its link.
    for table in renamed_news:
        for news_id, url in table.select("news_id", "url").iter_rows():
            index.add(news_id, url)
    new_log_ids = {}
    for address in log_addresses:
        new_log_ids[address] = index.resolve(address)  # a known article's id, or else the cleaned address
        index.add(new_log_ids[address], url=None)  # so that later spellings find this id
    renamed_logs = [_with_new_ids(log, new_log_ids) for log in logs]
    renamed_articles = [_with_new_ids(table, new_log_ids) for table in articles_of_logs]
    return renamed_news, renamed_logs, renamed_articles


def _register_news_ids(news: pl.DataFrame, index: Addresses) -> dict[str, str]:
    """Add the table's ids that are addresses to the index. Returns the new id for each.

    Ids such as /live#1 and /live#2 stay different, because the table has a row for each of them.
    """
    new_ids = {}
    for address in filter(is_address, news["news_id"]):
        new_ids[address] = index.find(address) or without_tracking(address)  # this keeps a fragment, such as #1
        index.add(new_ids[address], url=None)
    return new_ids


def _id_columns(table: pl.DataFrame) -> list[pl.Series]:
    return [table[name] for name in _ID_COLUMNS if name in table.columns]


def _flat(column: pl.Series) -> pl.Series:
    return column.explode() if column.dtype == pl.List else column


def _addresses_in(tables: Sequence[pl.DataFrame]) -> list[str]:
    """The distinct ids that are addresses: first the links and then the paths, each with the commonest first.

    Links come first so that they are already indexed when a path is looked up.
    """
    columns = [_flat(column) for table in tables for column in _id_columns(table)]
    if not columns:
        return []
    ids = pl.concat(columns).alias("id")
    with_slash = ids.filter(ids.str.contains("/", literal=True))  # a quick filter before the slow pattern
    counts = with_slash.value_counts().filter(pl.col("id").str.contains(ADDRESS))
    # Spellings that differ only in tracking parameters or in a fragment, such as #top, are counted together.
    cleaned = {address: clean_id(address) for address in counts["id"]}
    uses_of_cleaned = Counter[str]()
    for address, count in counts.iter_rows():
        uses_of_cleaned[cleaned[address]] += count

    def order(address: str) -> tuple[bool, int, str]:
        is_path = address.startswith("/")
        return is_path, -uses_of_cleaned[cleaned[address]], address

    return sorted(cleaned, key=order)


def _with_new_ids(table: pl.DataFrame, new_ids: dict[str, str]) -> pl.DataFrame:
    def renamed(column: pl.Series) -> pl.Series:
        old_ids = _flat(column).unique()
        changes = {old: new_ids[old] for old in old_ids if old in new_ids and new_ids[old] != old}
        if not changes:
            return column
        if column.dtype == pl.List:
            return column.list.eval(pl.element().replace(changes))
        return column.replace(changes)

    return table.with_columns(renamed(column) for column in _id_columns(table))


def check_some_match(news: Sequence[pl.DataFrame], logs: Sequence[pl.DataFrame]) -> None:
    """Refuse a log and a news table that name their articles in different ways."""
    has_news = any(table.height for table in news)
    has_events = any(log.height for log in logs)
    if not has_news or not has_events:
        return
    news_ids = pl.concat([table["news_id"] for table in news])
    for log in logs:
        is_in_news = log["news_id"].is_in(news_ids.implode())  # `is_in` takes the ids as one list
        if is_in_news.any():
            return
    log_ids = pl.concat([log["news_id"] for log in logs]).unique(maintain_order=True)
    # A few unknown ids may just be articles that the table lacks. Links suggest a wrong column, however few they are.
    if len(log_ids) >= _TOO_MANY_FOR_CHANCE or log_ids.str.contains(ADDRESS).any():
        raise InputError(
            f"No article of the log ({_examples(log_ids)}) is in the news table ({_examples(news_ids)}).\n"
            "Name the columns that match with --column news_id=THEIRS, or the articles' links with --column url=THEIRS."
        )


def _examples(ids: pl.Series) -> str:
    first_ids = ids.head(_IDS_IN_MESSAGE + 1).to_list()  # one more, so that the list ends in "..."
    return listed(first_ids, most=_IDS_IN_MESSAGE)
