"""All that a site is built from: a news table, exports, and copies of services' logs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli.core.catalogue import Domain
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import Clicks
from dnrcli.core.ids import to_lists, to_ragged
from dnrcli.core.ragged import Ragged
from dnrcli.site.events import Erase
from dnrcli.site.exports import journal_of_dataset
from dnrcli.site.intake import take_in
from dnrcli.site.journal import NO_LISTS, Journal, ShownLists, erased_until
from dnrcli.site.log_reader import LogReader
from dnrcli.site.logs.base import READ_AT_ONCE, EventLog, Stored, reader_of
from dnrcli.site.overlap import Overlap
from dnrcli.site.records import ERASURE_START, Logged, events_in, parsed
from dnrcli.site.site import Site, SiteConfig, SiteKind, new_site

_KIND_FILE = "site.json"
LOG_COPY = pl.Schema({"log": pl.String(), "reader": pl.String(), "time": pl.Int64(), "record": pl.String()})


@dataclass(frozen=True)
class SiteSources:
    kind: SiteKind
    news: pl.DataFrame  # with a column `eligible` if the table had one
    exports: Journal  # with the events' own times, stray ones too
    logs: pl.DataFrame  # LOG_COPY: each log's identity, and its entries in order

    @classmethod
    def of(cls, dataset: Dataset) -> "SiteSources":
        """A dataset stores its sources only where its other tables do not say all."""
        if _KIND_FILE in dataset.artifact.manifest["files"]:
            return cls.load(dataset.path)
        kind = SiteKind(
            pool_seconds=dataset.pool_seconds,
            has_news_table=dataset.has_news_table,
            click_log=dataset.pooled,
            given_histories=dataset.histories != "clicks",
            domain=dataset.domain,
        )
        news = dataset.scan("news").head(dataset.news_rows).collect()
        return cls(kind, news, journal_of_dataset(dataset), LOG_COPY.to_frame())

    def with_exports(self, journal: Journal) -> "SiteSources":
        new = Overlap.of(self.exports).new_events(journal).with_list_ids_after(self.exports.last_list_id)
        return replace(self, exports=self.exports.joined(new))

    def with_log(self, log: EventLog) -> "SiteSources":
        """With a copy of the log as it is now, in place of any earlier copy."""
        identity = log.identity()
        copy = pl.concat([LOG_COPY.to_frame(), *(_copy_of(identity, batch) for batch in log.batches())])
        others = self.except_log(identity).without(erasures_in(copy))
        return replace(others, logs=pl.concat([others.logs, _without(copy, erasures_in(others.logs))]))

    def except_log(self, identity: str) -> "SiteSources":
        return replace(self, logs=self.logs.filter(pl.col("log") != identity))

    def without(self, erasures: Sequence[Erase]) -> "SiteSources":
        return replace(self, exports=self.exports.without(erasures), logs=_without(self.logs, erasures))

    def each_log(self) -> list[Iterator[Logged]]:
        return [events_of(copy["record"]) for copy in self.logs.partition_by("log", maintain_order=True)]

    def journal(self) -> Journal:
        journal = self.exports.with_strays_clamped()
        for events in self.each_log():
            journal = journal.joined(self._reader(journal).read(events))
        return journal

    def journal_with(self, live: Iterable[Logged]) -> tuple[Journal, LogReader]:
        """With the events of a log that goes on, and the reader for its later ones."""
        journal = self.journal()
        reader = self._reader(journal)
        return journal.joined(reader.read(live)), reader

    def _reader(self, earlier: Journal) -> LogReader:
        return LogReader(Overlap.of(self.exports), earlier.last_list_id)

    def site(self, config: SiteConfig, journal: Journal) -> Site:
        site = new_site(config, self.kind, self.news, journal.days())
        take_in(site, journal)
        return site

    def save(self, folder: Path) -> None:
        exports = self.exports
        tables = {
            "news": self.news,
            "articles": pl.DataFrame({"news_id": exports.articles}, {"news_id": pl.String}),
            "readers": pl.DataFrame({"user_id": exports.readers}, {"user_id": pl.String}),
            "clicks": _as_table(exports.clicks),
            "lists": _as_table(exports.lists),
            "logs": self.logs,
        }
        for name, table in tables.items():
            with (folder / f"site-{name}.parquet").open("wb") as file:
                table.write_parquet(file, compression="lz4")
        (folder / _KIND_FILE).write_text(json.dumps(asdict(self.kind)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "SiteSources":
        def table(name: str) -> pl.DataFrame:
            return pl.read_parquet(folder / f"site-{name}.parquet", glob=False)

        lists = table("lists")
        exports = Journal(
            articles=table("articles").to_series().to_list(),
            readers=table("readers").to_series().to_list(),
            clicks=Clicks(**_columns_of(table("clicks"))),
            lists=ShownLists(**_columns_of(lists)) if lists.height else NO_LISTS,
        )
        return cls(load_kind(folder), table("news"), exports, table("logs"))


def load_kind(folder: Path) -> SiteKind:
    facts = json.loads((folder / _KIND_FILE).read_bytes())
    domain = Domain(facts["domain"]["name"], tuple(facts["domain"]["categories"]))
    return SiteKind(**facts | {"domain": domain})


def _without(logs: pl.DataFrame, erasures: Sequence[Erase]) -> pl.DataFrame:
    if not erasures:
        return logs
    until = pl.col("reader").replace_strict(erased_until(erasures), default=None, return_dtype=pl.Int64)
    return logs.filter((pl.col("time") > until).fill_null(True))


def erasures_in(logs: pl.DataFrame) -> list[Erase]:
    return erasures_among(logs["record"])


def erasures_among(records: pl.Series) -> list[Erase]:
    notices = records.filter(records.str.starts_with(ERASURE_START))
    return [logged.event for logged in events_of(notices) if isinstance(logged.event, Erase)]


def _copy_of(identity: str, batch: Sequence[Stored]) -> pl.DataFrame:
    records = parsed([stored.text for stored in batch])
    rows = [
        (identity, reader_of(record), record.get("time", record.get("clock")), stored.text)
        for stored, record in zip(batch, records, strict=True)
    ]
    return pl.DataFrame(rows, LOG_COPY, orient="row")


def events_of(records: pl.Series) -> Iterator[Logged]:
    for start in range(0, len(records), READ_AT_ONCE):
        yield from events_in(records[start : start + READ_AT_ONCE].to_list())


def _as_table(columns: Clicks | ShownLists) -> pl.DataFrame:
    given = {name: column for name, column in vars(columns).items() if column is not None}
    return pl.DataFrame({name: to_lists(own) if isinstance(own, Ragged) else own for name, own in given.items()})


def _columns_of(table: pl.DataFrame) -> dict[str, Any]:
    return {
        column.name: to_ragged(column) if column.dtype == pl.List else column.to_numpy(writable=True)
        for column in table
    }
