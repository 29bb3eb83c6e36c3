"""A site's events from any source, in the order in which they became known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dnrcli.core.ages import DAY
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.events import Clicks
from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Impressions
from dnrcli.site.clock import known_times
from dnrcli.site.events import Change, Erase, Merge, digest


class Cursor(NamedTuple):
    """A place in a journal: how many events of each kind lie before it."""

    clicks: int = 0
    lists: int = 0
    changes: int = 0


class PlacedChange(NamedTuple):
    change: Change
    known: int
    clicks: int  # how many clicks came before it
    lists: int


@dataclass(frozen=True)
class ShownLists:
    """A row is a list, or the part of one that was reported at one time.

    The fields have the names of those of `Impressions`, and of the columns that a dataset stores. Do not rename them.
    """

    ids: np.ndarray
    user: np.ndarray
    time: np.ndarray
    known: np.ndarray
    device: np.ndarray
    reading: np.ndarray
    candidates: Ragged
    labels: Ragged
    already_shown: Ragged  # the articles of the earlier rows with the same id

    @classmethod
    def of(cls, shown: Impressions) -> "ShownLists":
        return cls(
            ids=shown.ids,
            user=shown.user,
            time=shown.time,
            known=shown.time,
            device=shown.device,
            reading=shown.reading,
            candidates=shown.candidates,
            labels=shown.labels,
            already_shown=Ragged.empty(len(shown)),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "ShownLists":
        return ShownLists(*(_rows(column, rows) for column in vars(self).values()))

    def as_impressions(self, history: Histories) -> Impressions:
        return Impressions(history=history, **vars(self))


Table = TypeVar("Table", Clicks, ShownLists)
NO_LISTS = ShownLists.of(Impressions.none())
_NO_NUMBERS = np.zeros(0, np.int32)
_NO_TIMES = np.zeros(0, np.int64)
NO_CLICKS = Clicks(_NO_NUMBERS, _NO_NUMBERS, _NO_TIMES, _NO_TIMES, np.zeros(0, np.int8))


@dataclass(frozen=True)
class Journal:
    """Clicks and lists are columns, as there are millions. Their numbers are places in `articles` and `readers`."""

    articles: Sequence[str] = ()
    readers: Sequence[str] = ()
    clicks: Clicks = NO_CLICKS
    lists: ShownLists = NO_LISTS
    changes: Sequence[PlacedChange] = ()

    @property
    def end(self) -> Cursor:
        return Cursor(len(self.clicks), len(self.lists), len(self.changes))

    @property
    def last_list_id(self) -> int:
        return int(self.lists.ids.max(initial=0))

    def with_list_ids_after(self, last: int) -> "Journal":
        clicks = self.clicks
        if clicks.answers is not None:
            clicks = replace(clicks, answers=np.where(clicks.answers > 0, clicks.answers + last, 0))
        return replace(self, clicks=clicks, lists=replace(self.lists, ids=self.lists.ids + last))

    @property
    def first_known(self) -> int:
        """When its first event became known; FOREVER if it has none."""
        firsts = [*self.clicks.known[:1], *self.lists.known[:1], *(placed.known for placed in self.changes[:1])]
        return int(min(firsts, default=FOREVER))

    def clock_at(self, cursor: Cursor) -> int:
        """When the last click or list before this place became known."""
        last_click = self.clicks.known[cursor.clicks - 1] if cursor.clicks else NEVER
        last_list = self.lists.known[cursor.lists - 1] if cursor.lists else NEVER
        return int(max(last_click, last_list))

    def cursors(self, times: np.ndarray) -> list[Cursor]:
        """For each time, the place after all that became known before it."""
        changes_known = np.array([placed.known for placed in self.changes], np.int64)
        columns = (self.clicks.known, self.lists.known, changes_known)
        return list(map(Cursor, *(known.searchsorted(times).tolist() for known in columns)))

    def before(self, time: int) -> "Journal":
        (cursor,) = self.cursors(np.array([time]))
        return replace(
            self,
            clicks=self.clicks.take(slice(cursor.clicks)),
            lists=self.lists.take(slice(cursor.lists)),
            changes=self.changes[: cursor.changes],
        )

    def first_mentions(self) -> dict[str, int]:
        """For each id, when the first click or list that names it became known."""
        first = np.full(len(self.articles) + 1, FOREVER)
        np.minimum.at(first, self.clicks.news, self.clicks.known)
        np.minimum.at(first, self.lists.candidates.values, self.lists.known.repeat(self.lists.candidates.lengths))
        return dict(zip(self.articles, first[:-1].tolist(), strict=True))

    def days(self) -> list[int]:
        """Those on which a click or a list became known, ascending."""
        return np.union1d(_distinct(self.clicks.known // DAY), _distinct(self.lists.known // DAY)).tolist()

    def where(self, clicks: np.ndarray, lists: np.ndarray) -> "Journal":
        """With only the marked clicks and lists."""
        if clicks.all() and lists.all():
            return self
        click_rows = np.flatnonzero(clicks)
        list_rows = np.flatnonzero(lists)
        changes = [
            placed._replace(
                clicks=int(click_rows.searchsorted(placed.clicks)), lists=int(list_rows.searchsorted(placed.lists))
            )
            for placed in self.changes
        ]
        return replace(self, clicks=self.clicks.take(click_rows), lists=self.lists.take(list_rows), changes=changes)

    def without(self, erasures: Sequence[Erase]) -> "Journal":
        """Without these readers' events and merges. An id that has no event left is blank."""
        if not erasures:
            return self
        until = erased_until(erasures)
        erased_until_by_reader = np.full(len(self.readers) + 1, NEVER)  # the last is for the index UNKNOWN (-1)
        erased_until_by_reader[:-1] = [until.get(digest(name), NEVER) for name in self.readers]

        def is_erased(placed: PlacedChange) -> bool:
            if not isinstance(merge := placed.change, Merge):
                return False
            digests = {digest(merge.user_id), digest(merge.into)} & until.keys()
            return any(placed.known <= until[own] for own in digests)

        kept = self.where(
            self.clicks.time > erased_until_by_reader[self.clicks.user],
            self.lists.time > erased_until_by_reader[self.lists.user],
        )
        is_blank = erased_until_by_reader > NEVER
        is_blank[kept.clicks.user] = False
        is_blank[kept.lists.user] = False
        readers = ["" if blank else name for name, blank in zip(self.readers, is_blank[:-1].tolist(), strict=True)]
        return replace(kept, readers=readers, changes=[placed for placed in kept.changes if not is_erased(placed)])

    def with_strays_clamped(self) -> "Journal":
        """For exports, whose events are known at their own times. A stray time becomes the clock's."""
        times = np.concatenate([self.lists.known, self.clicks.known])
        order = times.argsort(kind="stable")
        known = np.empty_like(times)
        known[order] = known_times(times[order], np.concatenate([self.lists.user, self.clicks.user])[order])
        if np.array_equal(known, times):
            return self
        lists_known, clicks_known = np.split(known, [len(self.lists)])
        return replace(
            self,
            clicks=replace(self.clicks, known=clicks_known, time=np.minimum(self.clicks.time, clicks_known)),
            lists=replace(self.lists, known=lists_known, time=np.minimum(self.lists.time, lists_known)),
        )

    def joined(self, other: "Journal") -> "Journal":
        """The events of both. Within one second, this journal's come first."""
        if other.end == Cursor():
            return self
        articles, article_numbers = _union(self.articles, other.articles)
        readers, reader_numbers = _union(self.readers, other.readers)
        clicks = _in_order(_with_answers(self.clicks), _with_answers(other.clicks_as(reader_numbers, article_numbers)))
        lists = _in_order(self.lists, other.lists_as(reader_numbers, article_numbers))
        changes = [*self._changes_among(other, first=True), *other._changes_among(self, first=False)]
        return Journal(articles, readers, clicks, lists, sorted(changes, key=lambda placed: placed.known))

    def _changes_among(self, other: "Journal", first: bool) -> list[PlacedChange]:
        """`first` says whether this journal's events come first within one second."""
        known = np.array([placed.known for placed in self.changes], np.int64)
        cursors = other.cursors(known if first else known + 1)
        return [
            placed._replace(clicks=placed.clicks + cursor.clicks, lists=placed.lists + cursor.lists)
            for placed, cursor in zip(self.changes, cursors, strict=True)
        ]

    def clicks_as(self, readers: np.ndarray, articles: np.ndarray, rows: slice = slice(None)) -> Clicks:
        """With other numbers. Each array gives the new number for each old one, and ends with UNKNOWN."""
        clicks = self.clicks.take(rows)
        return Clicks(
            readers[clicks.user], articles[clicks.news], clicks.time, clicks.known, clicks.origin, clicks.answers
        )

    def lists_as(self, readers: np.ndarray, articles: np.ndarray, rows: slice = slice(None)) -> ShownLists:
        """As `clicks_as`."""
        lists = self.lists.take(rows)
        return replace(
            lists,
            user=readers[lists.user],
            reading=articles[lists.reading],
            candidates=lists.candidates.like(articles[lists.candidates.values]),
            already_shown=lists.already_shown.like(articles[lists.already_shown.values]),
        )


