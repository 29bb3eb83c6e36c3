"""Keeps a site in step with the log: from its starting events or a snapshot, and then entry by entry."""

import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import time as wall_clock
from typing import Any

import polars as pl

from dnrcli import progress
from dnrcli.core.addresses import Addresses
from dnrcli.core.clock import NEVER
from dnrcli.core.news import NEWS
from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError
from dnrcli.publishing.state import StateFolder
from dnrcli.site.events import Article, Click, Erase, Event, Shown, digest
from dnrcli.site.intake import take_in
from dnrcli.site.journal import Journal
from dnrcli.site.log_reader import LogReader
from dnrcli.site.logs.base import START, EventLog
from dnrcli.site.overlap import Overlap
from dnrcli.site.records import Logged, events_in
from dnrcli.site.site import Site, SiteConfig, new_site
from dnrcli.site.snapshot import load_arrays, load_site, save_arrays, save_site
from dnrcli.site.sources import SiteSources, erasures_among, events_of, load_kind
from dnrcli.store import artifacts
from dnrcli.store.cache import key_of
from dnrcli.workflows.provenance import code_digest
from dnrcli.workflows.train import load_model

READER_FILE = "log-reader.json"


@dataclass(frozen=True)
class Setup:
    """What a service's site is built from, beside its log."""

    state: StateFolder
    model_name: str
    config: SiteConfig
    key: str  # stands for all of these: a snapshot with another key is of no use

    @classmethod
    def of(cls, state: StateFolder, protocol: Protocol, keep_days: int, device: str) -> "Setup":
        model = load_model(state.model, device)
        dataset = artifacts.read(state.start).manifest["dataset"]
        key = key_of(model.artifact.manifest, dataset, load_kind(state.start), protocol, keep_days, code_digest())
        return cls(state, model.name, SiteConfig(model.recommender, protocol, keep_days), key)


class Follower:
    def __init__(
        self, setup: Setup, site: Site, log_reader: LogReader, identity: str, position: str, size: int
    ) -> None:
        self.setup = setup
        self.site = site
        self.log_reader = log_reader
        self.identity = identity  # of the log
        self.position = position
        self.size = size  # how many events a rebuild reads
        self.differs_from_log = False  # whether a rebuild would give another state, as after an erasure
        self.checked_position: str | None = None  # the last one that was gone from the log, and was looked into
        self._erased_until: dict[str, int] = {}  # by the digest of an id
        self._note_erasures(log_reader.erasures)
        rows = site.rows
        self.addresses = Addresses(
            rows.table if site.kind.has_news_table else pl.concat([rows.table, site.catalogue.news])
        )
        self._add_addresses(rows.changed)

    def _add_addresses(self, news_ids: Iterable[str]) -> None:
        for news_id in news_ids:
            self.addresses.add(news_id, None)
            for link in self.site.rows.links.get(news_id, ()):
                self.addresses.add(news_id, link)

    @classmethod
    def up_to_date(cls, setup: Setup, log: EventLog) -> "Follower":
        """From the snapshot and the log's tail, where that gives the same as a rebuild."""
        follower = cls.load(setup, log)
        if follower and (follower.position == START or log.has(follower.position)):
            for batch in log.batches(follower.position):
                follower.take(events_in([stored.text for stored in batch]), batch[-1].position)
            if not follower.needs_rebuild:
                return follower
        del follower
        return cls.build(setup, log)

    @classmethod
    def build(cls, setup: Setup, log: EventLog) -> "Follower":
        """From the starting events and the whole log. Erased readers leave the folder's starting events here."""
        state = setup.state
        identity = log.identity()
        position = START
        records = pl.Series(dtype=pl.String)
        for batch in log.batches():
            records.append(pl.Series([stored.text for stored in batch]))
            position = batch[-1].position
        start = artifacts.read(state.start).manifest
        sources = SiteSources.load(state.start)
        erasures = erasures_among(records)
        if erasures and start["erasures"] != key_of(erasures):
            sources = sources.without(erasures)
            state.write_start(sources, start["dataset"], key_of(erasures))
        journal, log_reader = sources.except_log(identity).journal_with(events_of(records))
        return cls(setup, sources.site(setup.config, journal), log_reader, identity, position, sum(journal.end))

    def was_erased(self, user_id: str | None, time: int) -> bool:
        """Whether an event is from before its reader's erasure, as one that a client sends again may be."""
        return bool(self._erased_until) and time <= self._erased_until.get(digest(user_id), NEVER)

    def _note_erasures(self, erasures: Sequence[Erase]) -> None:
        for erasure in erasures:
            self._erased_until[erasure.reader] = max(erasure.clock, self._erased_until.get(erasure.reader, NEVER))

    @property
    def needs_rebuild(self) -> bool:
        return self.differs_from_log or self.site.window_has_moved

    def take(self, events: Sequence[Logged], position: str) -> None:
        erasures = len(self.log_reader.erasures)
        clock = self.site.clock
        try:
            journal = self.log_reader.read(events)
            take_in(self.site, journal)
        except BaseException:
            self.differs_from_log = True  # some of the events may have been taken in
            raise
        # Another replica may have an older dataset, and so give an event a place among this one's starting events.
        if journal.first_known < clock or len(self.log_reader.erasures) > erasures:
            self.differs_from_log = True
        self._note_erasures(self.log_reader.erasures[erasures:])
        self._add_addresses(placed.change.news_id for placed in journal.changes if isinstance(placed.change, Article))
        if not self.site.kind.has_news_table:
            self._add_addresses(journal.articles)
        self.position = position
        self.size += len(events)

    def rehearse(self) -> None:
        """Give a few events to a scratch site. That loads the compiled code, for which a real event would wait."""
        site = new_site(self.setup.config, self.site.kind, NEWS.to_frame(), [])
        time = self.site.pool.moment(int(wall_clock()))
        events: list[Event] = [Article("a", {}, time), Shown("reader", ("a",), time), Click("reader", "a", time)]
        take_in(site, LogReader(Overlap.of(Journal()), 0).read(map(Logged, events)))

    def save(self) -> None:
        with artifacts.write(self.setup.state.snapshot, "snapshot") as draft:
            save_site(self.site, draft.folder)
            save_arrays(self.log_reader.overlap.snapshot(), draft.folder, "overlap")
            (draft.folder / READER_FILE).write_text(json.dumps(self.log_reader.facts()), encoding="utf-8")
            facts = {"key": self.setup.key, "log": self.identity, "position": self.position, "size": self.size}
            draft.manifest = {"snapshot": facts}

    @classmethod
    def load(cls, setup: Setup, log: EventLog) -> "Follower | None":
        """None if there is no snapshot of this model and log."""
        folder = setup.state.snapshot
        if not folder.exists():
            return None
        try:
            facts: dict[str, Any] = artifacts.read(folder, "snapshot").manifest["snapshot"]
        except InputError:
            progress.note(f"{folder} is damaged, so the state is rebuilt from the log.")
            shutil.rmtree(folder)
            return None
        if (facts["key"], facts["log"]) != (setup.key, log.identity()):
            return None
        site = load_site(folder, setup.config, load_kind(setup.state.start))
        overlap = Overlap(**load_arrays(folder, "overlap"))
        log_reader = LogReader.restored(overlap, json.loads((folder / READER_FILE).read_bytes()))
        return cls(setup, site, log_reader, facts["log"], facts["position"], facts["size"])
