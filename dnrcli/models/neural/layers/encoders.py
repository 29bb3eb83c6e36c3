"""News encoders: an article's own fields in, one vector out. Any of them works under any scorer of article vectors.

A *position* is one word of one text. A convolution gives a *context* vector for each position, and `positions(texts)`
lists each text's rows of those. An article's *topic* is its subcategory, or its category if it has none.
The constructors' `query` is the width of an attention query. Their `topics` and `entities` are counts.

`articles.topics` is a table of the batch's distinct categories and subcategories. `articles.topic` and
`articles.category` give each article's place in that table. `rows_of(table, index)` is `table[index]`.
`bags_of(lists)` gives an object that pools, for each list, the rows that the list names.
"""

import torch
from torch import Tensor, nn

from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import Articles
from dnrcli.models.neural.layers import AdditiveAttention, Convolution, Dropout, Linear, SelfAttention, centred
from dnrcli.models.neural.layers.tables import Identities, PhraseTable, Words
from dnrcli.models.neural.lists import bags_of, distinct_values, positions, rows_of, stacked


class NewsEncoder(nn.Module):
    """The base class. In `forward`, `words(texts)` gives word vectors, and the texts as lists of their row numbers."""

    width: int

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        """[articles, width] in float32.

        `topics` has a vector for each entry of `articles.topics`. It is None if the scorer has no such vectors.
        """
        raise NotImplementedError

    def start(self, topics: Tensor, entities: Tensor | None) -> None:
        """Initialise the encoder's tables of categories and entities with these vectors, if it has such tables."""


class TopicAttentiveCnn(NewsEncoder):
    """DNR's equations 1 to 4: a CNN over the title, pooled by a query from the article's category."""

    def __init__(self, word_width: int, filters: int, window: int, query: int) -> None:
        super().__init__()
        self.width = filters
        self.convolution = Convolution(word_width, filters, centred(window))
        self.w_q = nn.Linear(word_width, query)
        self.w_t = nn.Linear(query, filters)

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        contexts = self.convolution(*words(articles.title)).relu_()  # (1) [positions, filters]
        if topics is None:  # only DNR's scorer gives topic vectors; with zeros, every topic gets the same query
            topics = self.w_q.weight.new_zeros(len(articles.topics.rows), self.w_q.in_features)
        queries = self.w_t(self.w_q(topics).relu()).tanh()  # (2) [topics, filters]
        titles = bags_of(positions(articles.title), contexts.device)
        query_of_article = rows_of(queries, articles.topic)
        return titles.attend(query_of_article, contexts).float()  # (3) the attention weights, (4) the weighted sum


class AttentiveCnn(NewsEncoder):
    """LSTUR's encoder: a CNN and additive attention over the title, joined with category and subcategory vectors."""

    def __init__(
        self, word_width: int, filters: int, query: int, topics: int, topic_width: int, dropout: float
    ) -> None:
        super().__init__()
        self.width = filters + 2 * topic_width
        self.convolution = Convolution(word_width, filters)
        self.dropout = Dropout(dropout)
        self.attention = AdditiveAttention(filters, query)
        self.topics = Identities(topics, topic_width, spread=0.1)  # an embedding; `spread` is its initial deviation

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        contexts = self.dropout(self.convolution(*words(articles.title)).relu_())
        title = self.attention(contexts, positions(articles.title))
        embedding_rows = articles.topics.rows  # for each of the batch's topics, its row in `self.topics`
        category = self.topics.of(embedding_rows[articles.category])
        subcategory = self.topics.of(embedding_rows[articles.topic])
        return torch.cat([title, category, subcategory], 1)


class SelfAttentive(NewsEncoder):
    """NRMS's encoder: multi-head self-attention and additive attention over the title."""

    def __init__(self, word_width: int, heads: int, head_width: int, query: int, dropout: float) -> None:
        super().__init__()
        self.width = heads * head_width
        self.over_words = SelfAttention(word_width, heads, head_width, query, dropout)

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        vectors, titles = words(articles.title)
        queries_keys_and_values = self.over_words.keys(vectors)  # despite its name, `keys` projects to all three
        return self.over_words(queries_keys_and_values, titles)


class KnowledgeCnn(NewsEncoder):
    """DKN's encoder: CNNs of several widths over words and their linked entities, max-pooled."""

    def __init__(self, word_width: int, filters: int, window: int, entities: int, entity_width: int) -> None:
        super().__init__()
        self.width = filters * window  # there is one CNN for each window size from 1 to `window`
        self.entities = Identities(entities, entity_width, spread=0.1)
        self.align = Linear(entity_width, word_width, bias=False)
        windows = [range(size) for size in range(1, window + 1)]  # the shifts [0], [0, 1], [0, 1, 2] and so on
        self.over_words = nn.ModuleList(Convolution(word_width, filters, shifts) for shifts in windows)
        self.over_entities = nn.ModuleList(Convolution(word_width, filters, shifts) for shifts in windows)

    def start(self, topics: Tensor, entities: Tensor | None) -> None:
        if entities is not None:
            self.entities.weight.data[1:] = entities  # row 0 stands for no entity

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        word_vectors, title_words = words(articles.title)
        # `articles.entities` has an entity for each word of a title. `title_entities` has them as places in `entities`.
        entities, title_entities = distinct_values(articles.entities, self.entities.num_embeddings)
        entity_vectors = self.align(self.entities.of(entities)).tanh()
        titles = bags_of(positions(articles.title), self.align.weight.device)
        pooled = []
        for over_words, over_entities in zip(self.over_words, self.over_entities, strict=True):
            # A convolution over two channels is the sum of one over each.
            contexts = over_words(word_vectors, title_words) + over_entities(entity_vectors, title_entities)
            pooled.append(titles.max(contexts))
        return torch.cat(pooled, 1).relu().float()


class MultiField(NewsEncoder):
    """MVL's content view: attention over the title's words and the abstract's, then over both and the category."""

    def __init__(self, word_width: int, filters: int, query: int, topics: int) -> None:
        super().__init__()
        self.width = filters
        self.topics = PhraseTable(topics, word_width)
        self.topic_field = nn.Linear(word_width, filters)
        self.convolution = Convolution(word_width, filters)
        self.over_words = AdditiveAttention(filters, query)
        self.over_fields = AdditiveAttention(filters, query)

    def start(self, topics: Tensor, entities: Tensor | None) -> None:
        self.topics.weight.data.copy_(topics)

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        texts = stacked(articles.title, articles.abstract)  # all titles, and then all abstracts
        contexts = self.convolution(*words(texts)).relu_()
        title, abstract = self.over_words(contexts, positions(texts)).chunk(2)
        topic_vectors = self.topic_field(self.topics(articles.topics)).relu()  # [topics, filters]
        topic = rows_of(topic_vectors, articles.topic)
        has_abstract = tensor(articles.abstract.lengths, title.device) > 0
        # In `present`, None means that every article has the field.
        return self.over_fields.across([title, abstract, topic], present=[None, has_abstract, None])
