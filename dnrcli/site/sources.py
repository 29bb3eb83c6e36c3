"""All that a site is built from: a news table, exported events, and copies of services' logs.

A *site* is a publisher's articles and readers, with the model's state. A running service writes its events to a *log*.
*Exports* are the events of datasets and of a publisher's tables. A *journal* holds events in order. An *erasure* is an
entry of a log that deletes one reader's events up to its time. A *stray* is an event that is days ahead of all earlier
events, probably because its time is wrong.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import polars as pl

from dnrcli.core.catalogue import Domain
from dnrcli.core.dataset import DOMAIN_SHARE, Dataset
from dnrcli.site.events import Erase
from dnrcli.site.exports import journal_of_dataset
from dnrcli.site.intake import take_in
from dnrcli.site.journal import Journal, erased_until
from dnrcli.site.journal_files import load_journal, save_journal
from dnrcli.site.log_reader import LogReader
from dnrcli.site.logs.base import EventLog, Stored, reader_of
from dnrcli.site.overlap import Overlap
from dnrcli.site.records import Logged, erasures_among, events_of, parse_records
from dnrcli.site.site import Site, SiteConfig, SiteKind, new_site
from dnrcli.site.table_files import read_table, write_table

_KIND_FILE = "site.json"
_NEWS_FILE = "site-news.parquet"
_LOGS_FILE = "site-logs.parquet"

# A copy of a log has a row for each entry. `reader` and `time` let an erasure find its rows without parsing them.
LOG_COPY = pl.Schema(
    {
        "log": pl.String(),  # the log's identity
        "reader": pl.String(),  # the digest of the record's `user_id`, or ""
        "time": pl.Int64(),
        "record": pl.String(),  # JSON
    }
)


@dataclass(frozen=True)
class SiteSources:
    kind: SiteKind
    news: pl.DataFrame  # it has a column `eligible` if the publisher's table had one
    exports: Journal  # the events of datasets and tables, with their times as given, even for strays
    logs: pl.DataFrame  # LOG_COPY: the entries of any number of logs, each log in its own order

    @classmethod
    def of(cls, dataset: Dataset) -> "SiteSources":
        """A dataset that was built with a service's log stores its sources. Otherwise they are made from its tables."""
        if _KIND_FILE in dataset.artifact.manifest["files"]:
            return cls.load(dataset.path)
        kind = SiteKind(
            pool_seconds=dataset.pool_seconds,
            has_news_table=dataset.has_news_table,
            click_log=dataset.is_click_log,
            given_histories=dataset.histories_from != "clicks",
            domain=dataset.domain,
            domain_share=dataset.domain_share,
        )
        # Keep only the publisher's rows, which come first. The rest are blank rows, for ids that only events name.
        news = dataset.scan("news").head(dataset.described_articles).collect()
        return cls(kind, news, exports=journal_of_dataset(dataset), logs=LOG_COPY.to_frame())

    # Adding and removing events

    def with_exports(self, journal: Journal) -> "SiteSources":
        """These sources, with the journal's events added to the exports. Events that are there already are skipped."""
        new_events = Overlap.of(self.exports).new_events(journal)
        new_events = new_events.with_list_ids_after(self.exports.last_list_id)  # keeps list ids unique
        return replace(self, exports=self.exports.joined(new_events))

    def with_log(self, log: EventLog) -> "SiteSources":
        """These sources, with a copy of the log as it is now. It replaces any earlier copy of the same log.

        An erasure in one log holds for all sources. So this log's erasures are applied to the other sources, and
        the other logs' erasures to this one.
        """
        identity = log.identity()
        batches = [_copy_of_batch(identity, batch) for batch in log.batches()]
        whole_copy = pl.concat([LOG_COPY.to_frame(), *batches])  # the empty table is there in case the log is empty
        others = self.except_log(identity).without(erasures_in(whole_copy))
        kept_copy = _without_erased(whole_copy, erasures_in(others.logs))
        return replace(others, logs=pl.concat([others.logs, kept_copy]))

    def except_log(self, identity: str) -> "SiteSources":
        return replace(self, logs=self.logs.filter(pl.col("log") != identity))

    def without(self, erasures: Sequence[Erase]) -> "SiteSources":
        return replace(self, exports=self.exports.without(erasures), logs=_without_erased(self.logs, erasures))

    # Building a site

    def each_log(self) -> list[Iterator[Logged]]:
        """The events of each copied log."""
        copies = self.logs.partition_by("log", maintain_order=True)
        return [events_of(copy["record"]) for copy in copies]

    def journal(self) -> Journal:
        """The events of all sources together."""
        journal = self.exports.with_strays_clamped()  # pulls strays back, so that they cannot move the site's clock
        for events in self.each_log():
            log_reader = self._log_reader_after(journal)
            journal = journal.joined(log_reader.read(events))
        return journal

    def journal_with(self, live_events: Iterable[Logged]) -> tuple[Journal, LogReader]:
        """Join `journal()` with the events of a log that still grows. Also returns the `LogReader` to continue with."""
        journal = self.journal()
        log_reader = self._log_reader_after(journal)
        return journal.joined(log_reader.read(live_events)), log_reader

    def _log_reader_after(self, earlier: Journal) -> LogReader:
        """A `LogReader` for the next log, whose list ids continue after those of `earlier`.

        It skips events that the exports already have. It does not look for events that two logs share.
        A segment is a fact about a reader, such as "region". Only so many segment names are kept, and those of
        `earlier` count towards that limit.
        """
        return LogReader(Overlap.of(self.exports), earlier.last_list_id, earlier.segment_names)

    def site(self, config: SiteConfig, journal: Journal) -> Site:
        """A site that has taken in the whole journal."""
        site = new_site(config, self.kind, self.news, journal.days())
        take_in(site, journal)
        return site

    # Files

    def save(self, folder: Path) -> None:
        write_table(self.news, folder / _NEWS_FILE)
        save_journal(self.exports, folder)
        write_table(self.logs, folder / _LOGS_FILE)
        (folder / _KIND_FILE).write_text(json.dumps(asdict(self.kind)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "SiteSources":
        return cls(
            kind=load_kind(folder),
            news=read_table(folder / _NEWS_FILE),
            exports=load_journal(folder),
            logs=read_table(folder / _LOGS_FILE),
        )


def load_kind(folder: Path) -> SiteKind:
    stored = json.loads((folder / _KIND_FILE).read_bytes())
    return SiteKind(
        pool_seconds=stored["pool_seconds"],
        has_news_table=stored["has_news_table"],
        click_log=stored["click_log"],
        given_histories=stored["given_histories"],
        domain=Domain(stored["domain"]["name"], tuple(stored["domain"]["categories"])),
        domain_share=stored.get("domain_share", DOMAIN_SHARE),
    )


def erasures_in(logs: pl.DataFrame) -> list[Erase]:
    """`logs` has the columns of LOG_COPY."""
    return erasures_among(logs["record"])


def _without_erased(logs: pl.DataFrame, erasures: Sequence[Erase]) -> pl.DataFrame:
    if not erasures:
        return logs
    until_by_digest = erased_until(erasures)  # for the digest of each erased id, the time of its last erasure
    erasure_time = pl.col("reader").replace_strict(until_by_digest, default=None, return_dtype=pl.Int64)
    is_erased = (pl.col("time") <= erasure_time).fill_null(False)  # null if the reader was never erased
    return logs.filter(~is_erased)


def _copy_of_batch(identity: str, batch: Sequence[Stored]) -> pl.DataFrame:
    texts = [stored.text for stored in batch]
    records = parse_records(texts)
    # Some events, such as a merge, have no time of their own. They get `clock`: the site's time when they were logged.
    times = [record.get("time", record.get("clock")) for record in records]
    columns = {
        "log": [identity] * len(batch),
        "reader": [reader_of(record) for record in records],
        "time": times,
        "record": texts,
    }
    return pl.DataFrame(columns, LOG_COPY)
