"""A model at work. Evaluation, hourly lists and the service all go through this one interface."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of
from dnrcli.core.requests import Requests

Snapshot = dict[str, np.ndarray]


class Session(ABC):
    """It keeps what it has encoded. Its state depends on the events alone, not on how they were batched."""

    adapts = False  # whether it learns from `observe`
    rowwise = False  # a promise that a request's scores do not depend on the other requests of the call
    history = 0  # how many of a history's newest articles it encodes

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def add_articles(self, news: pl.DataFrame) -> np.ndarray:
        """Take in rows of a news table, and give their numbers."""
        return self.catalogue.add(news)

    def expect(self, articles: np.ndarray) -> None:  # noqa: B027
        """A hint that these articles will be needed, so that they can be encoded together."""

    def observe(self, events: Events) -> None:  # noqa: B027
        """Learn from events that became known after all those observed before."""

    @abstractmethod
    def score(self, requests: Requests) -> np.ndarray:
        """One score for each candidate, in order. Scoring changes nothing."""

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        """[requests, pool]. `pool` ascends. The scores of articles that the reader has read are not used."""
        candidates = Ragged(np.tile(pool, len(requests)), np.arange(len(requests) + 1) * len(pool))
        return self.score(requests.about(candidates)).reshape(len(requests), len(pool))

    def top(self, requests: Requests, pool: np.ndarray, count: int) -> tuple[Ragged, np.ndarray]:
        """For each request, the best articles of the pool that the reader has not read, and their scores."""
        return best_of(self.score_pool(requests, pool), pool, requests.history, count, self.catalogue.precedence)

    def score_related(self, articles: np.ndarray, time: int, pool: np.ndarray) -> np.ndarray:
        """[articles, pool]: the scores for a new reader who is reading each article."""
        history = Ragged(articles, np.arange(len(articles) + 1))
        requests = replace(Requests.of(np.full(len(articles), UNKNOWN), time, history, None), reading=articles)
        return self.score_pool(requests, pool)

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        """A short, true phrase for each article chosen from the candidates or the pool; empty if the model has none."""
        return [""] * len(chosen.values)

    def forget(self, reader: int) -> None:  # noqa: B027
        """Erase all that it holds about one reader. What they added to everyone's counts may stay."""

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:  # noqa: B027
        """After a merge, this is the reader's whole history. Everyone's counts already hold these clicks."""

    def snapshot(self) -> Snapshot:
        """A copy of all that `observe` has taught it."""
        return {}

    def restore(self, snapshot: Snapshot) -> None:  # noqa: B027
        """Go on from a snapshot of this model's session, whose catalogue had the same numbers."""
