"""CAUM: self-attention, a CNN and a pooling over the history, each of which knows the candidate."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import AdditiveAttention, Convolution, Dropout, Linear, pool, self_attend, tanh
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.lists import positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, Sizes
from dnrcli.models.neural.scorers.nrms import NrmsSettings
from dnrcli.models.neural.training.schedule import rate


@dataclass(frozen=True)
class CaumSettings(NrmsSettings):
    learning_rate: float = rate(1e-3)


class Caum(Network):
    """The paper concatenates each click's vector with the candidate's vector, and applies linear layers to the result.

    Such a layer equals a layer over the click plus a layer over the candidate. So each `click_` layer here has a
    `candidate_` layer, which needs no second bias. `encode_news` can then apply two click layers once for each article.
    """

    Settings = CaumSettings
    pair_cost = 8  # the memory for one candidate and one click, counted in article vectors
    seconds_per_candidate = 2e-4  # roughly; evaluation samples the clicks for a slow model

    def __init__(self, settings: CaumSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or settings.title_encoder(sizes)
        width = self.encoder.width
        hidden = settings.heads * settings.head_width
        self.heads = settings.heads
        self.click_keys = Linear(width, 3 * hidden)  # self-attention's query, key and value
        self.candidate_keys = Linear(width, 3 * hidden, bias=False)
        self.click_cnn = Convolution(width, hidden)
        self.candidate_cnn = Linear(width, hidden, bias=False)
        self.dropout = Dropout(settings.dropout)
        self.merge = Linear(2 * hidden, width)
        # The pooling's logits come from an MLP. These two are its first layer, and `attention` is the rest.
        self.click_query = Linear(width, 2 * settings.query)
        self.candidate_query = Linear(width, 2 * settings.query, bias=False)
        self.attention = AdditiveAttention(2 * settings.query, settings.query)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        return vectors, self.click_keys(vectors), self.click_cnn.taps(vectors)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        vectors, click_keys, click_taps = news  # taps: a vector's products with each position of the CNN's window
        candidates = rows_of(vectors, batch.candidates.values)
        request_of_candidate = batch.candidates.rows()
        history = batch.history.take(request_of_candidate)  # a copy for each candidate
        # A pair is a candidate and one click of its history. All tensors below, except `readers`, have a row per pair.
        pairs = positions(history)  # for each candidate, the row numbers of its pairs
        bags = self.bags(pairs)  # `bags.spread` copies a candidate's row to each of its pairs
        queries_keys_values = rows_of(click_keys, history.values) + bags.spread(self.candidate_keys(candidates))
        by_cnn = self.click_cnn.slide(click_taps, history) + bags.spread(self.candidate_cnn(candidates))
        by_attention = self_attend(queries_keys_values, pairs, self.heads)
        clicks = self.merge(self.dropout(torch.cat([by_cnn, by_attention], 1)))
        pooling_inputs = tanh(self.click_query(clicks) + bags.spread(self.candidate_query(candidates)))
        readers = pool(clicks, self.attention.logits(pooling_inputs), pairs)  # [candidates, width]
        return (readers * candidates).sum(1)
