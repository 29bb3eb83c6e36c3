"""Streams logs into a dataset's tables."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli.data.domains import Domain
from dnrcli.data.logs import Catalogue, Logs
from dnrcli.data.splits import DAY
from dnrcli.data.threads import in_threads
from dnrcli.ragged import Ragged

_IDS = pa.large_list(pa.dictionary(pa.int32(), pa.string()))
LISTS = pa.schema(
    {
        "impression_id": pa.int64(),
        "history": _IDS,
        "candidates": _IDS,
        "labels": pa.large_list(pa.bool_()),
        "interest": _IDS,
    }
)
HEADS = pl.Schema(
    [
        *((name, pl.String()) for name in ("source", "source_id", "user_id")),
        ("time", pl.Datetime("us")),
        ("labelled", pl.Boolean()),
    ]
)


class ListWriter:
    """Writes `lists.parquet` run by run, and keeps only the small columns and counts in memory."""

    def __init__(self, catalogue: Catalogue, domain: Domain) -> None:
        self.catalogue, self.domain = catalogue, domain
        self.days: set[date] = set()
        self.source_sizes: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.used = np.zeros(0, bool)
        self._heads = [pl.DataFrame(schema=HEADS)]
        self._clicked = [(np.zeros(0, np.int64), np.zeros(0, np.int32))]
        self._written = 0

    def write(self, path: Path, runs: Iterable[Logs]) -> None:
        options = {"compression": "lz4", "write_statistics": False, "dictionary_pagesize_limit": 2**30}
        with pq.ParquetWriter(path, LISTS, **options) as file:
            list(in_threads(self._add, ((file, logs, self.catalogue.ids) for logs in runs), workers=1))

    def _add(self, file: pq.ParquetWriter, logs: Logs, ids: pl.Series) -> None:
        self.days.update(logs.heads.filter("labelled").select(DAY.unique()).to_series())
        self.source_sizes[logs.heads["source"][0]] += logs.heads.height
        logs = self.domain.select(logs)
        if not logs.heads.height:
            return
        numbers = np.arange(logs.heads.height) + self._written + 1
        self._written += logs.heads.height
        self._heads.append(logs.heads)
        labelled = logs.heads["labelled"].to_numpy()
        places = np.flatnonzero(logs.labels)
        rows = logs.candidates.offsets.searchsorted(places, "right") - 1
        self._clicked.append((numbers[rows], logs.candidates.values[places]))
        self._count(logs, np.bincount(rows, minlength=len(numbers))[labelled], labelled, len(ids))
        labels = logs.candidates.like(logs.labels)
        labels = labels if labelled.all() else labels.where(labelled.repeat(labels.lengths))
        columns = [
            numbers,
            _named(logs.history, ids),
            _named(logs.candidates, ids),
            pa.LargeListArray.from_arrays(labels.offsets, labels.values),
            _named(self.domain.interests(logs.history), self.domain.topics),
        ]
        file.write_table(pa.table(columns, schema=LISTS))

    def _count(self, logs: Logs, clicks: np.ndarray, labelled: np.ndarray, articles: int) -> None:
        self.used = np.pad(self.used, (0, articles - len(self.used)))
        for rows in (logs.history, logs.candidates):
            self.used[rows.values] = True
            if articles > self.catalogue.described.height:
                self.counts["mentions of missing articles"] += int(
                    (rows.values >= self.catalogue.described.height).sum()
                )
        unclicked = logs.candidates.lengths[labelled] - clicks
        self.counts["empty histories"] += int((logs.history.lengths == 0).sum())
        self.counts["histories over 50"] += int((logs.history.lengths > 50).sum())
        self.counts["impressions with no click"] += int((clicks == 0).sum())
        self.counts["impressions with only clicks"] += int((unclicked == 0).sum())
        self.counts["impressions with 1-3 unclicked"] += int(((unclicked > 0) & (unclicked < 4)).sum())

    def heads(self) -> pl.DataFrame:
        return pl.concat(self._heads).with_row_index("impression_id", 1).cast({"impression_id": pl.Int64})

    def clicks(self, heads: pl.DataFrame) -> pl.DataFrame:
        """The clicks of the written impressions."""
        impressions, articles = (np.concatenate(column) for column in zip(*self._clicked, strict=True))
        rows = heads.select("user_id", "time", "impression_id")[impressions - 1]
        return rows.insert_column(1, self.catalogue.ids.gather(articles))


def _named(rows: Ragged, names: pl.Series) -> pa.Array:
    values = pa.DictionaryArray.from_arrays(rows.values, names.to_arrow().cast(pa.string()), safe=False)
    return pa.LargeListArray.from_arrays(rows.offsets, values)
