"""What everyone has clicked lately."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from dnrcli.core.ages import DAY, HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import FROZEN, HOURLY, REPLAY, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.evaluation import scoring
from dnrcli.models.base import Facts, Recommender
from dnrcli.models.plus.features.decay import Decayed
from dnrcli.models.plus.features.group import counted, duration
from dnrcli.models.state import State
from dnrcli.models.stateful import StatefulSession
from dnrcli.settings import setting

HALF_LIVES = (
    3.0,
    1 / 30,
    1 / 12,
    0.25,
    0.5,
    1.0,
    8.0,
    24.0,
)  # hours, to choose among; the first stands without validation
_CHOSEN_ON = 3000  # validation impressions
_WARM_UP = 7 * DAY  # of earlier events, while choosing
_NEVER_CLICKED = -1e9


@dataclass(frozen=True)
class TrendingSettings:
    half_life: float | None = setting(None, "hours in which a click loses half its weight; auto tries 2m to 24h", 0.01)


class TrendingSession(StatefulSession):
    """A score is the logarithm of the decayed count: it ranks alike, and old clicks do not vanish."""

    def __init__(self, catalogue: Catalogue, hours: float, adapts: bool) -> None:
        super().__init__(catalogue, State(), adapts)
        self.clicks = Decayed(catalogue, [hours * HOUR])
        self.state.include(clicks=self.clicks)
        self._known = np.zeros((0, 2))  # each article's sum when it was last asked for, and its logarithm

    def observe(self, events: Events) -> None:
        self.keep_up()
        self.clicks.add(events.clicks.news, events.clicks.time)

    def _logs(self, articles: np.ndarray, exponent: float = 0.0) -> np.ndarray:
        self.keep_up()
        if len(self._known) < len(self.clicks.sums):
            self._known = np.full((len(self.clicks.sums), 2), np.nan)
        return _remembered_logs(self.clicks.sums, self._known, articles, exponent)

    def _log_counts(self, requests: Requests, articles: Ragged) -> np.ndarray:
        logs = self._logs(articles.values)
        exponents = self.clicks.exponent(requests.time).repeat(articles.lengths)
        return np.where(logs > _NEVER_CLICKED, logs + exponents, _NEVER_CLICKED)

    def score(self, requests: Requests) -> np.ndarray:
        return self._log_counts(requests, requests.candidates)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        exponents = self.clicks.exponent(requests.time)
        if exponents.min() != exponents.max():
            return np.stack([self._logs(pool, exponent) for exponent in exponents])
        return np.broadcast_to(self._logs(pool, exponents[0]), (len(requests), len(pool)))

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        span = duration(1 / self.clicks.rates[0])
        counts = np.exp(self._log_counts(requests, chosen))
        return [f"about {counted(count, 'click')} in the last {span}" for count in counts.tolist()]


@compiled
def _remembered_logs(sums: np.ndarray, known: np.ndarray, articles: np.ndarray, exponent: float) -> np.ndarray:
    """Few sums change from one second to the next, and logarithms of a whole pool would take most of a replay."""
    logs = np.empty(len(articles))
    for place, article in enumerate(articles):
        if known[article, 0] != sums[article, 0]:
            known[article, 0], known[article, 1] = sums[article, 0], np.log(sums[article, 0])
        logs[place] = max(known[article, 1] + exponent, _NEVER_CLICKED)
    return logs


class Trending(Recommender):
    """Each kind of protocol gets its own half-life: a list that must last an hour needs a longer one."""

    Settings: ClassVar[type] = TrendingSettings
    chooses = True
    needs_text = False
    refusal = "it ranks by clicks, and new articles have none"
    seconds_per_candidate = 1e-8
    half_lives: dict[str, float]
    table: pl.DataFrame  # news_id, clicks, time: the decayed counts when training ended

    def fit(self, train: Past, valid: Past) -> Facts:
        options = HALF_LIVES if self.settings.half_life is None else [self.settings.half_life]
        self.half_lives = {}
        for protocol in (FROZEN, REPLAY, HOURLY):

            def session(hours: float, adapts: bool = protocol != FROZEN) -> Session:
                return TrendingSession(valid.catalogue, hours, adapts)

            self.half_lives[protocol.kind] = choose(options, session, train, valid, protocol)
        return self.refit(train)

    def refit(self, past: Past) -> Facts:
        session = TrendingSession(past.catalogue, self.half_lives["frozen"], adapts=False)
        clicks = past.events.clicks
        session.observe(past.events)
        end = int(clicks.time.max()) if len(clicks) else 0
        counts = session.clicks.sums[: len(past.catalogue), 0] * np.exp(session.clicks.exponent(end))
        table = past.catalogue.news.select("news_id", clicks=counts, time=pl.lit(end, pl.Int64))
        self.table = table.filter(pl.col("clicks") > 0)
        return {"half_lives": self.half_lives}

    def _new_session(self, catalogue: Catalogue, kind: str) -> TrendingSession:
        return TrendingSession(catalogue, self.half_lives[kind], adapts=kind != "frozen")

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> TrendingSession:
        if protocol.name == "replay":
            return self._new_session(catalogue, protocol.kind)
        session = self._new_session(catalogue, "frozen")
        table = self.table.sort("time")
        counts, times = (table[name].to_numpy(writable=True) for name in ("clicks", "time"))
        session.clicks.add(catalogue.articles.numbers(table["news_id"]), times, counts)
        return session

    def save(self, folder: Path) -> None:
        self.table.write_parquet(folder / "clicks.parquet")
        (folder / "half-lives.json").write_text(json.dumps(self.half_lives))

    def load(self, folder: Path) -> None:
        self.table = pl.read_parquet(folder / "clicks.parquet", glob=False)
        if self.settings.half_life is None:
            self.half_lives = json.loads((folder / "half-lives.json").read_bytes())
        else:
            self.half_lives = dict.fromkeys(("frozen", "replay", "refresh"), self.settings.half_life)


def choose(
    options: Sequence[float], session: Callable[[float], Session], train: Past, valid: Past, protocol: Protocol
) -> float:
    """The option whose session ranks a sample of the validation days best; the first, if they cannot tell."""
    sample = scoring.measurable(valid, _CHOSEN_ON)
    if sample is None or len(options) == 1:
        return options[0]
    start = int(sample.impressions.time[0]) - max(_WARM_UP, valid.events.pool_seconds or 0)
    sample = Past(sample.catalogue, sample.events.between(start, FOREVER), sample.impressions)

    def merit(option: float) -> float:
        trial = session(option)
        if not trial.adapts:
            trial.observe(train.events.between(start, FOREVER))
        return scoring.score(sample, trial, protocol).mean("ndcg@10")

    return max(options, key=merit)
