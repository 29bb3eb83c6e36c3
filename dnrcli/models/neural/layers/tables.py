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
    """Word vectors, in two tables. `weight` has the words that occur in training, which are numbered first.

    `fixed` has the other words, and stays out of the optimiser. Its last row is zero, and stands for any unknown word.
    """

    fixed: Tensor

    def __init__(self, trained: int, total: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(trained, width))
        self.register_buffer("fixed", torch.zeros(total + 1 - trained, width))
        self.dropout = Dropout(dropout)

    @torch.no_grad()
    def start(self, vectors: Tensor) -> None:
        """Initialise the tables from `vectors`, which is [words, any width].

        Vectors that are too wide are projected onto their strongest principal components.
        """
        trained, width = self.weight.shape
        if width < vectors.shape[1]:
            components = torch.linalg.eigh(vectors.T @ vectors).eigenvectors  # the strongest last
            vectors = vectors @ components[:, -width:]
        given_columns = slice(0, vectors.shape[1])  # a wider table keeps zeros in the rest
        self.weight[:, given_columns] = vectors[:trained]
        self.fixed[:-1, given_columns] = vectors[trained:]

    def forward(self, texts: Lists) -> tuple[Tensor, Lists]:
        """Word vectors, and the texts as lists of row numbers of those vectors.

        Packed texts, which lie end to end, get one vector for each distinct word in them. Padded texts get the whole
        vocabulary, because their shapes must not depend on the words.
        """
        if isinstance(texts, Padded):
            return self.dropout(torch.cat([self.weight, self.fixed])), texts
        trained = len(self.weight)
        # From here on, `texts` holds positions in `distinct`, which holds word numbers.
        distinct, texts = distinct_values(texts, trained + len(self.fixed))
        if self.training:
            distinct = rounded_up(distinct)  # pads it to one of a few lengths, because each new shape is slow
        index = tensor(distinct, self.weight.device)
        first_fixed = int(distinct.searchsorted(trained))  # `distinct` is sorted, so the trained words come first
        vectors = self.weight.index_select(0, index[:first_fixed])
        if first_fixed < len(index):
            fixed_rows = index[first_fixed:] - trained
            vectors = torch.cat([vectors, self.fixed[fixed_rows]])
        return self.dropout(vectors), texts


class PhraseTable(nn.Module):
    """Trainable vectors of categories or keywords, which begin as the mean of their words' vectors."""

    def __init__(self, known: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(known, width))

    def forward(self, phrases: Phrases) -> Tensor:
        """[phrases, width]. `phrases.rows` numbers the known phrases from 1.

        A phrase that was not in training has row 0. Its vector is in `phrases.extra`, which is zero for known phrases.
        """
        device = self.weight.device
        table = F.pad(self.weight, (0, 0, 1, 0))  # with a row 0 of zeros, for the new phrases
        return F.embedding(tensor(phrases.rows, device), table) + tensor(phrases.extra, device)


class Identities(nn.Embedding):
    """A vector for each known user, article or entity. Row 0 is for all unknown ones, and stays zero.

    `spread` is the standard deviation of the initial weights.
    """

    def __init__(self, known: int, width: int, spread: float = 0.01, dropout: float = 0.0) -> None:
        super().__init__(known + 1, width, padding_idx=0)
        self.weight.data *= spread
        self.dropout = dropout

    def of(self, numbers: Numbers) -> Tensor:
        """The vector of each number. In training, a share `dropout` of the numbers is treated as unknown."""
        index = tensor(numbers, self.weight.device)
        if self.training and self.dropout:
            is_kept = torch.rand(len(index), device=index.device) >= self.dropout
            index = index * is_kept  # a dropped number becomes 0
        return self(index)


class Users(Identities):
    """The users' vectors. A batch uses very few of them, so a gradient of the whole table would be wasteful.

    The optimiser `RowAdagrad` sets `looked_up` to a list. Each look-up then appends a copy of its rows to that list.
    The gradient goes to the copy, where the optimiser reads it.
    """

    looked_up: list[tuple[Tensor, Tensor]] | None = None  # the numbers, and their rows

    def forward(self, index: Tensor) -> Tensor:
        if self.looked_up is None or not self.training:
            return super().forward(index).float()  # a large table may be held in bfloat16
        rows = F.embedding(index, self.weight.detach()).float().requires_grad_()
        self.looked_up.append((index, rows))
        return rows
