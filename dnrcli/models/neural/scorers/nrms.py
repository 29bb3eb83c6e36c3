"""NRMS: self-attention over a title's words, and again over the history."""

from dataclasses import dataclass

from torch import Tensor, nn

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.encoders import NewsEncoder, SelfAttentive
from dnrcli.models.neural.layers import SelfAttention
from dnrcli.models.neural.network import Encoded, NetworkSettings, Sizes, TwoTower
from dnrcli.models.neural.trainer import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class NrmsSettings(NetworkSettings):
    learning_rate: float = rate(3e-3)
    heads: int = setting(16, "attention heads", 1)
    head_width: int = setting(16, "width of a head", 1)
    query: int = setting(200, "width of the pooling query", 1)


class Nrms(TwoTower):
    Settings = NrmsSettings

    def __init__(self, settings: NrmsSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        shape = (settings.heads, settings.head_width, settings.query)
        self.encoder = encoder or SelfAttentive(sizes.word_width, *shape, settings.dropout)
        self.over_history = SelfAttention(self.encoder.width, *shape)
        width = settings.heads * settings.head_width
        self.match = nn.Identity() if width == self.encoder.width else nn.Linear(width, self.encoder.width, bias=False)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        return vectors, self.over_history.keys(vectors)

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        return self.match(self.over_history(news[1], batch.history))
