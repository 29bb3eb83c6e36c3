"""Gives a journal's events to a site, in order."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.events import Clicks
from dnrcli.core.ids import UNKNOWN
from dnrcli.site.events import Article, Eligibility, Merge
from dnrcli.site.journal import NO_CLICKS, NO_LISTS, Cursor, Journal, PlacedChange, ShownLists
from dnrcli.site.site import Site
from dnrcli.site.waiting import WaitingClick

_PART = 2**16  # clicks or lists that a session takes in at a time


class Intake:
    """It first gives the site's catalogue all the readers and articles that will come, which is quicker in one step."""

    def __init__(self, site: Site, journal: Journal) -> None:
        self.site = site
        self.journal = journal
        self._done = Cursor()
        self._new_rows: dict[str, int] = {}  # ids that have just got their row, each with its place in that order
        self._rows_ahead = self._first_rows()  # the catalogue gets these before their events
        self._articles = self._admit_articles()  # for each of the journal's numbers, the site's; then UNKNOWN
        self._readers = self._admit_readers()

    def _first_rows(self) -> dict[str, Article]:
        """The first row of each article that nothing can see before that row comes."""
        site = self.site
        first: dict[str, PlacedChange] = {}
        for placed in self.journal.changes:
            if isinstance(placed.change, Article) and placed.change.news_id not in site.rows:
                first.setdefault(placed.change.news_id, placed)
        seen_from = {} if site.kind.has_news_table or not first else self.journal.first_mentions()
        return {
            name: placed.change
            for name, placed in first.items()
            if isinstance(placed.change, Article)
            and site.catalogue.articles.number(name) < 0
            and seen_from.get(name, FOREVER) > placed.known
        }

    def _admit_articles(self) -> np.ndarray:
        site = self.site
        clicks = self.journal.clicks
        lists = self.journal.lists
        named = np.zeros(len(self.journal.articles) + 1, bool)
        named[clicks.news[clicks.time >= site.start]] = True
        if len(lists):
            recent = lists.take(np.flatnonzero(lists.time >= site.start)) if site.start > NEVER else lists
            named[recent.candidates.values] = True
            named[recent.reading] = True
        wanted = [self.journal.articles[number] for number in np.flatnonzero(named[:-1]).tolist()]
        for placed in self.journal.changes:
            article = placed.change
            if isinstance(article, Article) and article.fields.get("time", article.arrived) >= site.start:
                wanted.append(article.news_id)
        if site.kind.has_news_table:
            wanted = [name for name in wanted if name in self._rows_ahead or name in site.rows]
        site.admit_articles(wanted, {name: article.fields for name, article in self._rows_ahead.items()})
        return np.append(site.catalogue.articles.numbers(self.journal.articles), np.int32(UNKNOWN))

    def _admit_readers(self) -> np.ndarray:
        clicks = self.journal.clicks
        lists = self.journal.lists
        active = np.zeros(len(self.journal.readers) + 1, bool)
        active[clicks.user[(clicks.time >= self.site.start) & (self._articles[clicks.news] >= 0)]] = True
        active[lists.user[lists.time >= self.site.start]] = True
        wanted = np.flatnonzero(active[:-1])
        numbers = np.full(len(active), UNKNOWN, np.int32)
        numbers[wanted] = self.site.admit_readers([self.journal.readers[number] for number in wanted.tolist()])
        return numbers

    def advance(self, cursor: Cursor) -> None:
        """Take in all events before `cursor`."""
        for placed in self.journal.changes[self._done.changes : cursor.changes]:
            self._activity_until(placed.clicks, placed.lists)
            match change := placed.change:
                case Article():
                    self._update_article(change)
                case Eligibility():
                    self.site.set_eligibility(change)
                case Merge():
                    self._merge(change)
        self._activity_until(cursor.clicks, cursor.lists)
        self._release_waiting()
        self.site.apply_corrections()
        self._done = cursor

    def _update_article(self, article: Article) -> None:
        if article.news_id not in self.site.rows:
            self._new_rows[article.news_id] = len(self._new_rows)
        is_the_first_row = self._rows_ahead.get(article.news_id) is article
        self.site.update_article(article, already_in_catalogue=is_the_first_row)

    def _merge(self, merge: Merge) -> None:
        self._release_waiting()
        if numbers := self.site.merge(merge):
            source, target = numbers
            moved = self._journal_numbers.pop(source, [])
            self._readers[moved] = target
            self._journal_numbers[target] += moved

    @cached_property
    def _journal_numbers(self) -> defaultdict[int, list[int]]:
        """The reverse of `_readers`."""
        found = defaultdict[int, list[int]](list)
        for journal_number, site_number in enumerate(self._readers.tolist()):
            found[site_number].append(journal_number)
        return found

    def _activity_until(self, clicks_end: int, lists_end: int) -> None:
        while self._done.clicks < clicks_end or self._done.lists < lists_end:
            self._release_waiting()
            click_rows, list_rows = self._next_part(clicks_end, lists_end)
            self._take(click_rows, list_rows)
            self._done = Cursor(click_rows.stop, list_rows.stop, self._done.changes)

    def _next_part(self, clicks_end: int, lists_end: int) -> tuple[slice, slice]:
        """All the rest if that is small. Otherwise whole seconds, so that clicks and lists stay in step."""
        first_click, first_list, _ = self._done
        if max(clicks_end - first_click, lists_end - first_list) > _PART:
            clicks_known = self.journal.clicks.known[first_click:clicks_end]
            lists_known = self.journal.lists.known[first_list:lists_end]
            last = min(known[_PART] for known in (clicks_known, lists_known) if len(known) > _PART)
            clicks_end = first_click + int(clicks_known.searchsorted(last, "right"))
            lists_end = first_list + int(lists_known.searchsorted(last, "right"))
        return slice(first_click, clicks_end), slice(first_list, lists_end)

    def _take(self, click_rows: slice, list_rows: slice) -> None:
        clicks = NO_CLICKS
        lists = NO_LISTS
        known = self.journal.clicks.known[click_rows]
        if list_rows.stop > list_rows.start:
            known = np.sort(np.concatenate([known, self.journal.lists.known[list_rows]]))
            lists = self._lists(list_rows)
        if click_rows.stop > click_rows.start:
            clicks = self._clicks(click_rows)
        self.site.pass_time(known)
        if len(clicks) or len(lists):
            self.site.observe(clicks, lists)

    def _clicks(self, rows: slice) -> Clicks:
        """Those of the window. A click on an id without a row is left to wait."""
        clicks = self.journal.clicks_as(self._readers, self._articles, rows)
        recent = clicks.time >= self.site.start
        ready = recent & self.site.exists[clicks.news]
        if ready.all():
            return clicks
        early = self.journal.clicks.take(rows).take(recent & ~ready)
        columns = (early.user, early.news, early.time, early.origin)
        self.site.waiting.add(
            [
                WaitingClick(
                    None if user == UNKNOWN else self.journal.readers[user], self.journal.articles[news], time, origin
                )
                for user, news, time, origin in zip(*(column.tolist() for column in columns), strict=True)
            ]
        )
        return clicks.take(ready)

    def _lists(self, rows: slice) -> ShownLists:
        """Those of the window, with only the articles that exist."""
        lists = self.journal.lists_as(self._readers, self._articles, rows)
        exists = self.site.exists
        lists = replace(
            lists,
            reading=np.where(exists[lists.reading], lists.reading, np.int32(UNKNOWN)),
            candidates=lists.candidates.where(exists[lists.candidates.values]),
            labels=lists.labels.where(exists[lists.candidates.values]),
            already_shown=lists.already_shown.where(exists[lists.already_shown.values]),
        )
        return lists.take(np.flatnonzero((lists.time >= self.site.start) & (lists.candidates.lengths > 0)))

    def _release_waiting(self) -> None:
        """Clicks that waited for a row count from now on, as late clicks."""
        if not self._new_rows:
            return
        site = self.site
        released = site.waiting.release(self._new_rows)
        released.sort(key=lambda click: self._new_rows[click.news_id])  # as if each row had come by itself
        self._new_rows = {}
        if not released:
            return
        user_ids, news_ids, times, origins = zip(*released, strict=True)
        site.admit_articles(news_ids)
        clicks = Clicks(
            user=site.admit_readers(user_ids),
            news=site.catalogue.articles.numbers(news_ids),
            time=np.array(times, np.int64),
            known=np.full(len(times), site.clock, np.int64),
            origin=np.array(origins, np.int8),
        )
        site.observe(clicks, NO_LISTS)


def take_in(site: Site, journal: Journal) -> None:
    Intake(site, journal).advance(journal.end)
