"""EB-NeRD as published: `articles.parquet`, and folders that each hold `behaviors.parquet` and `history.parquet`.

Columns that are known only after a click are never read: an impression's read time and scroll depth, those of the next
page, and the articles' totals and time of last change.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from dnrcli import limits, progress
from dnrcli.core import ages, clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.histories import Histories
from dnrcli.core.ids import flattened
from dnrcli.core.news import ENTITY, NEWS, as_news
from dnrcli.core.ragged import Ragged, spans
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.log_tables import device_names
from dnrcli.datasets.logs import Logs
from dnrcli.datasets.splits import SplitRule
from dnrcli.datasets.tables.columns import listed
from dnrcli.datasets.tables.parquet import read_parquet
from dnrcli.datasets.writer import IDS, list_file, named
from dnrcli.errors import InputError

ARTICLES = "articles.parquet"
BEHAVIORS = "behaviors.parquet"
HISTORY = "history.parquet"
DAY_START = 7 * ages.HOUR
_TEST_FOLDER = "validation"
_ALL_DAYS = 10_000  # of a validation folder that is given alone
_EVENT_SECONDS = 2 * ages.DAY  # the end of a history is also events, which warm up counts and trails
_ITEMS_AT_ONCE = 4_000_000
_ARTICLE_TEXT = {"title": "title", "abstract": "subtitle", "body": "body", "url": "url"}
_ARTICLE_EXTRAS = ("premium", "article_type", "sentiment_score", "sentiment_label", "image_ids", "entity_groups")
_ARTICLE_COLUMNS = (
    *("article_id", *_ARTICLE_TEXT.values(), "category", "category_str", "subcategory", "published_time"),
    *("topics", "ner_clusters", *_ARTICLE_EXTRAS),
)
_BEHAVIOR_NEEDS = ("impression_id", "user_id", "impression_time", "article_ids_inview")
_BEHAVIOR_COLUMNS = (*_BEHAVIOR_NEEDS, "article_ids_clicked", "article_id", "device_type")
_HISTORY_NEEDS = ("user_id", "article_id_fixed", "impression_time_fixed")
_LISTS = {
    "article_ids_inview",
    "article_ids_clicked",
    "article_id_fixed",
    "impression_time_fixed",
    "topics",
    "ner_clusters",
    "subcategory",
}


@dataclass(frozen=True)
class Folder:
    name: str
    behaviors: InputFile
    history: InputFile


def _read(file: InputFile, columns: Sequence[str], needs: Sequence[str], ignored: dict[str, list[str]]) -> pl.DataFrame:
    data = file.read()
    schema = read_parquet(file, data, rows=0).schema
    for name in columns:
        if name in needs and name not in schema:
            raise InputError(
                f"{file} has no column {name}, as EB-NeRD's has. Its columns are: {listed(schema.names())}."
            )
        kind = schema.get(name)
        inner = kind.inner if isinstance(kind, pl.List) else kind
        if kind is not None and name in _LISTS and not isinstance(kind, pl.List):
            raise InputError(f"{file}: the column {name} must hold lists, as EB-NeRD's does.")
        if kind is not None and name == "article_id" and not (kind.is_numeric() or kind == pl.Null):
            raise InputError(f"{file}: the column {name} must hold numbers, as EB-NeRD's does.")
        if kind is not None and "_time" in name and inner != pl.Datetime:
            raise InputError(f"{file}: the column {name} must hold times, as EB-NeRD's does.")
    ignored[file.path.name] = [name for name in schema if name not in columns]
    table = read_parquet(file, data, [name for name in columns if name in schema])
    for name in needs:
        if name not in _LISTS and table[name].has_nulls():
            raise InputError(f"{file}, row {table[name].is_null().arg_true()[0] + 1}: {name} is empty.")
    return table


def read_articles(file: InputFile, ignored: dict[str, list[str]]) -> tuple[pl.DataFrame, dict[str, str]]:
    """The news table, followed by the columns that no model reads; and the name of each category's number."""
    table = _read(file, _ARTICLE_COLUMNS, ["article_id"], ignored)

    def text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String).str.strip_chars() if name in table.columns else pl.lit(None, pl.String)

    def words(name: str) -> pl.Expr:
        lists = pl.col(name) if name in table.columns else pl.lit(None)
        return lists.cast(pl.List(pl.String)).fill_null([]).list.drop_nulls().list.unique(maintain_order=True)

    entity = pl.struct(
        id=pl.element().str.to_lowercase(), label=pl.element(), title_mentions=pl.concat_list(pl.element())
    )
    news = table.select(
        *(text(theirs).alias(ours) for ours, theirs in _ARTICLE_TEXT.items()),
        news_id=text("article_id"),
        category=pl.coalesce(text("category_str").str.to_lowercase().replace("", None), text("category")),
        subcategory=words("subcategory").list.first(),
        time=pl.col("published_time") if "published_time" in table.columns else None,
        tags=pl.concat_list(words("topics"), words("ner_clusters")),
        entities=words("ner_clusters").list.eval(entity).cast(pl.List(ENTITY)),
    )
    extras = table.select(
        *(name for name in _ARTICLE_EXTRAS if name in table.columns),
        category_id=text("category"),
        subcategory_ids=words("subcategory"),
    )
    aliases = pl.DataFrame([extras["category_id"], news["category"]]).drop_nulls().unique()
    return as_news(news).select(NEWS.names()).hstack(extras), dict(aliases.iter_rows())


