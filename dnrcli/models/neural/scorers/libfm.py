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

FIELDS = 4  # two of the reader, and two of the article


@dataclass(frozen=True)
class FmSettings(NetworkSettings):
    learning_rate: float = rate(1e-3)
    factors: int = setting(64, "width of a feature's vector", low=1)


class LibFm(Network):
    """Features: the user, the article, and the TF-IDF of the history's tags and of the candidate's.

    Terms that are the same for all of a reader's candidates cannot change a ranking, and are left out.
    """

    Settings = FmSettings
    needs = frozenset({"tags", "identities"})

    def __init__(self, settings: FmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, word_width=settings.factors)
        # A tag's word has two vectors. `self.words`, which the base class makes, is for a candidate's tags.
        # `self.read_words` is for the tags of the articles in the history.
        self.read_words = Words(sizes.trained_words, sizes.words, settings.factors, settings.dropout)
        self.users = Users(sizes.users, settings.factors)
        self.news = Identities(sizes.articles, settings.factors)
        # `Identities` is an embedding, and `spread` its initial standard deviation. So the biases start at zero.
        self.word_bias = Identities(sizes.words, width=1, spread=0)
        self.news_bias = Identities(sizes.articles, width=1, spread=0)

    def encode_news(self, articles: Articles) -> Encoded:
        """Four tensors, each with a row for each article.

        They are its tags' vector in a history, its tags' vector as a candidate, the vector of its id, and its bias.
        """
        weights = self.tensor(articles.tag_weights.values)  # the TF-IDF of each word of each article's tags
        factors, tags = self.words(articles.tags)  # `tags` holds, for each article, row numbers of `factors`
        history_factors, _ = self.read_words(articles.tags)  # its rows are in the same order
        bags = self.bags(tags)  # `bags.sum(table, weights)` is, for each article, the weighted sum of its rows
        identity = self.news.of(articles.identity)
        as_candidate = bags.sum(factors, weights)
        # The sum of the products of all pairs of tags is (the square of their sum - the sum of their squares) / 2.
        squared_lengths = factors.square().sum(1, keepdim=True)
        sum_of_squares = bags.sum(squared_lengths, weights.square())
        square_of_sum = as_candidate.square().sum(1, keepdim=True)
        between_tags = (square_of_sum - sum_of_squares) / 2
        with_identity = (as_candidate * identity).sum(1, keepdim=True)  # the products of the tags with the article's id
        # `word_bias` has a row for every word of the vocabulary, so this uses the words' own numbers and not `tags`.
        tag_bias = self.bags(articles.tags).sum(self.word_bias.weight, weights)
        linear = tag_bias + self.news_bias.of(articles.identity)
        as_history = bags.sum(history_factors, weights)
        bias = linear + (between_tags + with_identity)  # all the terms that do not depend on the reader
        return as_history, as_candidate, identity, bias

    def fields(self, news: Encoded, batch: Batch) -> Tensor:
        """[candidates, FIELDS, factors]: the user, the history's tags, the article, and the article's tags."""
        as_history, as_candidate, identity, _ = news
        requests = batch.candidates.rows()  # each candidate's request
        articles = batch.candidates.values
        user = rows_of(self.users.of(batch.user), requests)  # `rows_of(table, index)` is a faster `table[index]`
        history_means = self.bags(batch.history).mean(as_history)  # [requests, factors]
        history = rows_of(history_means, requests)
        return torch.stack([user, history, rows_of(identity, articles), rows_of(as_candidate, articles)], dim=1)

    def combine(self, fields: Tensor) -> Tensor:
        """[candidates]: the sum of the dot products of each of the reader's fields with each of the article's."""
        reader_fields, article_fields = fields.chunk(2, dim=1)
        return (reader_fields.sum(1) * article_fields.sum(1)).sum(1)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        *_, bias = news
        return self.combine(self.fields(news, batch)) + rows_of(bias, batch.candidates.values).flatten()
