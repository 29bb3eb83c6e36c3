"""A built dataset, read as arrays."""

from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli import artifacts
from dnrcli.data.schema import SPLITS, TOPIC, Clicks, Events, Impressions, Requests, numbers_of
from dnrcli.data.times import seconds
from dnrcli.errors import InputError, UsageError
from dnrcli.ragged import Ragged, offsets_of, ranges


class Dataset:
    def __init__(self, artifact: artifacts.Artifact) -> None:
        self.artifact, self.path = artifact, artifact.path
        self.domain: str | None = artifact.manifest["settings"]["domain"]
        self.categories: list[str] = artifact.manifest["settings"]["categories"]
        self.exposed: bool = artifact.manifest["exposed"]

    @classmethod
    def open(cls, path: Path) -> "Dataset":
        return cls(artifacts.read(path, "dataset"))

    def _table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.path / f"{name}.parquet", glob=False)

    @cached_property
    def news(self) -> pl.DataFrame:
        return self._table("news")

    @cached_property
    def heads(self) -> pl.DataFrame:
        """`impressions.parquet`: one row an impression, without its lists."""
        return self._table("impressions")

    def click_table(self) -> pl.DataFrame:
        return self._table("clicks")

    def entity_vectors(self) -> pl.DataFrame | None:
        return self._table("entities") if "entities.parquet" in self.artifact.manifest["files"] else None

    def size(self, split: str) -> int:
        if split not in SPLITS:
            raise UsageError(f"There is no split {split!r}. Use one of: {', '.join(SPLITS)}.")
        return self.artifact.manifest["counts"][split]

    def require(self, split: str) -> None:
        if not self.size(split):
            held = ", ".join(name for name in SPLITS if self.size(name))
            raise InputError(
                f"{self.path} has no impressions in the split {split}. "
                + (f"It has: {held}." if held else "Build it with behaviors.tsv or a clicks table.")
            )

    def rows(self, *splits: str) -> np.ndarray:
        return self.heads["split"].is_in(splits).arg_true().to_numpy().astype(np.int64)

    def split(self, *splits: str) -> Impressions:
        """The impressions of these splits, in their sources' order."""
        return self.impressions(self.rows(*splits))

    def events(self, *splits: str) -> Events:
        """All labelled events up to the end of the last of these splits."""
        heads = self.heads.select("time", "split").with_row_index().filter(pl.col("split") != "unlabelled")
        end = self.heads.filter(pl.col("split").is_in(splits))["time"].max()
        rows = heads.filter(pl.col("time") <= end).sort("time", maintain_order=True)["index"]
        return Events(self.impressions(rows.to_numpy().astype(np.int64)), self.clicks(*splits), self.exposed)

    def clicks(self, *splits: str) -> Clicks:
        """Every click up to the end of the last of these splits."""
        end = self.heads.filter(pl.col("split").is_in(splits))["time"].max()
        clicks = self.click_table().filter(pl.col("time") <= end)
        return Clicks(
            _shared_strings(clicks["user_id"]),
            numbers_of(clicks["news_id"], self.news["news_id"]),
            seconds(clicks["time"]).to_numpy(),
            clicks["impression_id"].is_null().to_numpy(),
        )

    def impressions(self, rows: np.ndarray) -> Impressions:
        """The impressions in these rows of the table, in this order."""
        topic = self.news.select(TOPIC).to_series()
        keywords, ids = topic.filter(topic != "").unique().sort(), self.news["news_id"]
        heads = self.heads[rows]
        candidates = self._lists("candidates", rows, ids)
        labels = self._lists("labels", rows)
        if len(labels.values) != len(candidates.values):
            labels = candidates.like(np.zeros(len(candidates.values), bool))
        requests = Requests(
            _shared_strings(heads["user_id"]),
            seconds(heads["time"]).to_numpy(),
            self._lists("history", rows, ids),
            candidates,
            self._lists("interest", rows, keywords),
            tuple(keywords),
        )
        return Impressions(heads["impression_id"].to_numpy(), requests, labels)

    def _lists(self, column: str, rows: np.ndarray, names: pl.Series | None = None) -> Ragged:
        """One column of `lists.parquet`, a row group at a time, with ids as their places in `names`."""
        order = np.argsort(rows, kind="stable")
        ascending, parts, start = rows[order], [], 0
        known = None if names is None else names.to_arrow().cast(pa.string())
        with pq.ParquetFile(self.path / "lists.parquet") as file:
            for group in range(file.num_row_groups):
                stop = start + file.metadata.row_group(group).num_rows
                wanted = ascending[slice(*ascending.searchsorted([start, stop]))] - start
                start = stop
                if not len(wanted):
                    continue
                lists = file.read_row_group(group, [column]).column(0).combine_chunks().take(wanted)
                flat = lists.flatten()
                values = (flat if names is None else flat.indices).to_numpy(zero_copy_only=False)
                if names is not None and not flat.dictionary.equals(known[: len(flat.dictionary)]):  # type: ignore[index]
                    values = numbers_of(pl.Series(flat.dictionary), names)[values]
                parts.append(Ragged.from_lengths(values, np.diff(lists.offsets)))
        lengths = np.zeros(len(rows), np.int64)
        lengths[order] = np.concatenate([lengths[:0], *(part.lengths for part in parts)])
        offsets, done = offsets_of(lengths), 0
        values = np.empty(offsets[-1], bool if names is None else np.int32)
        for part in parts:
            values[ranges(offsets[order[done : done + len(part)]], part.lengths)] = part.values
            done += len(part)
        return Ragged(values, offsets)


def _shared_strings(column: pl.Series) -> np.ndarray:
    """An object array in which equal strings are one object."""
    encoded = column.to_arrow().dictionary_encode()
    return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]
