"""Reads chosen rows of a dataset's large Parquet files, whose cells are lists. One row group is read at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli.core.ids import numbers_of
from dnrcli.core.ragged import Ragged, offsets_of, ranges, rows_between


def read_lists(column: str, rows_by_file: dict[Path, pl.Series], article_ids: pl.Series | None = None) -> Ragged:
    """Gather lists from the same column of one or more files.

    Each series in `rows_by_file` has one entry for each list of the result: the list's row in that file, or null.
    For example, {a: [7, null], b: [null, 2]} gives two lists: row 7 of the file a, and row 2 of the file b.
    A list that is in no file is empty.
    With `article_ids`, the stored lists hold ids, and the result holds each id's place in `article_ids`.
    Without it, the lists hold booleans, such as labels.
    """
    arrow_ids = None if article_ids is None else article_ids.to_arrow().cast(pa.string())
    parts: list[tuple[np.ndarray, Ragged]] = []  # (places in the result, the lists for those places)
    for path, rows in rows_by_file.items():
        parts += _read_row_groups(path, column, rows, arrow_ids)

    list_count = max(len(rows) for rows in rows_by_file.values())
    lengths = np.zeros(list_count, np.int64)
    for places, lists in parts:
        lengths[places] = lists.lengths
    offsets = offsets_of(lengths)
    values = np.empty(offsets[-1], bool if article_ids is None else np.int32)
    while parts:
        places, lists = parts.pop()  # each part is freed once it is copied
        destinations = ranges(offsets[places], lists.lengths)  # the index in `values` for each of this part's values
        values[destinations] = lists.values
    pa.default_memory_pool().release_unused()
    return Ragged(values, offsets)


def read_times(column: str, path: Path, rows: pl.Series) -> np.ndarray:
    """The lists of times at these rows of one file, end to end, as Unix seconds. A null row gives no times."""
    lists = pl.read_parquet(path, columns=[column], glob=False).to_series().gather(rows.drop_nulls())
    return lists.explode().drop_nulls().dt.epoch("s").to_numpy()  # an empty list is exploded to a null


def _read_row_groups(
    path: Path, column: str, rows: pl.Series, article_ids: pa.Array | None
) -> Iterator[tuple[np.ndarray, Ragged]]:
    """Read each row group that holds some of the `rows`. Yields those rows' places in `rows`, and their lists."""
    filled_places = rows.is_not_null().arg_true().to_numpy()
    file_order = np.argsort(rows.drop_nulls().to_numpy(), kind="stable")
    places = filled_places[file_order]  # the places in `rows` that are not null, sorted by their row in the file
    ascending_rows = rows.gather(places).to_numpy()
    group_start = 0
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        for group in range(file.num_row_groups):
            group_stop = group_start + file.metadata.row_group(group).num_rows
            in_group = rows_between(ascending_rows, group_start, group_stop)  # a slice of `ascending_rows`
            if in_group.stop > in_group.start:
                table = file.read_row_group(group, columns=[column])
                all_lists = table[column].combine_chunks()
                lists = all_lists.take(ascending_rows[in_group] - group_start)
                yield places[in_group], _as_ragged(lists, article_ids)
            group_start = group_stop


def _as_ragged(lists: pa.Array, article_ids: pa.Array | None) -> Ragged:
    flat = lists.flatten()
    lengths = np.diff(lists.offsets)
    if article_ids is None:
        return Ragged.from_lengths(flat.to_numpy(zero_copy_only=False), lengths)
    # Parquet stores the ids as indices into a dictionary of ids. Usually the dictionary equals the start of
    # `article_ids`, and then the indices are already the articles' numbers.
    numbers = flat.indices.to_numpy(zero_copy_only=False)
    if not flat.dictionary.equals(article_ids[: len(flat.dictionary)]):
        number_of_index = numbers_of(pl.Series(flat.dictionary), pl.Series(article_ids))
        numbers = number_of_index[numbers]
    return Ragged.from_lengths(numbers, lengths)
