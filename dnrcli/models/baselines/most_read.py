"""The list that news sites have today: what was clicked most in the last hours."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.ages import HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender
from dnrcli.models.plus.features.group import counted
from dnrcli.models.state import State
from dnrcli.models.stateful import StatefulSession
from dnrcli.settings import setting


@dataclass(frozen=True)
class MostReadSettings:
    hours: int = setting(24, "full hours whose clicks count, beside those of the hour under way", 1, 24 * 31)


class HourlyCounts(State):
    """A ring of hours. `hours` says which hour each row of `counts` holds."""

    def __init__(self, catalogue: Catalogue, hours: int) -> None:
        super().__init__()
        self.counts = self.table("counts", catalogue, np.int32, hours + 1)
        self.hours = self.table("hours", range(hours + 1), np.int64)


class MostReadSession(StatefulSession):
    def __init__(self, catalogue: Catalogue, hours: int, adapts: bool) -> None:
        self.ring = HourlyCounts(catalogue, hours)
        super().__init__(catalogue, self.ring, adapts)

    def observe(self, events: Events) -> None:
        self.keep_up()
        _add(self.ring.counts, self.ring.hours, events.clicks.news, events.clicks.time // HOUR)

    def _counts(self, requests: Requests, articles: Ragged) -> np.ndarray:
        """A frozen model's clock stands at its last click."""
        self.keep_up()
        now = requests.time // HOUR if self.adapts else np.full(len(requests), self.ring.hours.max())
        return _sums(self.ring.counts, self.ring.hours, now, articles.values, articles.offsets)

    def score(self, requests: Requests) -> np.ndarray:
        return self._counts(requests, requests.candidates)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        if requests.time.min() != requests.time.max():
            return super().score_pool(requests, pool)
        counts = self._counts(requests.take(slice(1)), Ragged(pool, np.array([0, len(pool)])))
        return np.broadcast_to(counts, (len(requests), len(pool)))

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        span = counted(len(self.ring.hours) - 1, "hour")
        return [f"{counted(count, 'click')} in the last {span}" for count in self._counts(requests, chosen).tolist()]


@compiled
def _add(counts: np.ndarray, hours: np.ndarray, news: np.ndarray, click_hours: np.ndarray) -> None:
    for article, hour in zip(news, click_hours):  # noqa: B905
        slot = hour % len(hours)
        if hour > hours[slot]:
            counts[:, slot] = 0
            hours[slot] = hour
        counts[article, slot] += hour == hours[slot]


@compiled
def _sums(
    counts: np.ndarray, hours: np.ndarray, now: np.ndarray, articles: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    sums = np.zeros(len(articles), np.float32)
    for row in range(len(now)):
        counting = (hours > now[row] - len(hours)).astype(np.int32)
        for place in range(offsets[row], offsets[row + 1]):
            total = 0
            own = counts[articles[place]]
            for slot in range(len(hours)):
                total += own[slot] * counting[slot]
            sums[place] = total
    return sums


class MostRead(Recommender):
    Settings = MostReadSettings
    needs_text = False
    refusal = "it ranks by clicks, and new articles have none"
    seconds_per_candidate = 2e-8
    table: pl.DataFrame  # news_id, clicks: the counts when training ended

    def fit(self, train: Past, valid: Past) -> Facts:
        clicks = train.events.clicks
        recent = clicks.news[clicks.time // HOUR >= clicks.time.max(initial=0) // HOUR - self.settings.hours]
        articles, counts = np.unique(recent, return_counts=True)
        self.table = pl.DataFrame({"news_id": train.catalogue.articles.names_of(articles), "clicks": counts})
        return {}

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        session = MostReadSession(catalogue, self.settings.hours, adapts=protocol.name == "replay")
        if not session.adapts:
            articles = catalogue.articles.numbers(self.table["news_id"])
            session.ring.counts[articles[articles >= 0], 0] = self.table["clicks"].to_numpy()[articles >= 0]
        return session

    def save(self, folder: Path) -> None:
        self.table.write_parquet(folder / "clicks.parquet")

    def load(self, folder: Path) -> None:
        self.table = pl.read_parquet(folder / "clicks.parquet", glob=False)
