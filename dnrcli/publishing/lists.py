"""The top articles for every reader, or for every article, after the newest clicks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dnrcli import progress
from dnrcli.core import ages, clock
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.replay import Protocol
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.times import parse_time
from dnrcli.errors import InputError, UsageError
from dnrcli.reports.table import FORMULA_START
from dnrcli.site.lists import (
    SCORES_AT_ONCE,
    Listing,
    candidates,
    encode_ahead,
    in_batches,
    may_be_shown,
    recommend,
    related,
    requests_of,
)
from dnrcli.site.site import Site, SiteConfig
from dnrcli.site.window import KEEP_DAYS
from dnrcli.store.files import replacing_own
from dnrcli.workflows.site_at import Updates, site_at
from dnrcli.workflows.train import load_model

_ROWS_AT_ONCE = 500_000
_ENDINGS = (".parquet", ".csv", ".jsonl", ".ndjson")
_PLAIN_TOKEN = r"^[+\-][\w.\-]*$"  # such as -17 or -Nx3_a. Without a bracket, a bar or a colon it can do no harm.


def lists(
    model: Path,
    output: Path,
    top: int = 10,
    clicks: Sequence[Path] = (),
    news: Sequence[Path] = (),
    eligible: Path | None = None,
    at: str | None = None,
    for_articles: bool = False,
    *,
    refresh: str | None = None,
    reasons: bool = False,
    columns: Sequence[str] = (),
    click_when: Sequence[str] = (),
    device: str = "auto",
    keep_days: int = KEEP_DAYS,
) -> Path:
    """The format goes by the ending of `output`. The list for unknown readers has no `user_id`."""
    if output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{output} must end in .parquet, .csv or .jsonl.")
    trained = load_model(model, device)
    config = SiteConfig(trained.recommender, Protocol.parse("replay", refresh, pooled=True), keep_days)
    updates = Updates([*clicks, *news], eligible, ColumnRules.parse(columns, click_when))
    with replacing_own(output) as draft:
        site, now = site_at(trained.dataset(), config, None if at is None else parse_time(at, "--at"), updates)
        pool = candidates(site, now)
        if not len(pool):
            raise InputError(
                f"No eligible article was clicked or added in the {ages.written_age(site.pool.seconds)} before "
                f"{clock.written(now)}."
            )
        progress.note(f"Lists as of {clock.written(now)} UTC, from {len(pool):,} articles.")
        if len(site.waiting):
            progress.note(f"{len(site.waiting):,} clicks are on ids without a news row, which are not listed.")
        parts = _related(site, now, pool, top) if for_articles else _personal(site, now, pool, top, reasons)
        _write(draft, output.suffix.lower(), parts)
    return output


def _rows(site: Site, name: str, owners: pl.Series, listing: Listing) -> pl.DataFrame:
    articles = listing.articles
    columns = {name: owners.gather(articles.rows()), "rank": articles.places() + 1}
    columns |= {
        "news_id": site.catalogue.articles.names.gather(articles.values),
        "score": listing.scores.astype(np.float64),
    }
    return pl.DataFrame(
        columns | ({} if listing.reasons is None else {"reason": pl.Series(listing.reasons, dtype=pl.String)})
    )


def _personal(site: Site, now: int, pool: np.ndarray, top: int, reasons: bool) -> Iterator[pl.DataFrame]:
    """A reader with several ids has the same list under each."""

    def rows(users: np.ndarray, ids: pl.Series) -> pl.DataFrame:
        return _rows(site, "user_id", ids, recommend(site, requests_of(site, users, now), pool, top, reasons=reasons))

    readers = np.flatnonzero(site.has_events).astype(np.int32)
    encode_ahead(site, now, readers)
    yield rows(np.array([UNKNOWN], np.int32), pl.Series([None], dtype=pl.String))
    with progress.task(f"Lists for {len(readers):,} readers", len(readers)) as advance:
        for users in in_batches(site, readers, pool):
            yield rows(users, site.catalogue.readers.names_of(users))
            advance(len(users))
    for user_id in site.merged:
        if (reader := site.reader(user_id)) != UNKNOWN:
            yield rows(np.array([reader], np.int32), pl.Series([user_id]))


def _related(site: Site, now: int, pool: np.ndarray, top: int) -> Iterator[pl.DataFrame]:
    everything = np.arange(len(site.catalogue), dtype=np.int32)
    shown = everything[may_be_shown(site, everything, now)]
    site.sessions["model"].expect(shown)
    size = max(1, SCORES_AT_ONCE // len(pool))
    with progress.task(f"Lists for {len(shown):,} articles", len(shown)) as advance:
        for start in range(0, len(shown), size):
            articles = shown[start : start + size]
            ids = site.catalogue.articles.names_of(articles)
            yield _rows(site, "related_to", ids, related(site, articles, now, pool, top))
            advance(len(articles))


def _joined(parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting: list[pl.DataFrame] = []
    rows = 0
    for part in parts:
        waiting.append(part)
        rows += part.height
        if rows >= _ROWS_AT_ONCE:
            yield pl.concat(waiting, rechunk=True)
            waiting = []
            rows = 0
    if waiting:
        yield pl.concat(waiting, rechunk=True)


def _write(path: Path, ending: str, parts: Iterator[pl.DataFrame]) -> None:
    with path.open("wb") as file, ExitStack() as stack:
        writer = None
        for number, part in enumerate(_joined(parts)):
            if ending == ".parquet":
                table = part.to_arrow()
                writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
                writer.write_table(table)
            elif ending == ".csv":
                text = pl.col(pl.String)
                escaped = text.str.replace(FORMULA_START, "'$0")
                as_text = pl.when(text.str.contains(_PLAIN_TOKEN)).then(text).otherwise(escaped)
                part.with_columns(as_text).write_csv(file, include_header=number == 0)
            else:
                part.write_ndjson(file)
