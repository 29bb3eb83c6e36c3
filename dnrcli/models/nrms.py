"""NRMS: self-attention over a title's words, and again over the history."""

from dataclasses import dataclass

from torch import Tensor

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import SelfAttention
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes
from dnrcli.models.neural.trainer import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class NrmsSettings(NetworkSettings):
    learning_rate: float = rate(3e-3)
    heads: int = setting(16, "attention heads", 1)
    head_width: int = setting(16, "width of a head", 1)
    query: int = setting(200, "width of the pooling query", 1)


class Nrms(Network):
    Settings = NrmsSettings

    def __init__(self, settings: NrmsSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        shape = (settings.heads, settings.head_width, settings.query)
        self.over_words = SelfAttention(sizes.word_width, *shape)
        self.over_history = SelfAttention(settings.heads * settings.head_width, *shape)

    def encode_news(self, articles: Articles) -> Encoded:
        words, titles = self.words(articles.title)
        vectors = self.over_words(self.over_words.keys(words), titles)
        return vectors, self.over_history.keys(vectors)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        vectors, keys = news
        return self.bags(batch.candidates).dot(self.over_history(keys, batch.history), vectors)
