"""The user's own showings and clicks, gathered into lists."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from dnrcli import limits
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.histories import Histories
from dnrcli.core.ids import flattened
from dnrcli.core.ragged import Ragged
from dnrcli.datasets.log_tables import LIST_COLUMNS
from dnrcli.datasets.logs import Logs
from dnrcli.errors import InputError

SOURCE = "impressions"
CLICK_WITHIN = timedelta(minutes=30)  # a click this soon after a showing of its article answers that showing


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

    def logs(self, catalogue: Catalogue) -> Logs:
        heads = self.heads
        candidates = Ragged.from_lengths(catalogue.numbers(self.shown["news_id"]), heads["size"].to_numpy())
        if "reading" in heads.columns:
            catalogue.numbers(heads["reading"])
        if "history" in heads.columns:
            ids, lengths = flattened(heads["history"])
            history = Histories.of(Ragged.from_lengths(catalogue.numbers(ids), lengths))
        else:
            users, clicks = catalogue.readers.add(heads["user_id"]), self.clicks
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


def gather_lists(events: pl.DataFrame, counts: Counter[str]) -> Lists | None:
    """A list is the rows of one `impression_id`, or else those of one reader and second.

    None if the showings do not come in lists, so that only the clicks can be used.
    """
    events = events.with_columns(pl.col("time").dt.truncate("1s"), pl.col("clicked").fill_null(True))
    named = pl.col("impression_id") if "impression_id" in events.columns else pl.lit(None, pl.String)
    second = pl.when(named.is_null()).then(pl.col("time").dt.epoch("s"))
    events = events.sort("time", "user_id", maintain_order=True).with_row_index("order")
    events = events.with_columns(
        list=pl.col("order").min().over("user_id", named.alias("named"), second.alias("second"))
    )
    in_list = ~pl.col("clicked").all().over("list")
    rows, loose = events.filter(in_list), events.filter(~in_list)
    rows = rows.with_columns(pl.col("list").rank("dense") - 1)
    shown = rows.group_by("list", "news_id").agg(pl.col("clicked").any(), pl.min("order")).sort("list", "order")
    context = [name for name in LIST_COLUMNS if name in rows.columns]
    heads = rows.unique("list", keep="first").sort("list").select("user_id", "time", *context)
    heads = heads.with_columns(size=shown["list"].rle().struct.field("len"))
    if not heads.height or (heads["size"] > 1).mean() < 0.5:  # type: ignore[operator]
        return None
    if np.max(heads["size"].to_numpy()) > limits.CANDIDATES:
        raise InputError(f"One list has more candidates than the limit of {limits.CANDIDATES:,}. Check impression_id.")
    clicks = pl.concat(
        [rows.filter("clicked").select("user_id", "news_id", "time", "list"), _answers(loose, shown, heads)]
    )
    clicks, given = clicks.sort("time", "user_id", "news_id", "list"), clicks.height
    once = pl.when(pl.col("list").is_null()).then("time")  # a list's label counts once, any other click once a second
    first = pl.struct("user_id", "news_id", "list", once.alias("once")).is_first_distinct()
    clicks = clicks.filter(first | (pl.col("user_id").is_null() & pl.col("list").is_null()))
    counts["repeated click rows"] += given - clicks.height
    labels = clicks.select("list", "news_id", answered=True).drop_nulls()
    shown = shown.join(labels, ["list", "news_id"], "left", maintain_order="left")
    return Lists(heads, shown.select("list", "news_id", clicked=pl.col("answered").fill_null(False)), clicks)


def _answers(clicks: pl.DataFrame, shown: pl.DataFrame, heads: pl.DataFrame) -> pl.DataFrame:
    """Clicks that stand alone, each with the reader's latest list that showed its article shortly before."""
    showings = shown.select("list", "news_id").hstack(heads.select("user_id", "time")[shown["list"]])
    return clicks.select("user_id", "news_id", "time").join_asof(
        showings, on="time", by=["user_id", "news_id"], tolerance=CLICK_WITHIN, check_sortedness=False
    )
