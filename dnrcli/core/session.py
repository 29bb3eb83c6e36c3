"""A session is a trained model in use. Evaluation, hourly lists and the service all use this interface."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of
from dnrcli.core.reasons import RANKED, Reason
from dnrcli.core.requests import Requests

Snapshot = dict[str, np.ndarray]


class Session(ABC):
    """A trained model in use. It observes events and scores requests. It caches the articles that it has encoded.

    Its state must depend only on the events, and not on how they were cut into batches.
    """

    adapts = False  # whether it learns from `observe`
    rowwise = False  # a promise that a request's scores do not depend on the other requests of the call
    # Whether `score_pool` itself uses the article that the reader has open, which is `Requests.reading`.
    # If not, a site puts that article at the end of the history.
    uses_open_article = False
    # A model that needs text compares articles with the history. So a site gives trending articles to readers without
    # a history, unless this says that the session can rank for them too.
    serves_new_readers = False
    history = 0  # how many of a history's newest articles it encodes

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def add_articles(self, news: pl.DataFrame) -> np.ndarray:
        """Add rows of a news table, and return their article numbers."""
        return self.catalogue.add(news)

    def expect(self, articles: np.ndarray) -> None:  # noqa: B027
        """A hint that these articles will be needed, so that they can be encoded together."""

    def limit_to_readers(self, readers: np.ndarray) -> None:  # noqa: B027
        """A promise that only these readers will be scored, so that less need be remembered of the others.

        It comes before any event. The session is then used for nothing but observing and scoring.
        """

    def article_vectors(self, articles: np.ndarray) -> np.ndarray | None:
        """[articles, width], or None if the model does not make one vector of each article."""
        return None

    def observe(self, events: Events) -> None:  # noqa: B027
        """Learn from events that became known after all those observed before."""

    @abstractmethod
    def score(self, requests: Requests) -> np.ndarray:
        """One score for each of `requests.candidates.values`. Scoring must not change later scores."""

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        """Scores of shape [requests, pool]. `pool` holds the numbers of the recent articles, ascending.

        Callers ignore the scores of articles that the reader has read.
        """
        offsets = np.arange(len(requests) + 1) * len(pool)
        pool_for_each = Ragged(np.tile(pool, len(requests)), offsets)
        flat_scores = self.score(requests.with_candidates(pool_for_each))
        return flat_scores.reshape(len(requests), len(pool))

    def top(self, requests: Requests, pool: np.ndarray, count: int) -> tuple[Ragged, np.ndarray]:
        """For each request, the best articles of the pool that the reader has not read, and their scores."""
        scores = self.score_pool(requests, pool)
        tie_breakers = self.catalogue.precedence
        return best_of(scores, pool, skipped=requests.history, count=count, precedence=tie_breakers)

    def score_related(self, articles: np.ndarray, time: int, pool: np.ndarray) -> np.ndarray:
        """[articles, pool]: the scores for a new reader who is reading each article."""
        new_readers = np.full(len(articles), UNKNOWN)
        one_article_each = Ragged(values=articles, offsets=np.arange(len(articles) + 1))
        requests = Requests.of(new_readers, time, history=one_article_each, candidates=None)
        return self.score_pool(replace(requests, reading=articles), pool)

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        """Why each chosen article was chosen. The reason is RANKED if the model cannot say.

        `pool` is given if they were chosen from a pool, and not from the requests' own candidates.
        """
        return [RANKED] * len(chosen.values)

    def forget(self, reader: int) -> None:  # noqa: B027
        """Erase all that the session holds about one reader. Their share of the site-wide counts may stay."""

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:  # noqa: B027
        """Replace a reader's whole history. This is called when two ids turn out to belong to the same reader.

        These clicks were observed before, so they must not be added to the site-wide counts again.
        """

    def snapshot(self) -> Snapshot:
        """A copy of all that `observe` has taught it."""
        return {}

    def restore(self, snapshot: Snapshot) -> None:  # noqa: B027
        """Continue from a snapshot. It must come from the same model, and a catalogue with the same numbers."""
