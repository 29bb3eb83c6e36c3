"""Layers over titles and histories. Each takes packed or padded lists, and chooses its own kernel."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.core.products import linear
from dnrcli.models.neural.lists import Lists, bags_of, positions, rows_of, windows
from dnrcli.models.neural.padded import Padded, masked_softmax

_DRAWS = 2**16  # the values of one random number of dropout


def tanh(x: Tensor) -> Tensor:
    """torch's float32 tanh takes several times as long as its sigmoid on some processors."""
    return (2 * x).sigmoid() * 2 - 1 if x.is_cpu and x.dtype == torch.float32 else x.tanh()


class Dropout(nn.Module):
    """On a CPU it takes 16 bits an element from a quick generator, since torch's own spends 10 ns on each."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share and x.is_cpu):
            return F.dropout(x, self.share, self.training)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(x.numel() // 4 + 1)
        draws = torch.from_numpy(bits.view(np.int16)[: x.numel()]).view(x.shape)
        kept = draws.ge_(round(self.share * _DRAWS) - _DRAWS // 2)
        return x * kept.to(x.dtype).div_(1 - self.share)


class LargeProduct(nn.Module):
    """A layer whose products, and results, are in bfloat16 while training if the trainer has set `in_bfloat16`."""

    in_bfloat16 = False

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.in_bfloat16 and self.training else torch.float32

    def product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """`x @ weight.T + bias`"""
        return linear(x.to(self.dtype), weight.to(self.dtype), None if bias is None else bias.to(self.dtype))


class Linear(LargeProduct, nn.Linear):
    """`nn.Linear` for many rows."""

    def forward(self, x: Tensor) -> Tensor:
        return self.product(x, self.weight, self.bias)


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

    def forward(self, vectors: Tensor, texts: Lists) -> Tensor:
        """[positions, filters]. `texts` holds rows of `vectors`."""
        return self.slide(self.taps(vectors), texts)

    def taps(self, vectors: Tensor) -> Tensor:
        """[rows, taps * filters]. The bias is in the central tap."""
        _, taps, filters = self.weight.shape
        centre = self.shifts.index(0)
        bias = F.pad(self.bias, (centre * filters, (taps - 1 - centre) * filters))
        return self.product(vectors, self.weight.flatten(1).T, bias)

    def slide(self, products: Tensor, texts: Lists) -> Tensor:
        return bags_of(windows(texts, self.shifts), products.device).sum(products.view(-1, self.weight.shape[2]))


def centred(window: int, dilation: int = 1) -> list[int]:
    return [dilation * (tap - (window - 1) // 2) for tap in range(window)]


def interleaved(columns: Tensor, heads: int) -> Tensor:
    """The last dimension, from [heads, head width] to [head width, heads]."""
    return columns.unflatten(-1, (heads, -1)).transpose(-1, -2).flatten(-2)


class AdditiveAttention(nn.Module):
    def __init__(self, width: int, query: int) -> None:
        super().__init__()
        self.project = Linear(width, query)
        self.query = nn.Linear(query, 1, bias=False)

    def logits(self, table: Tensor, heads: int = 1) -> Tensor:
        """[rows]. The columns of `table` are those of `heads` interleaved heads."""
        hidden = self.project.product(table, interleaved(self.project.weight, heads), self.project.bias)
        if hidden.is_cpu:
            from dnrcli.models.neural.kernels.logits import TanhLogits

            return TanhLogits.apply(hidden.flatten(0, -2), self.query.weight[0]).view(table.shape[:-1])
        return (hidden.tanh() @ self.query.weight[0].to(hidden.dtype)).float()

    def forward(self, table: Tensor, groups: Lists, heads: int = 1) -> Tensor:
        """[groups, width] in float32: a weighted mean of each group's rows of `table`."""
        return pool(table, self.logits(table, heads), groups)

    def across(self, views: Sequence[Tensor], present: Sequence[Tensor | None]) -> Tensor:
        """The same for a few [rows, width] views of each row.

        `present` marks the rows that have a view; None is all.
        """
        table = torch.stack([view.float() for view in views], 1)
        always = torch.ones(len(table), dtype=torch.bool, device=table.device)
        mask = torch.stack([always if rows is None else rows for rows in present], 1)
        return (masked_softmax(self.logits(table), mask, 1)[..., None] * table).sum(1)


