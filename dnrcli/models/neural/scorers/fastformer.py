"""Fastformer: additive attention in the place of NRMS's self-attention, over words and over the history."""

import math
from dataclasses import dataclass

from torch import Tensor, nn

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import AdditiveAttention, Dropout, Linear
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.layers.tables import Words
from dnrcli.models.neural.lists import Lists, bags_of, positions, rows_of
from dnrcli.models.neural.network import Encoded, Sizes, TwoTower
from dnrcli.models.neural.scorers.nrms import NrmsSettings
from dnrcli.models.neural.training.schedule import rate


@dataclass(frozen=True)
class FastformerSettings(NrmsSettings):
    learning_rate: float = rate(1e-3)


class Block(nn.Module):
    """One Fastformer layer, followed by additive attention that pools each sequence into one vector.

    As in the paper, the values share their projection with the queries. The argument `query` is something else: the
    width of the pooling's query.
    """

    def __init__(self, width: int, heads: int, head_width: int, query: int, dropout: float = 0.0) -> None:
        super().__init__()
        hidden = heads * head_width
        self.heads = heads
        self.scale = head_width**-0.5
        self.query = Linear(width, hidden)
        self.key = Linear(width, hidden)
        self.transform = Linear(hidden, hidden)
        self.query_logits = Linear(hidden, heads, bias=False)
        self.key_logits = Linear(hidden, heads, bias=False)
        self.dropout = Dropout(dropout)
        self.pool = AdditiveAttention(hidden, query)

    def forward(self, queries: Tensor, keys: Tensor, sequences: Lists) -> Tensor:
        """[sequences, hidden].

        `queries` and `keys` are the outputs of the layers `query` and `key`, with a row for each distinct word or
        article. `sequences` holds numbers of those rows. An item is one entry of a sequence.
        """
        items = positions(sequences)  # the same sequences, with their items numbered 0, 1, 2 and so on
        bags = bags_of(items, queries.device)  # its `softmax` and `sum` work within each sequence
        item_queries = rows_of(queries, sequences.values)  # [items, hidden]; `rows_of` indexes the rows

        def global_vector(values: Tensor, to_logits: Linear) -> Tensor:
            """[items, hidden]: each item gets its sequence's weighted mean. Each head has weights of its own."""
            weights = bags.softmax(self.scale * to_logits(values)).to(values.dtype)  # [items, heads]
            by_head = values.unflatten(1, (-1, self.heads))  # [items, head width, heads]
            weighted = (by_head * weights[:, None]).flatten(1)  # [items, hidden]
            return bags.spread(bags.sum(weighted))  # `spread` copies a sequence's sum to each of its items

        item_keys = rows_of(keys, sequences.values)
        global_query = global_vector(item_queries, self.query_logits)
        mixed_keys = item_keys * global_query
        global_key = global_vector(mixed_keys, self.key_logits)
        outputs = self.transform(item_queries * global_key) + item_queries
        return self.pool(self.dropout(outputs), items)


class OverWords(NewsEncoder):
    def __init__(self, settings: FastformerSettings, word_width: int) -> None:
        super().__init__()
        self.width = settings.heads * settings.head_width
        self.block = Block(word_width, settings.heads, settings.head_width, settings.query, settings.dropout)

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        vectors, titles = words(articles.title)
        return self.block(self.block.query(vectors), self.block.key(vectors), titles)


class Fastformer(TwoTower):
    Settings = FastformerSettings

    def __init__(self, settings: FastformerSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or OverWords(settings, sizes.word_width)
        width = self.encoder.width
        head_width = math.ceil(width / settings.heads)
        self.over_history = Block(width, settings.heads, head_width, settings.query)
        # A given encoder is pretrained, so its vectors are useful from the start. The block adds its queries to its
        # output. With the identity as their projection, the reader's vector starts near the mean of the history.
        if encoder:
            nn.init.eye_(self.over_history.query.weight)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        return vectors, self.over_history.query(vectors), self.over_history.key(vectors)

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        _, queries, keys = news
        readers = self.over_history(queries, keys, batch.history)
        return readers[:, : self.encoder.width]  # rounding the head width up may have added columns
