"""Where others went from the reader's last article, with trending behind it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import FROZEN, HOURLY, REPLAY
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.base import Facts
from dnrcli.models.baselines.trending import Trending, TrendingSession, TrendingSettings, choose
from dnrcli.models.plus.features.rings import Partners, RecentClicks
from dnrcli.models.plus.features.trails import NEXT_KEPT
from dnrcli.settings import setting

TRENDING_WEIGHTS = (1.0, 0.01, 0.3, 3.0, 10.0)  # to choose among; the first stands without validation


@dataclass(frozen=True)
class NextClickSettings(TrendingSettings):
    trending: float | None = setting(None, "weight of trending beside the next clicks; auto is chosen on validation", 0)


class NextClickSession(TrendingSession):
    """A score is an article's share of the clicks after the reader's last, plus `weight` times its share of all."""

    def __init__(self, catalogue: Catalogue, hours: float, weight: float, adapts: bool) -> None:
        super().__init__(catalogue, hours, adapts)
        self.weight = weight
        self.recent = RecentClicks(catalogue)
        self.next = Partners(catalogue, NEXT_KEPT)
        self.state.include(recent=self.recent, next=self.next)

    def observe(self, events: Events) -> None:
        super().observe(events)
        self.next.add(self.recent.push(events.clicks)[:, -1:].copy(), events.clicks.news, events.clicks.time)

    def _last(self, requests: Requests) -> np.ndarray:
        """[requests, 1]: the article being read, or else the last observed click, or else the history's last."""
        self.keep_up()
        last = np.full(len(requests), UNKNOWN, np.int32)
        history = requests.history
        last[history.lengths > 0] = history.values[history.offsets[1:][history.lengths > 0] - 1]
        if self.adapts:
            observed = self.recent.of(requests.user)[:, -1]
            last = np.where(observed >= 0, observed, last)
        return np.where(requests.reading >= 0, requests.reading, last).reshape(-1, 1)

    def _parts(self, requests: Requests, articles: Ragged) -> tuple[np.ndarray, np.ndarray]:
        followed = self.next.count(self._last(requests), requests.time, articles.values, articles.offsets)[:, 1]
        return followed, self.weight * self.clicks.shares(articles.values)

    def score(self, requests: Requests) -> np.ndarray:
        return np.add(*self._parts(requests, requests.candidates))

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        last = self._last(requests)
        scores = np.tile(self.weight * self.clicks.shares(pool), (len(requests), 1))
        self.next.add_shares(last, requests.time, pool, 1.0, scores)
        return scores

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        followed = np.greater(*self._parts(requests, chosen))
        return [
            "others went to it from this reader's last article" if by_trail else reason
            for by_trail, reason in zip(followed, super().reasons(requests, chosen), strict=True)
        ]


class NextClick(Trending):
    Settings = NextClickSettings
    weights: dict[str, float]
    pairs: pl.DataFrame  # source, next, time: the latest steps from each article when training ended

    def fit(self, train: Past, valid: Past) -> Facts:
        self.weights = {}
        facts = super().fit(train, valid)
        options = TRENDING_WEIGHTS if self.settings.trending is None else [self.settings.trending]
        for protocol in (FROZEN, REPLAY, HOURLY):

            def session(weight: float, kind: str = protocol.kind) -> Session:
                return NextClickSession(valid.catalogue, self.half_lives[kind], weight, adapts=kind != "frozen")

            self.weights[protocol.kind] = choose(options, session, train, valid, protocol)
        return facts

    def refit(self, past: Past) -> Facts:
        session = NextClickSession(past.catalogue, 1.0, 1.0, adapts=False)
        names = past.catalogue.articles
        for part in past.events.parts():
            session.observe(part)
        source, following, time = session.next.pairs()
        self.pairs = pl.DataFrame({"source": names.names_of(source), "next": names.names_of(following), "time": time})
        return super().refit(past) | {"trending_weights": self.weights}

    def _new_session(self, catalogue: Catalogue, kind: str) -> TrendingSession:
        session = NextClickSession(catalogue, self.half_lives[kind], self.weights[kind], adapts=kind != "frozen")
        if kind == "frozen":
            source, following = (catalogue.articles.numbers(self.pairs[name]) for name in ("source", "next"))
            known = following >= 0
            session.next.add(source[known].reshape(-1, 1), following[known], self.pairs["time"].to_numpy()[known])
        return session

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.pairs.write_parquet(folder / "next.parquet")
        (folder / "weights.json").write_text(json.dumps(self.weights))

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.pairs = pl.read_parquet(folder / "next.parquet", glob=False)
        self.weights = json.loads((folder / "weights.json").read_bytes())
