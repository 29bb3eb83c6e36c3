"""Reads another tool's scores from a table such as CSV. Its impression ids are those of the source log.

A dataset numbers its impressions anew (`impression_id`), and keeps the log's own ids as `source_id`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import Dataset
from dnrcli.core.ids import UNKNOWN, numbers_of
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.score_files import ScoreRows
from dnrcli.datasets.tables.columns import LOG_HEADERS, ColumnRules, listed
from dnrcli.datasets.tables.reading import read_table
from dnrcli.errors import InputError

_HEADERS = {  # each column's name, and the headers that we accept for it, separated by spaces
    "impression_id": f"{LOG_HEADERS['impression_id']} imp_id impression",
    "news_id": LOG_HEADERS["news_id"],
    "score": "score prediction pred",
}
_SNIFF_BYTES = 2**12  # a file's format is told from this many of its first bytes
_ZIP_SIGNATURE = b"PK"
# A leaderboard file has lines such as `17 [2,1,3]`: an impression id, then ranks. This pattern matches the `7 [2`.
_LINE_OF_RANKS = rb"\w\s+\[[\d\s,]"


class _ScoreColumns(ColumnRules):
    """Looks for the three columns of scores, in place of those of a log or a news table."""

    def places(self, file: object, header: Sequence[str], news_by_name: bool) -> dict[str, int]:
        """The place in `header` of each of the three columns. Only the base class uses `news_by_name`."""
        places = self._match(file, header, _HEADERS)
        if len(places) < len(_HEADERS):
            raise InputError(f"{file} needs the columns {', '.join(_HEADERS)}. Its columns are: {listed(header)}.")
        return places


def is_score_table(path: Path) -> bool:
    """False for a leaderboard's file of ranks, which is a zip or has lists in brackets."""
    with InputFile.on_disk(path).open() as stream:
        start = stream.read(_SNIFF_BYTES)
    if path.suffix.lower() == ".xlsx":  # a workbook is a zip too
        return True
    return not start.startswith(_ZIP_SIGNATURE) and not re.search(_LINE_OF_RANKS, start)


def read_score_table(path: Path, dataset: Dataset, split: str, catalogue: Catalogue, wanted: np.ndarray) -> ScoreRows:
    """Read the scores of the `wanted` impressions, and skip all others. `wanted` holds values of `impression_id`."""
    table = read_table(InputFile.on_disk(path), _ScoreColumns())
    impressions = dataset.impression_rows(split)
    # A click log's source has no impression ids, so there the table must use the dataset's `impression_id`.
    source_ids = impressions["impression_id"].cast(pl.String) if dataset.is_click_log else impressions["source_id"]
    if source_ids.is_duplicated().any():
        raise InputError(
            f"The split {split} spans sources whose impression ids overlap, so {path} cannot be matched to it. "
            "Build a dataset from one source alone, or give Parquet scores with dnr's ids."
        )
    scores = table.numbers("score")
    bad_rows = (~scores.is_finite().fill_null(False)).arg_true()
    if len(bad_rows):
        row = bad_rows[0]
        raise table.error_at(row, f"the score {table.text('score')[row]!r} is not a finite number.")
    places = numbers_of(table.ids("impression_id"), source_ids)  # for each score: its row of `impressions`, or UNKNOWN
    # A score whose place is UNKNOWN gets a meaningless id here, and `is_wanted` leaves it out.
    impression_ids = impressions["impression_id"].to_numpy()[places]
    is_wanted = (places != UNKNOWN) & np.isin(impression_ids, wanted)
    articles = numbers_of(table.ids("news_id"), catalogue.articles.names)
    return ScoreRows(impression_ids[is_wanted], articles[is_wanted], scores.to_numpy()[is_wanted])
