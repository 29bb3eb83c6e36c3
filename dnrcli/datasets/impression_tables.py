"""Groups the rows of the user's logs into shown lists, and joins each click to its list.

A showing is a row that says that one article was shown to one reader.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dnrcli import limits
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.context import context_columns, with_context
from dnrcli.core.events import Clicks, Origin
from dnrcli.core.histories import Histories
from dnrcli.core.ids import flattened
from dnrcli.core.open_lists import OpenList, OpenLists
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Impressions
from dnrcli.core.segments import segment_columns
from dnrcli.datasets.log_tables import LIST_COLUMNS
from dnrcli.datasets.logs import Logs
from dnrcli.errors import InputError

SOURCE = "impressions"  # the name under which a dataset records where these lists came from


@dataclass(frozen=True)
class Lists:
    """The lists that a site showed, and its clicks.

    In `shown` and `clicks`, the column `list` is a row number of `list_rows`.
    `list_rows` and `clicks` also have the log's columns of context: the device, the open page and the segments.
    """

    list_rows: pl.DataFrame  # one row for each list, in time order: user_id, time, size, and any of LIST_COLUMNS
    shown: pl.DataFrame  # one row for each article of a list: list, news_id, clicked
    clicks: pl.DataFrame  # user_id, news_id, time, list. `list` is null for a click outside any list.
    clicks_with_repeats: pl.DataFrame  # like `clicks`, but with a row for every click row of the log

    @property
    def delayed(self) -> bool:
        """Whether some click came later than the second in which its list was shown."""
        clicks_in_lists = self.clicks.drop_nulls("list")
        list_times = self.list_rows["time"].gather(clicks_in_lists["list"])
        return bool((clicks_in_lists["time"] > list_times).any())

    @property
    def come_in_lists(self) -> bool:
        """Whether at least half of the lists have several articles, so that there is something to rank."""
        if self.list_rows.is_empty():
            return False
        return (self.list_rows["size"] > 1).sum() >= self.list_rows.height / 2

    @property
    def loose_clicks(self) -> int:
        """The number of clicks outside any list."""
        return self.clicks["list"].null_count()

    @property
    def hold_most_clicks(self) -> bool:
        """Whether at least half of the clicks were made in a list."""
        return self.loose_clicks <= self.clicks.height / 2

    def as_events(self, catalogue: Catalogue) -> tuple[Clicks, Impressions]:
        """The events that a dataset of these lists would hold. The lists get the ids 1, 2, 3 and so on."""
        logs = self.logs(catalogue)
        list_rows = logs.list_rows
        shown = Impressions.of(
            ids=np.arange(1, list_rows.height + 1),
            user=catalogue.readers.add(list_rows["user_id"]),
            time=clock.seconds(list_rows["time"]),
            history=logs.history,
            candidates=logs.candidates,
            labels=logs.candidates.with_values(logs.labels),
        )
        shown = with_context(shown, list_rows, catalogue.numbers)
        clicks = with_context(self._numbered_clicks(catalogue), self.clicks, catalogue.numbers)
        list_ids = list_ids_of(self.clicks)
        if self.delayed:
            # A list's clicks were not known yet when it was shown, so the lists get no labels.
            # Instead, each click has the id of its list in the field `answers`.
            return replace(clicks, answers=list_ids), shown.unlabelled()
        # Every click in a list came in the second of that list, so the lists keep their labels.
        # LABEL marks a click that is also a label of a list. OUTSIDE_IMPRESSIONS marks a click outside any list.
        origin = np.where(list_ids > 0, Origin.LABEL, Origin.OUTSIDE_IMPRESSIONS).astype(np.int8)
        return replace(clicks, origin=origin), shown

    def logs(self, catalogue: Catalogue) -> Logs:
        """The lists in the form that the dataset's writer takes. Unknown ids are added to the catalogue."""
        candidates = Ragged.from_lengths(catalogue.numbers(self.shown["news_id"]), self.list_rows["size"].to_numpy())
        if "reading" in self.list_rows.columns:
            catalogue.numbers(self.list_rows["reading"])  # called only to add unknown ids
            catalogue.numbers(self.clicks["reading"])
        history = self._histories(catalogue)
        # A list's `source_id` is the id that the user's log gives it, or else its row number, from 1.
        source_id = pl.int_range(1, pl.len() + 1).cast(pl.String)
        if "impression_id" in self.list_rows.columns:
            source_id = pl.coalesce("impression_id", source_id)
        context = context_columns(self.list_rows.columns)
        # `labelled` says that the list's clicks are known, which holds for all these lists.
        list_rows = self.list_rows.select(
            pl.lit(SOURCE).alias("source"), source_id.alias("source_id"), "user_id", "time", *context, labelled=True
        )
        return Logs(list_rows, history, candidates, labels=self.shown["clicked"].to_numpy(writable=True))

    def _histories(self, catalogue: Catalogue) -> Histories:
        """Each list's history. It comes from the column `history`, or else from the reader's earlier clicks."""
        if "history" in self.list_rows.columns:
            ids, lengths = flattened(self.list_rows["history"])
            return Histories.of(Ragged.from_lengths(catalogue.numbers(ids), lengths))
        users = catalogue.readers.add(self.list_rows["user_id"])
        clicks = self._numbered_clicks(catalogue)
        by_reader = Histories.by_reader(clicks.user, clicks.news, clicks.time, len(catalogue.readers))
        all_clicks_of_reader = by_reader.take(users)  # for each list
        list_times = clock.seconds(self.list_rows["time"])
        return all_clicks_of_reader.before(list_times)

    def _numbered_clicks(self, catalogue: Catalogue) -> Clicks:
        return Clicks.of(
            user=catalogue.readers.add(self.clicks["user_id"]),
            news=catalogue.numbers(self.clicks["news_id"]),
            time=clock.seconds(self.clicks["time"]),
        )


