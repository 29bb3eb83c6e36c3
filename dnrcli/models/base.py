"""The interface of a recommender, and the replay protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.artifacts import Checkpoint
from dnrcli.data.dataset import Dataset
from dnrcli.data.schema import Events, Impressions, Requests
from dnrcli.evaluation.metrics import usable

if TYPE_CHECKING:
    from dnrcli.tags.graph import TagGraph
    from dnrcli.tags.tagger import Tagger
    from dnrcli.text.vectors import WordVectors

VALIDATION_SAMPLE = 20_000


@dataclass
class Training:
    """What a model may learn from. The costly parts are made when a model first asks for them."""

    dataset: Dataset
    seed: int = 0
    vectors: str | None = None
    device: str = "auto"
    graph_folder: Path | None = None
    checkpoint: Checkpoint | None = None

    def validation(self) -> Impressions | None:
        """The validation impressions that can be measured; a fixed sample if there are many."""
        valid = self.dataset.split("valid")
        valid = valid.take(np.flatnonzero(usable(valid.labels)))
        return valid.sample(VALIDATION_SAMPLE) if len(valid) else None

    def prepare_vectors(self) -> None:
        """Train and cache the default vectors. A vector file needs no preparing."""
        if self.vectors in (None, "word2vec"):
            _ = self.word_vectors

    @cached_property
    def word_vectors(self) -> "WordVectors":
        from dnrcli.text.vectors import vectors_for

        if self.graph_folder and not self.vectors:
            return self.tagger.vectors
        return vectors_for(self.dataset.news, self.vectors or "word2vec")

    @cached_property
    def tagger(self) -> "Tagger":
        from dnrcli.tags.tagger import Tagger, TagSettings

        if self.graph_folder:
            return Tagger.load(self.graph_folder)
        return Tagger.fit(self.dataset.news, self.word_vectors, TagSettings())

    @cached_property
    def graph(self) -> "TagGraph":
        from dnrcli.tags.graph import GraphSettings, TagGraph, build_graph

        if self.graph_folder:
            return TagGraph.load(self.graph_folder)
        return build_graph(self.tagger.tag(self.dataset.news), self.tagger, GraphSettings())[0]


class Session(ABC):
    """A model at work on one news table. What it learns from `observe` stays in the session."""

    @abstractmethod
    def score(self, requests: Requests) -> np.ndarray:
        """One score for each candidate, in order. Scoring changes nothing."""

    def expect(self, requests: Requests) -> None:  # noqa: B027
        """A hint that these will be scored in small parts, so that their articles can be encoded together."""

    def observe(self, events: Events) -> None:  # noqa: B027
        """Learn from events that are later than all those observed before."""


class Stateless(Session):
    def __init__(self, score: Callable[[Requests], np.ndarray]) -> None:
        self._score = score

    def score(self, requests: Requests) -> np.ndarray:
        return self._score(requests)


@dataclass(frozen=True)
class NoSettings:
    pass


class Recommender(ABC):
    Settings: ClassVar[type] = NoSettings
    adapts: ClassVar[bool] = False  # whether its sessions learn from `observe`
    seeded: ClassVar[bool] = False  # whether the seed changes it
    distributed: ClassVar[bool] = False  # whether the processes of torchrun train it together
    refusal: str | None = None  # why it cannot make a reading list from new articles

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def prepare(self, training: Training) -> None:  # noqa: B027
        """Fill the caches that training and scoring will read."""

    @abstractmethod
    def fit(self, training: Training) -> dict[str, Any]:
        """Learn from the training split, choosing on the validation split. Gives facts for the manifest."""

    @abstractmethod
    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        """A session that remembers the training period's events or, for replay, none."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    def score(self, news: pl.DataFrame, requests: Requests) -> np.ndarray:
        return self.session(news).score(requests)


def replay(
    events: Events, start: int, score: Callable[[Requests], np.ndarray], observe: Callable[[Events], None]
) -> np.ndarray:
    """Show all events before the time `start`; then score each timestamp's impressions before revealing them."""
    observe(events.between(-np.inf, start))
    later, scores = events.between(start, np.inf), []
    with progress.task("Replaying", len(later.impressions)) as advance:
        for moment in later.moments():
            if len(moment.impressions):
                scores.append(score(moment.impressions.requests))
            observe(moment)
            advance(len(moment.impressions))
    return np.concatenate(scores)
