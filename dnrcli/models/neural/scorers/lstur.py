"""LSTUR: a GRU over the history for short-term interest, and a user vector for long-term interest."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.layers import Linear
from dnrcli.models.neural.layers.encoders import AttentiveCnn, NewsEncoder
from dnrcli.models.neural.layers.recurrent import last_state
from dnrcli.models.neural.layers.tables import Users
from dnrcli.models.neural.lists import distinct_values, rows_of
from dnrcli.models.neural.network import Encoded, EncoderSettings, Sizes, TwoTower
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class LsturSettings(EncoderSettings):
    learning_rate: float = rate(1e-3)
    filters: int = setting(300, "CNN filters", low=1)
    query: int = setting(200, "width of the attention query", low=1)
    topic_width: int = setting(50, "width of the category's and the subcategory's vector", low=1)
    mode: Literal["ini", "con"] = setting("ini", "the user vector starts the GRU, or is joined to its output")
    mask: float = setting(0.5, "how often training hides the user vector", low=0, high=1)


class Lstur(TwoTower):
    Settings = LsturSettings
    needs = frozenset({"identities"})  # its batches must say who each user is
    seconds_per_candidate = 3e-7  # a rough time for one score

    def __init__(self, settings: LsturSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or AttentiveCnn(
            sizes.word_width, settings.filters, settings.query, sizes.topics, settings.topic_width, settings.dropout
        )
        width = self.encoder.width
        self.joined = settings.mode == "con"  # the paper's LSTUR-con concatenates, and LSTUR-ini initialises
        # A reader's vector must be as wide as an article's. If two parts are concatenated, they share that width.
        hidden = width // 2 if self.joined else width
        user_width = width - hidden if self.joined else width
        self.users = Users(sizes.users, user_width, dropout=settings.mask)
        # The GRU's two layers, over its input and over its state. Each feeds the two gates and the new state.
        self.gru_input = Linear(width, 3 * hidden)
        self.gru_state = Linear(hidden, 3 * hidden)

    def readers(self, news: Encoded, batch: Batch) -> Tensor:
        user = self.users.of(batch.user)
        first_state = user.new_zeros(len(user), self.gru_state.in_features) if self.joined else user
        (vectors,) = news  # [articles, width]
        articles, history = distinct_values(batch.history, len(vectors))  # `history` holds positions in `articles`
        inputs = self.gru_input(rows_of(vectors, articles))  # once for each distinct article
        last = last_state(inputs, history, first_state, self.gru_state)  # runs the GRU; gives [requests, hidden]
        return torch.cat([last, user], 1) if self.joined else last
