"""LSTUR: a GRU over the history for short-term interest, and a user vector for long-term interest."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.encoders import AttentiveCnn, NewsEncoder
from dnrcli.models.neural.layers import Identities, rows_of
from dnrcli.models.neural.network import Encoded, NetworkSettings, Sizes, TwoTower
from dnrcli.models.neural.trainer import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class LsturSettings(NetworkSettings):
    learning_rate: float = rate(1e-3)
    filters: int = setting(300, "CNN filters", 1)
    query: int = setting(200, "width of the attention query", 1)
    topic_width: int = setting(50, "width of the category's and the subcategory's vector", 1)
    mode: Literal["ini", "con"] = setting("ini", "the user vector starts the GRU, or is joined to its output")
    mask: float = setting(0.5, "how often training hides the user vector", 0, 1)


class Lstur(TwoTower):
    Settings = LsturSettings
    needs = frozenset({"identities"})
    seconds_per_candidate = 3e-7

    def __init__(self, settings: LsturSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or AttentiveCnn(
            sizes.word_width, settings.filters, settings.query, sizes.topics, settings.topic_width, settings.dropout
        )
        width, self.joined = self.encoder.width, settings.mode == "con"
        hidden = width // 2 if self.joined else width
        self.users = Identities(sizes.users, width - hidden if self.joined else width, dropout=settings.mask)
        self.gru_input, self.gru_state = nn.Linear(width, 3 * hidden), nn.Linear(hidden, 3 * hidden)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        return vectors, self.gru_input(vectors)

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        user = self.users.of(batch.user)
        first = user.new_zeros(len(user), self.gru_state.in_features) if self.joined else user
        last = self._gru(news[1], batch.history, first)
        return torch.cat([last, user], 1) if self.joined else last

    def _gru(self, inputs: Tensor, history: Ragged, state: Tensor) -> Tensor:
        """nn.GRU's last state, with each article's input product made once. Longer histories come first."""
        order = np.argsort(-history.lengths, kind="stable")
        history, state, finished = history.take(order), rows_of(state, order), []
        times = history.places()
        steps = rows_of(inputs, history.values[np.argsort(times, kind="stable")])
        for step in steps.split(np.bincount(times, minlength=1).tolist()):
            state, ended = state.split([len(step), len(state) - len(step)])
            finished.append(ended)
            (reset, update, new), (old_reset, old_update, old_new) = step.chunk(3, 1), self.gru_state(state).chunk(3, 1)
            proposal = torch.addcmul(new, (reset + old_reset).sigmoid(), old_new).tanh()
            state = proposal.lerp(state, (update + old_update).sigmoid())
        return rows_of(torch.cat([state, *reversed(finished)]), np.argsort(order))
