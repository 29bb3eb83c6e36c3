"""Writes an impression log into a dataset's tables, batch by batch. core/dataset.py describes the tables."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.context import context_columns
from dnrcli.core.ragged import Ragged
from dnrcli.datasets.domains import followers
from dnrcli.datasets.log_counts import LogCounter
from dnrcli.datasets.logs import Logs
from dnrcli.datasets.splits import SplitRule
from dnrcli.datasets.threads import run_in_threads

# The type of a column of lists of ids. Each distinct id is stored only once.
ID_LISTS = pa.large_list(pa.dictionary(pa.int32(), pa.string()))
_LIST_COLUMN_TYPES = {
    "impression_id": pa.int64(),
    "history": ID_LISTS,
    "candidates": ID_LISTS,
    "labels": pa.large_list(pa.bool_()),
    "interest": ID_LISTS,  # the main topics of the history
}
_IMPRESSION_SCHEMA = pl.Schema(
    {
        "source": pl.String(),  # the input from which the impression was read
        "source_id": pl.String(),  # the impression's id in that input
        "user_id": pl.String(),
        "time": pl.Datetime("us"),
        "labelled": pl.Boolean(),  # False where the clicks are withheld, as in a leaderboard's test set
    }
)
_VALUES_ENCODED_AT_ONCE = 2**16
_WHOLE_HISTORY = 2**62  # more clicks than any history has


@dataclass(frozen=True)
class Written:
    """What the dataset's manifest needs to know about its log."""

    source_sizes: dict[str, int]  # each source's number of impressions, including those outside the domain
    counts: Counter[str]
    histories_from: str  # the table in which the dataset finds histories: lists, histories or clicks
    bounds: list[int]  # the times at which validation starts, the test starts, and the test ends


