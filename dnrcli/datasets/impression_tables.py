"""The user's own showings and clicks, gathered into lists."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dnrcli import limits
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Clicks, Origin
from dnrcli.core.histories import Histories
from dnrcli.core.ids import flattened, numbers_of
from dnrcli.core.open_lists import OpenList, OpenLists
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import DEVICES, Impressions
from dnrcli.datasets.log_tables import LIST_COLUMNS
from dnrcli.datasets.logs import Logs
from dnrcli.errors import InputError

SOURCE = "impressions"
_MOSTLY = 0.5


@dataclass(frozen=True)
class Lists:
    heads: pl.DataFrame  # one row a list, in time order: user_id, time, size, and those of LIST_COLUMNS that are known
    shown: pl.DataFrame  # list (a row of `heads`), news_id, clicked
    clicks: pl.DataFrame  # user_id, news_id, time, and the `list` whose label it is, or null

    @property
    def delayed(self) -> bool:
        """Whether some label was not yet known when its list was shown."""
        labels = self.clicks.drop_nulls("list")
        return bool((labels["time"] > self.heads["time"].gather(labels["list"])).any())

    @property
    def come_in_lists(self) -> bool:
        """Whether most showings have others beside them, so that there is something to rank."""
        return bool(self.heads.height) and (self.heads["size"] > 1).sum() >= _MOSTLY * self.heads.height

    @property
    def loose_clicks(self) -> int:
        """How many clicks answer no list."""
        return self.clicks["list"].null_count()

    @property
    def hold_most_clicks(self) -> bool:
        return self.loose_clicks <= _MOSTLY * self.clicks.height

    def as_events(self, catalogue: Catalogue) -> tuple[Clicks, Impressions]:
        """As a dataset of these lists would give them. A list's id is its row, from 1."""
        logs = self.logs(catalogue)
        users = catalogue.readers.add(logs.heads["user_id"])
        ids = np.arange(1, len(users) + 1)
        labels = logs.candidates.like(logs.labels)
        shown = Impressions.of(ids, users, clock.seconds(logs.heads["time"]), logs.history, logs.candidates, labels)
        if "device" in logs.heads.columns:
            shown = replace(shown, device=numbers_of(logs.heads["device"], pl.Series(DEVICES), 0).astype(np.int8))
        if "reading" in logs.heads.columns:
            shown = replace(shown, reading=catalogue.numbers(logs.heads["reading"]))
        numbers = (catalogue.readers.add(self.clicks["user_id"]), catalogue.numbers(self.clicks["news_id"]))
        clicks = Clicks.of(*numbers, clock.seconds(self.clicks["time"]))
        answers = (self.clicks["list"].cast(pl.Int64) + 1).fill_null(0).to_numpy(writable=True)
        if self.delayed:
            return replace(clicks, answers=answers), shown.unlabelled()
        return replace(clicks, origin=np.where(answers > 0, Origin.LABEL, Origin.LOOSE).astype(np.int8)), shown

    def logs(self, catalogue: Catalogue) -> Logs:
        heads = self.heads
        candidates = Ragged.from_lengths(catalogue.numbers(self.shown["news_id"]), heads["size"].to_numpy())
        if "reading" in heads.columns:
            catalogue.numbers(heads["reading"])
        if "history" in heads.columns:
            ids, lengths = flattened(heads["history"])
            history = Histories.of(Ragged.from_lengths(catalogue.numbers(ids), lengths))
        else:
            users = catalogue.readers.add(heads["user_id"])
            clicks = self.clicks
            numbers = (catalogue.readers.add(clicks["user_id"]), catalogue.numbers(clicks["news_id"]))
            readers = Histories.by_reader(*numbers, clock.seconds(clicks["time"]), len(catalogue.readers))
            history = readers.take(users).before(clock.seconds(heads["time"]))
        numbered = pl.int_range(1, pl.len() + 1).cast(pl.String)
        source_id = pl.coalesce("impression_id", numbered) if "impression_id" in heads.columns else numbered
        context = [name for name in ("device", "reading") if name in heads.columns]
        heads = heads.select(
            pl.lit(SOURCE).alias("source"), source_id.alias("source_id"), "user_id", "time", *context, labelled=True
        )
        return Logs(heads, history, candidates, self.shown["clicked"].to_numpy(writable=True))


def has_showings(logs: Sequence[pl.DataFrame]) -> bool:
    return any("clicked" in log.columns and not log["clicked"].all() for log in logs)


