"""News encoders that rest on a pretrained sentence encoder."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import Articles
from dnrcli.models.neural.layers import Dropout, LargeProduct, Linear
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.layers.tables import Words
from dnrcli.models.neural.lists import rows_of
from dnrcli.models.neural.padded import Padded

if TYPE_CHECKING:
    from dnrcli.text.sentence_model import SentenceModel

_LENGTH = 4.0  # of an article's vector at the start: cosines alone are too close together for a softmax
_ADAPTER_WIDTH = 64


class Frozen(NewsEncoder):
    """The cached sentence vector, plus a small learnt correction that starts at zero."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.width, self.dropout = width, Dropout(dropout)
        self.down, self.up = Linear(width, _ADAPTER_WIDTH), Linear(_ADAPTER_WIDTH, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def sentences(self, articles: Articles) -> Tensor:
        assert articles.vectors is not None
        return articles.vectors.index_select(0, tensor(articles.row, articles.vectors.device))

    def forward(self, articles: Articles, words: Words, topics: Tensor | None = None) -> Tensor:
        vectors = _LENGTH * self.sentences(articles)
        return vectors + self.up(self.dropout(self.down(vectors)))


class FineTuned(Frozen, LargeProduct):
    """The same, with the sentence encoder's `top` layers among the weights. Its own dropout stays off."""

    def __init__(self, width: int, dropout: float, model: "SentenceModel", layers: int, tokens: int) -> None:
        super().__init__(width, dropout)
        self.model, self.top = model, model.top_layers(layers).requires_grad_()
        self.most_tokens, self.unpooled = tokens, model.unpooled(model.spec.document_prompt)

    def tokens(self, texts: list[str]) -> Ragged:
        return self.model.tokens(texts, self.model.spec.document_prompt, self.most_tokens)

    def train(self, mode: bool = True) -> "FineTuned":
        super().train(mode)
        self.top.eval()
        return self

    def sentences(self, articles: Articles) -> Tensor:
        self.model.dtype, tokens = self.dtype, articles.tokens
        if isinstance(tokens, Padded):
            return self.model.vectors(tokens.table, tokens.mask, self.unpooled)
        rows, ids = zip(*self.model.by_length(tokens), strict=True)
        vectors = torch.cat([self.model.vectors(part, unpooled=self.unpooled) for part in ids])
        return rows_of(vectors, np.argsort(np.concatenate(rows)))
