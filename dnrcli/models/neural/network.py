"""The interface of a neural model's architecture."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.models.neural.bags import Bags, tensor
from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Words
from dnrcli.models.neural.trainer import Schedule
from dnrcli.progress import Advance
from dnrcli.ragged import Ragged, ranges, spans
from dnrcli.settings import setting

Encoded = tuple[Tensor, ...]


@dataclass(frozen=True)
class NetworkSettings(Schedule):
    negatives: int = setting(4, "unclicked candidates drawn for each click", 1)
    history: int = setting(50, "newest clicks that are read", 1)
    title_length: int = setting(20, "words of a title that are read", 1)
    dropout: float = setting(0.2, "dropout on the vectors of a batch's distinct words", 0, 0.95)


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
    requests: Batch  # those of the training split


class Network(nn.Module):
    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    needs: ClassVar[frozenset[str]] = frozenset()  # of: abstract, entities, tags, identities
    pairwise: ClassVar[bool] = False  # whether `score` holds something for each candidate and history item

    def __init__(self, settings: Any, sizes: Sizes, word_width: int | None = None) -> None:
        super().__init__()
        self.words = Words(sizes.trained_words, sizes.words, word_width or sizes.word_width, settings.dropout)

    def start(self, start: Start) -> None:
        for module in self.modules():
            if isinstance(module, Words):
                module.start(start.words)

    def encode_news(self, articles: Articles) -> Encoded:
        """All that does not depend on the reader. Each tensor has a row for each article, or for each word."""
        raise NotImplementedError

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

    @torch.inference_mode()
    def encode_all(self, articles: Articles) -> Encoded:
        self.eval()
        parts = [self.encode_news(articles.take(span)) for span in spans(articles.title.lengths, 50_000)]
        return tuple(torch.cat(column) for column in zip(*parts, strict=True))

    @torch.inference_mode()
    def predict(self, requests: Batch, advance: Advance = lambda amount: None) -> np.ndarray:
        """Scores in float32. Each article is encoded once, and each distinct reader pooled once."""
        news = self.encode_all(requests.articles)
        order = np.lexsort((requests.history.sums(), requests.user))
        breadth = (requests.history.lengths + 1) * requests.candidates.lengths if self.pairwise else 0
        costs = breadth // 8 + requests.history.lengths + requests.candidates.lengths
        scores = np.empty(len(requests.candidates.values), np.float32)
        for span in spans(costs[order], 60_000):
            batch = requests.take(order[span])
            same = batch.history.repeats() & batch.interest.repeats() & (np.diff(batch.user, prepend=-1) == 0)
            firsts = np.flatnonzero(~same)
            merged = Ragged(batch.candidates.values, batch.candidates.offsets[np.append(firsts, len(batch))])
            readers = replace(batch.take(firsts), candidates=merged)
            places = ranges(requests.candidates.offsets[order[span]], batch.candidates.lengths)
            scores[places] = self.score(news, readers).cpu().numpy()
            advance(len(batch))
        return scores
