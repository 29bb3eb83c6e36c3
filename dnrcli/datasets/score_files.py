"""Score files: Parquet with `impression_id`, `news_id` and `score`. Of a click log's pools they hold the top."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.ids import numbers_of
from dnrcli.core.ragged import Ragged, ranges, spans
from dnrcli.core.requests import Impressions
from dnrcli.errors import InputError
from dnrcli.store import artifacts

ScoreRows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Each row's impression id, article number (-1 if unknown) and score."""

_COLUMNS = ["impression_id", "news_id", "score"]
_ROWS_AT_ONCE = 2**20
_DAMAGED = (pa.ArrowException, OSError, ValueError)


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is a damaged or cut-off Parquet file. Write it again.")


def origin_of(path: Path) -> dict[str, Any]:
    """What `predict` noted in a score file; nothing for a file from elsewhere."""
    if not is_parquet(path):
        return {}
    with path.open("rb") as file:  # pyarrow would take a name with a colon for a URI
        try:
            origin = json.loads((pq.read_schema(file).metadata or {}).get(b"dnr", b"{}"))
        except _DAMAGED:
            raise _damaged(path) from None
    artifacts.check_format(path, origin.get("format", 0))
    return origin


def check_target(path: Path) -> None:
    """Refuse to overwrite anything but earlier scores."""
    if path.is_file() and path.stat().st_size and not origin_of(path):
        raise InputError(
            f"{path} exists and does not hold dnr's scores, so it was left alone. Name another file with -o."
        )


def write_scores(
    path: Path, catalogue: Catalogue, ids: np.ndarray, articles: Ragged, scores: np.ndarray, origin: dict[str, Any]
) -> None:
    """In the order of the impressions' ids."""
    types = [pa.int64(), pa.large_string(), pa.from_numpy_dtype(scores.dtype)]
    schema = pa.schema(zip(_COLUMNS, types, strict=True), {"dnr": json.dumps(origin)})
    order = ids.argsort()
    with (
        path.open("wb") as stream,
        pq.ParquetWriter(stream, schema, use_dictionary=_COLUMNS[:2], write_page_checksum=True) as file,
    ):
        for span in spans(articles.lengths[order], _ROWS_AT_ONCE):
            rows = order[span]
            part = articles.take(rows)
            columns = [ids[rows].repeat(part.lengths), catalogue.articles.names.gather(part.values).to_arrow()]
            file.write_table(pa.table([*columns, articles.like(scores).take(rows).values], schema=schema))


def read_scores(path: Path, catalogue: Catalogue) -> ScoreRows:
    parts = [(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))]
    with path.open("rb") as stream:
        try:
            file = pq.ParquetFile(stream, page_checksum_verification=True)
            names = {name.lower(): name for name in file.schema_arrow.names}
            for batch in file.iter_batches(4 * _ROWS_AT_ONCE, columns=[names[name] for name in _COLUMNS]):
                ids, articles, scores = (pl.Series(batch.column(names[name])) for name in _COLUMNS)
                numbers = numbers_of(articles, catalogue.articles.names)
                scores = scores if scores.dtype == pl.Float32 else scores.cast(pl.Float64)
                parts.append((ids.cast(pl.Int64).fill_null(0).to_numpy(), numbers, scores.to_numpy()))
        except (KeyError, pl.exceptions.PolarsError):
            raise InputError(
                f"{path} needs the columns impression_id (a number), news_id and score (a number)."
            ) from None
        except _DAMAGED:
            raise _damaged(path) from None
    all_ids, all_numbers, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not np.isfinite(values).all():
        raise InputError(f"{path}: {np.count_nonzero(~np.isfinite(values)):,} scores are missing or not finite.")
    return all_ids, all_numbers, values


def _by_impression(ids: np.ndarray, wanted: np.ndarray) -> Ragged:
    """For each wanted id, the rows of the file that have it."""
    order = np.arange(len(ids)) if (ids[1:] >= ids[:-1]).all() else ids.argsort(kind="stable")
    first = ids.searchsorted(wanted, sorter=order)
    last = ids.searchsorted(wanted, "right", sorter=order)
    return Ragged.from_lengths(order[ranges(first, last - first)], last - first)


def list_scores(table: ScoreRows, path: Path, shown: Impressions, where: str) -> np.ndarray:
    """The file's score for each candidate of `shown`, whatever its rows' order. `where` names the split."""
    ids, articles, scores = table
    rows = _by_impression(ids, shown.ids)
    candidates = shown.candidates
    if len(rows.values) == len(ids) and np.array_equal(rows.offsets, candidates.offsets):
        if np.array_equal(articles[rows.values], candidates.values):
            return scores[rows.values]
        places = rows.like(articles[rows.values]).find(candidates)
        if places.min() >= 0:
            return scores[rows.values[places]]
    given = rows.like(articles[rows.values])
    lacking = np.count_nonzero(given.find(candidates) < 0)
    matched = np.count_nonzero(candidates.find(given) >= 0)
    raise InputError(
        f"{path} does not match {where}: it has {len(ids):,} rows for {len(candidates.values):,} candidates; "
        f"{lacking:,} candidates have no score and {len(ids) - matched:,} rows are for others."
    )


def pool_scores(table: ScoreRows, path: Path, shown: Impressions, where: str) -> tuple[Ragged, np.ndarray]:
    """The articles that the file lists for each click of `shown`, and their scores."""
    ids, articles, scores = table
    rows = _by_impression(ids, shown.ids)
    if not len(rows.values) or articles.min() < 0:
        raise InputError(f"{path} does not match {where}: it lists other impressions, or articles that are not there.")
    return rows.like(articles[rows.values]), scores[rows.values]