def erased_until(erasures: Sequence[Erase]) -> dict[str, int]:
    """By the digest of an id, the time of its last erasure."""
    return {erasure.reader: erasure.time for erasure in sorted(erasures, key=lambda erasure: erasure.time)}


def _distinct(ascending: np.ndarray) -> np.ndarray:
    return ascending[np.diff(ascending, prepend=NEVER) > 0]


def _union(first: Sequence[str], second: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """`first` with the new ids of `second` after it; and where each id of `second` is, followed by UNKNOWN."""
    names = list(first)
    places = {name: place for place, name in enumerate(names)}
    for name in second:
        if name not in places:
            places[name] = len(names)
            names.append(name)
    return names, np.array([*(places[name] for name in second), UNKNOWN], np.int32)


def _with_answers(clicks: Clicks) -> Clicks:
    return clicks if clicks.answers is not None else replace(clicks, answers=np.zeros(len(clicks), np.int64))


def _rows(column: np.ndarray | Ragged, rows: np.ndarray | slice) -> Any:
    return column.take(rows) if isinstance(column, Ragged) else column[rows]


def _in_order(first: Table, second: Table) -> Table:
    """The rows of both, by when they became known."""
    if not len(second):
        return first
    columns: list[Any] = []
    for pair in zip(vars(first).values(), vars(second).values(), strict=True):
        columns.append(Ragged.concatenate(pair) if isinstance(pair[0], Ragged) else np.concatenate(pair))
    both = type(first)(*columns)
    in_order = not len(first) or first.known[-1] <= second.known[0]
    return both if in_order else both.take(both.known.argsort(kind="stable"))
