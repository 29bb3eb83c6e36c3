"""DKN: a CNN over words and their linked entities, and attention from the candidate to the history."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Convolution, Identities, positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes, Start
from dnrcli.models.neural.trainer import rate
from dnrcli.ragged import renumber
from dnrcli.settings import setting


@dataclass(frozen=True)
class DknSettings(NetworkSettings):
    learning_rate: float = rate(1e-3)
    filters: int = setting(100, "CNN filters of each width", 1)
    window: int = setting(3, "the widest filter", 1)


class Dkn(Network):
    Settings = DknSettings
    needs = frozenset({"entities"})
    pairwise = True

    def __init__(self, settings: DknSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.entities = Identities(sizes.entities, sizes.entity_width, spread=0.1)
        self.align = nn.Linear(sizes.entity_width, sizes.word_width, bias=False)
        self.over_words, self.over_entities = (
            nn.ModuleList(Convolution(sizes.word_width, settings.filters, range(n + 1)) for n in range(settings.window))
            for _ in range(2)
        )

    def start(self, start: Start) -> None:
        super().start(start)
        if start.entities is not None:
            self.entities.weight.data[1:] = start.entities

    def encode_news(self, articles: Articles) -> Encoded:
        words = self.words(articles.title)
        distinct, numbers = renumber(articles.entities.values, self.entities.num_embeddings)
        entities = self.align(self.entities.of(distinct)).tanh(), articles.entities.like(numbers)
        titles = self.bags(positions(articles.title))
        pooled = [  # a convolution over two channels is the sum of one over each
            F.embedding_bag(titles.index, first(*words).add_(second(*entities)), titles.offsets[:-1], mode="max")
            for first, second in zip(self.over_words, self.over_entities, strict=True)
        ]
        return (torch.cat(pooled, 1).relu(),)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        (vectors,) = news
        candidates = rows_of(vectors, batch.candidates.values)
        reader = self.bags(batch.history.take(batch.candidates.rows())).attend(candidates, vectors)
        return (reader * candidates).sum(1)
