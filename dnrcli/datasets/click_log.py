"""Writes the dataset of a click log, whose training examples are clicks and not shown lists.

A click becomes an impression if its reader had read something before, had not read this article, and the article was
in the pool of recently clicked articles. Only clicks of earlier seconds decide that.
Pools and histories are derived from the clicks, and are never stored.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.context import context_as_columns, context_columns, with_context
from dnrcli.core.dataset import LATER
from dnrcli.core.events import Clicks, Origin
from dnrcli.core.histories import group
from dnrcli.core.ids import Ids, numbers_of
from dnrcli.core.reading import ReadingRecord
from dnrcli.datasets.domains import followers
from dnrcli.datasets.impression_tables import list_ids_of
from dnrcli.datasets.splits import SPLIT, SplitRule
from dnrcli.datasets.threads import run_in_threads
from dnrcli.datasets.writer import Written
from dnrcli.errors import InputError

SOURCE = "clicks"  # the value of the column `source` for every impression
_ROWS_AT_ONCE = 2**19
_REPETITIVE_COLUMNS = ("source", "split", "news_id")  # Parquet stores these with a dictionary

# A click's status: what becomes of it.
_IMPRESSION = 0
_DUPLICATE = 1  # the same reader, article and second as another row. It is dropped.
_ANONYMOUS = 2
_FIRST = 3  # the reader had no history yet
_READ_BEFORE = 4
_OUTSIDE_POOL = 5
_OUTSIDE_DOMAIN = 6
_AFTER_TEST = 7
_WHY_NO_IMPRESSION = {
    _ANONYMOUS: "anonymous",
    _FIRST: "a reader's first",
    _READ_BEFORE: "read before",
    _OUTSIDE_POOL: "outside the pool",
    _OUTSIDE_DOMAIN: "outside the domain",
    _AFTER_TEST: "after the test days",
}


def numbered_clicks(parts: list[pl.DataFrame], catalogue: Catalogue) -> Clicks:
    """The clicks as numbers, in time order. The result does not depend on the order of the rows.

    `parts` are tables of clicks. This sets the catalogue's readers, and adds the articles that the catalogue lacks.
    It also empties `parts`, to free their text, which takes most of a large build's memory.
    A part may have columns of context, and `list`: the number of the shown list in which each click was made.
    """
    table = pl.concat(parts, how="diagonal")
    parts.clear()
    optional_columns = context_columns(table.columns)
    if "list" in table.columns:
        optional_columns.insert(0, "list")
    user_ids = table["user_id"].drop_nulls().unique().sort()
    news_ids = table["news_id"].drop_nulls().unique().sort()
    table = table.select(
        "time",
        *optional_columns,
        user=numbers_of(table["user_id"], user_ids),
        news_place=numbers_of(table["news_id"], news_ids),  # a place in `news_ids`
    )
    table = _sorted(table, keys=["time", "user", "news_place"], tie_breakers=optional_columns)
    catalogue.readers = Ids(user_ids)
    # Articles without a news row are numbered in the order of their first clicks.
    places = table["news_place"].unique(maintain_order=True)
    number_of_place = np.zeros(len(news_ids), np.int32)  # the catalogue's number for each entry of `news_ids`
    number_of_place[places] = catalogue.numbers(news_ids.gather(places))
    time = clock.seconds(table["time"])
    clicks = Clicks(
        user=table["user"].to_numpy(writable=True),
        news=number_of_place[table["news_place"].to_numpy()],
        time=time,
        known=time,  # when each click became known; here that is when it happened
        origin=np.full(len(time), Origin.LABEL, np.int8),  # LABEL marks a click that can be a training example
    )
    if "list" in table.columns:
        # A click "answers" the shown list in which it was made. The field has that list's id, or 0 if there is none.
        clicks = replace(clicks, answers=list_ids_of(table))
    return with_context(clicks, table, catalogue.numbers)


def _sorted(table: pl.DataFrame, keys: list[str], tie_breakers: list[str]) -> pl.DataFrame:
    """Sort the table in place, one column at a time, which takes much less memory than `sort`.

    Rows with equal `keys` repeat one click, and `write_click_log` will keep only the first of them. So nulls in the
    `tie_breakers` are sorted last, and the row that is kept is one that has those values.
    """
    order = table.select(pl.arg_sort_by(*keys, *tie_breakers, nulls_last=True)).to_series()
    for place in range(table.width):
        table.replace_column(place, table.to_series(place).gather(order))
    return table


def write_click_log(
    folder: Path, clicks: Clicks, catalogue: Catalogue, pool_seconds: int, domain_share: float, rule: SplitRule
) -> Written:
    """Write the tables `clicks` and `impressions`.

    A domain is a set of categories. If there is one, a click is an impression only if more than `domain_share` of its
    reader's history is in the domain.
    """
    if len(clicks) and not len(catalogue.readers):
        raise InputError(
            "No click has a reader: their ids are all blank. Name another column with --column user_id=THEIRS."
        )
    status = _statuses(clicks, catalogue, pool_seconds)
    duplicate_count = int((status == _DUPLICATE).sum())
    if duplicate_count:
        clicks = clicks.take(status != _DUPLICATE)
        status = status[status != _DUPLICATE]

    rows = np.flatnonzero(status == _IMPRESSION)  # the rows of `clicks` that are impressions so far
    # These times decide where the splits begin. They are taken before the domain removes any impression, so that all
    # domains are tested on the same days.
    source_times = clicks.time[rows]
    if catalogue.domain.name:
        record = ReadingRecord.of(clicks, len(catalogue.readers))
        histories = record.histories(clicks.user[rows]).before(source_times)  # one for each of `rows`
        is_follower = followers(histories, catalogue.inside, domain_share)  # `inside` flags the domain's articles
        outside_rows = rows[~is_follower]
        status[outside_rows] = _OUTSIDE_DOMAIN
        rows = rows[is_follower]
    split = pl.Series("split", [], SPLIT)
    if len(rows):
        all_labelled = np.ones(len(rows), bool)  # every impression here has a known click
        split = rule.split(clicks.time[rows], labelled=all_labelled, source_times=source_times)
        is_after_test = (split == LATER).to_numpy()
        late_rows = rows[is_after_test]
        status[late_rows] = _AFTER_TEST
        rows = rows[~is_after_test]
        split = split.filter(~is_after_test)
    _write_tables(folder, clicks, rows, split, catalogue)

    counts = Counter({"repeated click rows": duplicate_count})
    for reason_status, reason in _WHY_NO_IMPRESSION.items():
        count = int(np.count_nonzero(status == reason_status))
        if count:
            counts[f"clicks without an impression: {reason}"] = count
    counts["clicks"] = len(clicks)
    counts["news"] = int(np.count_nonzero(np.bincount(clicks.news)))  # the distinct articles that were clicked
    return Written(
        source_sizes={SOURCE: len(source_times)},
        counts=counts,
        histories_from="clicks",
        bounds=rule.bounds(source_times),
    )


def _write_tables(
    folder: Path, clicks: Clicks, impression_rows: np.ndarray, split: pl.Series, catalogue: Catalogue
) -> None:
    """`impression_rows` are the rows of `clicks` that are impressions, and `split` has the split of each."""
    impression_ids = np.zeros(len(clicks), np.int64)  # 0 for a click that is not an impression
    impression_ids[impression_rows] = np.arange(1, len(impression_rows) + 1)

    def part_of_clicks(rows: slice) -> pl.DataFrame:
        columns = {
            "user_id": catalogue.readers.names_of(clicks.user[rows]),
            "news_id": catalogue.articles.names_of(clicks.news[rows]),
            "time": clock.datetimes(clicks.time[rows]),
            "impression_id": pl.Series(impression_ids[rows]).replace(0, None),
            "user_num": clicks.user[rows],
            "news_num": clicks.news[rows],
        }
        if clicks.answers is not None:  # the id of each click's shown list, or 0
            columns["answers"] = pl.Series(clicks.answers[rows]).replace(0, None)
        return pl.DataFrame(columns | context_as_columns(clicks.take(rows), catalogue.articles))

    def part_of_impressions(part: slice) -> pl.DataFrame:
        rows = impression_rows[part]
        return pl.DataFrame({"impression_id": impression_ids[rows]}).with_columns(
            source=pl.lit(SOURCE),
            source_id=pl.Series(rows + 1).cast(pl.String),  # the click's row in `clicks`, counted from 1
            user_id=catalogue.readers.names_of(clicks.user[rows]),
            time=clock.datetimes(clicks.time[rows]),
            split=split[part],
            user_num=clicks.user[rows],
        )

    jobs = [
        (folder / "clicks.parquet", len(clicks), part_of_clicks),
        (folder / "impressions.parquet", len(impression_rows), part_of_impressions),
    ]
    run_in_threads(_write_in_parts, jobs, workers=2)


def _write_in_parts(path: Path, row_count: int, make_part: Callable[[slice], pl.DataFrame]) -> None:
    """Write a table without ever holding all of it. Ids as text take many times the memory of their numbers."""
    schema = make_part(slice(0, 0)).to_arrow().schema
    repetitive = [name for name in _REPETITIVE_COLUMNS if name in schema.names] + context_columns(schema.names)
    with (
        path.open("wb") as stream,
        pq.ParquetWriter(
            stream, schema, compression="lz4", use_dictionary=repetitive, write_statistics=["time"]
        ) as file,
    ):
        for start in range(0, row_count, _ROWS_AT_ONCE):
            file.write_table(make_part(slice(start, start + _ROWS_AT_ONCE)).to_arrow())


def _statuses(clicks: Clicks, catalogue: Catalogue, pool_seconds: int) -> np.ndarray:
    """Each click's status, before the domain and the splits are applied."""
    status = _statuses_by_pool(clicks.user, clicks.news, clicks.time, len(catalogue), pool_seconds)
    order, offsets = group(clicks.user, len(catalogue.readers))
    _mark_first_and_repeated(status, clicks.news, clicks.time, order, offsets, len(catalogue))
    return status


