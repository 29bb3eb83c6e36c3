"""A model's session, with the histories and the pool that replay would give it. `lists` and `serve` both ask this."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Clicks, Events
from dnrcli.core.past import Past
from dnrcli.core.pool import LivePool
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session, Snapshot
from dnrcli.models.base import Recommender
from dnrcli.models.baselines.random import mix
from dnrcli.models.baselines.trending import TrendingSession
from dnrcli.site.copies import Copies
from dnrcli.site.readers import ReadingRecord

DEFAULT_POOL_SECONDS = 2 * clock.DAY  # where the dataset is no click log, and so has none of its own
_STRANGERS_HALF_LIFE = 1.0  # hours
_SPARE = 3  # times as many articles are asked for where some may be copies


@dataclass(frozen=True)
class Listing:
    articles: Ragged  # a list a request, the best first
    scores: np.ndarray
    reasons: list[str] | None = None


class Site:
    def __init__(self, model: Recommender, protocol: Protocol, catalogue: Catalogue, pool_seconds: int | None) -> None:
        self.catalogue, self.pool_seconds = catalogue, pool_seconds
        self.session = model.session(catalogue, protocol)
        # A model that goes by the history's text has nothing for a reader without one, who gets what is trending.
        self.for_strangers = TrendingSession(catalogue, _STRANGERS_HALF_LIFE, adapts=True) if model.needs_text else None
        self.pool, self.record, self.copies = (
            LivePool(pool_seconds or DEFAULT_POOL_SECONDS),
            ReadingRecord(Ragged.empty(0)),
            Copies(catalogue),
        )
        self.barred = np.zeros(0, np.int32)  # articles that are not eligible
        self.newest = clock.NEVER  # the time of the newest event

    @classmethod
    def after(cls, model: Recommender, protocol: Protocol, past: Past) -> "Site":
        site = cls(model, protocol, past.catalogue, past.events.pool_seconds)
        site.record = ReadingRecord.of(past)
        for part in past.events.parts():
            site._observe(part)
        return site

    def _sessions(self) -> dict[str, Session]:
        return {"model": self.session} | ({"strangers": self.for_strangers} if self.for_strangers else {})

    def observe(self, events: Events) -> None:
        self.record.add(events.clicks)
        self._observe(events)

    def _observe(self, events: Events) -> None:
        for session in self._sessions().values():
            if session.adapts:
                session.observe(events)
        for articles, times in (
            (events.clicks.news, events.clicks.time),
            (events.shown.candidates.values, events.shown.time.repeat(events.shown.candidates.lengths)),
        ):
            if len(articles):
                self.pool.touch(articles, times, len(self.catalogue))
                self.newest = max(self.newest, int(times.max()))

    def add_articles(self, news: pl.DataFrame, times: np.ndarray) -> np.ndarray:
        """They are in the pool from their own time or else from `times`, as if they had been clicked then."""
        numbers = self.session.add_articles(news)
        published = self.catalogue.published[numbers]
        self.pool.touch(
            numbers, np.where(published == clock.NEVER, times, np.minimum(published, times)), len(self.catalogue)
        )
        return numbers

    def set_eligible(self, articles: np.ndarray, eligible: np.ndarray) -> None:
        """Where an article is named twice, the later word stands."""
        barred = np.zeros(len(self.catalogue), bool)
        barred[self.barred], barred[articles] = True, ~eligible
        self.barred = np.flatnonzero(barred).astype(np.int32)

    def forget(self, reader: int) -> None:
        for session in self._sessions().values():
            session.forget(reader)
        self.record.forget(reader)
        self.catalogue.readers.erase(reader)

    def candidates(self, time: int, category: str | None = None) -> np.ndarray:
        """The eligible articles of the pool."""
        pool = self.pool.at(time)
        if len(self.barred):
            pool = pool[~np.isin(pool, self.barred, kind="table")]
        if category is not None:
            number = self.catalogue.topics.number(category.strip().lower())
            pool = pool[(self.catalogue.category[pool] == number) | (self.catalogue.topic[pool] == number)]
        return pool

    def requests(self, users: np.ndarray, time: int, candidates: Ragged | None = None) -> Requests:
        return Requests.of(users, time, self.record.histories(users), candidates)

    def session_for(self, requests: Requests) -> Session:
        """Either all of the requests have a history, or none has."""
        return self.for_strangers if self.for_strangers and not len(requests.history.values) else self.session

    def recommend(self, requests: Requests, pool: np.ndarray, count: int, reasons: bool = False) -> Listing:
        session = self.session_for(requests)
        articles, scores = self._one_of_each_story(
            lambda most: session.top(requests, pool, most), requests.history, pool, count
        )
        return Listing(articles, scores, session.reasons(requests, articles, pool) if reasons else None)

    def related(self, articles: np.ndarray, time: int, pool: np.ndarray, count: int) -> Listing:
        read = Ragged(articles, np.arange(len(articles) + 1))
        return Listing(
            *self._one_of_each_story(lambda most: self.session.related(articles, time, pool, most), read, pool, count)
        )

    def rank(self, user: int, time: int, articles: np.ndarray) -> Listing:
        """All of these articles, the best first."""
        requests = self.requests(np.array([user]), time, Ragged(articles, np.array([0, len(articles)])))
        session = self.session_for(requests)
        scores = session.score(requests)
        order = np.argsort(-scores, kind="stable")
        ranked = requests.candidates.like(articles[order])
        return Listing(ranked, scores[order], session.reasons(requests, ranked))

    def _one_of_each_story(
        self, top: Callable[[int], tuple[Ragged, np.ndarray]], read: Ragged, pool: np.ndarray, count: int
    ) -> tuple[Ragged, np.ndarray]:
        if not len(pool):
            return Ragged.empty(len(read)), np.zeros(0)
        if not self.copies.any():
            return top(count)
        most = _SPARE * count
        while True:
            listed, scores = top(most)
            keep = self.copies.firsts(listed, read, count)
            kept = listed.where(keep)
            if ((kept.lengths == count) | (listed.lengths < most)).all():
                return kept, scores[keep]
            most *= _SPARE

    def snapshot(self) -> Snapshot:
        read = self.record.everyone()
        own = {
            "read": read.values,
            "read offsets": read.offsets,
            "pool": self.pool.latest.copy(),
            "barred": self.barred,
        }
        own["newest"] = np.array([self.newest])
        for name, session in self._sessions().items():
            own |= {f"{name}/{key}": array for key, array in session.snapshot().items()}
        return own

    def restore(self, snapshot: Snapshot) -> None:
        self.record = ReadingRecord(Ragged(snapshot["read"], snapshot["read offsets"]))
        self.pool.latest, self.barred, self.newest = (
            snapshot["pool"].copy(),
            snapshot["barred"],
            int(snapshot["newest"][0]),
        )
        for name, session in self._sessions().items():
            prefix = f"{name}/"
            session.restore(
                {key.removeprefix(prefix): array for key, array in snapshot.items() if key.startswith(prefix)}
            )


def click_keys(clicks: Clicks) -> np.ndarray:
    """A 64-bit hash of each click's reader, article and second, to tell whether it is known already."""
    keys = np.zeros(len(clicks), np.uint64)
    for column in (clicks.user, clicks.news, clicks.time):
        keys = mix(keys + column.astype(np.uint64))
    return keys
