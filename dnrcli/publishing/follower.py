"""Keeps a site in step with the log: from its dataset or a snapshot, and then entry by entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import NOTHING_SHOWN, Clicks, Events
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import Protocol
from dnrcli.core.requests import Impressions
from dnrcli.core.session import Snapshot
from dnrcli.datasets.event_log import START, EventLog, Record, articles_of, describes, digest
from dnrcli.models.base import Recommender
from dnrcli.site import window
from dnrcli.site.site import Site, click_keys
from dnrcli.store import artifacts


@dataclass(frozen=True)
class Blueprint:
    """What a site is built from."""

    model: Recommender
    protocol: Protocol
    dataset: Dataset
    keep: int  # days
    key: str  # stands for all of these: a snapshot with another key is of no use


class Follower:
    def __init__(
        self, blueprint: Blueprint, site: Site, days: set[int], start: int, dataset_end: int, known: np.ndarray
    ) -> None:
        self.blueprint, self.site, self.start, self.position = blueprint, site, start, START
        self._days = days  # all that have had events
        # A dataset that was built from this log holds its events already. These are its last time and its clicks' keys.
        self._dataset_end, self._known = dataset_end, known
        self._digests: dict[str, int] = {}
        self._digested = 0
        self._dormant: dict[str, Record] = {}  # articles from before the window, while catching up

    @classmethod
    def build(cls, blueprint: Blueprint, log: EventLog) -> "Follower":
        """From the dataset and the whole log, of which the window's events are taken in."""
        past = blueprint.dataset.everything()
        end, days = window.last_time(past.events), window.days_of(past.events)
        for _, records in log.batches():
            days |= {record["time"] // clock.DAY for record in records if "news_ids" in record}
        start = window.window_start(days, blueprint.keep)
        past = window.since(past, start)
        follower = cls(
            blueprint,
            Site.after(blueprint.model, blueprint.protocol, past),
            days,
            start,
            end,
            np.sort(click_keys(past.events.clicks)),
        )
        follower.catch_up(log)
        follower._dormant.clear()
        return follower

    @property
    def outdated(self) -> bool:
        """Whether the window has moved on since this was built."""
        return window.window_start(self._days, self.blueprint.keep) > self.start

    def catch_up(self, log: EventLog) -> int:
        """Gives how many entries it took in."""
        count = 0
        for position, records in log.batches(self.position):
            for kind, run in groupby(records, lambda record: record["type"]):
                getattr(self, f"_take_{kind}s")(list(run))
            self.position, count = position, count + len(records)
        return count

    def _in_window(self, records: Sequence[Record]) -> list[Record]:
        kept = [record for record in records if record["time"] >= self.start]
        self._days |= {record["time"] // clock.DAY for record in records}
        if self._dormant:
            woken = [self._dormant.pop(article, None) for record in kept for article in record["news_ids"]]
            self._add_articles([record for record in woken if record])
        return kept

    def _columns(self, records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        catalogue = self.site.catalogue
        articles = catalogue.numbers([article for record in records for article in record["news_ids"]])
        times = np.array([record["time"] for record in records], np.int64)
        return catalogue.readers.add([record["user_id"] for record in records]), articles, times

    def _take_clicks(self, records: Sequence[Record]) -> None:
        clicks = Clicks.of(*self._columns(self._in_window(records)))
        if len(clicks) and len(self._known) and clicks.time.min() <= self._dataset_end:
            keys = click_keys(clicks)
            clicks = clicks.take(self._known.take(self._known.searchsorted(keys), mode="clip") != keys)
        if len(clicks):
            self.site.observe(Events(NOTHING_SHOWN, clicks, self.site.pool_seconds))

    def _take_impressions(self, records: Sequence[Record]) -> None:
        """A model of a click log knows no lists, so they are only kept for the next training."""
        records = [record for record in self._in_window(records) if record["time"] > self._dataset_end]
        if records and self.site.pool_seconds is None:
            users, articles, times = self._columns(records)
            shown = Ragged.from_lengths(articles, np.array([len(record["news_ids"]) for record in records]))
            read = Ragged.concatenate([self.site.record.histories(users[row : row + 1]) for row in range(len(users))])
            labels = shown.like(np.zeros(len(articles), bool))
            lists = Impressions.of(np.ones(len(users), np.int64), users, times, Histories.of(read), shown, labels)
            self.site.observe(Events(lists, Clicks.of(users[:0], articles[:0], times[:0])))

    def _take_articles(self, records: Sequence[Record]) -> None:
        known, current = self.site.catalogue.articles, []
        for record in records:
            earlier = self._dormant.pop(record["news_id"], {})
            if earlier and describes(record):
                earlier = {key: value for key, value in earlier.items() if key == "eligible"}
            if record["time"] < self.start and known.number(record["news_id"]) < 0:
                self._dormant[record["news_id"]] = earlier | record
            else:
                current.append(earlier | record)
        self._add_articles(current)

    def _add_articles(self, records: Sequence[Record]) -> None:
        """A row replaces the article's text if it has any, and its eligibility if it has that."""
        self.site.catalogue.numbers([record["news_id"] for record in records if not describes(record)])
        if described := [record for record in records if describes(record)]:
            self.site.add_articles(articles_of(described), np.array([record["time"] for record in described]))
        if ruled := [record for record in records if "eligible" in record]:
            numbers = self.site.catalogue.numbers([record["news_id"] for record in ruled])
            self.site.set_eligible(numbers, np.array([record["eligible"] for record in ruled]))

    def _take_forgets(self, records: Sequence[Record]) -> None:
        readers = self.site.catalogue.readers
        names = readers.names[self._digested :].to_list()
        self._digests |= {digest(name): number for number, name in enumerate(names, self._digested)}
        self._digested = len(readers)
        for record in records:
            if record["reader"] in self._digests:
                self.site.forget(self._digests.pop(record["reader"]))

    def capture(self, log_identity: str) -> "Capture":
        catalogue = self.site.catalogue
        facts = {
            "key": self.blueprint.key,
            "log": log_identity,
            "position": self.position,
            "days": sorted(self._days),
            "start": self.start,
            "dataset_end": self._dataset_end,
        }
        return Capture(facts, catalogue.news, catalogue.readers.names, self.site.snapshot() | {"known": self._known})

    @classmethod
    def load(cls, folder: Path, blueprint: Blueprint, log: EventLog) -> "Follower | None":
        """None if the snapshot is of another model or log."""
        facts = artifacts.read(folder, "snapshot").manifest["snapshot"]
        if (facts["key"], facts["log"]) != (blueprint.key, log.identity()):
            return None
        news, readers = (pl.read_parquet(folder / f"{name}.parquet", glob=False) for name in ("news", "readers"))
        catalogue = Catalogue(news, Ids(readers.to_series()), blueprint.dataset.domain)
        site, arrays = (
            Site(blueprint.model, blueprint.protocol, catalogue, blueprint.dataset.pool_seconds),
            safetensors.numpy.load_file(folder / "state.safetensors"),
        )
        site.restore(arrays)
        follower = cls(blueprint, site, set(facts["days"]), facts["start"], facts["dataset_end"], arrays["known"])
        follower.position = facts["position"]
        return follower


@dataclass(frozen=True)
class Capture:
    """A copy of a follower's state, which another thread can write while it goes on."""

    facts: dict[str, object]
    news: pl.DataFrame
    readers: pl.Series
    arrays: Snapshot

    def write(self, folder: Path) -> None:
        with artifacts.write(folder, "snapshot") as draft:
            self.news.write_parquet(draft.folder / "news.parquet")
            self.readers.to_frame("user_id").write_parquet(draft.folder / "readers.parquet")
            try:
                safetensors.numpy.save_file(self.arrays, draft.folder / "state.safetensors")
            except safetensors.SafetensorError as error:
                raise OSError(str(error)) from None
            draft.manifest = {"snapshot": self.facts}
