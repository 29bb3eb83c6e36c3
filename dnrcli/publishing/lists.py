"""The top articles for every reader, or for every article, after the newest clicks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import time as now

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import Clicks
from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.past import Past
from dnrcli.core.replay import Protocol
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.gather import gather
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.reading import read_table
from dnrcli.datasets.tables.times import parse_time
from dnrcli.errors import InputError, UsageError
from dnrcli.reports.table import FORMULA_START
from dnrcli.site import window
from dnrcli.site.site import Listing, Site, click_keys
from dnrcli.store.files import replacing_own
from dnrcli.workflows.train import TrainedModel, load_model

_SCORES_AT_ONCE = 2**20
_ROWS_AT_ONCE = 500_000
_ENDINGS = (".parquet", ".csv", ".jsonl", ".ndjson")
_NOT_ELIGIBLE = ("0", "false", "no", "n", "f")


def lists(
    model: Path,
    output: Path,
    top: int = 10,
    clicks: Sequence[Path] = (),
    news: Sequence[Path] = (),
    eligible: Path | None = None,
    at: str | None = None,
    related: bool = False,
    *,
    refresh: str | None = None,
    reasons: bool = False,
    columns: Sequence[str] = (),
    click_when: Sequence[str] = (),
    device: str = "auto",
) -> Path:
    """The format goes by the ending of `output`. The list for unknown readers has no `user_id`."""
    if output.suffix.lower() not in _ENDINGS:
        raise UsageError(f"{output} must end in .parquet, .csv or .jsonl.")
    trained, protocol = load_model(model, device), Protocol.parse("replay", refresh, pooled=True)
    with replacing_own(output) as draft:
        time = None if at is None else parse_time(at, "--at")
        site, time = open_site(
            trained, trained.dataset(), protocol, time, [*clicks, *news], ColumnRules.parse(columns, click_when)
        )
        if eligible:
            site.set_eligible(
                np.arange(len(site.catalogue)),
                site.catalogue.articles.names.is_in(_eligible_ids(eligible).implode()).to_numpy(),
            )
        pool = site.candidates(time)
        if not len(pool):
            raise InputError(
                f"No eligible article was clicked or added in the {clock.written_age(site.pool.seconds)} before "
                f"{clock.written(time)}."
            )
        progress.note(f"Lists as of {clock.written(time)} UTC, from {len(pool):,} articles.")
        _write(
            draft,
            output.suffix.lower(),
            _related(site, time, pool, top) if related else _personal(site, time, pool, top, reasons),
        )
    return output


def open_site(
    model: TrainedModel,
    dataset: Dataset,
    protocol: Protocol,
    time: int | None = None,
    sources: Sequence[Path] = (),
    rules: ColumnRules | None = None,
) -> tuple[Site, int]:
    """The site after the dataset's events and the sources' that are before `time`; and that, by default their end."""
    past, articles = dataset.everything(), None
    if sources:
        found = gather(sources, Path(), rules or ColumnRules(), may_be_empty=True)
        if found.behaviors or found.folders:
            raise InputError("New clicks must be a table with user_id, news_id and time.")
        articles = found.articles() if found.news and not found.titles_from_logs else None
        if articles is not None:
            past.catalogue.add(articles)
        past = _with_clicks(past, found.logs)
    if time is None:  # an article that is newer than the last click is out by now, unless its time is still to come
        published = np.zeros(0, np.int64) if articles is None else clock.seconds(articles["time"])
        time = 1 + int(published[published <= now()].max(initial=window.last_time(past.events)))
    past = past.before(time)
    site = Site.after(
        model.recommender,
        protocol,
        window.since(past, window.window_start(window.days_of(past.events), window.KEEP_DAYS)),
    )
    if articles is not None:
        out = articles.filter(clock.seconds(articles["time"]) <= time)
        site.add_articles(out, np.full(out.height, time - 1))
    return site, time


def _with_clicks(past: Past, logs: Sequence[pl.DataFrame]) -> Past:
    """Clicks that are known already, or are given twice, count once.

    Anonymous ones count as often as one file has them.
    """
    catalogue, old = past.catalogue, past.events.clicks
    for log in logs:
        log = (log.filter("clicked") if "clicked" in log.columns else log).sort("time", "user_id", "news_id")
        new = Clicks.of(
            catalogue.readers.add(log["user_id"]), catalogue.numbers(log["news_id"]), clock.seconds(log["time"])
        )
        recent = old.take(old.time >= new.time.min(initial=clock.FOREVER))
        known, keys = np.sort(click_keys(recent)), click_keys(new)
        earlier = (
            pl.DataFrame({"key": keys}).select(pl.row_index().rank("ordinal").over("key") - 1).to_series().to_numpy()
        )
        times_known = known.searchsorted(keys, "right") - known.searchsorted(keys)
        new = new.take(np.where(new.user == UNKNOWN, earlier >= times_known, earlier + times_known == 0))
        joined = Clicks(*(np.concatenate(pair) for pair in zip(vars(old).values(), vars(new).values(), strict=True)))
        old = joined.take(joined.known.argsort(kind="stable"))
    return replace(past, events=replace(past.events, clicks=old))


def _eligible_ids(path: Path) -> pl.Series:
    """A table's articles, without those that its column `eligible` denies."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    table = read_table(InputFile.on_disk(path))
    table.require("news_id")
    ids = table.ids("news_id")
    return (
        ids.filter(~table.ids("eligible", filled=False).str.to_lowercase().is_in(_NOT_ELIGIBLE))
        if table.has("eligible")
        else ids
    )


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


def _in_batches(
    what: str, numbers: np.ndarray, pool: np.ndarray, rows: Callable[[np.ndarray], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    size = max(1, _SCORES_AT_ONCE // len(pool))
    with progress.task(f"Lists for {len(numbers):,} {what}", len(numbers)) as advance:
        for start in range(0, len(numbers), size):
            yield rows(numbers[start : start + size])
            advance(size)


def _personal(site: Site, time: int, pool: np.ndarray, top: int, reasons: bool) -> Iterator[pl.DataFrame]:
    def rows(users: np.ndarray) -> pl.DataFrame:
        listing = site.recommend(site.requests(users, time), pool, top, reasons)
        return _rows(site, "user_id", site.catalogue.readers.names_of(users), listing)

    read, named = site.record.everyone(), np.zeros(len(site.catalogue), bool)
    named[pool] = True
    Histories.of(read).mark(named, site.session.history)
    site.session.expect(np.flatnonzero(named))
    yield rows(np.array([UNKNOWN]))
    yield from _in_batches("readers", np.flatnonzero(read.lengths).astype(np.int32), pool, rows)


def _related(site: Site, time: int, pool: np.ndarray, top: int) -> Iterator[pl.DataFrame]:
    def rows(articles: np.ndarray) -> pl.DataFrame:
        return _rows(
            site, "related_to", site.catalogue.articles.names_of(articles), site.related(articles, time, pool, top)
        )

    everything = np.arange(len(site.catalogue), dtype=np.int32)
    site.session.expect(everything)
    return _in_batches("articles", everything, pool, rows)


def _joined(parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting: list[pl.DataFrame] = []
    rows = 0
    for part in parts:
        waiting.append(part)
        rows += part.height
        if rows >= _ROWS_AT_ONCE:
            yield pl.concat(waiting, rechunk=True)
            waiting, rows = [], 0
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
                as_text = pl.col(pl.String).str.replace(FORMULA_START, "'$0")
                part.with_columns(as_text).write_csv(file, include_header=number == 0)
            else:
                part.write_ndjson(file)
