"""Datasets and users' tables as journals. Their events become known at their own times."""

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
from dnrcli.core.requests import Impressions
from dnrcli.datasets.click_log import numbered_clicks
from dnrcli.datasets.impression_tables import gather_lists, has_showings
from dnrcli.site.clock import latest_possible
from dnrcli.site.journal import NO_LISTS, Journal, ShownLists


def journal_of_dataset(dataset: Dataset) -> Journal:
    past = dataset.everything()
    journal = _journal(past.catalogue, past.events.clicks, past.events.shown, dataset.histories == "lists")
    present = journal.before(latest_possible() + 1)
    _note_future(sum(journal.end) - sum(present.end))
    return present


def journal_of_tables(logs: Sequence[pl.DataFrame]) -> Journal:
    """`logs` are as `as_events` gives them."""
    catalogue = Catalogue()
    if not sum(map(len, logs)):
        return Journal()
    if not has_showings(logs):
        clicks = numbered_clicks(list(logs), catalogue)
        loose = replace(clicks, origin=np.full(len(clicks), Origin.LOOSE, np.int8))
        return Journal(catalogue.articles.names.to_list(), catalogue.readers.names.to_list(), loose, NO_LISTS)
    lists = gather_lists(pl.concat(logs, how="diagonal"), Counter())
    clicks, shown = lists.as_events(catalogue)
    return _journal(catalogue, clicks, shown, "history" in lists.heads.columns)


def without_future(logs: Sequence[pl.DataFrame]) -> tuple[list[pl.DataFrame], int]:
    """The tables without the rows whose time is still to come, and how many those are."""
    latest = clock.datetimes(np.array([latest_possible()])).item()
    kept = [log.filter(pl.col("time") <= latest) if (log["time"] > latest).any() else log for log in logs]
    count = sum(map(len, logs)) - sum(map(len, kept))
    _note_future(count)
    return kept, count


def _note_future(count: int) -> None:
    if count:
        progress.note(f"Events whose time is in the future are left out: {count:,}.")


def _journal(catalogue: Catalogue, clicks: Clicks, shown: Impressions, given_histories: bool) -> Journal:
    articles = catalogue.articles.names.to_list()
    readers = catalogue.readers.names.to_list()
    journal = Journal(articles, readers, clicks, ShownLists.of(shown))
    if not given_histories:
        return journal
    return Journal(articles, readers, _given_histories(shown)).joined(journal)


def _given_histories(shown: Impressions) -> Clicks:
    """The histories of each reader's first and last list, as clicks in the second before that list."""
    rows = np.flatnonzero((shown.user >= 0) & (shown.history.lengths > 0))
    _, first = np.unique(shown.user[rows], return_index=True)
    _, last_from_end = np.unique(shown.user[rows][::-1], return_index=True)
    rows = rows[np.union1d(first, len(rows) - 1 - last_from_end)]
    read = shown.history.take(rows).lists()
    times = (shown.time[rows] - 1).repeat(read.lengths)
    origin = np.full(len(times), Origin.GIVEN, np.int8)
    return Clicks(shown.user[rows].repeat(read.lengths), read.values, times, times, origin)
