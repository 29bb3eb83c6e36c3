"""Stores a journal, which is a site's events in order, as four Parquet files.

The journals stored here were read from a dataset or from a publisher's tables, so they have only clicks and shown
lists. `Journal.changes`, which holds other events such as an article's correction, is empty and is not stored.

Datasets hold these files, so their names and columns are a stored format. The columns are named after the fields of
`Clicks` and `ShownLists`. If one of those fields is renamed, existing datasets can no longer be read.
"""

from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.events import Clicks
from dnrcli.core.ids import to_lists, to_ragged
from dnrcli.core.ragged import Ragged
from dnrcli.core.segments import Segments, segment_columns
from dnrcli.site.journal import Journal
from dnrcli.site.shown_lists import NO_LISTS, ShownLists
from dnrcli.site.table_files import read_table, write_table

_ARTICLES_FILE = "site-articles.parquet"
_READERS_FILE = "site-readers.parquet"
_CLICKS_FILE = "site-clicks.parquet"
_LISTS_FILE = "site-lists.parquet"


def save_journal(journal: Journal, folder: Path) -> None:
    articles = pl.DataFrame({"news_id": journal.articles}, schema={"news_id": pl.String})
    readers = pl.DataFrame({"user_id": journal.readers}, schema={"user_id": pl.String})
    write_table(articles, folder / _ARTICLES_FILE)
    write_table(readers, folder / _READERS_FILE)
    write_table(_as_table(journal.clicks), folder / _CLICKS_FILE)
    write_table(_as_table(journal.lists), folder / _LISTS_FILE)


def load_journal(folder: Path) -> Journal:
    return Journal(
        articles=read_table(folder / _ARTICLES_FILE)["news_id"].to_list(),
        readers=read_table(folder / _READERS_FILE)["user_id"].to_list(),
        clicks=_clicks_of(read_table(folder / _CLICKS_FILE)),
        lists=_lists_of(read_table(folder / _LISTS_FILE)),
    )


def _as_table(events: Clicks | ShownLists) -> pl.DataFrame:
    """A column for each field that is not None. The field's name is stored as the column's, so it must not change."""
    columns: dict[str, pl.Series | np.ndarray] = {}
    for name, values in vars(events).items():
        if isinstance(values, Ragged):
            columns[name] = to_lists(values)
        elif isinstance(values, Segments):  # a column for each segment
            columns |= values.as_columns()
        elif values is not None:
            columns[name] = values
    return pl.DataFrame(columns)


def _clicks_of(table: pl.DataFrame) -> Clicks:
    fields = table.drop(segment_columns(table.columns))
    arrays = {column.name: _array(column) for column in fields.iter_columns()}
    return Clicks(**arrays, segments=Segments.of_table(table))


def _lists_of(table: pl.DataFrame) -> ShownLists:
    if table.is_empty():
        return NO_LISTS
    return ShownLists(
        ids=_array(table["ids"]),
        user=_array(table["user"]),
        time=_array(table["time"]),
        known=_array(table["known"]),
        device=_array(table["device"]),
        reading=_array(table["reading"]),
        candidates=to_ragged(table["candidates"]),
        labels=to_ragged(table["labels"]),
        already_shown=to_ragged(table["already_shown"]),
        segments=Segments.of_table(table),
    )


def _array(column: pl.Series) -> np.ndarray:
    return column.to_numpy(writable=True)
