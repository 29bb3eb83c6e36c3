"""Scores an article by its clicks from all readers. Each click fades with time."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from dnrcli.core import reasons
from dnrcli.core.ages import DAY, HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.past import Past
from dnrcli.core.questions import as_click_log
from dnrcli.core.ragged import Ragged, grown
from dnrcli.core.reasons import Reason
from dnrcli.core.replay import FROZEN, HOURLY, REPLAY, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.evaluation import scoring
from dnrcli.models.base import Facts, Recommender
from dnrcli.models.composite import PageAndPoolSession
from dnrcli.models.plus.features.decay import DecayedCounts
from dnrcli.models.state import State
from dnrcli.models.stateful import StatefulSession
from dnrcli.settings import setting

_MINUTE = 1 / 60  # in hours
# Validation chooses among these, in hours. Without a validation split, the first is used.
HALF_LIVES = (3.0, 2 * _MINUTE, 5 * _MINUTE, 15 * _MINUTE, 30 * _MINUTE, 1.0, 8.0, 24.0)
_TRIAL_IMPRESSIONS = 3000  # A trial measures one option on this many impressions of the validation split.
_ON_A_POOL = "pool "  # the start of a use's name
_TRIAL_METRIC = "ndcg@10"
_WARM_UP = 7 * DAY  # A trial sees the events of this long before its first impression.
_NEVER_CLICKED = -1e9  # the score that stands for the logarithm of 0

_ONLY_HALF_LIFE = 0  # `DecayedCounts` has a column for each half-life, and we give it one.
# The columns of the cache of logarithms.
_SUM = 0
_LOG_OF_SUM = 1
_CACHE_COLUMNS = 2


@dataclass(frozen=True)
class TrendingSettings:
    half_life: float | None = setting(
        None, "hours in which a click loses half its weight; auto tries 2m to 24h", low=0.01
    )


class TrendingSession(StatefulSession):
    """Scores an article by the logarithm of its faded count of clicks.

    The logarithm ranks as the count does, but old clicks never round to 0.
    An article's faded count at a time is its stored sum, times `exp(self.clicks.exponent(time))`.
    `adapts` says whether the session goes on learning from new clicks while it is in use.
    """

    def __init__(self, catalogue: Catalogue, half_life_hours: float, adapts: bool) -> None:
        super().__init__(catalogue, State(), adapts)
        self.clicks = DecayedCounts(catalogue, [half_life_hours * HOUR])
        self.state.include(clicks=self.clicks)  # so that `grow_state` gives it rows for new articles
        self._log_cache = np.zeros((0, _CACHE_COLUMNS))  # a row for each article

    def observe(self, events: Events) -> None:
        self.grow_state()  # adds rows for articles that are new in the catalogue
        self.clicks.add(events.clicks.news, events.clicks.time)

    def _logs(self, articles: np.ndarray, exponent: float = 0.0) -> np.ndarray:
        """The logarithm of each article's stored sum, plus `exponent`."""
        self.grow_state()
        sums = self.clicks.sums
        # NaN equals no sum, so a new row counts as out of date.
        self._log_cache = grown(self._log_cache, len(sums), fill=np.nan)
        return _cached_logs(sums, self._log_cache, articles, exponent)

    def _log_counts(self, requests: Requests, articles: Ragged) -> np.ndarray:
        """The logarithm of each article's faded count, at the time of its request."""
        logs = self._logs(articles.values)
        exponent_per_request = self.clicks.exponent(requests.time)
        exponents = exponent_per_request.repeat(articles.lengths)  # for each article
        return np.where(logs > _NEVER_CLICKED, logs + exponents, _NEVER_CLICKED)

    def score(self, requests: Requests) -> np.ndarray:
        return self._log_counts(requests, requests.candidates)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        exponents = self.clicks.exponent(requests.time)
        if exponents.min() != exponents.max():
            return np.stack([self._logs(pool, exponent) for exponent in exponents])
        # All requests are of one moment, so they all get the same scores.
        return np.broadcast_to(self._logs(pool, exponents[0]), (len(requests), len(pool)))

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        half_life = np.log(2) / self.clicks.rates[_ONLY_HALF_LIFE]  # in seconds
        counts = np.exp(self._log_counts(requests, chosen))
        return [reasons.popular_lately(count, round(half_life)) for count in counts.tolist()]


@compiled
def _cached_logs(sums: np.ndarray, cache: np.ndarray, articles: np.ndarray, exponent: float) -> np.ndarray:
    """The logarithm of each article's sum, plus `exponent`.

    Logarithms of a whole pool would take most of a replay's time. So we take one only when its sum has changed.
    """
    logs = np.empty(len(articles))
    for place, article in enumerate(articles):
        current_sum = sums[article, _ONLY_HALF_LIFE]
        if cache[article, _SUM] != current_sum:
            cache[article, _SUM] = current_sum
            cache[article, _LOG_OF_SUM] = np.log(current_sum)
        logs[place] = max(cache[article, _LOG_OF_SUM] + exponent, _NEVER_CLICKED)
    return logs


