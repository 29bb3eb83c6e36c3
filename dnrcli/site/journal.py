"""A journal holds a site's events, from any source, in the order in which they became known to the site.

An event has two times. `time` is when it happened. `known` is when the site learnt of it, which may be later.

There are three kinds of events: clicks, shown lists, and *changes*. A change adds or corrects an article, says whether
an article may be recommended, or merges two readers.

NEVER is a time before all real times, and FOREVER is a time after them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from dnrcli.core.ages import DAY
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.events import Clicks
from dnrcli.site.clock import known_times
from dnrcli.site.events import Change, Erase, Merge, digest
from dnrcli.site.renumbering import Renumbering, union_of_ids
from dnrcli.site.shown_lists import NO_LISTS, ShownLists

ClicksOrLists = TypeVar("ClicksOrLists", Clicks, ShownLists)

# `Clicks.answers` has the id of the list that each click came from, or this if that list is not known.
NO_LIST_ID = 0
NO_CLICKS = Clicks(
    user=np.zeros(0, np.int32),
    news=np.zeros(0, np.int32),
    time=np.zeros(0, np.int64),
    known=np.zeros(0, np.int64),
    origin=np.zeros(0, np.int8),
)


class Cursor(NamedTuple):
    """A place in a journal: how many events of each kind come before it."""

    clicks: int = 0
    lists: int = 0
    changes: int = 0


class PlacedChange(NamedTuple):
    """A change, with its place among the clicks and lists of its journal."""

    change: Change
    known: int  # the time at which the site learnt of it
    clicks_before: int  # how many of the journal's clicks come before it
    lists_before: int


@dataclass(frozen=True)
class Journal:
    """A site's events, each kind in the order of `known`.

    `articles` and `readers` are ids. The numbers in `clicks` and `lists` are indexes into them.
    """

    articles: Sequence[str] = ()
    readers: Sequence[str] = ()
    clicks: Clicks = NO_CLICKS
    lists: ShownLists = NO_LISTS
    changes: Sequence[PlacedChange] = ()

    @property
    def end(self) -> Cursor:
        return Cursor(len(self.clicks), len(self.lists), len(self.changes))

    @property
    def event_count(self) -> int:
        return len(self.clicks) + len(self.lists) + len(self.changes)

    @property
    def last_list_id(self) -> int:
        return int(self.lists.ids.max(initial=NO_LIST_ID))

    @property
    def segment_names(self) -> list[str]:
        """The sorted names of the segments of clicks and lists. A segment groups the readers, as `country` does."""
        tables = [events.segments for events in (self.clicks, self.lists)]
        return sorted({name for segments in tables if segments is not None for name in segments.names})

    def reader_id(self, number: int) -> str | None:
        """None for an anonymous reader, whose number is UNKNOWN."""
        return self.readers[number] if number >= 0 else None

    # Times

    @property
    def first_known(self) -> int:
        """When the first event became known; FOREVER if there is none."""
        first_click = self.clicks.known[0] if len(self.clicks) else FOREVER
        first_list = self.lists.known[0] if len(self.lists) else FOREVER
        first_change = self.changes[0].known if self.changes else FOREVER
        return int(min(first_click, first_list, first_change))

    def clock_at(self, cursor: Cursor) -> int:
        """The site's clock at this place: when the last click or list before it became known."""
        last_click = self.clicks.known[cursor.clicks - 1] if cursor.clicks else NEVER
        last_list = self.lists.known[cursor.lists - 1] if cursor.lists else NEVER
        return int(max(last_click, last_list))

    def cursors(self, times: np.ndarray) -> list[Cursor]:
        """For each time, the place just after all events that became known before that time."""
        click_counts = self.clicks.known.searchsorted(times).tolist()
        list_counts = self.lists.known.searchsorted(times).tolist()
        change_counts = self._changes_known().searchsorted(times).tolist()
        return list(map(Cursor, click_counts, list_counts, change_counts))

    def cursor(self, time: int) -> Cursor:
        return self.cursors(np.array([time]))[0]

    def _changes_known(self) -> np.ndarray:
        return np.array([placed.known for placed in self.changes], np.int64)

    def first_mentions(self) -> dict[str, int]:
        """For each article's id, when the first click on it, or the first list with it, became known."""
        first = np.full(len(self.articles) + 1, FOREVER)  # the extra entry takes the index UNKNOWN (-1)
        showings = self.lists.candidates  # `values` has the articles of all lists, end to end
        showings_known = self.lists.known.repeat(showings.lengths)
        np.minimum.at(first, self.clicks.news, self.clicks.known)
        np.minimum.at(first, showings.values, showings_known)
        first_by_article = first[:-1].tolist()
        return dict(zip(self.articles, first_by_article, strict=True))

    def days(self) -> list[int]:
        """The days on which a click or a list became known, ascending, counted from 1970."""
        click_days = _without_repeats(self.clicks.known // DAY)
        list_days = _without_repeats(self.lists.known // DAY)
        return np.union1d(click_days, list_days).tolist()

    def with_strays_clamped(self) -> "Journal":
        """The journal in which each stray has the time of the site's clock, and not its own time.

        A stray is an event that is days ahead of all earlier events, probably because its time is wrong: see `Clock`.

        This is only for a journal of exported tables, in which `known` is still the same as `time`.
        """
        times = np.concatenate([self.lists.known, self.clicks.known])
        readers = np.concatenate([self.lists.user, self.clicks.user])
        by_time = times.argsort(kind="stable")
        known = np.empty_like(times)
        # The clock needs the readers, because it accepts a jump in time once two different readers have made it.
        known[by_time] = known_times(times[by_time], readers[by_time])
        if np.array_equal(known, times):
            return self
        lists_known = known[: len(self.lists)]
        clicks_known = known[len(self.lists) :]
        return replace(
            self,
            clicks=replace(self.clicks, known=clicks_known, time=np.minimum(self.clicks.time, clicks_known)),
            lists=replace(self.lists, known=lists_known, time=np.minimum(self.lists.time, lists_known)),
        )

    # Leaving events out

    def before(self, time: int) -> "Journal":
        """Only the events that became known before this time."""
        cursor = self.cursor(time)
        return replace(
            self,
            clicks=self.clicks.take(slice(cursor.clicks)),
            lists=self.lists.take(slice(cursor.lists)),
            changes=self.changes[: cursor.changes],
        )

    def filtered(self, keep_click: np.ndarray, keep_list: np.ndarray) -> "Journal":
        """Only the clicks and lists that these masks mark. All changes stay."""
        if keep_click.all() and keep_list.all():
            return self
        click_rows = np.flatnonzero(keep_click)
        list_rows = np.flatnonzero(keep_list)
        # Each change needs a new place: the number of kept clicks, and of kept lists, that come before it.
        changes = [
            placed._replace(
                clicks_before=int(click_rows.searchsorted(placed.clicks_before)),
                lists_before=int(list_rows.searchsorted(placed.lists_before)),
            )
            for placed in self.changes
        ]
        return replace(self, clicks=self.clicks.take(click_rows), lists=self.lists.take(list_rows), changes=changes)

    def without(self, erasures: Sequence[Erase]) -> "Journal":
        """The journal without the clicks, lists and merges that these erasures remove.

        An erasure deletes one reader's events up to the time of the erasure.
        The id of an erased reader becomes "", unless the reader came back after the erasure.
        """
        if not erasures:
            return self
        until_by_digest = erased_until(erasures)  # an erasure names its reader by a hash of the id
        until_by_reader = np.full(len(self.readers) + 1, NEVER)  # the extra entry takes the index UNKNOWN (-1)
        until_by_reader[:-1] = [until_by_digest.get(digest(user_id), NEVER) for user_id in self.readers]
        remaining = self.filtered(
            keep_click=self.clicks.time > until_by_reader[self.clicks.user],
            keep_list=self.lists.time > until_by_reader[self.lists.user],
        )

        # A reader is gone if they were erased, and have no later click or list.
        is_gone = until_by_reader > NEVER
        is_gone[remaining.clicks.user] = False
        is_gone[remaining.lists.user] = False
        readers = list(self.readers)  # A gone reader keeps a blank place, so that the others keep their numbers.
        for number in np.flatnonzero(is_gone).tolist():
            readers[number] = ""

        changes = [placed for placed in remaining.changes if not _is_erased_merge(placed, until_by_digest)]
        return replace(remaining, readers=readers, changes=changes)

    # Joining two journals

    def with_list_ids_after(self, last_id: int) -> "Journal":
        """The journal with `last_id` added to every list's id, so that its ids differ from another journal's ids."""
        clicks = self.clicks
        if clicks.answers is not None:
            has_list = clicks.answers > NO_LIST_ID
            clicks = replace(clicks, answers=np.where(has_list, clicks.answers + last_id, NO_LIST_ID))
        return replace(self, clicks=clicks, lists=replace(self.lists, ids=self.lists.ids + last_id))

    def joined(self, other: "Journal") -> "Journal":
        """The events of both journals. Within one second, those of this journal come first."""
        if not other.event_count:
            return self
        articles, article_numbers = union_of_ids(self.articles, other.articles)
        readers, reader_numbers = union_of_ids(self.readers, other.readers)
        # This translates the other journal's numbers into the union's. This journal's numbers stay as they are.
        renumbering = Renumbering(readers=reader_numbers, articles=article_numbers)

        clicks = _with_list_ids(self.clicks)
        if len(other.clicks):
            other_clicks = _with_list_ids(renumbering.of_clicks(other.clicks))
            clicks = _sorted_by_known(clicks.followed_by(other_clicks))
        lists = self.lists
        if len(other.lists):
            lists = _sorted_by_known(lists.followed_by(renumbering.of_lists(other.lists)))

        places_in_other = other.cursors(self._changes_known())
        own_changes = _moved_later(self.changes, places_in_other)
        # A change of the other journal comes after this journal's events of the same second: hence the + 1.
        places_in_self = self.cursors(other._changes_known() + 1)
        other_changes = _moved_later(other.changes, places_in_self)
        changes = sorted(own_changes + other_changes, key=lambda placed: placed.known)
        return Journal(articles, readers, clicks, lists, changes)


def erased_until(erasures: Sequence[Erase]) -> dict[str, int]:
    """For the digest of each erased id, the time of its last erasure."""
    oldest_first = sorted(erasures, key=lambda erasure: erasure.time)
    return {erasure.reader: erasure.time for erasure in oldest_first}  # a later erasure overwrites an earlier one


def _is_erased_merge(placed: PlacedChange, until_by_digest: dict[str, int]) -> bool:
    """Whether this is a merge, and one of its two ids was erased afterwards."""
    merge = placed.change
    if not isinstance(merge, Merge):
        return False
    erased_readers = {digest(merge.user_id), digest(merge.into)} & until_by_digest.keys()
    return any(placed.known <= until_by_digest[reader] for reader in erased_readers)


def _moved_later(changes: Sequence[PlacedChange], cursors: Sequence[Cursor]) -> list[PlacedChange]:
    """The changes of one journal, with the places that they have after a second journal is joined to it.

    `cursors` says, for each change, how many clicks and lists of the second journal come before it.
    """
    return [
        placed._replace(
            clicks_before=placed.clicks_before + cursor.clicks,
            lists_before=placed.lists_before + cursor.lists,
        )
        for placed, cursor in zip(changes, cursors, strict=True)
    ]


def _without_repeats(ascending: np.ndarray) -> np.ndarray:
    """The same result as `np.unique`, but quicker, because the values are already sorted."""
    differs_from_previous = np.diff(ascending, prepend=NEVER) > 0
    return ascending[differs_from_previous]


def _with_list_ids(clicks: Clicks) -> Clicks:
    """The clicks with their optional array of list ids, `answers`. If it is missing, each click gets NO_LIST_ID."""
    if clicks.answers is not None:
        return clicks
    return replace(clicks, answers=np.full(len(clicks), NO_LIST_ID, np.int64))


def _sorted_by_known(events: ClicksOrLists) -> ClicksOrLists:
    is_sorted = (events.known[:-1] <= events.known[1:]).all()
    return events if is_sorted else events.take(events.known.argsort(kind="stable"))
