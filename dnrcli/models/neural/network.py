"""The interface of a neural model's architecture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import Bags, tensor
from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.encoders import NewsEncoder
from dnrcli.models.neural.layers import Words
from dnrcli.models.neural.trainer import Schedule
from dnrcli.settings import setting

Encoded = tuple[Tensor, ...]


@dataclass(frozen=True)
class NetworkSettings(Schedule):
    negatives: int = setting(4, "unclicked candidates drawn for each click", 1)
    history: int = setting(50, "newest clicks that are read", 1)
    title_length: int = setting(20, "words of a title that are read", 1)
    dropout: float = setting(0.2, "on a batch's distinct words; in NPA, LSTUR and NRMS also on their contexts", 0, 0.95)


@dataclass(frozen=True)
class Sizes:
    """What the training data fixes about a network."""

    trained_words: int
    words: int
    word_width: int
    topics: int
    users: int
    articles: int
    entities: int
    entity_width: int
    domain: str | None


@dataclass(frozen=True)
class Start:
    """What a network's weights may start from."""

    words: Tensor
    topics: Tensor
    entities: Tensor | None
    earlier_clicks: Callable[[], tuple[np.ndarray, np.ndarray]]  # users and article identities; none is a label


class Network(nn.Module):
    """A scorer over a news encoder. One that reads words itself has no encoder, and overrides `encode_news`."""

    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    needs: ClassVar[frozenset[str]] = frozenset()  # of: abstract, entities, tags, identities
    pairwise: ClassVar[bool] = False  # whether `score` holds something for each candidate and history item
    seconds_per_candidate: ClassVar[float] = 5e-6  # roughly, in a large pool
    encoder: NewsEncoder

    def __init__(self, settings: Any, sizes: Sizes, word_width: int | None = None) -> None:
        super().__init__()
        self.words = Words(sizes.trained_words, sizes.words, word_width or sizes.word_width, settings.dropout)

    def start(self, start: Start) -> None:
        for module in self.modules():
            if isinstance(module, Words):
                module.start(start.words)
            elif isinstance(module, NewsEncoder):
                module.start(start.topics, start.entities)

    def encode_news(self, articles: Articles) -> Encoded:
        """All that does not depend on the reader. Each tensor has a row for each article, or for each word."""
        return (self.encoder(articles, self.words),)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        """One score for each candidate, in order."""
        raise NotImplementedError

    def bags(self, rows: Ragged) -> Bags:
        return Bags(rows, self.words.weight.device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return tensor(array, self.words.weight.device)

    def forward(self, batch: Batch) -> Tensor:
        """[samples, 1 + negatives]"""
        return self.score(self.encode_news(batch.articles), batch).view(len(batch), -1)


class TwoTower(Network):
    """A score is a reader's vector times an article's, the first of `Encoded`. A pool takes one matrix product."""

    seconds_per_candidate = 1e-7

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        """[requests, width]"""
        raise NotImplementedError

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        return self.bags(batch.candidates).dot(self.readers(news, batch), news[0])

    def offer(self, news: Encoded, rows: Tensor) -> Encoded:
        """What `score_offered` needs of these articles."""
        return (news[0][rows],)

    def score_offered(self, news: Encoded, batch: Batch, offered: Encoded) -> Tensor:
        """[requests, offered articles]"""
        return self.readers(news, batch) @ offered[0].T
