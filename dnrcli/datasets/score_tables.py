"""Another tool's scores as a table of text, such as CSV, with the impression ids of the source that it read."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import Dataset
from dnrcli.core.ids import numbers_of
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.score_files import ScoreRows
from dnrcli.datasets.tables.columns import LOG_HEADERS, ColumnRules, listed
from dnrcli.datasets.tables.reading import read_table
from dnrcli.errors import InputError

_HEADERS = {
    "impression_id": f"{LOG_HEADERS['impression_id']} imp_id impression",
    "news_id": LOG_HEADERS["news_id"],
    "score": "score prediction pred",
}


class _ScoreColumns(ColumnRules):
    def places(self, file: object, header: Sequence[str], news_by_name: bool) -> dict[str, int]:
        found = self._match(file, header, _HEADERS)
        if len(found) < len(_HEADERS):
            raise InputError(f"{file} needs the columns {', '.join(_HEADERS)}. Its columns are: {listed(header)}.")
        return found


def is_score_table(path: Path) -> bool:
    """Or else it is a leaderboard's file of ranks, which is a zip or has lists in brackets."""
    with InputFile.on_disk(path).open() as stream:
        start = stream.read(2**12)
    return path.suffix.lower() == ".xlsx" or not (start.startswith(b"PK") or re.search(rb"\w\s+\[[\d\s,]", start))


def read_score_table(path: Path, dataset: Dataset, split: str, catalogue: Catalogue, wanted: np.ndarray) -> ScoreRows:
    """Of the impressions whose ids are `wanted`. Rows for the source's others are passed over."""
    table = read_table(InputFile.on_disk(path), _ScoreColumns())
    heads = dataset.heads(split)
    known = heads["impression_id"].cast(pl.String) if dataset.pooled else heads["source_id"]
    if known.is_duplicated().any():
        raise InputError(
            f"The split {split} spans sources whose impression ids overlap, so {path} cannot be matched to it. "
            "Build a dataset from one source alone, or give Parquet scores with dnr's ids."
        )
    scores = table.text("score").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if len(wrong := (~scores.is_finite().fill_null(False)).arg_true()):
        raise table.complain(wrong[0], f"the score {table.text('score')[wrong[0]]!r} is not a finite number.")
    rows = numbers_of(table.ids("impression_id"), known)
    ids = heads["impression_id"].to_numpy()[rows]
    kept = (rows >= 0) & np.isin(ids, wanted)
    return ids[kept], numbers_of(table.ids("news_id"), catalogue.articles.names)[kept], scores.to_numpy()[kept]
