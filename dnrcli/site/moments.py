"""Plans a backtest: at which moments the site is asked for lists, and which events it knows by then.

A *journal* holds the site's events in the order in which they became known, and a *cursor* is a place in it.
The site's *clock* is the time at which its newest click or list became known.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from dnrcli.core import ages, clock
from dnrcli.core.past import Past
from dnrcli.site.clock import LONGEST_STEP
from dnrcli.site.journal import Cursor, Journal
from dnrcli.site.window import window_start


class Moment(NamedTuple):
    """A time at which lists are made."""

    time: int
    cursor: Cursor  # the site knows the journal's events before this place
    rows: slice  # the test clicks that are scored against these lists


class Window(NamedTuple):
    """The moments that share one window: the span of days that a site remembers. One `Site` serves them all."""

    days: list[int]  # the days with events up to the first moment. They decide where the window starts.
    moments: list[Moment]


def moments_of(journal: Journal, past: Past, user_ids: Sequence[str | None], refresh: int) -> list[Moment]:
    """One moment for each second that has a test click.

    The test clicks are `past.impressions`, and `user_ids` has the reader of each. If `refresh` is not 0, lists are
    made only once in that many seconds, and all clicks of such a period share one moment.
    """
    click_times = past.impressions.time
    list_times = click_times
    if refresh:
        list_times = click_times - click_times % refresh
    # The clicks are in the order of time. A click starts a moment if its list time differs from the previous click's.
    starts_a_moment = np.diff(list_times, prepend=clock.NEVER) != 0
    first_rows = np.flatnonzero(starts_a_moment)
    times = list_times[first_rows]
    row_ranges = pairwise([*first_rows.tolist(), len(click_times)])

    moments = []
    previous_cursor = Cursor()  # the start of the journal
    for time, cursor, (start, stop) in zip(times.tolist(), journal.cursors(times), row_ranges, strict=True):
        rows = slice(start, stop)
        last_click_time = click_times[stop - 1]
        has_stray_click = last_click_time > journal.clock_at(cursor) + LONGEST_STEP
        if has_stray_click:
            # A *stray* click is more than LONGEST_STEP ahead of the site's clock. The journal does not trust its time,
            # and places it at the clock's time. So the cursor may already be past the click. It must be moved back, or
            # the site would know the click that it is tested on.
            clicked = past.impressions.candidates.values[rows]  # a test click's only candidate is the clicked article
            news_ids = past.catalogue.articles.names_of(clicked)
            test_clicks = set(zip(user_ids[rows], news_ids, strict=True))
            cursor_before_clicks = _moved_before(test_clicks, journal, cursor)
            cursor = max(previous_cursor, cursor_before_clicks)  # a site cannot go back
        moments.append(Moment(time, cursor, rows))
        previous_cursor = cursor
    return moments


def _moved_before(test_clicks: set[tuple[str | None, str]], journal: Journal, cursor: Cursor) -> Cursor:
    """The cursor, moved back to just before the first of these clicks.

    A test click is a pair of a `user_id` and a `news_id`. A stray click was dated back to the clock's time, so only
    the clicks that became known in that very second are searched.
    """
    clicks = journal.clicks  # `clicks.known` is the time at which each became known
    first_of_last_second = clicks.known.searchsorted(journal.clock_at(cursor))
    # A cursor is three counts: how many clicks, shown lists and changes come before it.
    for row in range(first_of_last_second, cursor.clicks):
        user_id = journal.reader_id(clicks.user[row])
        news_id = journal.articles[clicks.news[row]]
        if (user_id, news_id) in test_clicks:
            # A change is an event about an article, or a merge of readers. Count those that come before this click.
            known_changes = journal.changes[: cursor.changes]
            changes_before = sum(change.clicks_before <= row for change in known_changes)
            return Cursor(clicks=row, lists=cursor.lists, changes=changes_before)
    return cursor


def by_window(journal: Journal, moments: list[Moment], keep_days: int) -> Iterator[Window]:
    """Group the moments by the start of the window that the site has at each of them."""
    all_days = journal.days()  # the days that have events, counted from 1970

    def days_until(moment: Moment) -> list[int]:
        today = journal.clock_at(moment.cursor) // ages.DAY
        return all_days[: bisect_right(all_days, today)]

    def start_of_window(moment: Moment) -> int:
        return window_start(days_until(moment), keep_days)

    for _, group in groupby(moments, start_of_window):
        window_moments = list(group)
        yield Window(days_until(window_moments[0]), window_moments)
