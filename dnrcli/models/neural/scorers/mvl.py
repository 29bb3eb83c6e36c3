"""MVL (multi-view learning), reconstructed from its paper's abstract. It adds a content score and a click-graph score.

An article's *identity* is its number among the articles of training, from 1. It is 0 for any other article.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.layers.encoders import MultiField, NewsEncoder
from dnrcli.models.neural.layers.tables import Users
from dnrcli.models.neural.lists import Numbers, distinct_values
from dnrcli.models.neural.network import Encoded, EncoderSettings, Network, Sizes, Start
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting

_HOPS = 2


@dataclass(frozen=True)
class MvlSettings(EncoderSettings):
    learning_rate: float = rate(1e-4)
    filters: int = setting(300, "CNN filters", low=1)
    query: int = setting(200, "width of the attention queries", low=1)
    node_width: int = setting(64, "width of a node of the click graph", low=1)
    neighbours: int = setting(8, "neighbours sampled for each node", low=1)


class Mvl(Network):
    """The graph's nodes are 0 (unknown), then users, then articles. Its edges are clicks from before training."""

    Settings = MvlSettings
    needs = frozenset({"abstract", "identities"})  # the optional inputs that a batch must have for this network
    pair_cost = 1 / 8  # the memory for one candidate and one click, counted in article vectors
    neighbours: Tensor  # [nodes, sampled neighbours]

    def __init__(self, settings: MvlSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or MultiField(sizes.word_width, settings.filters, settings.query, sizes.topics)
        self.user_count = sizes.users
        # `Users` is a table of which a batch updates only a few rows. Here it holds the articles too.
        # `spread` is the standard deviation of its initial weights.
        self.nodes = Users(sizes.users + sizes.articles, settings.node_width, spread=0.1)
        self.hops = nn.ModuleList(
            nn.Linear(2 * settings.node_width, settings.node_width, bias=False) for _ in range(_HOPS)
        )
        self.register_buffer(
            "neighbours", torch.zeros(self.nodes.num_embeddings, settings.neighbours, dtype=torch.long)
        )

    def start(self, start: Start) -> None:
        """Sample each node's neighbours, once and for all. A node without an edge has only node 0."""
        super().start(start)
        users, identities = start.earlier_clicks()  # each click's user number, and its article's identity
        articles = self._node(identities)
        sources = np.concatenate([users, articles])  # each click is an edge in both directions
        targets = np.concatenate([articles, users])
        degree = np.bincount(sources, minlength=len(self.neighbours))[:, None]  # [nodes, 1]
        first_edge = degree.cumsum(0) - degree  # where each node's edges start, once the edges are sorted by source
        fractions = torch.rand(self.neighbours.shape).numpy()  # [nodes, sampled neighbours]
        drawn_edges = (first_edge + fractions * degree).astype(int)
        by_source = np.argsort(sources, kind="stable")
        # If the last nodes have no edges, they draw the position after the last edge. The extra 0 makes that valid.
        sorted_targets = np.append(targets[by_source], 0)
        neighbours = np.where(degree > 0, sorted_targets[drawn_edges], 0)
        self.neighbours.copy_(torch.from_numpy(neighbours))

    def _node(self, identity: Numbers) -> Numbers:
        """Each article's node, which comes after the users' nodes. An unknown article gets node 0."""
        is_known = identity > 0
        return is_known * (identity + self.user_count)  # unlike `where`, this works on both arrays and tensors

    def _graph_view(self, nodes: Tensor, hops: int = _HOPS) -> Tensor:
        """[..., node width]: each node's vector, joined with its attention to its neighbours' views."""
        vectors = self.nodes(nodes)
        if not hops:
            return vectors
        neighbours = self._graph_view(self.neighbours[nodes], hops - 1)  # [..., neighbours, node width]
        logits = (neighbours * vectors[..., None, :]).sum(-1, keepdim=True)  # [..., neighbours, 1]
        weights = logits.softmax(-2)
        attended = (weights * neighbours).sum(-2)
        layer = self.hops[hops - 1]
        return layer(torch.cat([vectors, attended], -1)).tanh()

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        (vectors,) = news  # [the batch's articles, width]
        by_content = self.attended_match(vectors, batch)  # each candidate attends to the history, and is matched to it
        identities = batch.articles.identity[batch.candidates.values]
        candidate_nodes = batch.candidates.with_values(self._node(identities))
        # `candidates` holds positions in `nodes`, so that each distinct article's view is computed only once.
        nodes, candidates = distinct_values(candidate_nodes, self.nodes.num_embeddings)
        user_views = self._graph_view(self.tensor(batch.user))
        article_views = self._graph_view(self.tensor(nodes))
        by_graph = self.bags(candidates).dot(user_views, article_views)  # each candidate's view times its user's view
        return by_content + by_graph
