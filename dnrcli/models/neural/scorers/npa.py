"""NPA: the user's own vector asks which title words, and which earlier clicks, matter."""

from dataclasses import dataclass

from torch import Tensor, nn

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Convolution, Dropout
from dnrcli.models.neural.layers.tables import Users
from dnrcli.models.neural.lists import joined, positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class NpaSettings(NetworkSettings):
    learning_rate: float = rate(1e-4)
    filters: int = setting(400, "CNN filters", low=1)
    user_width: int = setting(50, "width of a user's vector", low=1)
    query: int = setting(200, "width of the two queries", low=1)


class Npa(Network):
    Settings = NpaSettings
    needs = frozenset({"identities"})  # it reads the users' ids

    def __init__(self, settings: NpaSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.users = Users(sizes.users, settings.user_width)
        self.convolution = Convolution(sizes.word_width, settings.filters)
        self.dropout = Dropout(settings.dropout)
        self.word_query = _query_layers(settings)
        self.news_query = _query_layers(settings)

    def encode_news(self, articles: Articles) -> Encoded:
        """A vector for each word of each title. They are pooled only in `score`, where the user is known."""
        word_vectors, titles = self.words(articles.title)  # `titles` holds row numbers of `word_vectors`
        contexts = self.convolution(word_vectors, titles).relu_()  # [words of all titles, filters]
        return (self.dropout(contexts),)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        (contexts,) = news
        user = self.users.of(batch.user)  # [requests, user width]
        titles = batch.articles.title
        # An article's vector depends on who reads it, so it is made anew for each item of each list.
        # `articles` and `requests` have an entry for each item: first for all histories, and then for all candidates.
        articles = joined(batch.history.values, batch.candidates.values)  # each item's article
        requests = joined(batch.history.rows(), batch.candidates.rows())  # each item's request
        word_queries = rows_of(self.word_query(user), requests)  # [items, filters]
        # `positions` numbers the entries of lists consecutively: [[7, 3], [9]] gives [[0, 1], [2]]. With a second
        # argument, it gives only those lists. `bags(lists).attend(queries, table)` is, for each list, the mean of its
        # rows of the table, weighted by attention.
        title_words = self.bags(positions(titles, articles))  # each item's rows of `contexts`
        vectors = title_words.attend(word_queries, contexts).float()  # [items, filters]; `contexts` may be bfloat16
        history, candidates = vectors.split([len(batch.history.values), len(batch.candidates.values)])
        history_rows = self.bags(positions(batch.history))  # each request's rows of `history`
        candidate_rows = self.bags(positions(batch.candidates))  # each request's rows of `candidates`
        reader = history_rows.attend(self.news_query(user), history)  # [requests, filters]
        return candidate_rows.dot(reader, candidates)


def _query_layers(settings: NpaSettings) -> nn.Sequential:
    """From a user's vector to a query."""
    return nn.Sequential(
        nn.Linear(settings.user_width, settings.query),
        nn.ReLU(),
        nn.Linear(settings.query, settings.filters),
        nn.Tanh(),
    )
