"""Turns an export into a journal. An export is a dataset, or a set of log tables that a publisher gives us.

A journal holds clicks and shown lists, in the order in which they became known to the site. In an export, each event
counts as known at the time when it happened.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import Clicks, Origin
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.requests import Impressions
from dnrcli.datasets.click_log import numbered_clicks
from dnrcli.datasets.impression_tables import gather_lists, has_showings
from dnrcli.site.clock import latest_possible
from dnrcli.site.journal import Journal
from dnrcli.site.shown_lists import ShownLists


def journal_of_dataset(dataset: Dataset) -> Journal:
    """All events of the dataset, except those whose time is in the future."""
    past = dataset.everything()
    lists_have_histories = dataset.histories_from == "lists"
    whole = _journal(past.catalogue, past.events.clicks, past.events.shown, lists_have_histories)
    until_now = whole.before(latest_possible() + 1)  # the latest time that we accept, in seconds, is included
    _report_future_events(whole.event_count - until_now.event_count)
    return until_now


def journal_of_tables(logs: Sequence[pl.DataFrame]) -> Journal:
    """`logs` are tables of clicks or showings, with the columns that `log_tables.as_events` gives them."""
    if _row_count(logs) == 0:
        return Journal()
    catalogue = Catalogue()  # it learns the ids while the rows are numbered
    if has_showings(logs):
        unused_counts: Counter[str] = Counter()  # `gather_lists` counts the rows that it drops. We do not report them.
        lists = gather_lists(pl.concat(logs, how="diagonal"), unused_counts)
        clicks, shown = lists.as_events(catalogue)
        lists_have_histories = "history" in lists.list_rows.columns
        return _journal(catalogue, clicks, shown, lists_have_histories)
    clicks = numbered_clicks(list(logs), catalogue)
    origins = np.full(len(clicks), Origin.OUTSIDE_IMPRESSIONS, np.int8)  # these tables have no shown lists
    return Journal(
        articles=catalogue.articles.names.to_list(),
        readers=catalogue.readers.names.to_list(),
        clicks=replace(clicks, origin=origins),
    )


def without_future(logs: Sequence[pl.DataFrame]) -> tuple[list[pl.DataFrame], int]:
    """The tables without the rows whose time is in the future, and the number of rows that were left out."""
    latest = clock.datetimes(np.array([latest_possible()])).item()  # as a datetime, like the column `time`
    until_now = []
    for log in logs:
        has_future_rows = (log["time"] > latest).any()
        if has_future_rows:
            until_now.append(log.filter(pl.col("time") <= latest))
        else:
            until_now.append(log)
    left_out = _row_count(logs) - _row_count(until_now)
    _report_future_events(left_out)
    return until_now, left_out


def _row_count(tables: Sequence[pl.DataFrame]) -> int:
    return sum(table.height for table in tables)


def _report_future_events(count: int) -> None:
    if count:
        progress.note(f"Events whose time is in the future are left out: {count:,}.")


def _journal(catalogue: Catalogue, clicks: Clicks, shown: Impressions, lists_have_histories: bool) -> Journal:
    """A journal of the clicks and the shown lists.

    Some sources, such as MIND, give the reader's history with each list. Those histories become clicks too.
    """
    articles = catalogue.articles.names.to_list()
    readers = catalogue.readers.names.to_list()
    journal = Journal(articles, readers, clicks, ShownLists.of(shown))
    if not lists_have_histories:
        return journal
    journal_of_histories = Journal(articles, readers, _histories_as_clicks(shown))
    return journal_of_histories.joined(journal)  # the events of both, in time order


def _histories_as_clicks(shown: Impressions) -> Clicks:
    """The histories of each reader's first and last list. Each entry becomes a click one second before that list.

    The lists in between are skipped, because their histories mostly repeat the same articles.
    """
    has_reader = shown.user != UNKNOWN  # [lists]
    has_history = shown.history.lengths > 0
    rows_with_history = np.flatnonzero(has_reader & has_history)
    first_and_last = _first_and_last_places(shown.user[rows_with_history])
    rows = rows_with_history[first_and_last]
    histories = shown.history.take(rows).lists()  # `values` has the articles of all these histories, end to end
    second_before_list = shown.time[rows] - 1
    times = second_before_list.repeat(histories.lengths)
    return Clicks(
        user=shown.user[rows].repeat(histories.lengths),
        news=histories.values,
        time=times,
        known=times,
        origin=np.full(len(times), Origin.GIVEN, np.int8),  # marks that these are not their true times
    )


def _first_and_last_places(values: np.ndarray) -> np.ndarray:
    """The places at which a value occurs for the first or for the last time, ascending."""
    _, first_places = np.unique(values, return_index=True)
    _, places_from_the_end = np.unique(values[::-1], return_index=True)
    last_places = len(values) - 1 - places_from_the_end
    return np.union1d(first_places, last_places)
