"""Scores each click by the list that its reader would have had."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core import ages, clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import Events, Origin
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of, distinct_rows, rank_clicks
from dnrcli.core.reading import ReadingRecord
from dnrcli.core.requests import Impressions, Requests
from dnrcli.datasets.domains import followers
from dnrcli.evaluation.scoring import Scored, require_finite
from dnrcli.site import lists
from dnrcli.site.clock import LEAP
from dnrcli.site.intake import Intake
from dnrcli.site.journal import Cursor, Journal
from dnrcli.site.site import Site, SiteConfig, new_site
from dnrcli.site.sources import SiteSources
from dnrcli.site.window import window_start

Scorer = Callable[[Site, Requests, np.ndarray, np.ndarray], np.ndarray]
"""Gives [requests, pool] scores. After the pool it is given, for each request, the row of one of its clicks."""


def clicks_of(dataset: Dataset, split: str) -> Past:
    """Every click of the split's days, as an impression. With a domain, those of the readers who follow it.

    Clicks that are no impression get ids after the last one. With 80 impressions, the third row of the clicks is 83.
    """
    start, stop = dataset.bounds(split)
    catalogue = dataset.catalogue()
    clicks, ids = dataset.clicks(clock.FOREVER)
    if not dataset.pooled:
        ids = np.zeros_like(ids)  # there, an impression is a list
    ids = np.where(ids > 0, ids, dataset.last_impression_id + np.arange(1, len(ids) + 1))
    rows = np.flatnonzero((clicks.time >= start) & (clicks.time < stop) & (clicks.origin != Origin.BACKGROUND))
    record = ReadingRecord.of(clicks, len(catalogue.readers))
    if dataset.pooled and catalogue.domain.name:
        histories = record.histories(clicks.user[rows]).before(clicks.time[rows])
        rows = rows[followers(histories, catalogue.inside, dataset.domain_share)]
    asked = clicks.take(rows)
    clicked = Ragged(asked.news, np.arange(len(rows) + 1))
    labels = clicked.like(np.ones(len(rows), bool))
    history = record.histories(asked.user).before(asked.time)
    impressions = Impressions.of(ids[rows], asked.user, asked.time, history, clicked, labels)
    events = Events(Impressions.none(), clicks.take(slice(clicks.known.searchsorted(stop))), dataset.pool_seconds)
    return Past(catalogue, events, impressions)


def ids_as_given(dataset: Dataset, past: Past) -> list[str | None]:
    """A dataset gives a merged reader one id from the start. Before the merge, the site knew them by another."""
    asked = past.impressions
    user_ids = past.catalogue.readers.names_of(asked.user)
    if not dataset.has("merged-clicks"):
        return user_ids.to_list()
    news_ids = past.catalogue.articles.names_of(asked.candidates.values)
    clicks = pl.DataFrame({"user_id": user_ids, "news_id": news_ids, "time": clock.datetimes(asked.time)})
    clicks = clicks.join(dataset.scan("merged-clicks").collect(), clicks.columns, "left", maintain_order="left")
    return clicks["given_user_id"].fill_null(user_ids).to_list()


def by_model(site: Site, requests: Requests, pool: np.ndarray, _: np.ndarray) -> np.ndarray:
    return lists.session_for(site, requests).score_pool(requests, pool)


@dataclass(frozen=True)
class _Moment:
    """The clicks that are asked about at one time."""

    time: int
    cursor: Cursor  # the events that the site knows by then
    rows: slice


class Backtest:
    """`past` has the clicks to score, and `user_ids` the id of each one's reader. `top` articles of a list are kept."""

    def __init__(
        self,
        sources: SiteSources,
        past: Past,
        user_ids: list[str | None],
        config: SiteConfig,
        top: int,
        scorer: Scorer = by_model,
    ) -> None:
        self._sources = sources
        self._past = past
        self._config = config
        self._top = top
        self._scorer = scorer
        asked = past.impressions
        self._user_ids = user_ids
        self._ranks = np.zeros((len(asked), 3), np.int64)
        self._returning = np.zeros(len(asked), bool)
        self._tops: list[tuple[np.ndarray, Ragged, np.ndarray]] = []  # rows of the clicks, their lists, and scores

    def run(self, trained_until: int | None = None) -> Scored:
        asked = self._past.impressions
        journal = self._sources.journal().before(int(asked.time[-1]) + 1)
        moments = self._moments(journal)
        with progress.task("Replaying", len(asked)) as advance:
            for days, own in self._by_window(journal, moments):
                site = new_site(self._config, self._sources.kind, self._sources.news, days)
                self._replay(Intake(site, journal), own, trained_until, advance)
        return self._scored()

    def _moments(self, journal: Journal) -> list[_Moment]:
        times = self._past.impressions.time
        if refresh := self._config.protocol.refresh:
            times = times // refresh * refresh
        firsts = np.flatnonzero(np.diff(times, prepend=clock.NEVER))
        rows = [slice(*pair) for pair in pairwise([*firsts.tolist(), len(times)])]
        moments = list(map(_Moment, times[firsts].tolist(), journal.cursors(times[firsts]), rows))
        earlier = Cursor()
        for place, moment in enumerate(moments):
            if self._past.impressions.time[moment.rows.stop - 1] > journal.clock_at(moment.cursor) + LEAP:
                moments[place] = replace(moment, cursor=max(earlier, self._before_own_clicks(journal, moment)))
            earlier = moments[place].cursor
        return moments

    def _before_own_clicks(self, journal: Journal, moment: _Moment) -> Cursor:
        """A stray click becomes known at the clock's time, before its own. It must not be known when it is scored."""
        clicked = self._past.catalogue.articles.names_of(self._past.impressions.candidates.values[moment.rows])
        own = set(zip(self._user_ids[moment.rows], clicked, strict=True))
        clicks = journal.clicks
        for row in range(clicks.known.searchsorted(journal.clock_at(moment.cursor)), moment.cursor.clicks):
            user_id = journal.readers[clicks.user[row]] if clicks.user[row] >= 0 else None
            if (user_id, journal.articles[clicks.news[row]]) in own:
                changes = sum(placed.clicks <= row for placed in journal.changes[: moment.cursor.changes])
                return Cursor(row, moment.cursor.lists, changes)
        return moment.cursor

    def _by_window(self, journal: Journal, moments: list[_Moment]) -> Iterator[tuple[list[int], list[_Moment]]]:
        """The moments of each window, with the days that decide that window."""
        days = journal.days()

        def days_until(moment: _Moment) -> list[int]:
            return days[: bisect_right(days, journal.clock_at(moment.cursor) // ages.DAY)]

        for _, group in groupby(moments, lambda moment: window_start(days_until(moment), self._config.keep_days)):
            own = list(group)
            yield days_until(own[0]), own

    def _replay(
        self, intake: Intake, moments: list[_Moment], trained_until: int | None, advance: progress.Advance
    ) -> None:
        site = intake.site
        if self._config.protocol.name != "replay":
            frozen_at = moments[0].time if trained_until is None else min(moments[0].time, trained_until + 1)
            intake.advance(min(intake.journal.cursors(np.array([frozen_at]))[0], moments[0].cursor))
            site.learning = False
        intake.advance(moments[0].cursor)
        ids = self._past.catalogue.articles.names
        clicked = site.catalogue.articles.numbers(ids)[self._past.impressions.candidates.values]
        if self._config.model:
            users = np.array([site.reader(name) for name in set(self._user_ids)], np.int32)
            lists.encode_ahead(site, moments[0].time, users)
            site.sessions["model"].expect(np.unique(clicked[clicked >= 0]))
        first_top = len(self._tops)
        for moment in moments:
            intake.advance(moment.cursor)
            self._ask(site, moment, clicked)
            advance(moment.rows.stop - moment.rows.start)
        if self._top:
            numbers = self._past.catalogue.numbers(site.catalogue.articles.names)
            self._tops[first_top:] = [
                (rows, listed.like(numbers[listed.values]), scores) for rows, listed, scores in self._tops[first_top:]
            ]

    def _ask(self, site: Site, moment: _Moment, clicked: np.ndarray) -> None:
        """A reader gets one list, however many clicks they make at this moment."""
        pool = lists.candidates(site, moment.time)
        rows_of: dict[int, list[int]] = {}
        for row in range(moment.rows.start, moment.rows.stop):
            rows_of.setdefault(site.reader(self._user_ids[row]), []).append(row)
        for users in lists.in_batches(site, np.array(list(rows_of), np.int32), pool):
            own = Ragged.from_lists([rows_of[user] for user in users.tolist()])
            self._rank(site, lists.requests_of(site, users, moment.time), pool, own, clicked)

    def _rank(self, site: Site, requests: Requests, pool: np.ndarray, rows: Ragged, clicked: np.ndarray) -> None:
        """`rows` has the rows of each request's clicks."""
        scores = np.zeros((len(requests), 0), np.float32)
        if len(pool):
            scores = require_finite(distinct_rows(self._scorer(site, requests, pool, rows.values[rows.offsets[:-1]])))
        skipped = lists.skipped(site, scores, pool, requests.history)
        precedence = site.catalogue.precedence
        request = rows.rows()
        self._ranks[rows.values] = rank_clicks(scores, pool, skipped, request, clicked[rows.values], precedence)
        self._returning[rows.values] = requests.history.lengths[request] > 0
        if self._top:
            articles, best = best_of(scores, pool, skipped, self._top, precedence)
            self._tops.append((rows.values, articles.take(request), articles.like(best).take(request).values))

    def _scored(self) -> Scored:
        asked = self._past.impressions
        if not self._top:
            return Scored(asked, Ragged.empty(len(asked)), np.zeros(0, np.float32), self._ranks, self._returning)
        rows, listed, scores = zip(*self._tops, strict=True)
        order = np.concatenate(rows).argsort()
        articles = Ragged.concatenate(listed)
        best = articles.like(np.concatenate(scores)).take(order).values
        return Scored(asked, articles.take(order), best, self._ranks, self._returning)
