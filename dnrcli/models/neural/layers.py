"""Layers over titles and histories that are packed end to end, without padding."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.core.ragged import Ragged, renumber
from dnrcli.models.neural.bags import Bags, tensor
from dnrcli.models.neural.batches import Phrases


def positions(rows: Ragged) -> Ragged:
    """For each row, the places of its values: the bags over a packed [values, width] tensor."""
    return rows.like(np.arange(len(rows.values)))


def rows_of(table: Tensor, index: np.ndarray) -> Tensor:
    """`table[index]` with a fast and reproducible gradient."""
    return Bags(Ragged(index, np.arange(len(index) + 1)), table.device).sum(table)


class Dropout(nn.Module):
    """It draws four 16-bit numbers at a time, since torch's own spends a whole draw on each element."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.share:
            return x
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.float().ge_(round(self.share * 2**16) - 2**15).div_(1 - self.share)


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

    def forward(self, texts: Ragged) -> tuple[Tensor, Ragged]:
        """The vector of each distinct word, and the texts as rows of those."""
        distinct, numbers = renumber(texts.values, len(self.weight) + len(self.fixed))
        index, split = tensor(distinct, self.weight.device), int(distinct.searchsorted(len(self.weight)))
        vectors = self.weight.index_select(0, index[:split])
        if split < len(index):
            vectors = torch.cat([vectors, self.fixed[index[split:] - len(self.weight)]])
        return self.dropout(vectors), texts.like(numbers)


class PhraseTable(nn.Module):
    """Trainable vectors of categories or keywords, which begin as the mean of their words' vectors."""

    def __init__(self, known: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(known, width))

    def forward(self, phrases: Phrases) -> Tensor:
        rows, extra = (tensor(array, self.weight.device) for array in (phrases.rows, phrases.extra))
        return F.pad(self.weight, (0, 0, 1, 0)).index_select(0, rows) + extra


class Identities(nn.Embedding):
    """A vector for each known user or article. Row 0, for the others, stays zero."""

    def __init__(self, known: int, width: int, spread: float = 0.01, dropout: float = 0.0) -> None:
        super().__init__(known + 1, width, padding_idx=0)
        self.weight.data *= spread
        self.dropout = dropout

    def of(self, numbers: np.ndarray) -> Tensor:
        """In training, a share `dropout` of the rows is treated as unknown."""
        index = tensor(numbers, self.weight.device)
        if self.training and self.dropout:
            index = index * (torch.rand(len(index), device=index.device) >= self.dropout)
        return self(index)


class LargeProduct(nn.Module):
    """`x @ weight + bias`, in bfloat16 while training if the trainer has set `in_bfloat16`."""

    in_bfloat16 = False

    def product(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.in_bfloat16 and self.training:
            # The bias rides on a column of ones, which saves a pass over the result in each direction.
            return (F.pad(x.bfloat16(), (0, 1), value=1) @ torch.cat([weight, bias[None]]).bfloat16()).float()
        return torch.addmm(bias, x, weight)


class Convolution(LargeProduct):
    """A 1-D convolution over texts, with zeros beyond their ends.

    It is linear, so each distinct word is multiplied by each tap once, and a position is the sum of
    gathered rows. `shifts` gives the taps' places relative to the position, and must include 0.
    """

    def __init__(self, width: int, filters: int, shifts: Sequence[int] = (-1, 0, 1)) -> None:
        super().__init__()
        bound = (width * len(shifts)) ** -0.5  # as nn.Conv1d
        self.weight = nn.Parameter(torch.empty(width, len(shifts), filters).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(filters).uniform_(-bound, bound))
        self.shifts = list(shifts)

    def forward(self, vectors: Tensor, texts: Ragged) -> Tensor:
        """[positions, filters]. `texts` holds rows of `vectors`."""
        _, taps, filters = self.weight.shape
        centre = self.shifts.index(0)
        bias = F.pad(self.bias, (centre * filters, (taps - 1 - centre) * filters))
        products = self.product(vectors, self.weight.flatten(1), bias).view(-1, filters)  # [words * taps, filters]
        place, length = texts.places(), texts.lengths.repeat(texts.lengths)
        inside = [(place >= -shift) & (place + shift < length) for shift in self.shifts]
        rows = np.stack([np.roll(texts.values, -shift) * taps + tap for tap, shift in enumerate(self.shifts)], axis=1)
        windows = Ragged.from_lengths(rows[np.stack(inside, axis=1)], np.sum(inside, axis=0))
        return Bags(windows, vectors.device).sum(products)


def centred(window: int, dilation: int = 1) -> list[int]:
    return [dilation * (tap - (window - 1) // 2) for tap in range(window)]


class AdditiveAttention(nn.Module):
    def __init__(self, width: int, query: int) -> None:
        super().__init__()
        self.project, self.query = nn.Linear(width, query), nn.Linear(query, 1, bias=False)

    def forward(self, table: Tensor, groups: Ragged) -> Tensor:
        """[groups, width]: a weighted mean of each group's rows of `table`."""
        bags = Bags(groups, table.device)
        logits = self.query(self.project(table).tanh_()).flatten()
        return bags.sum(table, bags.softmax(logits.index_select(0, bags.index)))


class SelfAttention(LargeProduct):
    """Multi-head self-attention and additive pooling. Sequences of one length run together."""

    def __init__(self, width: int, heads: int, head_width: int, query: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.head_width, self.dropout = heads, head_width, Dropout(dropout)
        self.project = nn.Linear(width, 3 * heads * head_width)
        self.pool = AdditiveAttention(heads * head_width, query)

    def keys(self, vectors: Tensor) -> Tensor:
        """Queries, keys and values. They do not depend on the position, so each distinct row needs them once."""
        return self.product(vectors, self.project.weight.T, self.project.bias)

    def forward(self, keys: Tensor, sequences: Ragged) -> Tensor:
        order = np.argsort(sequences.lengths, kind="stable")
        ordered = sequences.take(order)
        lengths, counts = np.unique(ordered.lengths, return_counts=True)
        groups = rows_of(keys, ordered.values).split((lengths * counts).tolist())
        mixed = []
        for group, length, count in zip(groups, lengths.tolist(), counts.tolist(), strict=True):
            parts = group.view(count, length, 3, self.heads, self.head_width).unbind(2)
            query, key, value = (part.transpose(1, 2) for part in parts)  # [count, heads, length, head width]
            attended = F.scaled_dot_product_attention(query, key, value) if length else value
            mixed.append(attended.transpose(1, 2).reshape(count * length, self.heads * self.head_width))
        return rows_of(self.pool(self.dropout(torch.cat(mixed)), positions(ordered)), np.argsort(order))


def perceptron(widths: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers between these widths, each followed by the activation."""
    pairs = pairwise(widths)
    return nn.Sequential(*(layer for before, after in pairs for layer in (nn.Linear(before, after), activation())))
