"""What everyone has clicked lately."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli.data.schema import Events, Requests
from dnrcli.models.base import Recommender, Session, Training
from dnrcli.models.decay import Decayed
from dnrcli.settings import setting


@dataclass(frozen=True)
class TrendingSettings:
    half_life: float = setting(3.0, "hours in which a click loses half its weight", 0.01)


class TrendingSession(Session):
    def __init__(self, articles: int, half_life: float) -> None:
        self.clicks = Decayed(articles, [half_life])

    def score(self, requests: Requests) -> np.ndarray:
        # The logarithm of the decayed count, up to a constant: it ranks alike, and old clicks do not vanish.
        articles = requests.candidates.values
        age = requests.time.repeat(requests.candidates.lengths) - self.clicks.time[articles]
        with np.errstate(divide="ignore"):
            return np.maximum(np.log(self.clicks.sums[articles, 0]) - age * self.clicks.rates[0], -1e9)

    def observe(self, events: Events) -> None:
        self.clicks.add(events.clicks.news, events.clicks.time)


class Trending(Recommender):
    Settings = TrendingSettings
    adapts = True
    refusal = "it ranks by clicks, and new articles have none"
    table: pl.DataFrame  # news_id, clicks, time: the decayed counts when training ended

    def fit(self, training: Training) -> dict[str, Any]:
        news, clicks = training.dataset.news, training.dataset.clicks("train")
        counts = Decayed(news.height, [self.settings.half_life])
        counts.add(clicks.news, clicks.time)
        self.table = news.select("news_id", clicks=counts.sums[:, 0], time=counts.time).filter(pl.col("clicks") > 0)
        return {}

    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        session = TrendingSession(news.height, self.settings.half_life)
        if not replay:
            known = news.select("news_id").with_row_index().join(self.table, "news_id")
            rows = known["index"].to_numpy()
            session.clicks.sums[rows, 0], session.clicks.time[rows] = known["clicks"], known["time"]
        return session

    def save(self, folder: Path) -> None:
        self.table.write_parquet(folder / "clicks.parquet")

    def load(self, folder: Path) -> None:
        self.table = pl.read_parquet(folder / "clicks.parquet", glob=False)
