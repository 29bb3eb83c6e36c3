"""DSSM: the history is the query and the candidate the document, through shared tanh layers."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import perceptron
from dnrcli.models.neural.network import Encoded, NetworkSettings, Sizes, TwoTower
from dnrcli.settings import setting

_WIDTHS = (300, 128)  # of the layers after the first


@dataclass(frozen=True)
class DssmSettings(NetworkSettings):
    scale: float = setting(10.0, "multiplies the cosine", low=0)


class Dssm(TwoTower):
    """Its first layer is the table of word vectors: it sums the words of an article's tags, weighted by TF-IDF."""

    Settings = DssmSettings
    needs = frozenset({"tags"})

    def __init__(self, settings: DssmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.layers = nn.Sequential(nn.Tanh(), perceptron([sizes.word_width, *_WIDTHS], nn.Tanh))
        self.scale = settings.scale

    def encode_news(self, articles: Articles) -> Encoded:
        # `tag_words` has a list for each article: the row numbers in `word_vectors` of its tags' words.
        # `bags(lists).sum(table)` sums, for each list, the rows of the table that the list names.
        word_vectors, tag_words = self.words(articles.tags)
        tfidf_weights = self.tensor(articles.tag_weights.values)
        first_layer = self.bags(tag_words).sum(word_vectors, tfidf_weights)
        news_vectors = F.normalize(self.layers(first_layer))
        return news_vectors, first_layer  # `readers` averages the first layer over a history

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        """[requests, width]: each reader's vector. `TwoTower` scores by its dot product with an article's vector."""
        _, first_layer = news
        history_mean = self.bags(batch.history).mean(first_layer)
        return self.scale * F.normalize(self.layers(history_mean))
