"""dnr-plus as a recommender. It has one blend for the frozen protocol and one for replay."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import safetensors.torch
import torch

from dnrcli import progress
from dnrcli.data.schema import Events, Impressions, Requests
from dnrcli.errors import InputError
from dnrcli.evaluation.metrics import usable
from dnrcli.machine import reuse_memory
from dnrcli.models.base import Recommender, Session, Training
from dnrcli.models.plus.activity import COUNTS, TRAILS, Counts, Trails
from dnrcli.models.plus.blend import EVALUATIONS, Blend
from dnrcli.models.plus.content import FEATURES, Content, Space, learn_projection
from dnrcli.ragged import Ragged, spans
from dnrcli.settings import setting
from dnrcli.text.sentences import ENGLISH, SentenceEncoder, article_texts, choose_encoder

_TOPICS = 400  # the commonest categories and subcategories
_ROWS = 1_000_000  # candidates that a blend is fitted on, about


@dataclass(frozen=True)
class PlusSettings:
    encoder: str | None = setting(None, "a sentence encoder's name or folder; auto goes by the titles' script")
    history: int = setting(100, "newest clicks that are read", 1)
    width: int = setting(128, "directions of the projection that histories teach; 0 leaves it out", 0)
    hidden: int = setting(24, "units of the blend's hidden layer; 0 makes it linear", 0)
    prior: bool = setting(True, "learn from an article's own vector how much it is clicked")
    live: Literal["all", "counts", "trails"] = setting("all", "what replay uses: counts, readers' trails or both")
    impressions: int = setting(100_000, "the most impressions that the blends are fitted on", 1)
    final_fit: bool = setting(True, "fit on the validation split too")


class FrozenSession(Session):
    def __init__(self, content: Content, blend: Blend, settings: PlusSettings) -> None:
        self.content, self.blend, self.settings = content, blend, settings

    def expect(self, requests: Requests) -> None:
        self.content.need(requests.newest(self.settings.history).history.values, requests.candidates.values)

    def features(self, requests: Requests) -> np.ndarray:
        return self.content.features(requests.history.take(slice(None), self.settings.history), requests.candidates)

    def score(self, requests: Requests) -> np.ndarray:
        def of(part: Requests) -> np.ndarray:
            return self.blend.score(self.features(part), part.candidates.values, self.content.described)

        if len(requests) < 500:
            return of(requests)
        self.expect(requests)
        scores = []
        with progress.task("Scoring", len(requests)) as advance:
            for span in spans(requests.candidates.lengths, 200_000):
                scores.append(of(requests.take(span)))
                advance(span.stop - span.start)
        return np.concatenate(scores)


class LiveSession(FrozenSession):
    def __init__(self, content: Content, blend: Blend, settings: PlusSettings) -> None:
        super().__init__(content, blend, settings)
        self.counts, self.trails = Counts(content.news.height), Trails(content.news.height)

    def features(self, requests: Requests) -> np.ndarray:
        content = super().features(replace(requests, history=self.trails.history(requests)))
        counts = self.counts.features(requests) * (self.settings.live != "trails")
        return np.hstack([content, counts, self.trails.features(requests, self.counts.first)], dtype=np.float32)

    def observe(self, events: Events) -> None:
        self.content.need(events.clicks.news)
        self.counts.observe(events)
        if self.settings.live != "counts":
            self.trails.observe(events.clicks)


class DnrPlus(Recommender):
    Settings = PlusSettings
    adapts = seeded = True
    space: Space
    origin: np.ndarray
    projection: np.ndarray
    blends: torch.nn.ModuleDict

    def _encoder(self, training: Training) -> SentenceEncoder:
        name = choose_encoder(self.settings.encoder, training.dataset.news["title"], ENGLISH)
        self.settings = replace(self.settings, encoder=name)
        return SentenceEncoder(name, training.device)

    def prepare(self, training: Training) -> None:
        news = training.dataset.news
        named = training.dataset.split("train", "valid", "test").requests.newest(self.settings.history)
        self._encoder(training).encode(article_texts(news[named.compact(news.height)[0]]))

    def fit(self, training: Training) -> dict[str, Any]:
        splits = ["train", "valid"] if self.settings.final_fit else ["train"]
        news, events, encoder = training.dataset.news, training.dataset.events(*splits), self._encoder(training)
        requests = events.impressions.requests.newest(self.settings.history)
        events = replace(events, impressions=replace(events.impressions, requests=requests))
        # A click log's histories hold its own labels, so its older part teaches the projection and the rest the blends.
        start = 0 if events.exposed else 2 * len(requests) // 3
        sample, weights = self._sample(events.impressions, start, np.random.default_rng(training.seed))

        rows = requests.compact(news.height)[0]
        vectors = encoder.encode(article_texts(news[rows]))
        topics = pl.concat([news["category"].gather(rows), news["subcategory"].gather(rows)]).alias("name")
        common = topics.filter(topics != "").value_counts().sort("count", "name", descending=[True, False])
        self.space = Space(vectors.mean(axis=0), common["name"].head(_TOPICS))
        described, histories = self.space.describe(news[rows], vectors), _histories(requests, start)
        del vectors
        self.origin, self.projection = learn_projection(
            described, histories.like(rows.searchsorted(histories.values)), self.settings.width
        )
        content = Content(news, encoder, self.space, self.origin, self.projection)
        content.fill(rows, described)
        del described

        reuse_memory()
        torch.manual_seed(training.seed)
        self._make_blends()
        frozen = FrozenSession(content, self._blend("frozen"), self.settings)
        live = LiveSession(content, self._blend("replay"), self.settings)
        found = [frozen.features(sample.requests), _replayed_features(live, events, sample.requests)]
        known = content.described if self.settings.prior else None
        with progress.task("Fitting the blends", 2 * EVALUATIONS) as advance:
            for session, features in zip((frozen, live), found, strict=True):
                session.blend.fit(features, sample.requests.candidates, sample.labels.values, weights, known, advance)
        return {"fitted_on": splits, "impressions": len(sample), "history_clicks": len(histories.values)}

    def _sample(self, shown: Impressions, start: int, rng: np.random.Generator) -> tuple[Impressions, np.ndarray]:
        """Impressions from `start` on, with their clicks and some negatives; and a weight that favours the recent."""
        rows = start + np.flatnonzero(usable(shown.labels.take(slice(start, None))))
        if not len(rows):
            raise InputError("Too few training impressions have both a click and an unclicked candidate.")
        shown = shown.take(np.sort(rng.choice(rows, min(len(rows), self.settings.impressions), replace=False)))
        labels, times = shown.labels, shown.requests.time
        order = np.argsort(labels.rows() + np.where(labels.values, 0.95, 0.9 * rng.random(len(labels.values))))
        keep = labels.values.copy()
        keep[order[labels.places() < np.clip(_ROWS // len(shown), 8, 100)]] = True
        requests = replace(shown.requests, candidates=shown.requests.candidates.where(keep))
        weights = 0.5 ** (2 * (times[-1] - times) / max(times[-1] - times[0], 1))
        return Impressions(shown.ids, requests, labels.where(keep)), weights

    def _make_blends(self) -> None:
        sizes = {"frozen": len(FEATURES), "replay": len(FEATURES) + COUNTS + TRAILS}
        self.blends = torch.nn.ModuleDict(
            {name: Blend(size, len(self.origin), self.settings.hidden) for name, size in sizes.items()}
        )

    def _blend(self, name: str) -> Any:
        return self.blends[name]

    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        content = Content(news, SentenceEncoder(self.settings.encoder), self.space, self.origin, self.projection)
        if replay:
            return LiveSession(content, self._blend("replay"), self.settings)
        return FrozenSession(content, self._blend("frozen"), self.settings)

    def save(self, folder: Path) -> None:
        arrays = {"centre": self.space.centre, "origin": self.origin, "projection": self.projection}
        tensors = self.blends.state_dict() | {name: torch.tensor(array).contiguous() for name, array in arrays.items()}
        (folder / "weights.safetensors").write_bytes(safetensors.torch.save(tensors))
        self.space.topics.to_frame().write_parquet(folder / "topics.parquet")

    def load(self, folder: Path) -> None:
        tensors = safetensors.torch.load_file(folder / "weights.safetensors")
        centre, self.origin, self.projection = (tensors.pop(key).numpy() for key in ("centre", "origin", "projection"))
        self.space = Space(centre, pl.read_parquet(folder / "topics.parquet", glob=False).to_series())
        self._make_blends()
        self.blends.load_state_dict(tensors)


def _histories(requests: Requests, start: int) -> Ragged:
    """One history a reader: their first from row `start` on, or else their last before it."""
    order = np.concatenate([np.arange(start, len(requests)), np.arange(start)[::-1]])
    return requests.history.take(order[pl.Series(requests.user[order], dtype=pl.String).arg_unique().to_numpy()])


def _replayed_features(session: LiveSession, events: Events, requests: Requests) -> np.ndarray:
    """The features of each request as replay would have them: after all earlier events, and no others."""
    times, firsts = np.unique(requests.time, return_index=True)
    found = []
    with progress.task("Replaying the training days", len(times)) as advance:
        for span, rows in zip(pairwise([-np.inf, *times]), pairwise([*firsts, len(requests)]), strict=True):
            session.observe(events.between(*span))
            found.append(session.features(requests.take(slice(*rows))))
            advance(1)
    return np.concatenate(found)
