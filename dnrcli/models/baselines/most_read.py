"""The "most read" list of a news site: what was clicked most in the last hours.

A session is the trained model at work: it observes events and scores requests.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core import reasons
from dnrcli.core.ages import HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.reasons import Reason
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts, Recommender
from dnrcli.models.state import State
from dnrcli.models.stateful import StatefulSession
from dnrcli.settings import setting


@dataclass(frozen=True)
class MostReadSettings:
    hours: int = setting(24, "full hours whose clicks count, beside those of the hour under way", low=1, high=24 * 31)


class HourlyCounts(State):
    """Each article's clicks in each of the last hours, as a ring buffer.

    `counts` is [articles, slots], and `hours` says which hour each slot holds. Hours are counted from 1970. There is a
    slot for each full hour, and one for the hour under way.
    """

    def __init__(self, catalogue: Catalogue, full_hours: int) -> None:
        super().__init__()
        slots = full_hours + 1
        self.counts = self.table("counts", catalogue, np.int32, slots)  # zeros, with a row for each article
        self.hours = self.table("hours", range(slots), np.int64)  # zeros, with one item for each slot


class MostReadSession(StatefulSession):
    def __init__(self, catalogue: Catalogue, hours: int, adapts: bool) -> None:
        self.ring = HourlyCounts(catalogue, hours)
        super().__init__(catalogue, self.ring, adapts)

    def observe(self, events: Events) -> None:
        self.grow_state()  # adds rows for articles that are new in the catalogue
        _count_clicks(self.ring.counts, self.ring.hours, events.clicks.news, events.clicks.time // HOUR)

    def _counts(self, requests: Requests, articles: Ragged) -> np.ndarray:
        """The number of recent clicks of each article. `articles` has a list for each request.

        A session that adapts receives new clicks, and counts back from each request's hour. Any other session counts
        back from the latest hour in its ring.
        """
        self.grow_state()
        now = requests.time // HOUR if self.adapts else np.full(len(requests), self.ring.hours.max())
        return _recent_clicks(self.ring.counts, self.ring.hours, now, articles.values, articles.offsets)

    def score(self, requests: Requests) -> np.ndarray:
        return self._counts(requests, requests.candidates)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        if requests.time.min() != requests.time.max():
            return super().score_pool(requests, pool)
        # All requests are of one moment, so they all get the scores of the first.
        pool_as_one_list = Ragged(pool, offsets=np.array([0, len(pool)]))
        first_request = requests.take(slice(1))
        counts = self._counts(first_request, pool_as_one_list)
        return np.broadcast_to(counts, (len(requests), len(pool)))

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        full_hours = len(self.ring.hours) - 1
        counts = self._counts(requests, chosen).tolist()
        return [reasons.popular(count, seconds=full_hours * HOUR) for count in counts]


@compiled
def _count_clicks(counts: np.ndarray, hours: np.ndarray, news: np.ndarray, click_hours: np.ndarray) -> None:
    for article, hour in zip(news, click_hours):  # noqa: B905
        slot = hour % len(hours)
        if hour > hours[slot]:  # A new hour takes over the slot.
            counts[:, slot] = 0
            hours[slot] = hour
        if hour == hours[slot]:  # If not, the click is too old to count.
            counts[article, slot] += 1


@compiled
def _recent_clicks(
    counts: np.ndarray, hours: np.ndarray, now: np.ndarray, articles: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """The recent clicks of each article of each list. `now` has each list's hour."""
    totals = np.zeros(len(articles), np.float32)
    for row in range(len(now)):
        last_expired_hour = now[row] - len(hours)
        is_recent = (hours > last_expired_hour).astype(np.int32)  # 1 or 0 for each slot
        for place in range(offsets[row], offsets[row + 1]):
            clicks_per_slot = counts[articles[place]]
            total = 0
            for slot in range(len(hours)):
                total += clicks_per_slot[slot] * is_recent[slot]
            totals[place] = total
    return totals


class MostRead(Recommender):
    Settings = MostReadSettings
    needs_text = False
    refusal = "it ranks by clicks, and new articles have none"  # the user is told this on asking it for a briefing
    seconds_per_candidate = 2e-8  # a rough cost of scoring
    explores = False  # its lists get no places for exploration, so they hold only the most read articles
    table: pl.DataFrame  # news_id, clicks: the counts when training ended

    def fit(self, train: Past, valid: Past) -> Facts:
        clicks = train.events.clicks
        last_hour = clicks.time.max(initial=0) // HOUR
        is_recent = clicks.time // HOUR >= last_hour - self.settings.hours
        articles, counts = np.unique(clicks.news[is_recent], return_counts=True)
        self.table = pl.DataFrame({"news_id": train.catalogue.articles.names_of(articles), "clicks": counts})
        return {}

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        session = MostReadSession(catalogue, self.settings.hours, adapts=protocol.name == "replay")
        if not session.adapts:  # It will receive no clicks, so it starts with the counts of training.
            articles = catalogue.articles.numbers(self.table["news_id"])
            in_catalogue = articles >= 0
            any_slot = 0  # Time stands still in this session, so no slot expires, and one slot can hold all counts.
            clicks = self.table["clicks"].to_numpy()
            session.ring.counts[articles[in_catalogue], any_slot] = clicks[in_catalogue]
        return session

    def save(self, folder: Path) -> None:
        self.table.write_parquet(folder / "clicks.parquet")

    def load(self, folder: Path) -> None:
        self.table = pl.read_parquet(folder / "clicks.parquet", glob=False)
