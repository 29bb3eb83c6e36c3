"""LibFM's factorisation machine, fitted by gradient descent."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers.tables import Identities, Users, Words
from dnrcli.models.neural.lists import rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class FmSettings(NetworkSettings):
    learning_rate: float = rate(1e-3)
    factors: int = setting(64, "width of a feature's vector", 1)


class LibFm(Network):
    """Features: the user, the article, and the TF-IDF of the history's tags and of the candidate's.

    Terms that are the same for all of a reader's candidates cannot change a ranking, and are left out.
    """

    Settings = FmSettings
    needs = frozenset({"tags", "identities"})

    def __init__(self, settings: FmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, settings.factors)
        self.read_words = Words(sizes.trained_words, sizes.words, settings.factors, settings.dropout)
        self.users = Users(sizes.users, settings.factors)
        self.news = Identities(sizes.articles, settings.factors)
        self.word_bias = Identities(sizes.words, 1, spread=0)
        self.news_bias = Identities(sizes.articles, 1, spread=0)

    def encode_news(self, articles: Articles) -> Encoded:
        weights = self.tensor(articles.tag_weights.values)
        (factors, tags) = self.words(articles.tags)
        (read_factors, _) = self.read_words(articles.tags)
        bags = self.bags(tags)
        identity = self.news.of(articles.identity)
        shown = bags.sum(factors, weights)
        squares = bags.sum(factors.square().sum(1, keepdim=True), weights.square())
        within = (shown.square().sum(1, keepdim=True) - squares) / 2 + (shown * identity).sum(1, keepdim=True)
        linear = self.bags(articles.tags).sum(self.word_bias.weight, weights) + self.news_bias.of(articles.identity)
        return bags.sum(read_factors, weights), shown, identity, linear + within

    def fields(self, news: Encoded, batch: Batch) -> Tensor:
        """[candidates, 4, factors]: user, history, article, article's tags."""
        read, shown, identity, _ = news
        reader = [self.users.of(batch.user), self.bags(batch.history).mean(read)]
        return torch.stack(
            [rows_of(field, batch.candidates.rows()) for field in reader]
            + [rows_of(field, batch.candidates.values) for field in (identity, shown)],
            dim=1,
        )

    def combine(self, fields: Tensor) -> Tensor:
        return (fields[:, :2].sum(1) * fields[:, 2:].sum(1)).sum(1)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        return self.combine(self.fields(news, batch)) + rows_of(news[-1], batch.candidates.values).flatten()
