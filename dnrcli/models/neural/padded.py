"""Lists that are padded to one length and held as tensors. A GPU trains on these.

Their shapes do not depend on their values, so nothing here waits for the device and a whole step can be captured.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import tensor

_HOLE = -1
_HIDDEN = -1e9  # the logit of a hole; with minus infinity, an empty list's softmax would be NaN


def pad(lists: Ragged, longest: int | None = None) -> np.ndarray:
    """[rows, longest] values, with -1 in the holes."""
    filled = np.arange(longest or lists.lengths.max(initial=1)) < lists.lengths[:, None]
    table = np.full(filled.shape, _HOLE, lists.values.dtype)
    table[filled] = lists.values
    return table


@dataclass(frozen=True)
class Padded:
    """It has the methods of `Ragged` that networks use.

    A *hole* is a cell after the end of its list. Holes count among the values, and `PaddedBags` ignores them.
    """

    table: Tensor  # [rows, longest]
    mask: Tensor  # False in the holes
    consecutive: bool = False  # whether the values are 0, 1, 2...

    @classmethod
    def of(cls, lists: "Ragged | Padded", device: torch.device, longest: int | None = None) -> "Padded":
        if isinstance(lists, Padded):
            return lists
        return cls.with_holes(tensor(pad(lists, longest), device))

    @classmethod
    def with_holes(cls, table: Tensor) -> "Padded":
        """Of a table whose negative values are holes."""
        return cls(table.clamp(min=0), table >= 0)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def values(self) -> Tensor:
        return self.table.flatten()

    @property
    def lengths(self) -> Tensor:
        return self.mask.sum(1)

    def rows(self) -> Tensor:
        return torch.arange(self.table.numel(), device=self.table.device) // self.table.shape[1]

    def with_values(self, values: Tensor) -> "Padded":
        return Padded(values.view(self.mask.shape), self.mask)

    def take(self, rows: Tensor) -> "Padded":
        return Padded(self.table[rows], self.mask[rows])


def masked_softmax(logits: Tensor, mask: Tensor, dim: int) -> Tensor:
    """Zero where `mask` is False, also where all of it is."""
    return logits.float().masked_fill(~mask, _HIDDEN).softmax(dim) * mask


class PaddedBags:
    """`Bags` for padded lists. Every gather is an embedding, whose gradient a GPU sums in a fixed order."""

    def __init__(self, lists: Padded) -> None:
        self.lists = lists
        self.mask = lists.mask
        self.index = lists.values

    def _rows(self, count: int) -> Tensor:
        """`index`, with the holes spread over all `count` rows. If one row got them all, its gradient would be slow."""
        any_rows = torch.arange(len(self.index), device=self.index.device) % count
        return self.index.where(self.mask.flatten(), any_rows)

    def each(self, table: Tensor) -> Tensor:
        if self.lists.consecutive:
            return table
        return F.embedding(self._rows(len(table)), table.view(len(table), -1)).view(-1, *table.shape[1:])

    def _grid(self, items: Tensor) -> Tensor:
        """From [items, ...] to [bags, longest, ...]."""
        return items.unflatten(0, self.mask.shape)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        scales = (self.mask if weights is None else self._grid(weights) * self.mask).to(table.dtype)
        if self.lists.consecutive or scales.requires_grad:
            return (scales[:, None] @ self._grid(self.each(table))).squeeze(1)
        return F.embedding_bag(self._grid(self._rows(len(table))), table, mode="sum", per_sample_weights=scales)

    def mean(self, table: Tensor) -> Tensor:
        return self.sum(table) / self.lists.lengths.clamp(min=1)[:, None]

    def max(self, table: Tensor) -> Tensor:
        peaks = self._grid(self.each(table)).masked_fill(~self.mask[..., None], _HIDDEN).max(1).values
        is_not_empty = self.mask[:, :1]
        return peaks * is_not_empty

    def dot(self, queries: Tensor, table: Tensor) -> Tensor:
        return (self._grid(self.each(table)) @ queries.to(table.dtype)[..., None]).flatten().float()

    def attend(self, queries: Tensor, table: Tensor) -> Tensor:
        rows = self.each(table)  # gathered once, for the logits and for the sum
        bags = PaddedBags(Padded(self.lists.table, self.mask, consecutive=True))
        return bags.sum(rows, bags.softmax(bags.dot(queries, rows)))

    def softmax(self, logits: Tensor) -> Tensor:
        mask = self.mask if logits.dim() == 1 else self.mask[..., None]
        return masked_softmax(self._grid(logits), mask, 1).flatten(0, 1)

    def spread(self, values: Tensor) -> Tensor:
        return values[:, None].expand(*self.mask.shape, *values.shape[1:]).flatten(0, 1)

    def pick(self, matrix: Tensor, columns: Tensor) -> Tensor:
        """By a one-hot product and not by indexing, so that the gradient is summed in a fixed order."""
        chosen = self._grid(columns[self.index])[..., None] == torch.arange(matrix.shape[1], device=matrix.device)
        return (matrix[:, None] * chosen).sum(2).flatten()
