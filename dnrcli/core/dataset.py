"""A built dataset on disk, read as arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli.core import ages, clock
from dnrcli.core.catalogue import Catalogue, Domain
from dnrcli.core.events import NOTHING_SHOWN, Clicks, Events, Origin
from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN, Ids, numbers_of
from dnrcli.core.news import NEWS
from dnrcli.core.past import Past
from dnrcli.core.pool import DEFAULT_SECONDS
from dnrcli.core.ragged import Ragged, offsets_of, ranges
from dnrcli.core.reading import ReadingRecord
from dnrcli.core.requests import DEVICES, Impressions
from dnrcli.errors import InputError, UsageError
from dnrcli.store import artifacts

SPLITS = ("train", "valid", "test", "unlabelled")
LATER = "later"  # in place of a split, for impressions after the test days
DOMAIN_SHARE = 0.5  # of a history, above which its reader follows the domain
_SECOND = pl.col("time").dt.epoch("s")


class Dataset:
    def __init__(self, artifact: artifacts.Artifact) -> None:
        self.artifact = artifact
        self.path = artifact.path
        manifest = artifact.manifest
        settings = artifact.manifest["settings"]
        self.domain = Domain(settings["domain"], tuple(settings["categories"]))
        self.pooled: bool = not manifest["exposed"]
        self.pool_seconds = round(settings["pool_hours"] * ages.HOUR) if "pool_hours" in settings else DEFAULT_SECONDS
        self.domain_share: float = settings.get("domain_share", DOMAIN_SHARE)
        self.news_rows: int = manifest["counts"]["articles"]  # the later rows of `news` stand for ids without one
        self.has_news_table: bool = manifest.get("news_table", self.news_rows > 0)
        # Where histories come from: `lists` has one for each impression, `histories` one for each reader and source,
        # and with `clicks` they are the reader's earlier clicks.
        self.histories: str = manifest.get("histories", "clicks" if self.pooled else "lists")

    @classmethod
    def open(cls, path: Path) -> "Dataset":
        return cls(artifacts.read(path, "dataset"))

    def has(self, name: str) -> bool:
        return f"{name}.parquet" in self.artifact.manifest["files"]

    def scan(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.path / f"{name}.parquet", glob=False)

    @cached_property
    def news(self) -> pl.DataFrame:
        return self.scan("news").select(NEWS.names()).collect()

    @cached_property
    def _readers(self) -> pl.Series:
        if self.has("readers"):
            return self.scan("readers").collect().to_series()
        both = pl.concat(self.scan(name).select("user_id") for name in ("clicks", "impressions"))
        return both.unique(maintain_order=True).collect().to_series()

    def catalogue(self) -> Catalogue:
        """A new one, to which its user may add."""
        entities = self.scan("entities").collect() if self.has("entities") else None
        return Catalogue(self.news, Ids(self._readers), self.domain, entities)

    def _numbered(self, name: str) -> pl.LazyFrame:
        """A table with `user_num` and, if it names articles, `news_num`. Format 1 stored only the ids."""
        table = self.scan(name)
        columns = table.collect_schema().names()
        for kind in ("user", "news"):
            if f"{kind}_id" in columns and f"{kind}_num" not in columns:
                known = pl.Enum(self._readers if kind == "user" else self.news["news_id"])
                table = table.with_columns(
                    pl.col(f"{kind}_id").cast(known).to_physical().cast(pl.Int32).alias(f"{kind}_num")
                )
        return table

    def size(self, split: str) -> int:
        if split not in SPLITS:
            raise UsageError(f"There is no split {split!r}. Use one of: {', '.join(SPLITS)}.")
        return self.artifact.manifest["counts"][split]

    def require(self, split: str) -> None:
        if not self.size(split):
            held = ", ".join(name for name in SPLITS if self.size(name))
            raise InputError(
                f"{self.path} has no impressions in the split {split}. "
                + (f"It has: {held}." if held else "Build it with a log of clicks or impressions.")
            )

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """The first and the last second of each split that has impressions."""
        bounds = self.scan("impressions").group_by("split").agg(first=_SECOND.min(), last=_SECOND.max()).collect()
        return {split: (first, last) for split, first, last in bounds.iter_rows()}

    def bounds(self, split: str) -> tuple[int, int]:
        """The split's first second, and the one after its last. Format 2 recorded only those of its impressions."""
        if "bounds" not in self.artifact.manifest:
            first, last = self.spans[split]
            return first, last + 1
        edges = [clock.NEVER, *self.artifact.manifest["bounds"]]
        return edges[SPLITS.index(split)], edges[SPLITS.index(split) + 1]

    @cached_property
    def last_impression_id(self) -> int:
        return self.scan("impressions").select(pl.max("impression_id")).collect().item() or 0

    def heads(self, split: str) -> pl.DataFrame:
        """The split's rows of `impressions.parquet`, in their sources' order."""
        return self.scan("impressions").filter(pl.col("split") == split).collect()

    def split(self, *splits: str) -> Impressions:
        return self.past(*splits, events=False).impressions

    def past(self, *splits: str, events: bool = True, unlabelled_events: bool = False) -> Past:
        """The impressions of these splits, with all events up to their end. Nothing later is read.

        Without `events`, only those that pools and histories need are read. Impressions without labels are events
        only with `unlabelled_events`.
        """
        until = max((self.spans[split][1] + 1 for split in splits if split in self.spans), default=clock.NEVER)
        return self._past(splits, until, events, unlabelled_events)

    def everything(self) -> Past:
        """All labelled events as they were logged, also those after the test days, and no impression to score."""
        if self.pooled:
            clicks, _ = self.clicks(clock.FOREVER)
            return Past(self.catalogue(), Events(NOTHING_SHOWN, clicks, self.pool_seconds), NOTHING_SHOWN)
        return self._past((), clock.FOREVER, events=True, unlabelled_events=False)

    def _past(self, splits: Sequence[str], until: int, events: bool, unlabelled_events: bool) -> Past:
        catalogue = self.catalogue()
        clicks, click_ids = self.clicks(until if events or self.histories == "clicks" else clock.NEVER)
        if self.pooled:
            clicks, click_ids = _without_reloads(clicks, click_ids, len(catalogue.readers))
        readers = None
        if self.histories == "clicks":
            readers = Histories.by_reader(clicks.user, clicks.news, clicks.time, len(catalogue.readers))
        if self.pooled:
            assert readers is not None
            own = self._clicks_as_impressions(splits, clicks, click_ids, readers)
            return Past(catalogue, Events(NOTHING_SHOWN, clicks, self.pool_seconds), own)
        wanted = pl.col("split").is_in(splits)
        labelled = pl.col("split") != "unlabelled"
        heads = self._numbered("impressions").with_row_index("row").filter(until > _SECOND)
        heads = heads.with_columns(wanted=wanted, event=(labelled | unlabelled_events) & events)
        table = heads.filter(pl.col("wanted") | pl.col("event")).drop("source", "source_id", "user_id").collect()
        if events and self.has("others"):
            others = self.scan("others").with_row_index("other_row").filter(until > _SECOND)
            others = others.with_columns(impression_id=pl.lit(0, pl.Int64), wanted=False, event=True)
            table = pl.concat([table, others.collect()], how="diagonal")
        table = table.sort(_SECOND, maintain_order=True)
        impressions = self._impressions(table, catalogue)
        own, shown = (_marked(impressions, table[mark].to_numpy()) for mark in ("wanted", "event"))
        if readers is not None:
            own = replace(own, history=readers.take(own.user).before(own.time))
        if self.artifact.manifest.get("delayed_clicks"):  # a label was not yet known when its list was shown
            shown = shown.unlabelled()
        return Past(catalogue, Events(shown, clicks, delayed=clicks.answers is not None), own)

    def clicks(self, until: int) -> tuple[Clicks, np.ndarray]:
        """The clicks that were known before `until`, and the impression of each: 0 for none."""
        table = self._numbered("clicks")
        columns = table.collect_schema().names()
        known = pl.col("known").dt.epoch("s") if "known" in columns else _SECOND
        origin = pl.when(pl.col("impression_id").is_null()).then(int(Origin.LOOSE)).otherwise(int(Origin.LABEL))
        if "background" in columns:
            origin = pl.when("background").then(int(Origin.BACKGROUND)).otherwise(origin)
        table = table.filter(known < until)

        def column(value: pl.Expr) -> np.ndarray:
            return table.select(value).collect().to_series().to_numpy(writable=True)

        time = column(_SECOND)
        numbers = (column(pl.col("user_num")), column(pl.col("news_num")))
        clicks = Clicks(*numbers, time, column(known) if "known" in columns else time, column(origin.cast(pl.Int8)))
        if "answers" in columns:
            clicks = replace(clicks, answers=column(pl.col("answers").fill_null(0)))
        return clicks, column(pl.col("impression_id").fill_null(0))

    def _clicks_as_impressions(
        self, splits: Sequence[str], clicks: Clicks, ids: np.ndarray, readers: Histories
    ) -> Impressions:
        wanted = np.zeros(len(clicks), bool)
        for first, last in (self.spans[split] for split in splits if split in self.spans):
            wanted[slice(*clicks.time.searchsorted([first, last + 1]))] = True
        rows = np.flatnonzero(wanted & (ids > 0))
        user = clicks.user[rows]
        time = clicks.time[rows]
        clicked = Ragged(clicks.news[rows], np.arange(len(rows) + 1))
        labels = clicked.like(np.ones(len(rows), bool))
        return Impressions.of(ids[rows], user, time, readers.take(user).before(time), clicked, labels)

    def _impressions(self, table: pl.DataFrame, catalogue: Catalogue) -> Impressions:
        """The rows that `table` names: by `row` in `lists.parquet`, or by `other_row` in `other-lists.parquet`."""
        ids = catalogue.articles.names
        rows = {"lists": table["row"]} | ({"other-lists": table["other_row"]} if "other_row" in table.columns else {})
        candidates = self._lists("candidates", rows, ids)
        labels = self._lists("labels", rows)
        if len(labels.values) != len(candidates.values):  # the split `unlabelled` stores none
            known = np.zeros(len(candidates.values), bool)
            known[(labels.lengths > 0).repeat(candidates.lengths)] = labels.values
            labels = candidates.like(known)
        history = Histories.empty(table.height)
        if self.histories == "lists":
            history = Histories.of(self._lists("history", {"lists": table["row"]}, ids))
        elif self.histories == "histories":
            used, places = np.unique(table["history_row"].fill_null(UNKNOWN).to_numpy(), return_inverse=True)
            stored = self._lists("history", {"histories": pl.Series(used).replace(UNKNOWN, None)}, ids)
            history = Histories.of(stored).take(places)
        columns = (table["impression_id"].to_numpy(writable=True), table["user_num"].to_numpy(writable=True))
        found = Impressions.of(*columns, clock.seconds(table["time"]), history, candidates, labels)
        if "device" in table.columns:
            found = replace(found, device=numbers_of(table["device"], pl.Series(DEVICES), 0).astype(np.int8))
        if "reading" in table.columns:
            found = replace(found, reading=numbers_of(table["reading"], ids))
        return found

    def _lists(self, column: str, rows: dict[str, pl.Series], names: pl.Series | None = None) -> Ragged:
        """A column of lists, with ids as their places in `names`. `rows` gives each list's row in a file, or null."""
        known = None if names is None else names.to_arrow().cast(pa.string())
        parts = []
        for name, in_file in rows.items():
            places = in_file.is_not_null().arg_true().to_numpy()
            places = places[np.argsort(in_file.drop_nulls().to_numpy(), kind="stable")]
            ascending = in_file.gather(places).to_numpy()
            start = 0
            with (self.path / f"{name}.parquet").open("rb") as stream, pq.ParquetFile(stream) as file:
                for group in range(file.num_row_groups):
                    stop = start + file.metadata.row_group(group).num_rows
                    wanted = slice(*ascending.searchsorted([start, stop]))
                    if wanted.stop > wanted.start:
                        lists = file.read_row_group(group, [column]).column(0).combine_chunks()
                        parts.append((places[wanted], _as_numbers(lists.take(ascending[wanted] - start), known)))
                    start = stop
        lengths = np.zeros(len(next(iter(rows.values()))), np.int64)
        for places, part in parts:
            lengths[places] = part.lengths
        offsets = offsets_of(lengths)
        values = np.empty(offsets[-1], bool if names is None else np.int32)
        while parts:
            places, part = parts.pop()
            values[ranges(offsets[places], part.lengths)] = part.values
        pa.default_memory_pool().release_unused()
        return Ragged(values, offsets)


def _without_reloads(clicks: Clicks, ids: np.ndarray, readers: int) -> tuple[Clicks, np.ndarray]:
    """A model learns from the clicks that will count on its site."""
    record = ReadingRecord()
    record.make_room(readers)
    is_counted = record.add(clicks.user, clicks.news, clicks.time)
    return (clicks, ids) if is_counted.all() else (clicks.take(is_counted), ids[is_counted])


def _as_numbers(lists: pa.Array, known: pa.Array | None) -> Ragged:
    flat = lists.flatten()
    values = (flat if known is None else flat.indices).to_numpy(zero_copy_only=False)
    if known is not None and not flat.dictionary.equals(known[: len(flat.dictionary)]):
        values = numbers_of(pl.Series(flat.dictionary), pl.Series(known))[values]
    return Ragged.from_lengths(values, np.diff(lists.offsets))


def _marked(impressions: Impressions, marks: np.ndarray) -> Impressions:
    """The marked impressions, without a copy if they are consecutive."""
    rows = np.flatnonzero(marks)
    consecutive = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    return impressions.take(slice(rows[0], rows[-1] + 1) if consecutive else rows)