def has_showings(logs: Sequence[pl.DataFrame]) -> bool:
    """Whether some row is not a click."""
    logs_with_labels = [log for log in logs if "clicked" in log.columns]  # any other log holds only clicks
    return any(not log["clicked"].all() for log in logs_with_labels)


def list_ids_of(clicks: pl.DataFrame) -> np.ndarray:
    """For each click, the id of its list, or 0 outside any list. The lists have the ids 1, 2, 3 and so on."""
    return (clicks["list"].cast(pl.Int64) + 1).fill_null(0).to_numpy(writable=True)


def gather_lists(events: pl.DataFrame, counts: Counter[str]) -> Lists:
    """Group the events into lists.

    Rows form one list if they share a reader and an `impression_id`. Rows without that id form one list if they share
    a reader and a second.

    `events` has the columns that `as_events` of log_tables.py returns. `counts` gets the number of dropped rows.
    """
    # `clicked` is null in the rows that come from a log of only clicks.
    events = events.with_columns(pl.col("time").dt.truncate("1s"), pl.col("clicked").fill_null(True))
    events = events.sort("time", "user_id", maintain_order=True).with_row_index("order")
    events = _with_list_column(events)
    # A group that has only clicks is not a shown list. Its clicks are joined to other lists below.
    has_only_clicks = pl.col("clicked").all().over("list")
    separate_clicks = events.filter(has_only_clicks)
    in_lists = events.filter(~has_only_clicks).with_columns(pl.col("list").rank("dense") - 1)  # lists 0, 1, 2, ...

    # Each article of a list gets one row, at the place where it first appears.
    shown = in_lists.group_by("list", "news_id").agg(pl.min("order")).sort("list", "order")
    list_columns = [name for name in LIST_COLUMNS if name in in_lists.columns] + segment_columns(in_lists.columns)
    list_rows = in_lists.unique("list", keep="first").sort("list").select("user_id", "time", *list_columns)
    sizes = shown["list"].rle().struct.field("len")  # `shown` is sorted, so each run of equal values is one list
    list_rows = list_rows.with_columns(size=sizes)
    if (list_rows["size"] > limits.CANDIDATES).any():
        raise InputError(f"One list has more candidates than the limit of {limits.CANDIDATES:,}. Check impression_id.")

    click_columns = ["user_id", "news_id", "time", "list", *context_columns(events.columns)]
    clicks_in_lists = in_lists.filter("clicked").select(click_columns)
    joined_clicks = _joined_to_lists(separate_clicks, shown, list_rows).select(click_columns)
    all_clicks = _with_context_of_lists(pl.concat([clicks_in_lists, joined_clicks]), list_rows)
    clicks = _without_repeats(all_clicks.sort("time", "user_id", "news_id", "list", maintain_order=True))
    counts["repeated click rows"] += all_clicks.height - clicks.height

    labels = clicks.select("list", "news_id", clicked=True).drop_nulls()
    shown = shown.join(labels, on=["list", "news_id"], how="left", maintain_order="left")
    return Lists(list_rows, shown.select("list", "news_id", pl.col("clicked").fill_null(False)), clicks, all_clicks)