def pool(table: Tensor, logits: Tensor, groups: Lists) -> Tensor:
    """The mean of each group's rows, weighted by the softmax of those rows' logits."""
    bags = bags_of(groups, table.device)
    return bags.sum(table, bags.softmax(bags.each(logits))).float()


def self_attend(keys: Tensor, sequences: Lists, heads: int) -> Tensor:
    """[items, width], from [rows, 3 * width] queries, keys and values. All have their heads interleaved."""
    if keys.is_cpu and not isinstance(sequences, Padded):
        from dnrcli.models.neural.kernels.attention import PackedAttention

        return PackedAttention.apply(keys.contiguous(), sequences, heads)
    if not len(sequences.values):
        return keys.new_zeros(0, keys.shape[1] // 3)
    padded = Padded.of(sequences, keys.device)
    rows = bags_of(padded, keys.device).each(keys).view(*padded.mask.shape, 3, -1, heads)
    query, key, value = rows.permute(2, 0, 4, 1, 3).contiguous()  # each [sequences, heads, length, head width]
    weights = masked_softmax(query @ key.mT * query.shape[-1] ** -0.5, padded.mask[:, None, None], -1)
    mixed = (weights.to(value.dtype) @ value).permute(0, 2, 3, 1).reshape(padded.mask.numel(), -1)
    return (
        mixed if padded is sequences else rows_of(mixed, sequences.rows() * padded.mask.shape[1] + sequences.places())
    )


class SelfAttention(nn.Module):
    """Multi-head self-attention and additive pooling."""

    def __init__(self, width: int, heads: int, head_width: int, query: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = head_width
        self.dropout = Dropout(dropout)
        self.project = Linear(width, 3 * heads * head_width)
        self.pool = AdditiveAttention(heads * head_width, query)

    @torch.no_grad()
    def begin_as_mean(self) -> None:
        """Attend evenly and pass the values on, so that training starts from what a pretrained encoder knows."""
        queries, _, values = self.project.weight.chunk(3)
        for weight in (queries, self.project.bias, self.pool.query.weight):
            weight.zero_()
        nn.init.eye_(values)

    def keys(self, vectors: Tensor) -> Tensor:
        """Queries, keys and values. They do not depend on the position, so each distinct row needs them once."""
        weight = self.project.weight.view(3, self.heads, self.head_width, -1).transpose(1, 2).flatten(0, 2)
        return self.project.product(vectors, weight, interleaved(self.project.bias.view(3, -1), self.heads).flatten())

    def forward(self, keys: Tensor, sequences: Lists) -> Tensor:
        mixed = self.dropout(self_attend(keys, sequences, self.heads))
        return interleaved(self.pool(mixed, positions(sequences), self.heads), self.head_width)


def pooled_convolution(cubes: Tensor, weight: Tensor) -> Tensor:
    """A 3 x 3 x 3 convolution without bias, and max pooling of that size. Channels come last, in and out."""
    if cubes.is_cpu:
        from dnrcli.models.neural.kernels.pooling import PooledConvolution

        return PooledConvolution.apply(cubes, weight)
    whole = F.conv3d(cubes.permute(0, 4, 1, 2, 3), weight.to(cubes.dtype), padding=1)
    return F.max_pool3d(whole, 3, ceil_mode=True).permute(0, 2, 3, 4, 1)


def perceptron(widths: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers between these widths, each followed by the activation."""
    pairs = pairwise(widths)
    return nn.Sequential(*(layer for before, after in pairs for layer in (nn.Linear(before, after), activation())))
