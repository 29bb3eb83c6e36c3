"""MVL, reconstructed from its abstract: a content view and a view of the click graph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.layers.encoders import MultiField, NewsEncoder
from dnrcli.models.neural.layers.tables import Users
from dnrcli.models.neural.lists import Numbers, distinct_values, rows_of
from dnrcli.models.neural.network import Encoded, EncoderSettings, Network, Sizes, Start
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class MvlSettings(EncoderSettings):
    learning_rate: float = rate(1e-4)
    filters: int = setting(300, "CNN filters", 1)
    query: int = setting(200, "width of the attention queries", 1)
    node_width: int = setting(64, "width of a node of the click graph", 1)
    neighbours: int = setting(8, "neighbours sampled for each node", 1)


class Mvl(Network):
    """Nodes are 0 (unknown), then users, then articles. Edges are clicks from before any training label."""

    Settings = MvlSettings
    needs = frozenset({"abstract", "identities"})
    pair_cost = 1 / 8
    neighbours: Tensor

    def __init__(self, settings: MvlSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or MultiField(sizes.word_width, settings.filters, settings.query, sizes.topics)
        self.user_count = sizes.users
        self.nodes = Users(sizes.users + sizes.articles, settings.node_width, spread=0.1)
        self.hops = nn.ModuleList(nn.Linear(2 * settings.node_width, settings.node_width, bias=False) for _ in range(2))
        self.register_buffer(
            "neighbours", torch.zeros(self.nodes.num_embeddings, settings.neighbours, dtype=torch.long)
        )

    def start(self, start: Start) -> None:
        super().start(start)
        users, identities = start.earlier_clicks()
        articles = self._node(identities)
        ends = np.concatenate([users, articles])
        others = np.concatenate([articles, users])
        degree = np.bincount(ends, minlength=len(self.neighbours))
        picks = (degree.cumsum() - degree)[:, None] + (torch.rand(self.neighbours.shape).numpy() * degree[:, None])
        listed = np.append(others[np.argsort(ends, kind="stable")], 0)
        self.neighbours.copy_(torch.from_numpy(np.where(degree[:, None] > 0, listed[picks.astype(int)], 0)))

    def _node(self, identity: Numbers) -> Numbers:
        return (identity > 0) * (identity + self.user_count)

    def _graph_view(self, nodes: Tensor, hops: int = 2) -> Tensor:
        if not hops:
            return self.nodes(nodes)
        own = self.nodes(nodes)
        around = self._graph_view(self.neighbours[nodes], hops - 1)
        weights = (around * own[..., None, :]).sum(-1, keepdim=True).softmax(-2)
        return self.hops[hops - 1](torch.cat([own, (weights * around).sum(-2)], -1)).tanh()

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        (vectors,) = news
        candidates = rows_of(vectors, batch.candidates.values)
        reader = self.bags(batch.history.take(batch.candidates.rows())).attend(candidates, vectors)
        shown = batch.candidates.like(self._node(batch.articles.identity[batch.candidates.values]))
        nodes, places = distinct_values(shown, self.nodes.num_embeddings)
        users, articles = (self._graph_view(self.tensor(numbers)) for numbers in (batch.user, nodes))
        return (reader * candidates).sum(1) + self.bags(places).dot(users, articles)