class Trending(Recommender):
    """Chooses a half-life on the validation split, and remembers the faded counts at the end of training.

    A protocol says how fresh the model's clicks are: FROZEN at training, as of each request (REPLAY), or as of the last
    full hour (HOURLY). Each gets its own half-life. For example, a list that must last an hour needs a longer one.
    """

    Settings: ClassVar[type] = TrendingSettings
    uses_validation = True
    needs_text = False
    refusal = "it ranks by clicks, and new articles have none"  # why it cannot rank a personal reading list
    seconds_per_candidate = 1e-8  # roughly how long scoring takes
    explores = False  # its lists give no places to untried new articles, so that it stays a pure baseline
    half_lives: dict[str, float]  # in hours, by the name of each of `uses`
    table: pl.DataFrame  # news_id, clicks, time: the faded counts when training ended

    def fit(self, train: Past, valid: Past) -> Facts:
        options = HALF_LIVES if self.settings.half_life is None else [self.settings.half_life]
        self.half_lives = {}
        for use, protocol, trial_days in uses(valid):
            session_for_hours = partial(TrendingSession, valid.catalogue, adapts=protocol != FROZEN)
            self.half_lives[use] = choose(options, session_for_hours, train, trial_days, protocol)
        return self.refit(train)

    def refit(self, past: Past) -> Facts:
        session = TrendingSession(past.catalogue, self.half_lives["frozen"], adapts=False)
        clicks = past.events.clicks
        session.observe(past.events)
        end = int(clicks.time.max()) if len(clicks) else 0
        sums = session.clicks.sums[: len(past.catalogue), _ONLY_HALF_LIFE]
        counts = sums * np.exp(session.clicks.exponent(end))
        table = past.catalogue.news.select("news_id", clicks=counts, time=pl.lit(end, pl.Int64))
        self.table = table.filter(pl.col("clicks") > 0)
        return {"half_lives": self.half_lives}

    def _new_session(self, catalogue: Catalogue, use: str) -> TrendingSession:
        return TrendingSession(catalogue, self.half_lives[use], adapts=use != "frozen")

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        if protocol.name == "replay":  # both REPLAY and HOURLY have this name; their `kind` differs
            session = self._new_session(catalogue, protocol.kind)
            if _ON_A_POOL + protocol.kind not in self.half_lives:
                return session
            return PageAndPoolSession(page=session, pool=self._new_session(catalogue, _ON_A_POOL + protocol.kind))
        # This session will see no clicks, so it starts with the counts of training.
        session = self._new_session(catalogue, "frozen")
        table = self.table.sort("time")
        counts = table["clicks"].to_numpy(writable=True)
        times = table["time"].to_numpy(writable=True)
        session.clicks.add(catalogue.articles.numbers(table["news_id"]), times, counts)
        return session

    def save(self, folder: Path) -> None:
        self.table.write_parquet(folder / "clicks.parquet")
        (folder / "half-lives.json").write_text(json.dumps(self.half_lives))

    def load(self, folder: Path) -> None:
        self.table = pl.read_parquet(folder / "clicks.parquet", glob=False)
        if (folder / "half-lives.json").exists():
            self.half_lives = json.loads((folder / "half-lives.json").read_bytes())
        else:  # the oldest models have only the setting
            self.half_lives = dict.fromkeys(("frozen", "replay", "refresh"), self.settings.half_life)


def uses(valid: Past) -> list[tuple[str, Protocol, Past]]:
    """The uses that each get their own settings: a name, a protocol, and the validation days in the form to try it on.

    The articles of a shown list are all current, so a long half-life orders them well. A whole pool needs a short one.
    So an impression log has uses for both.
    """
    own_uses = [(protocol.kind, protocol, valid) for protocol in (FROZEN, REPLAY, HOURLY)]
    if valid.is_click_log:
        return own_uses
    clicks = as_click_log(valid)
    return own_uses + [(_ON_A_POOL + protocol.kind, protocol, clicks) for protocol in (REPLAY, HOURLY)]


def choose(
    options: Sequence[float], new_session: Callable[[float], Session], train: Past, valid: Past, protocol: Protocol
) -> float:
    """The option that ranks a sample of the validation split best, or the first if there is no such sample.

    `new_session` makes a session for an option.
    """
    sample = scoring.measurable_sample(valid, _TRIAL_IMPRESSIONS)
    if sample is None or len(options) == 1:
        return options[0]
    # On a click log, the clicks of the last `pool_seconds` decide which articles are ranked. So those are needed too.
    warm_up_seconds = max(_WARM_UP, valid.events.pool_seconds or 0)
    start = int(sample.impressions.time[0]) - warm_up_seconds
    trial_past = Past(sample.catalogue, sample.events.between(start, FOREVER), sample.impressions)

    def trial_score(option: float) -> float:
        trial = new_session(option)
        if not trial.adapts:  # Such a session receives no events while it is scored, so we give it those of training.
            trial.observe(train.events.between(start, FOREVER))
        return scoring.score(trial_past, trial, protocol).mean(_TRIAL_METRIC)

    return max(options, key=trial_score)
