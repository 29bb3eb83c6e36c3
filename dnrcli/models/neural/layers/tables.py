"""Trainable tables: of words, of categories, and of users' and articles' identities."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import Phrases
from dnrcli.models.neural.layers import Dropout
from dnrcli.models.neural.lists import Lists, Numbers, distinct_values, rounded_up
from dnrcli.models.neural.padded import Padded


class Words(nn.Module):
    """Word vectors. Words that training cannot meet come last and stay out of the optimiser.

    The very last row is zero, and stands for any unknown word.
    """

    fixed: Tensor

    def __init__(self, trained: int, total: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(trained, width))
        self.register_buffer("fixed", torch.zeros(total + 1 - trained, width))
        self.dropout = Dropout(dropout)

    @torch.no_grad()
    def start(self, vectors: Tensor) -> None:
        """Begin from these vectors or, if this table is narrower, from their principal components."""
        width = self.weight.shape[1]
        if width < vectors.shape[1]:
            vectors = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -width:]
        self.weight[:, : vectors.shape[1]] = vectors[: len(self.weight)]
        self.fixed[:-1, : vectors.shape[1]] = vectors[len(self.weight) :]

    def forward(self, texts: Lists) -> tuple[Tensor, Lists]:
        """The vector of each distinct word (for padded texts, of every word), and the texts as rows of those."""
        if isinstance(texts, Padded):
            return self.dropout(torch.cat([self.weight, self.fixed])), texts
        trained = len(self.weight)
        distinct, texts = distinct_values(texts, trained + len(self.fixed))
        if self.training:
            distinct = rounded_up(distinct)
        index = tensor(distinct, self.weight.device)
        split = int(distinct.searchsorted(trained))
        vectors = self.weight.index_select(0, index[:split])
        if split < len(index):
            vectors = torch.cat([vectors, self.fixed[index[split:] - trained]])
        return self.dropout(vectors), texts


class PhraseTable(nn.Module):
    """Trainable vectors of categories or keywords, which begin as the mean of their words' vectors."""

    def __init__(self, known: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(known, width))

    def forward(self, phrases: Phrases) -> Tensor:
        rows, extra = (tensor(array, self.weight.device) for array in (phrases.rows, phrases.extra))
        return F.embedding(rows, F.pad(self.weight, (0, 0, 1, 0))) + extra


class Identities(nn.Embedding):
    """A vector for each known user, article or entity. Row 0, for the others, stays zero."""

    def __init__(self, known: int, width: int, spread: float = 0.01, dropout: float = 0.0) -> None:
        super().__init__(known + 1, width, padding_idx=0)
        self.weight.data *= spread
        self.dropout = dropout

    def of(self, numbers: Numbers) -> Tensor:
        """In training, a share `dropout` of the rows is treated as unknown."""
        index = tensor(numbers, self.weight.device)
        if self.training and self.dropout:
            index = index * (torch.rand(len(index), device=index.device) >= self.dropout)
        return self(index)


class Users(Identities):
    """Identities of which a batch names very few. If `looked_up` is a list, it notes them for `RowAdagrad`."""

    looked_up: list[tuple[Tensor, Tensor]] | None = None

    def forward(self, index: Tensor) -> Tensor:
        if self.looked_up is None or not self.training:
            return super().forward(index).float()
        rows = F.embedding(index, self.weight.detach()).float().requires_grad_()
        self.looked_up.append((index, rows))
        return rows
