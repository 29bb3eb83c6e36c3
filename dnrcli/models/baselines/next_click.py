"""The next-click baseline: what other readers clicked right after this reader's last article, plus what is trending."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core import reasons
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.reasons import Reason
from dnrcli.core.replay import FROZEN
from dnrcli.core.requests import Requests
from dnrcli.models.base import Facts
from dnrcli.models.baselines.trending import Trending, TrendingSession, TrendingSettings, choose, uses
from dnrcli.models.plus.features.covisits import NEXT_PAIRS_PER_ARTICLE
from dnrcli.models.plus.features.pairs import SHARE, ArticlePairs
from dnrcli.models.plus.features.recent import LAST, RecentClicks, one_column
from dnrcli.settings import setting

TRENDING_WEIGHTS = (1.0, 0.01, 0.3, 3.0, 10.0)  # validation chooses one; without validation days, the first is used
_PAIRS_FILE = "next.parquet"
_WEIGHTS_FILE = "weights.json"


@dataclass(frozen=True)
class NextClickSettings(TrendingSettings):
    trending: float | None = setting(
        None, "weight of trending beside the next clicks; auto is chosen on validation", low=0
    )


class NextClickSession(TrendingSession):
    """Scores an article by the sum of two parts:

    - its share of the clicks that came right after the reader's last article;
    - `trending_weight` times its share of all recent clicks. The base class counts those, in `self.clicks`.

    `adapts` says whether the session goes on learning from new clicks while it is in use.
    """

    def __init__(self, catalogue: Catalogue, half_life_hours: float, trending_weight: float, adapts: bool) -> None:
        super().__init__(catalogue, half_life_hours, adapts)
        self.trending_weight = trending_weight
        self.recent = RecentClicks(catalogue)
        self.next = ArticlePairs(catalogue, NEXT_PAIRS_PER_ARTICLE)  # from each click to the same reader's next click
        self.state.include(recent=self.recent, next=self.next)  # so that `grow_state` gives them rows for new ids

    def observe(self, events: Events) -> None:
        super().observe(events)
        clicks = events.clicks
        clicked_before = self.recent.push(clicks)  # a row for each click: its reader's last few articles before it
        previous_articles = one_column(clicked_before, LAST)  # [clicks, 1]; the column LAST has the newest article
        self.next.add(previous_articles, clicks.news, clicks.time)

    def score(self, requests: Requests) -> np.ndarray:
        self.grow_state()
        candidates = requests.candidates
        return self._next_click_part(requests, candidates) + self._trending_part(candidates.values)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        self.grow_state()
        scores = np.tile(self._trending_part(pool), (len(requests), 1))
        # This adds the next-click part to `scores`, in place.
        self.next.add_shares(self._last_articles(requests), requests.time, pool, weight=1.0, scores=scores)
        return scores

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        """Each reason names the larger part of the score."""
        self.grow_state()
        found = super().reasons(requests, chosen)  # the trending reason, for each chosen article
        next_click_is_larger = self._next_click_part(requests, chosen) > self._trending_part(chosen.values)
        last_articles = self._last_articles(requests).repeat(chosen.lengths).tolist()  # one for each chosen article
        news = self.catalogue.news
        for place in np.flatnonzero(next_click_is_larger):
            source = last_articles[place]
            found[place] = reasons.read_next(news["news_id"][source], news["title"][source])
        return found

    def _next_click_part(self, requests: Requests, articles: Ragged) -> np.ndarray:
        strengths = self.next.strengths(self._last_articles(requests), requests.time, articles.values, articles.offsets)
        return strengths[:, SHARE]  # each article's share of the clicks that followed the reader's last article

    def _trending_part(self, articles: np.ndarray) -> np.ndarray:
        return self.trending_weight * self.clicks.shares(articles)

    def _last_articles(self, requests: Requests) -> np.ndarray:
        """[requests, 1]: each reader's last article, or UNKNOWN.

        It is the article that the reader has open. Failing that, it is the last click that this session observed, and
        failing that, the last click of the request's history. Below, each better source overwrites the one before.
        """
        last = np.full(len(requests), UNKNOWN, np.int32)
        history = requests.history
        has_history = history.lengths > 0
        history_ends = history.offsets[1:]
        places_of_last_clicks = history_ends[has_history] - 1
        last[has_history] = history.values[places_of_last_clicks]
        if self.adapts:
            last_observed = self.recent.windows_of(requests.user)[:, LAST]
            last = np.where(last_observed != UNKNOWN, last_observed, last)
        last = np.where(requests.reading != UNKNOWN, requests.reading, last)
        return last.reshape(-1, 1)


class NextClick(Trending):
    Settings = NextClickSettings
    trending_weights: dict[str, float]  # by the name of each of `uses`, such as "replay"
    # The latest pairs when training ended. In each, a reader clicked `source`, and then clicked `next` at `time`.
    pairs: pl.DataFrame

    def fit(self, train: Past, valid: Past) -> Facts:
        self.trending_weights = {}  # `refit` reads this before the weights are chosen
        facts = super().fit(train, valid)  # chooses the half-lives, and then calls `refit`
        weights = TRENDING_WEIGHTS if self.settings.trending is None else [self.settings.trending]
        # A protocol says how fresh the model's clicks are: as of training, of each request, or of the last full hour.
        for use, protocol, trial_days in uses(valid):
            half_life = self.half_lives[use]
            session_with_weight = partial(NextClickSession, valid.catalogue, half_life, adapts=protocol != FROZEN)
            # `choose` tries each weight on the validation days, and returns the best.
            self.trending_weights[use] = choose(weights, session_with_weight, train, trial_days, protocol)
        return facts | {"trending_weights": self.trending_weights}

    def refit(self, past: Past) -> Facts:
        # This session only collects the pairs, so its half-life and its weight do not matter.
        session = NextClickSession(past.catalogue, half_life_hours=1.0, trending_weight=1.0, adapts=False)
        for events in past.events.parts():
            session.observe(events)
        sources, next_articles, times = session.next.all_pairs()
        ids = past.catalogue.articles
        self.pairs = pl.DataFrame({"source": ids.names_of(sources), "next": ids.names_of(next_articles), "time": times})
        return super().refit(past) | {"trending_weights": self.trending_weights}

    def _new_session(self, catalogue: Catalogue, use: str) -> TrendingSession:
        """A frozen session starts with the pairs of training. Any other learns its pairs from what it observes."""
        is_frozen = use == "frozen"
        session = NextClickSession(catalogue, self.half_lives[use], self.trending_weights[use], adapts=not is_frozen)
        if is_frozen:
            sources = catalogue.articles.numbers(self.pairs["source"])
            next_articles = catalogue.articles.numbers(self.pairs["next"])
            times = self.pairs["time"].to_numpy()
            in_catalogue = next_articles != UNKNOWN  # `add` itself skips an unknown source
            source_column = sources[in_catalogue].reshape(-1, 1)  # [pairs, 1]
            session.next.add(source_column, next_articles[in_catalogue], times[in_catalogue])
        return session

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.pairs.write_parquet(folder / _PAIRS_FILE)
        (folder / _WEIGHTS_FILE).write_text(json.dumps(self.trending_weights))

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.pairs = pl.read_parquet(folder / _PAIRS_FILE, glob=False)
        self.trending_weights = json.loads((folder / _WEIGHTS_FILE).read_bytes())
