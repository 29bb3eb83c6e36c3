"""The adaptive tag algorithm as a recommender."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.data.schema import Events, Requests, numbered, numbers_of
from dnrcli.evaluation import metrics
from dnrcli.models.base import Recommender, Session, Training, replay
from dnrcli.ragged import Ragged
from dnrcli.tags.adaptive import AdaptiveSettings, AdaptiveTags, Offer, Pool, TagIndex
from dnrcli.tags.tagger import Tagger

_MEASURED, _WARM_UP = 6000, 1000  # impressions on which settings are chosen, and those replayed before them
_OPEN: dict[str, Any] = {  # what validation chooses among, in this order
    "scale": ("literal", "balanced"),
    "hottest": (0, 5),
    "future": (True, False),
    "crowd": (100, 10, 1000),
    "first": ("high", "low"),
}
_NOTHING = np.zeros(0, np.int64)


class AdaptiveSession(Session):
    def __init__(self, index: TagIndex, settings: AdaptiveSettings) -> None:
        self.state = AdaptiveTags(index, settings)
        self._last: tuple[Requests | None, list[tuple[Pool, Offer]]] = (None, [])

    def _offer(self, requests: Requests, row: int) -> tuple[Pool, Offer]:
        pool = self.state.pool(requests.candidates[row])
        return pool, self.state.offer(requests.user[row], requests.history[row], pool)

    def score(self, requests: Requests) -> np.ndarray:
        offers = (self._offer(requests, row) for row in range(len(requests)))
        if len(requests) and requests.time[0] == requests.time[-1]:  # one moment, which `observe` may get next
            self._last = (requests, list(offers))
            return np.concatenate([offer.over(pool) for pool, offer in self._last[1]])
        return np.concatenate([offer.over(pool) for pool, offer in offers])

    def observe(self, events: Events) -> None:
        if len(events.impressions) < 1000:
            for moment in events.moments():
                self._observe_moment(moment)
            return
        with progress.task("Following readers", len(events.impressions)) as advance:
            for moment in events.moments():
                self._observe_moment(moment)
                advance(len(moment.impressions))

    def _observe_moment(self, moment: Events) -> None:
        requests, clicks = moment.impressions.requests, moment.clicks
        scored, offers = self._last
        if scored is not requests:
            offers = [self._offer(requests, row) for row in range(len(requests))]
        self._last = (None, [])
        for row, (pool, offer) in enumerate(offers):
            labels, scores = moment.impressions.labels[row], offer.over(pool)
            best = scores[labels].max(initial=0)
            hit = bool(best > 0 and np.count_nonzero(scores > best) < self.state.settings.top)
            self.state.feedback(requests.user[row], requests.history[row], np.sort(pool.articles[labels]), offer, hit)
        for row in np.flatnonzero(clicks.loose).tolist():
            self.state.feedback(clicks.user[row], _NOTHING, clicks.news[row : row + 1], None, False)


class AdaptiveTagsModel(Recommender):
    Settings = AdaptiveSettings
    adapts = True
    tagger: Tagger
    nodes: pl.DataFrame  # tag, correlation, neighbours, hot (equation 2 when training ended)

    def index(self, news: pl.DataFrame) -> TagIndex:
        """Tags that the graph lacks are numbered after its own."""
        tags = self.tagger.tag(news)
        names = pl.concat([self.nodes["tag"], tags["tag"]]).unique(maintain_order=True)
        neighbours, new = numbered(self.nodes["neighbours"], names), (0, len(names) - self.nodes.height)
        return TagIndex(
            Ragged.from_lengths(numbers_of(tags["tag"], names), np.bincount(tags["article"], minlength=news.height)),
            tags["source"].to_physical().to_numpy(),
            tags["weight"].log().to_numpy(),
            np.pad(self.nodes["correlation"].to_numpy(), new),
            Ragged.from_lengths(neighbours.values, np.pad(neighbours.lengths, new)),
        )

    def prepare(self, training: Training) -> None:
        training.prepare_vectors()

    def fit(self, training: Training) -> dict[str, Any]:
        self.tagger, graph, dataset = training.tagger, training.graph, training.dataset
        near = graph.similar().group_by(tag="source").agg(neighbours=pl.col("target").head(self.settings.neighbours))
        self.nodes = graph.nodes.join(near, "tag", "left", maintain_order="left")
        self.nodes = self.nodes.select("tag", "correlation", pl.col("neighbours").fill_null([]))
        index, events = self.index(dataset.news), dataset.events("train", "valid")
        trained = dataset.size("train")
        times = events.impressions.requests.time
        unset = {key: options for key, options in _OPEN.items() if getattr(self.settings, key) is None}
        self.settings = replace(self.settings, **{key: options[0] for key, options in unset.items()})
        trials = self._choose(unset, index, events, trained) if unset else []
        session = AdaptiveSession(index, self.settings)
        first = max(0, trained - 20 * max(self.settings.crowd, _WARM_UP)) if self.settings.crowd else 0
        session.observe(events.between(times[first] if first else -np.inf, times[trained - 1] + 1))
        self.nodes = self.nodes.with_columns(hot=session.state.hot[: self.nodes.height])
        return {"trials": trials}

    def _choose(self, unset: dict[str, Any], index: TagIndex, events: Events, trained: int) -> list[dict[str, Any]]:
        """Change one open setting at a time, and keep what replays the start of the validation split better.

        Replay scores before it learns, so the end of the training split can fill up a small validation split.
        """
        times = events.impressions.requests.time
        stop = min(len(times), trained + _MEASURED)
        start = max(stop - _MEASURED, min(trained, _WARM_UP, stop // 2))
        window = events.between(times[max(0, start - _WARM_UP)], times[stop - 1] + 1)
        labels = window.between(times[start], np.inf).impressions.labels
        if not metrics.usable(labels).any():
            return []
        changes = [{}, *({key: option} for key, options in unset.items() for option in options[1:])]
        trials, best = [], -1.0
        with progress.task("Choosing settings on validation", len(changes)) as advance:
            for change in changes:
                settings = replace(self.settings, **change)
                session = AdaptiveSession(index, settings)
                ndcg = metrics.mean(labels, replay(window, times[start], session.score, session.observe), "ndcg@5")
                trials.append({key: getattr(settings, key) for key in _OPEN} | {"ndcg@5": ndcg})
                if ndcg > best:
                    self.settings, best = settings, ndcg
                advance(1)
        return trials

    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        session = AdaptiveSession(self.index(news), self.settings)
        if not replay:
            session.state.hot[: self.nodes.height] = self.nodes["hot"]
        return session

    def save(self, folder: Path) -> None:
        self.tagger.save(folder)
        self.nodes.write_parquet(folder / "nodes.parquet")

    def load(self, folder: Path) -> None:
        self.tagger, self.nodes = Tagger.load(folder), pl.read_parquet(folder / "nodes.parquet", glob=False)