class Bundle:
    """Reads the folders in turn. A folder's histories are written once, not with each impression."""

    def __init__(self, folders: Sequence[Folder], catalogue: Catalogue, ignored: dict[str, list[str]]) -> None:
        self.folders = folders
        self.catalogue = catalogue
        self.ignored = ignored
        self._starts: dict[str, int] = {}
        self._events: list[pl.DataFrame] = []
        self._histories = 0  # rows written

    def logs(self, path: Path) -> Iterator[Logs]:
        """The impressions. Meanwhile the histories are written to `path`."""
        texts = {"source": pa.large_string(), "user_id": pa.large_string()}
        schema = pa.schema(texts | {"history": IDS, "times": pa.large_list(pa.timestamp("us"))})
        with ExitStack() as stack:
            file = list_file(stack, path, schema)
            for folder in self.folders:
                with progress.task(f"Reading {folder.name}"):
                    behaviors = _read(folder.behaviors, _BEHAVIOR_COLUMNS, _BEHAVIOR_NEEDS, self.ignored)
                    if behaviors.is_empty():
                        raise InputError(f"{folder.behaviors} holds no impressions.")
                    start = self._starts[folder.name] = int(clock.seconds(behaviors["impression_time"]).min())
                    users, read, times = self._read_histories(folder.history, start)
                    for span in spans(read.lengths, _ITEMS_AT_ONCE):
                        part = read.take(span)
                        when = read.like(times).take(span)
                        stamps = pa.LargeListArray.from_arrays(when.offsets, clock.datetimes(when.values).to_arrow())
                        source = pa.repeat(pa.scalar(folder.name, pa.large_string()), len(part))
                        columns = [source, users[span].to_arrow(), named(part, self.catalogue.articles.names), stamps]
                        file.write_table(pa.table(columns, schema=schema))
                    yield from self._impressions(folder, behaviors, users, read)
                    self._histories += len(users)

    def _numbers(self, lists: pl.Series) -> Ragged:
        ids, lengths = flattened(lists.list.drop_nulls())
        distinct = ids.unique(maintain_order=True)
        numbers = pl.Series(self.catalogue.numbers(distinct.cast(pl.String)))
        return Ragged.from_lengths(
            ids.replace_strict(distinct, numbers).cast(pl.Int32).to_numpy(writable=True), lengths
        )

    def _read_histories(self, file: InputFile, start: int) -> tuple[pl.Series, Ragged, np.ndarray]:
        """Each reader, their articles and the times. Their last days become events, known from the folder's `start`."""
        table = _read(file, _HISTORY_NEEDS, _HISTORY_NEEDS, self.ignored).unique(
            "user_id", keep="first", maintain_order=True
        )
        users = table["user_id"].cast(pl.String)
        read = self._numbers(table["article_id_fixed"])
        stamps, lengths = flattened(table["impression_time_fixed"])
        if not np.array_equal(lengths, read.lengths):
            raise InputError(
                f"{file}, row {(lengths != read.lengths).argmax() + 1}: it has not as many times as articles."
            )
        times = clock.seconds(stamps)
        late = np.flatnonzero((times >= start - _EVENT_SECONDS) & (times <= start))
        events = {
            "user_id": users.gather(read.offsets.searchsorted(late, "right") - 1),
            "news_id": self.catalogue.articles.names_of(read.values[late]),
            "time": clock.datetimes(times[late]),
            "known": clock.datetimes(np.full(len(late), start)),
        }
        self._events.append(pl.DataFrame(events))
        return users, read, times

    def _impressions(self, folder: Folder, behaviors: pl.DataFrame, users: pl.Series, read: Ragged) -> Iterator[Logs]:
        sizes = behaviors["article_ids_inview"].list.drop_nulls().list.len().fill_null(0).to_numpy()
        if (wrong := (sizes == 0) | (sizes > limits.CANDIDATES)).any():
            cause = f"it has no articles in view, or more than the limit of {limits.CANDIDATES:,}."
            raise InputError(f"{folder.behaviors}, row {wrong.argmax() + 1}: {cause}")
        labelled = "article_ids_clicked" in behaviors.columns
        histories = Histories(read.values, read.offsets, np.append(read.offsets[1:], read.offsets[-1]))  # -1 finds none
        for span in spans(sizes, _ITEMS_AT_ONCE):
            part = behaviors[span]
            heads = part.select(
                source=pl.lit(folder.name),
                source_id=pl.col("impression_id").cast(pl.String),
                user_id=pl.col("user_id").cast(pl.String),
                time=pl.col("impression_time").cast(pl.Datetime("us", "UTC")).dt.replace_time_zone(None),
                labelled=labelled,
            )
            rows = heads["user_id"].replace_strict(users, pl.int_range(len(users), eager=True), default=None)
            heads = heads.with_columns(history_row=rows.cast(pl.Int64) + self._histories)
            if "device_type" in part.columns:
                heads = heads.with_columns(device=device_names(part["device_type"]))
            if "article_id" in part.columns:
                heads = heads.with_columns(reading=part["article_id"].cast(pl.Int64).cast(pl.String))
                self.catalogue.numbers(heads["reading"])
            shown = self._numbers(part["article_ids_inview"])
            clicked = self._numbers(part["article_ids_clicked"]) if labelled else Ragged.empty(part.height)
            yield Logs(
                heads, histories.take(rows.cast(pl.Int64).fill_null(-1).to_numpy()), shown, clicked.find(shown) >= 0
            )

    def with_histories(self, clicks: pl.DataFrame) -> pl.DataFrame:
        """The impressions' clicks, and those clicks of the histories that no earlier impression holds already."""
        earliest = clicks.group_by("user_id", "news_id").agg(clicked=pl.min("time"))
        extra = pl.concat(self._events).join(earliest, ["user_id", "news_id"], "left", maintain_order="left")
        extra = extra.filter(pl.col("clicked").is_null() | (pl.col("clicked") >= pl.col("known"))).drop("clicked")
        both = pl.concat([clicks.with_columns(known="time"), extra.with_columns(background=True)], how="diagonal")
        return both.with_columns(pl.col("background").fill_null(False))

    def split_rule(self, given: SplitRule, days_given: bool) -> SplitRule:
        """The validation folder is the test split, unless options say otherwise."""
        rule = replace(given, day_start=DAY_START)
        starts = [start for name, start in self._starts.items() if name.split("-")[0] == _TEST_FOLDER]
        if days_given or given.test_from is not None or not starts:
            return rule
        if min(starts) == min(self._starts.values()):
            return replace(rule, test_days=_ALL_DAYS)
        return replace(
            rule, test_from=min(starts) // ages.HOUR * ages.HOUR, test_until=given.test_until or clock.FOREVER
        )
