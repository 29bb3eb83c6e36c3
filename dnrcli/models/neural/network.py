"""The interface of a neural model's architecture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.models.neural.bags import Bags, tensor
from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.layers.tables import Words
from dnrcli.models.neural.lists import Lists, Numbers, bags_of
from dnrcli.models.neural.padded import PaddedBags
from dnrcli.models.neural.training.schedule import Schedule
from dnrcli.settings import setting

Encoded = tuple[Tensor, ...]


@dataclass(frozen=True)
class NetworkSettings(Schedule):
    negatives: int = setting(4, "unclicked candidates drawn for each click", 1)
    history: int = setting(50, "newest clicks that are read", 1)
    title_length: int = setting(20, "words of a title that are read", 1)
    dropout: float = setting(
        0.2, "on a batch's distinct words; except in DNR, DKN, MVL and FIM also on their contexts", 0, 0.95
    )


@dataclass(frozen=True)
class EncoderSettings(NetworkSettings):
    """Of a network that takes article vectors, and so has the argument `encoder`."""

    WITH_ENCODER: ClassVar[dict[str, float]] = {"learning_rate": 1e-3}  # the defaults that a pretrained one changes

    encoder: str | None = setting(None, "a pretrained sentence encoder's name or folder; auto is the model's own")
    fine_tune: int = setting(0, "top layers of that encoder that are trained too", 0)
    tokens: int = setting(32, "of each article, that a fine-tuned encoder reads", 4)
    encoder_rate: float = setting(2e-5, "Adam's step size for those layers", 0)
    warm_up: int = setting(20, "steps over which that rate rises from zero", 0)
    clip: float = setting(1.0, "the longest that their gradient may be", 0)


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
    pair_cost: ClassVar[float] = 0  # article vectors' worth that `score` holds for each candidate and history item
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

    @property
    def device(self) -> torch.device:
        return self.words.weight.device

    @property
    def built_in(self) -> bool:
        """An outside network may treat its lists as arrays, so it is not padded unasked."""
        return type(self).__module__.startswith(f"{__package__}.")

    def bags(self, rows: Lists) -> Bags | PaddedBags:
        return bags_of(rows, self.device)

    def tensor(self, array: Numbers) -> Tensor:
        return tensor(array, self.device)

    def forward(self, batch: Batch) -> Tensor:
        """[samples, 1 + negatives]"""
        return self.score(self.encode_news(batch.articles), batch).view(len(batch), -1)

    def losses(self, batch: Batch) -> Tensor:
        """[samples]"""
        return click_losses(self(batch))


def click_losses(scores: Tensor) -> Tensor:
    """DNR's equation 9. The first score of each sample is its click's."""
    return -scores.float().log_softmax(1)[:, 0]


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
