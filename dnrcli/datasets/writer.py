"""Streams impression logs into a dataset's tables."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.histories import LONGEST
from dnrcli.core.ragged import Ragged
from dnrcli.datasets.domains import followers
from dnrcli.datasets.logs import Logs
from dnrcli.datasets.splits import SplitRule
from dnrcli.datasets.threads import in_threads

IDS = pa.large_list(pa.dictionary(pa.int32(), pa.string()))
_LISTS = {
    "impression_id": pa.int64(),
    "history": IDS,
    "candidates": IDS,
    "labels": pa.large_list(pa.bool_()),
    "interest": IDS,
}
_HEADS = pl.Schema(
    [
        *((name, pl.String()) for name in ("source", "source_id", "user_id")),
        ("time", pl.Datetime("us")),
        ("labelled", pl.Boolean()),
    ]
)
IN_HISTORY = "clicks on an article already in the history"


@dataclass(frozen=True)
class Written:
    source_sizes: dict[str, int]  # impressions of each source, before any domain's filter
    counts: Counter[str]
    histories: str  # where the dataset finds them
    bounds: list[int]  # where validation starts, where the test starts, and where it ends


def list_file(stack: ExitStack, path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    options = {"compression": "lz4", "write_statistics": False, "dictionary_pagesize_limit": 2**30}
    return stack.enter_context(pq.ParquetWriter(stack.enter_context(path.open("wb")), schema, **options))


def named(rows: Ragged, names: pl.Series) -> pa.Array:
    """Lists of numbers as lists of ids, without spelling each one out."""
    values = pa.DictionaryArray.from_arrays(rows.values, names.to_arrow().cast(pa.string()), safe=False)
    return pa.LargeListArray.from_arrays(rows.offsets, values)


class _Table:
    """Impressions whose lists go to a file at once, while their small columns and clicks stay in memory."""

    def __init__(self, file: pq.ParquetWriter) -> None:
        self.file = file
        self.count = 0
        self._heads = [_HEADS.to_frame()]
        self._clicked = [(np.zeros(0, np.int64), np.zeros(0, np.int32))]

    def add(self, logs: Logs, ids: pl.Series, **more: pa.Array) -> None:
        places = np.flatnonzero(logs.labels)
        self._clicked.append(
            (self.count + logs.candidates.offsets.searchsorted(places, "right") - 1, logs.candidates.values[places])
        )
        self._heads.append(logs.heads)
        labels = logs.candidates.like(logs.labels)
        labelled = logs.heads["labelled"].to_numpy()
        labels = labels if labelled.all() else labels.where(labelled.repeat(labels.lengths))
        columns = {
            "impression_id": np.arange(logs.heads.height) + self.count + 1,
            "candidates": named(logs.candidates, ids),
            "labels": pa.LargeListArray.from_arrays(labels.offsets, labels.values),
        } | more
        self.file.write_table(pa.table([columns[name] for name in self.file.schema.names], schema=self.file.schema))
        self.count += logs.heads.height

    def heads(self) -> pl.DataFrame:
        return (
            pl.concat(self._heads, how="diagonal").with_row_index("impression_id", 1).cast({"impression_id": pl.Int64})
        )

    def clicks(self, heads: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
        rows, articles = (np.concatenate(column) for column in zip(*self._clicked, strict=True))
        return heads.select("user_id", "time", "impression_id")[rows].insert_column(
            1, ids.gather(articles).alias("news_id")
        )


class ListWriter:
    """Impressions outside the domain go to tables of their own: they are events, but nothing is scored on them."""

    def __init__(self, folder: Path, catalogue: Catalogue, share: float, histories: str) -> None:
        self.folder = folder
        self.catalogue = catalogue
        self.share = share
        self.histories = histories
        self.source_sizes: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self._described = len(catalogue)
        self._used = np.zeros(0, bool)
        self._labelled_times = [np.zeros(0, np.int64)]

    def write(self, runs: Iterable[Logs]) -> None:
        own = [name for name in _LISTS if self.histories == "lists" or name not in ("history", "interest")]
        with ExitStack() as stack:
            self.own = _Table(
                list_file(stack, self.folder / "lists.parquet", pa.schema({name: _LISTS[name] for name in own}))
            )
            self.others = None
            if self.catalogue.domain.name:
                schema = pa.schema({name: _LISTS[name] for name in ("candidates", "labels")})
                self.others = _Table(list_file(stack, self.folder / "other-lists.parquet", schema))
            list(in_threads(self._add, ((logs, self.catalogue.articles.names) for logs in runs), workers=1))

    def _add(self, logs: Logs, ids: pl.Series) -> None:
        self._labelled_times.append(clock.seconds(logs.heads.filter("labelled")["time"]))
        self.source_sizes[logs.heads["source"][0]] += logs.heads.height
        if self.others:
            inside = self.catalogue.inside
            kept = followers(logs.history, inside, self.share) & (
                logs.candidates.like(inside[logs.candidates.values]).sums() > 0
            )
            self.others.add(logs.take(np.flatnonzero(~kept & logs.heads["labelled"].to_numpy())), ids)
            logs = logs.take(np.flatnonzero(kept))
        if not logs.heads.height:
            return
        self._count(logs, len(ids))
        if self.histories == "lists":
            interest = named(self.catalogue.interests(logs.history), self.catalogue.topics.names)
            self.own.add(logs, ids, history=named(logs.history.lists(2**62), ids), interest=interest)
        else:
            self.own.add(logs, ids)

    def _count(self, logs: Logs, articles: int) -> None:
        self._used = np.pad(self._used, (0, articles - len(self._used)))
        self._used[logs.candidates.values] = True
        history = logs.history
        shown = logs.candidates
        labelled = logs.heads["labelled"].to_numpy()
        history.mark(self._used)
        if articles > self._described:
            missing = np.arange(articles) >= self._described
            self.counts["mentions of missing articles"] += int(
                history.count(missing).sum() + missing[shown.values].sum()
            )
        clicks = shown.like(logs.labels).sums()[labelled]
        unclicked = shown.lengths[labelled] - clicks
        self.counts["empty histories"] += int((history.lengths == 0).sum())
        self.counts["histories over 50"] += int((history.lengths > 50).sum())
        self.counts["impressions with no click"] += int((clicks == 0).sum())
        self.counts["impressions with only clicks"] += int((unclicked == 0).sum())
        self.counts["impressions with 1-3 unclicked"] += int(((unclicked > 0) & (unclicked < 4)).sum())
        self.counts["labelled clicks"] += int(clicks.sum())
        self.counts[IN_HISTORY] += _in_history(
            history.articles, history.starts, history.stops, shown.values, shown.offsets, logs.labels
        )

    def labels_as_clicks(self) -> pl.DataFrame:
        """`user_id`, `news_id`, `time` and `impression_id` of each label; with a domain,
        `background` for the others'.
        """
        ids = self.catalogue.articles.names
        clicks = self.own.clicks(self.own.heads(), ids)
        if not self.others:
            return clicks
        others = self.others.clicks(self.others.heads(), ids).with_columns(
            impression_id=pl.lit(None, pl.Int64), background=True
        )
        return pl.concat([clicks.with_columns(background=False), others])

    def finish(self, clicks: pl.DataFrame, rule: SplitRule) -> Written:
        """Write the small tables. `clicks` has the columns of `labels_as_clicks`, and `known` if some came late."""
        heads = self.own.heads()
        readers = self.catalogue.readers
        source_times = np.concatenate(self._labelled_times) if heads.height else np.zeros(0, np.int64)
        split = rule.split(clock.seconds(heads["time"]), heads["labelled"].to_numpy(), source_times)
        first = ["impression_id", "source", "source_id", "user_id", "time"]
        tables = {"impressions": heads.select(*first, split, pl.exclude(*first, "labelled", "list"))}
        if self.others:
            tables["others"] = self.others.heads().select("user_id", "time", pl.col("^(device|reading)$"))
            self.counts["impressions outside the domain"] = self.others.count
        order = [pl.col(name).dt.epoch("s") for name in ("known", "time") if name in clicks.columns]
        tables["clicks"] = clicks.sort(order, maintain_order=True)
        for name, table in tables.items():
            table = table.with_columns(user_num=readers.add(table["user_id"]))
            if name == "clicks":
                table = table.with_columns(news_num=self.catalogue.numbers(table["news_id"]))
            table.rechunk().write_parquet(self.folder / f"{name}.parquet", compression="lz4")
        self.counts.update(clicks=clicks.height, news=int(self._used.sum()))
        return Written(self.source_sizes, self.counts, self.histories, rule.bounds(source_times))


@compiled
def _in_history(
    read: np.ndarray, starts: np.ndarray, stops: np.ndarray, shown: np.ndarray, offsets: np.ndarray, labels: np.ndarray
) -> int:
    count = 0
    for row in range(len(starts)):
        for place in range(offsets[row], offsets[row + 1]):
            if labels[place]:
                count += shown[place] in read[max(starts[row], stops[row] - LONGEST) : stops[row]]
    return count