@contextmanager
def open_list_file(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """A Parquet file for ID_LISTS.

    Parquet stores ids as plain text once their dictionary exceeds a limit, so we raise that limit to 1 GiB.
    """
    with (
        path.open("wb") as stream,
        pq.ParquetWriter(
            stream,
            schema,
            compression="lz4",
            write_statistics=False,
            dictionary_pagesize_limit=2**30,
            write_batch_size=_VALUES_ENCODED_AT_ONCE,
        ) as file,
    ):
        yield file


def as_id_lists(numbers: Ragged, ids: pl.Series) -> pa.Array:
    """Lists of numbers as ID_LISTS. The numbers become indices into `ids`, so no text is copied for them."""
    values = pa.DictionaryArray.from_arrays(numbers.values, ids.to_arrow().cast(pa.string()), safe=False)
    return pa.LargeListArray.from_arrays(numbers.offsets, values)


class _ImpressionTable:
    """Impressions that are being written. Their lists go to a file at once. Their other columns stay in memory."""

    def __init__(self, file: pq.ParquetWriter) -> None:
        self.file = file
        self.count = 0
        # Each of these lists gains a part with each batch.
        self._impression_rows = [_IMPRESSION_SCHEMA.to_frame()]
        self._click_rows = [np.zeros(0, np.int64)]  # each click's impression, as its row in this table
        self._click_articles = [np.zeros(0, np.int32)]

    def add(self, logs: Logs, article_ids: pl.Series, extra_columns: dict[str, pa.Array] | None = None) -> None:
        """Add the batch of impressions `logs`. `article_ids` has the id for each article number.

        `logs.list_rows` has a row for each impression, with the columns that are not lists.
        """
        clicked_places = np.flatnonzero(logs.labels)
        rows_in_batch = logs.candidates.rows_at(clicked_places)  # the impression of each click
        self._click_rows.append(self.count + rows_in_batch)
        self._click_articles.append(logs.candidates.values[clicked_places])
        self._impression_rows.append(logs.list_rows)

        labels = logs.candidates.with_values(logs.labels)
        is_labelled = logs.list_rows["labelled"].to_numpy()
        if not is_labelled.all():  # an impression without labels stores an empty list
            has_label = is_labelled.repeat(labels.lengths)  # for each candidate
            labels = labels.where(has_label)
        columns = {
            "impression_id": self.count + 1 + np.arange(logs.list_rows.height),  # ids start at 1
            "candidates": as_id_lists(logs.candidates, article_ids),
            "labels": pa.LargeListArray.from_arrays(labels.offsets, labels.values),
            **(extra_columns or {}),
        }
        schema = self.file.schema
        stored_columns = [columns[name] for name in schema.names]  # some files store only a part of the columns
        self.file.write_table(pa.table(stored_columns, schema=schema))
        self.count += logs.list_rows.height

    def impression_rows(self) -> pl.DataFrame:
        """A row for each impression so far, with its `impression_id` and without its lists."""
        rows = pl.concat(self._impression_rows, how="diagonal")
        return rows.with_row_index("impression_id", offset=1).cast({"impression_id": pl.Int64})

    def clicks(self, article_ids: pl.Series) -> pl.DataFrame:
        """A row for each clicked candidate, with its list's context columns, such as the device."""
        rows = np.concatenate(self._click_rows)
        news_ids = article_ids.gather(np.concatenate(self._click_articles))
        impressions = self.impression_rows()
        context = context_columns(impressions.columns)
        clicks = impressions.select("user_id", "time", "impression_id", *context)[rows]
        return clicks.select("user_id", news_ids.alias("news_id"), "time", "impression_id", *context)

    def write_as_others(self, folder: Path, catalogue: Catalogue) -> None:
        """Write the non-list columns as the table `others`. This is for a table opened by `_open_others`."""
        rows = self.impression_rows()
        rows = rows.select("user_id", "time", *context_columns(rows.columns))
        _write_table(folder, "others", _with_user_numbers(rows, catalogue))


@contextmanager
def _open_table(path: Path, columns: Iterable[str]) -> Iterator[_ImpressionTable]:
    schema = pa.schema({column: _LIST_COLUMN_TYPES[column] for column in columns})
    with open_list_file(path, schema) as file:
        yield _ImpressionTable(file)


def _open_others(folder: Path) -> AbstractContextManager[_ImpressionTable]:
    """The table of the "other" impressions: models may learn from them, but are not evaluated on them."""
    return _open_table(folder / "other-lists.parquet", ["candidates", "labels"])


def write_lists_beside_clicks(folder: Path, logs: Logs, catalogue: Catalogue) -> None:
    """Write the shown lists of a dataset that is evaluated on single clicks. They must be in time order."""
    with _open_others(folder) as others:
        others.add(logs, catalogue.articles.names)
    others.write_as_others(folder, catalogue)


class ListWriter:
    """Writes an impression log. Call `write` with all impressions, and then `finish` with all clicks.

    A dataset may be limited to a domain, such as sports. Impressions outside it go to separate tables. Models may
    learn from them, but are not evaluated on them.
    """

    impressions: _ImpressionTable  # the dataset's impressions; set by `write`

    def __init__(self, folder: Path, catalogue: Catalogue, domain_share: float, histories_from: str) -> None:
        """A reader follows the domain if more than `domain_share` of their history is in it.

        `histories_from` is the table in which the dataset will find histories: lists, histories or clicks.
        """
        self.folder = folder
        self.catalogue = catalogue
        self.domain_share = domain_share
        self.histories_from = histories_from
        self.others: _ImpressionTable | None = None  # the impressions outside the domain; None without a domain
        self.source_sizes: Counter[str] = Counter()
        self._counter = LogCounter(news_rows=len(catalogue))
        self._labelled_times = [np.zeros(0, np.int64)]

    def write(self, batches: Iterable[Logs]) -> None:
        """Write the lists of these batches."""
        with ExitStack() as stack:
            stores_histories = self.histories_from == "lists"
            columns = list(_LIST_COLUMN_TYPES) if stores_histories else ["impression_id", "candidates", "labels"]
            self.impressions = stack.enter_context(_open_table(self.folder / "lists.parquet", columns))
            if self.catalogue.domain.name:
                self.others = stack.enter_context(_open_others(self.folder))
            # One batch is written while the next is read. Reading adds articles to the catalogue, so each batch is
            # paired with the article ids as they were just after it was read.
            calls = ((logs, self.catalogue.articles.names) for logs in batches)
            run_in_threads(self._add, calls, workers=1)

    def _add(self, logs: Logs, article_ids: pl.Series) -> None:
        labelled_rows = logs.list_rows.filter("labelled")
        self._labelled_times.append(clock.seconds(labelled_rows["time"]))
        source = logs.list_rows["source"][0]  # a batch comes from one file
        self.source_sizes[source] += logs.list_rows.height
        if self.others:
            is_in_domain = self._is_in_domain(logs)
            # An impression outside the domain is only for learning, so it is dropped if it has no labels.
            is_other = ~is_in_domain & logs.list_rows["labelled"].to_numpy()
            self.others.add(logs.take(np.flatnonzero(is_other)), article_ids)
            logs = logs.take(np.flatnonzero(is_in_domain))
        if not logs.list_rows.height:
            return
        self._counter.add(logs, len(article_ids))
        extra_columns = {}
        if self.histories_from == "lists":
            interests = self.catalogue.interests(logs.history)
            extra_columns["interest"] = as_id_lists(interests, self.catalogue.topics.names)
            extra_columns["history"] = as_id_lists(logs.history.lists(_WHOLE_HISTORY), article_ids)
        self.impressions.add(logs, article_ids, extra_columns)

    def _is_in_domain(self, logs: Logs) -> np.ndarray:
        """For each impression: whether its reader follows the domain, and some candidate is in the domain too."""
        inside = self.catalogue.inside  # whether each article is in the domain
        is_candidate_inside = inside[logs.candidates.values]
        candidates_inside = logs.candidates.with_values(is_candidate_inside).sums()  # a count for each impression
        return followers(logs.history, inside, self.domain_share) & (candidates_inside > 0)

    def labels_as_clicks(self) -> pl.DataFrame:
        """A row for each clicked candidate: `user_id`, `news_id`, `time`, `impression_id` and its context.

        With a domain there is also `background`. It is True for the clicks of impressions outside the domain.
        """
        article_ids = self.catalogue.articles.names
        clicks = self.impressions.clicks(article_ids)
        if not self.others:
            return clicks
        other_clicks = self.others.clicks(article_ids).with_columns(impression_id=pl.lit(None, pl.Int64))
        parts = [clicks.with_columns(background=False), other_clicks.with_columns(background=True)]
        return pl.concat(parts, how="diagonal")

    def finish(self, clicks: pl.DataFrame, rule: SplitRule) -> Written:
        """Write the tables without lists.

        `clicks` has the columns of `labels_as_clicks`, and perhaps `known`: the time at which each click became known.
        """
        counts = self._counter.counts
        rows = self.impressions.impression_rows()
        # The times of all labelled impressions, including those outside the domain.
        source_times = np.concatenate(self._labelled_times) if rows.height else np.zeros(0, np.int64)
        # `split` is a column that names each impression's split, such as train or test.
        split = rule.split(clock.seconds(rows["time"]), rows["labelled"].to_numpy(), source_times)
        first_columns = ["impression_id", "source", "source_id", "user_id", "time"]
        # `labelled` and `list` (which only some callers add) are working columns, and are not stored.
        other_columns = pl.exclude(*first_columns, "labelled", "list")
        impressions = rows.select(*first_columns, split, other_columns)
        impressions = _with_user_numbers(impressions, self.catalogue)
        _write_table(self.folder, "impressions", impressions)

        if self.others:
            self.others.write_as_others(self.folder, self.catalogue)
            counts["impressions outside the domain"] = self.others.count

        # Sort the clicks by when they became known, and then by when they were made. Both count in whole seconds.
        time_columns = [name for name in ("known", "time") if name in clicks.columns]
        sort_keys = [pl.col(name).dt.epoch("s") for name in time_columns]
        clicks = clicks.sort(sort_keys, maintain_order=True)
        if clicks["impression_id"].has_nulls():
            clicks = _with_user_numbers(clicks, self.catalogue)
        else:  # Each click has its impression's reader. To look that up by row is quicker than by id.
            impression_rows = clicks["impression_id"] - 1  # the ids count the rows from 1
            clicks = clicks.with_columns(user_num=impressions["user_num"].gather(impression_rows))
        article_numbers = self.catalogue.numbers(clicks["news_id"])
        _write_table(self.folder, "clicks", clicks.with_columns(news_num=article_numbers))
        counts.update(clicks=clicks.height, news=self._counter.mentioned_articles)
        return Written(self.source_sizes, counts, self.histories_from, rule.bounds(source_times))


def _with_user_numbers(table: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    return table.with_columns(user_num=catalogue.readers.add(table["user_id"]))


def _write_table(folder: Path, name: str, table: pl.DataFrame) -> None:
    table.rechunk().write_parquet(folder / f"{name}.parquet", compression="lz4")