def _with_context_of_lists(clicks: pl.DataFrame, list_rows: pl.DataFrame) -> pl.DataFrame:
    """If a click has no device, open page or segment of its own, it gets that of the list in which it was made."""
    for name in context_columns(clicks.columns):
        own = clicks[name].replace("unknown", None) if name == "device" else clicks[name]
        of_list = list_rows[name].gather(clicks["list"])  # null for a click outside any list
        clicks = clicks.with_columns(own.fill_null(of_list))
    return clicks


def _with_list_column(events: pl.DataFrame) -> pl.DataFrame:
    """Add the column `list`, which is the same for all rows of a list: the `order` of its first row."""
    list_id = pl.col("impression_id") if "impression_id" in events.columns else pl.lit(None, pl.String)
    events = events.with_columns(list_id=list_id, time_if_no_id=pl.when(list_id.is_null()).then("time"))
    keys = ["user_id", "list_id", "time_if_no_id"]
    if events["user_id"].has_nulls():
        # Anonymous readers cannot be told apart. So an article's second showing in one second goes in a second list.
        # `occurrence` is 1 for the first of several equal rows, 2 for the second, and so on.
        occurrence = pl.col("order").rank("ordinal").over(*keys, "news_id", "clicked")
        has_no_ids = pl.col("user_id").is_null() & list_id.is_null()
        events = events.with_columns(occurrence=pl.when(has_no_ids).then(occurrence))
        keys.append("occurrence")
    return events.with_columns(list=pl.col("order").min().over(keys))


def _without_repeats(clicks: pl.DataFrame) -> pl.DataFrame:
    """Keep only the first click on each article of a list. Outside lists, keep one per reader, article and second.

    Anonymous clicks outside lists are all kept, because they may come from different people.
    """
    is_loose = pl.col("list").is_null()
    time_if_loose = pl.when(is_loose).then("time")
    is_first = pl.struct("user_id", "news_id", "list", time_if_loose).is_first_distinct()
    return clicks.filter(is_first | (is_loose & pl.col("user_id").is_null()))


def _joined_to_lists(clicks: pl.DataFrame, shown: pl.DataFrame, list_rows: pl.DataFrame) -> pl.DataFrame:
    """The clicks with the column `list`: the list in which each was made, or null.

    `OpenLists` decides. It takes the reader's latest list that showed the article, if that list is recent.
    It could also match by the site's id of a list, which it calls `name`. That is not used here.
    """
    # The loop below is slow, so it gets only the readers who have both lists and clicks.
    lists = list_rows.with_row_index("list").join(clicks, on="user_id", how="semi", maintain_order="left")
    articles_by_list = shown.join(lists, on="list", how="semi").group_by("list").agg("news_id")
    lists = lists.join(articles_by_list, on="list", maintain_order="left")
    joinable_clicks = clicks.with_row_index("row").join(lists, on="user_id", how="semi", maintain_order="left")

    # Both kinds of row are (time, is_click, row, reader, news). `row` is the row number in `list_rows` or in `clicks`.
    # `news` is the id of the clicked article, or the ids of a list's articles.
    # False sorts first, so within one second the lists come before the clicks.
    seconds = pl.col("time").dt.epoch("s")
    timeline = heapq.merge(
        lists.select(seconds, pl.lit(False), "list", "user_id", "news_id").iter_rows(),
        joinable_clicks.select(seconds, pl.lit(True), "row", "user_id", "news_id").iter_rows(),
    )
    list_of_click: list[int | None] = [None] * clicks.height
    open_lists = OpenLists()
    for time, is_click, row, reader, news in timeline:
        open_lists.close_old(time)
        if is_click:
            clicked_list = open_lists.answered_by(reader, name=None, article=news, time=time)
            if clicked_list:
                list_of_click[row] = clicked_list.number
        else:
            open_lists.add(OpenList(number=row, reader=reader, name=None, time=time, known=time, articles=news))
    return clicks.with_columns(list=pl.Series(list_of_click, dtype=shown["list"].dtype))
