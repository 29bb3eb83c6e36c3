"""A log that has only clicks. Each click of a returning reader on an unread article of the pool is an impression.

Only strictly earlier clicks shape an impression. Pools and histories are derived from the clicks, never stored.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.dataset import LATER
from dnrcli.core.events import Clicks
from dnrcli.core.histories import group
from dnrcli.core.ids import Ids, numbers_of
from dnrcli.core.reading import ReadingRecord
from dnrcli.datasets.domains import followers
from dnrcli.datasets.splits import SPLIT, SplitRule
from dnrcli.datasets.threads import in_threads
from dnrcli.datasets.writer import Written
from dnrcli.errors import InputError

SOURCE = "clicks"
_ROWS_AT_ONCE = 2**19
_IMPRESSION, _REPEATED, _ANONYMOUS, _FIRST, _READ_BEFORE, _OUTSIDE_POOL, _OUTSIDE_DOMAIN, _LATER = range(8)
_WITHOUT = {
    _ANONYMOUS: "anonymous",
    _FIRST: "a reader's first",
    _READ_BEFORE: "read before",
    _OUTSIDE_POOL: "outside the pool",
    _OUTSIDE_DOMAIN: "outside the domain",
    _LATER: "after the test days",
}


def numbered_clicks(parts: list[pl.DataFrame], catalogue: Catalogue) -> Clicks:
    """In time order, whatever the order of the rows. It empties `parts`, and gives the catalogue its readers."""
    table = pl.concat(part.select("user_id", "news_id", "time") for part in parts)
    parts.clear()
    names = {name: table[name].drop_nulls().unique().sort() for name in ("user_id", "news_id")}
    table = table.with_columns(pl.Series(name, numbers_of(table[name], known)) for name, known in names.items())
    table = table.sort("time", "user_id", "news_id")
    catalogue.readers = Ids(names["user_id"])
    by_first_click = table["news_id"].unique(maintain_order=True)
    numbers = np.zeros(len(names["news_id"]), np.int32)
    numbers[by_first_click] = catalogue.numbers(names["news_id"].gather(by_first_click))
    time = clock.seconds(table["time"])
    news = numbers[table["news_id"].to_numpy()]
    return Clicks(table["user_id"].to_numpy(writable=True), news, time, time, np.zeros(len(time), np.int8))


def write_click_log(
    folder: Path, clicks: Clicks, catalogue: Catalogue, pool_seconds: int, share: float, rule: SplitRule
) -> Written:
    if len(clicks) and not len(catalogue.readers):
        raise InputError(
            "No click has a reader: their ids are all blank. Name another column with --column user_id=THEIRS."
        )
    order, offsets = group(clicks.user, len(catalogue.readers))
    status = _classify(clicks.user, clicks.news, clicks.time, order, offsets, len(catalogue), pool_seconds)
    del order
    counts = Counter({"repeated click rows": int((status == _REPEATED).sum())})
    if counts["repeated click rows"]:
        clicks = clicks.take(status != _REPEATED)
        status = status[status != _REPEATED]
    rows = np.flatnonzero(status == _IMPRESSION)
    source_times = clicks.time[rows]
    if catalogue.domain.name:
        histories = ReadingRecord.of(clicks, len(catalogue.readers)).histories(clicks.user[rows])
        follows = followers(histories.before(source_times), catalogue.inside, share)
        status[rows[~follows]], rows = _OUTSIDE_DOMAIN, rows[follows]
    split = rule.split(clicks.time[rows], np.ones(len(rows), bool), source_times) if len(rows) else None
    if split is not None:
        later = (split == LATER).to_numpy()
        status[rows[later]], rows, split = _LATER, rows[~later], split.filter(~later)
    ids = np.zeros(len(clicks), np.int64)
    ids[rows] = np.arange(1, len(rows) + 1)

    def click_rows(part: slice) -> pl.DataFrame:
        user = clicks.user[part]
        news = clicks.news[part]
        names = {"user_id": catalogue.readers.names_of(user), "news_id": catalogue.articles.names_of(news)}
        made = pl.Series(ids[part]).replace(0, None)
        return pl.DataFrame(
            names
            | {"time": clock.datetimes(clicks.time[part]), "impression_id": made, "user_num": user, "news_num": news}
        )

    def impression_rows(part: slice) -> pl.DataFrame:
        own = rows[part]
        return pl.DataFrame({"impression_id": ids[own]}).with_columns(
            source=pl.lit(SOURCE),
            source_id=pl.Series(own + 1).cast(pl.String),
            user_id=catalogue.readers.names_of(clicks.user[own]),
            time=clock.datetimes(clicks.time[own]),
            split=pl.lit(None, SPLIT) if split is None else split[part],
            user_num=clicks.user[own],
        )

    jobs = [
        (folder / "clicks.parquet", len(clicks), click_rows),
        (folder / "impressions.parquet", len(rows), impression_rows),
    ]
    list(in_threads(_write_in_parts, jobs, workers=2))
    kinds = np.bincount(status, minlength=_LATER + 1).tolist()
    counts.update(
        {f"clicks without an impression: {why}": kinds[kind] for kind, why in _WITHOUT.items() if kinds[kind]}
    )
    counts.update(clicks=len(clicks), news=int(np.count_nonzero(np.bincount(clicks.news))))
    return Written({SOURCE: len(source_times)}, counts, histories="clicks", bounds=rule.bounds(source_times))


def _write_in_parts(path: Path, count: int, part: Callable[[slice], pl.DataFrame]) -> None:
    """Ids as text take many times the memory of their numbers, so only a part is spelt out at a time."""
    schema = part(slice(0, 0)).to_arrow().schema
    few = [name for name in ("source", "split", "news_id") if name in schema.names]
    options = {"compression": "lz4", "use_dictionary": few, "write_statistics": ["time"]}
    with path.open("wb") as stream, pq.ParquetWriter(stream, schema, **options) as file:
        for start in range(0, count, _ROWS_AT_ONCE):
            file.write_table(part(slice(start, start + _ROWS_AT_ONCE)).to_arrow())


@compiled
def _classify(
    user: np.ndarray,
    news: np.ndarray,
    time: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    articles: int,
    pool_seconds: int,
) -> np.ndarray:
    """What becomes of each click. `order` and `offsets` group the clicks by reader."""
    status = np.empty(len(user), np.int8)
    latest = np.full(articles, clock.NEVER)
    before_latest = np.full(articles, clock.NEVER)
    for row, article in enumerate(news):
        if time[row] > latest[article]:
            before_latest[article], latest[article] = latest[article], time[row]
        pooled = time[row] - before_latest[article] <= pool_seconds
        status[row] = _ANONYMOUS if user[row] < 0 else _IMPRESSION if pooled else _OUTSIDE_POOL
    read_by = np.full(articles, -1)
    for reader in range(len(offsets) - 1):
        for row in order[offsets[reader] : offsets[reader + 1]]:
            article = news[row]
            if read_by[article] == reader:
                status[row] = _REPEATED if latest[article] == time[row] else _READ_BEFORE
            elif time[row] == time[order[offsets[reader]]]:
                status[row] = _FIRST
            read_by[article], latest[article] = reader, time[row]
    return status