@compiled
def _statuses_by_pool(
    user: np.ndarray, news: np.ndarray, time: np.ndarray, article_count: int, pool_seconds: int
) -> np.ndarray:
    """_ANONYMOUS, _IMPRESSION or _OUTSIDE_POOL for each click."""
    status = np.empty(len(user), np.int8)
    # The last two different seconds in which each article was clicked. Once the current click is recorded,
    # `latest_second` is its own second, and `previous_second` is that of the last strictly earlier click.
    latest_second = np.full(article_count, clock.NEVER)
    previous_second = np.full(article_count, clock.NEVER)
    for row, article in enumerate(news):
        if time[row] > latest_second[article]:
            previous_second[article] = latest_second[article]
            latest_second[article] = time[row]
        if user[row] < 0:
            status[row] = _ANONYMOUS
        elif time[row] - previous_second[article] <= pool_seconds:
            status[row] = _IMPRESSION
        else:
            status[row] = _OUTSIDE_POOL
    return status


@compiled
def _mark_first_and_repeated(
    status: np.ndarray, news: np.ndarray, time: np.ndarray, order: np.ndarray, offsets: np.ndarray, article_count: int
) -> None:
    """Set _FIRST, _READ_BEFORE and _DUPLICATE in `status`. `order` and `offsets` group the clicks by reader."""
    # For each article, the reader and the time of the click on it that the loops visited last.
    # The loops finish one reader before the next, so `last_reader[article] == reader` means a repeated click.
    last_reader = np.full(article_count, -1)
    last_time = np.full(article_count, clock.NEVER)
    for reader in range(len(offsets) - 1):
        rows = order[offsets[reader] : offsets[reader + 1]]
        for row in rows:
            article = news[row]
            if last_reader[article] == reader:
                status[row] = _DUPLICATE if last_time[article] == time[row] else _READ_BEFORE
            elif time[row] == time[rows[0]]:  # in the reader's first second
                status[row] = _FIRST
            last_reader[article] = reader
            last_time[article] = time[row]
