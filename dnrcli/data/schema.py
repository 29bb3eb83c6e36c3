"""The types that datasets, models and metrics exchange.

Outside, an article has its `news_id`. Inside, it has a number: its row in the news table.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from dnrcli.ragged import Ragged, compact, spans

SPLITS = ("train", "valid", "test", "unlabelled")
ENTITY = pl.Struct({"id": pl.String, "label": pl.String, "title_mentions": pl.List(pl.String)})
NEWS = pl.Schema(
    {
        "news_id": pl.String(),
        "title": pl.String(),
        "category": pl.String(),
        "subcategory": pl.String(),
        "abstract": pl.String(),
        "body": pl.String(),
        "url": pl.String(),
        "time": pl.Datetime("us"),
        "tags": pl.List(pl.String),
        "images": pl.List(pl.String),
        "entities": pl.List(ENTITY),
    }
)
TOPIC = pl.when(pl.col("subcategory") != "").then("subcategory").otherwise("category").alias("topic")
"""What DNR's paper calls the category."""


def as_news(table: pl.DataFrame) -> pl.DataFrame:
    """Give a table exactly the columns of NEWS, with empty text and lists for what it lacks."""

    def column(name: str, dtype: pl.DataType) -> pl.Expr:
        value = (pl.col(name) if name in table.columns else pl.lit(None)).cast(dtype)
        if dtype != pl.Datetime:
            value = value.fill_null(pl.lit("" if dtype == pl.String else [], dtype))
        return value.alias(name)

    return table.with_columns(column(name, dtype) for name, dtype in NEWS.items()).select(NEWS.names())


def to_ragged(lists: pl.Series) -> Ragged:
    """A column of lists of numbers (or of an Enum, as its codes)."""
    array = lists.to_physical().to_arrow()
    return Ragged.from_lengths(array.flatten().to_numpy(zero_copy_only=False), np.diff(array.offsets))


def to_lists(rows: Ragged, names: pl.Series | None = None) -> pl.Series:
    """The reverse of `to_ragged`. With `names`, each number is replaced by its name."""
    values = pa.array(rows.values) if names is None else names.gather(rows.values).to_arrow()
    return pl.Series(pa.LargeListArray.from_arrays(rows.offsets, values))


def numbers_of(values: pl.Series, known: pl.Series, unknown: int = -1) -> np.ndarray:
    """The place of each value among the distinct strings `known`."""
    codes = values.cast(pl.String).cast(pl.Enum(known.cast(pl.String)), strict=False).to_physical()
    return codes.cast(pl.Int32).fill_null(unknown).to_numpy(writable=True)


def numbered(lists: pl.Series, known: pl.Series, unknown: int = -1) -> Ragged:
    """`numbers_of` for a column of lists."""
    array = lists.to_arrow()
    return Ragged.from_lengths(numbers_of(pl.Series(array.flatten()), known, unknown), np.diff(array.offsets))


@dataclass(frozen=True)
class Requests:
    """Impressions without their labels: all that a model may see before it scores them."""

    user: np.ndarray  # user ids, as str objects
    time: np.ndarray  # Unix seconds
    history: Ragged  # article numbers, oldest first
    candidates: Ragged  # article numbers
    interest: Ragged  # places in `keywords`
    keywords: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray | slice) -> "Requests":
        lists = (self.history.take(rows), self.candidates.take(rows), self.interest.take(rows))
        return Requests(self.user[rows], self.time[rows], *lists, self.keywords)

    def newest(self, clicks: int) -> "Requests":
        """The same requests with only the end of each history."""
        parts = [self.history.take(span, newest=clicks) for span in spans(self.history.lengths, 2**22)]
        return replace(self, history=Ragged.concatenate(parts))

    def compact(self, articles: int) -> tuple[np.ndarray, "Requests"]:
        """The distinct articles that are named, and the requests with places among those for numbers."""
        named, history, candidates = compact(self.history, self.candidates, articles)
        return named, replace(self, history=history, candidates=candidates)


@dataclass(frozen=True)
class Impressions:
    ids: np.ndarray
    requests: Requests
    labels: Ragged  # whether each candidate was clicked; all False in the split `unlabelled`

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "Impressions":
        return Impressions(self.ids[rows], self.requests.take(rows), self.labels.take(rows))

    def sample(self, most: int) -> "Impressions":
        """A fixed sample, in the same order."""
        if len(self) <= most:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), most, replace=False)))


@dataclass(frozen=True)
class Clicks:
    """Every click as an event, in time order."""

    user: np.ndarray
    news: np.ndarray
    time: np.ndarray
    loose: np.ndarray  # whether the click made no impression

    def take(self, rows: np.ndarray | slice) -> "Clicks":
        return Clicks(self.user[rows], self.news[rows], self.time[rows], self.loose[rows])


@dataclass(frozen=True)
class Events:
    """All that happened in a span of time, in time order."""

    impressions: Impressions
    clicks: Clicks
    exposed: bool  # whether readers saw the candidates; they did not see a generated pool

    def between(self, start: float, stop: float) -> "Events":
        """The events with `start <= time < stop`."""
        shown, clicked = (
            slice(*times.searchsorted(np.clip([start, stop], -(2**62), 2**62).astype(np.int64)))
            for times in (self.impressions.requests.time, self.clicks.time)
        )
        return Events(self.impressions.take(shown), self.clicks.take(clicked), self.exposed)

    def moments(self) -> Iterator["Events"]:
        """The events of each timestamp in turn."""
        shown, clicked = self.impressions.requests.time, self.clicks.time
        times = np.union1d(shown, clicked)
        if len(times) == 1:
            yield self
            return
        shown_at, clicked_at = (pairwise([*t.searchsorted(times).tolist(), len(t)]) for t in (shown, clicked))
        for rows, clicks in zip(shown_at, clicked_at, strict=True):
            yield Events(self.impressions.take(slice(*rows)), self.clicks.take(slice(*clicks)), self.exposed)