def only_clicks(logs: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    return [log.filter("clicked") if "clicked" in log.columns else log for log in logs]


def gather_lists(events: pl.DataFrame, counts: Counter[str]) -> Lists:
    """A list is the rows of one `impression_id`, or else those of one reader and second.

    Anonymous readers cannot be told apart. There, an article's second showing in one second is in a second list.
    """
    events = events.with_columns(pl.col("time").dt.truncate("1s"), pl.col("clicked").fill_null(True))
    events = _with_lists(events.sort("time", "user_id", maintain_order=True).with_row_index("order"))
    in_list = ~pl.col("clicked").all().over("list")
    loose = events.filter(~in_list)
    rows = events.filter(in_list)
    rows = rows.with_columns(pl.col("list").rank("dense") - 1)
    shown = rows.group_by("list", "news_id").agg(pl.col("clicked").any(), pl.min("order")).sort("list", "order")
    context = [name for name in LIST_COLUMNS if name in rows.columns]
    heads = rows.unique("list", keep="first").sort("list").select("user_id", "time", *context)
    heads = heads.with_columns(size=shown["list"].rle().struct.field("len"))
    if heads["size"].to_numpy().max(initial=0) > limits.CANDIDATES:
        raise InputError(f"One list has more candidates than the limit of {limits.CANDIDATES:,}. Check impression_id.")
    clicks = pl.concat(
        [rows.filter("clicked").select("user_id", "news_id", "time", "list"), _answers(loose, shown, heads)]
    )
    given = clicks.height
    clicks = _without_repeats(clicks.sort("time", "user_id", "news_id", "list"))
    counts["repeated click rows"] += given - clicks.height
    labels = clicks.select("list", "news_id", answered=True).drop_nulls()
    shown = shown.join(labels, ["list", "news_id"], "left", maintain_order="left")
    return Lists(heads, shown.select("list", "news_id", clicked=pl.col("answered").fill_null(False)), clicks)


def _with_lists(events: pl.DataFrame) -> pl.DataFrame:
    """Adds `list`: the `order` of the first row of each row's list."""
    name = pl.col("impression_id") if "impression_id" in events.columns else pl.lit(None, pl.String)
    events = events.with_columns(list_name=name, unnamed_time=pl.when(name.is_null()).then("time"))
    keys = ["user_id", "list_name", "unnamed_time"]
    if events["user_id"].has_nulls():
        occurrence = pl.col("order").rank("ordinal").over(*keys, "news_id", "clicked")
        events = events.with_columns(occurrence=pl.when(pl.col("user_id").is_null() & name.is_null()).then(occurrence))
        keys.append("occurrence")
    return events.with_columns(list=pl.col("order").min().over(keys))


def _without_repeats(clicks: pl.DataFrame) -> pl.DataFrame:
    """A list's label counts once, and any other click once a second. Anonymous clicks outside lists all count."""
    is_loose = pl.col("list").is_null()
    is_first = pl.struct("user_id", "news_id", "list", pl.when(is_loose).then("time")).is_first_distinct()
    return clicks.filter(is_first | (is_loose & pl.col("user_id").is_null()))


def _answers(clicks: pl.DataFrame, shown: pl.DataFrame, heads: pl.DataFrame) -> pl.DataFrame:
    """Clicks that stand alone, each with the list that it answers. One that names its list is in it already."""
    lists = heads.with_row_index("list").join(clicks, "user_id", "semi", maintain_order="left")
    articles = shown.join(lists, "list", "semi").group_by("list").agg("news_id")
    lists = lists.join(articles, "list", maintain_order="left")
    shown_to = clicks.with_row_index("row").join(lists, "user_id", "semi", maintain_order="left")
    answers: list[int | None] = [None] * clicks.height
    seconds = pl.col("time").dt.epoch("s")
    timeline = heapq.merge(  # within one second, lists come first
        lists.select(seconds, pl.lit(False), "list", "user_id", "news_id").iter_rows(),
        shown_to.select(seconds, pl.lit(True), "row", "user_id", "news_id").iter_rows(),
    )
    open_lists = OpenLists()
    for time, is_click, row, reader, news in timeline:
        open_lists.close_old(time)
        if not is_click:
            open_lists.add(OpenList(row, reader, None, time, time, news))
        elif answered := open_lists.answered_by(reader, None, news, time):
            answers[row] = answered.number
    return clicks.select("user_id", "news_id", "time", list=pl.Series(answers, dtype=shown["list"].dtype))
