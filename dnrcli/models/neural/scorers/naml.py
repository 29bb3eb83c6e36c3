"""NAML: attention over the words of each text, over an article's views, and over the history."""

from dataclasses import dataclass

from torch import Tensor, nn

from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import AdditiveAttention, Convolution, Dropout, pool
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.layers.tables import Identities, Words
from dnrcli.models.neural.lists import positions, rows_of
from dnrcli.models.neural.network import Encoded, EncoderSettings, Sizes, TwoTower
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class NamlSettings(EncoderSettings):
    learning_rate: float = rate(3e-3)
    filters: int = setting(400, "CNN filters", low=1)
    query: int = setting(200, "width of the attention queries", low=1)
    topic_width: int = setting(100, "width of the category's and the subcategory's vector", low=1)


class MultiView(NewsEncoder):
    """NAML's encoder. Its views are the title, the abstract if there is one, the category and the subcategory."""

    def __init__(self, settings: NamlSettings, sizes: Sizes) -> None:
        super().__init__()
        self.width = settings.filters
        self.dropout = Dropout(settings.dropout)
        # `convolutions` and `over_words` each have one layer for the title and one for the abstract.
        self.convolutions = nn.ModuleList(Convolution(sizes.word_width, self.width) for _ in range(2))
        self.over_words = nn.ModuleList(AdditiveAttention(self.width, settings.query) for _ in range(2))
        # A topic is a category or a subcategory. `Identities` is an embedding table; `spread` scales its start values.
        self.topics = Identities(sizes.topics, settings.topic_width, spread=0.1)
        # There is one layer for the category and one for the subcategory.
        self.topic_views = nn.ModuleList(nn.Linear(settings.topic_width, self.width) for _ in range(2))
        self.over_views = AdditiveAttention(self.width, settings.query)

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        """[articles, filters]. The argument `topics` is ignored: this encoder has its own table, `self.topics`."""
        views = []  # each is [articles, filters]
        texts = (articles.title, articles.abstract)
        for text, convolution, attention in zip(texts, self.convolutions, self.over_words, strict=True):
            word_vectors, word_rows = words(text)  # a table of embeddings, and each text as rows of that table
            contexts = self.dropout(convolution(word_vectors, word_rows).relu_())  # [words of all texts, filters]
            views.append(attention(contexts, positions(text)))  # `positions` lists each text's rows of `contexts`
        embedding_rows = articles.topics.rows  # for each of the batch's topics, its row in `self.topics`
        topic_vectors = self.topics.of(embedding_rows)
        # Each article names two rows of `topic_vectors`.
        category_rows = articles.category
        subcategory_rows = articles.topic  # an article without a subcategory has its category here
        for layer, rows in zip(self.topic_views, (category_rows, subcategory_rows), strict=True):
            views.append(rows_of(layer(topic_vectors).relu(), rows))
        has_abstract = tensor(articles.abstract.lengths, topic_vectors.device) > 0
        return self.over_views.across(views, present=[None, has_abstract, None, None])  # None: every article has it


class Naml(TwoTower):
    Settings = NamlSettings
    needs = frozenset({"abstract"})

    def __init__(self, settings: NamlSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or MultiView(settings, sizes)
        self.over_history = AdditiveAttention(self.encoder.width, settings.query)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        # An article's attention logit does not depend on the reader, so it is computed once, with its vector.
        return vectors, self.over_history.logits(vectors)

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        """[readers, width]: the vectors of each history, weighted by the softmax of their logits."""
        vectors, logits = news
        return pool(vectors, logits, batch.history)
