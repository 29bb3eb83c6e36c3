"""NRMS: self-attention over a title's words, and again over the history."""

import math
from dataclasses import dataclass

from torch import Tensor

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import SelfAttention
from dnrcli.models.neural.layers.encoders import NewsEncoder, SelfAttentive
from dnrcli.models.neural.network import Encoded, EncoderSettings, Sizes, TwoTower
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class NrmsSettings(EncoderSettings):
    learning_rate: float = rate(3e-3)
    heads: int = setting(16, "attention heads", low=1)
    head_width: int = setting(16, "width of a head; a pretrained encoder's own width decides it", low=1)
    query: int = setting(200, "width of the pooling query", low=1)

    def title_encoder(self, sizes: Sizes) -> SelfAttentive:
        return SelfAttentive(sizes.word_width, self.heads, self.head_width, self.query, self.dropout)


class Nrms(TwoTower):
    Settings = NrmsSettings

    def __init__(self, settings: NrmsSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        heads = settings.heads
        head_width = settings.head_width
        self.encoder = encoder or settings.title_encoder(sizes)  # `encoder` is given only if it is pretrained
        if encoder:  # a pretrained encoder has its own width, which the heads together must cover
            head_width = math.ceil(encoder.width / heads)
        self.over_history = SelfAttention(self.encoder.width, heads, head_width, settings.query)
        if encoder:
            self.over_history.begin_as_mean()  # before training, a reader's vector is the mean of the history's vectors

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        # These depend only on the article, so they are computed here and not again for each history that has it.
        queries_keys_and_values = self.over_history.keys(vectors)
        return vectors, queries_keys_and_values

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        _, queries_keys_and_values = news
        readers = self.over_history(queries_keys_and_values, batch.history)
        return readers[:, : self.encoder.width]  # rounding the head width up may have added columns
