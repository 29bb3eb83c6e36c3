"""Lists that are padded to one length and held as tensors. A GPU trains on these.

Their shapes do not depend on their values, so nothing here waits for the device and a step can be a CUDA graph.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import tensor

_HOLE = -1  # the value of a hole, which is a cell after the end of its list
_HOLE_LOGIT = -1e9  # with minus infinity, an empty list's softmax would be NaN


def pad(lists: Ragged, longest: int | None = None) -> np.ndarray:
    """[rows, longest] values, with -1 in the holes."""
    columns = longest or lists.lengths.max(initial=1)
    filled = np.arange(columns) < lists.lengths[:, None]
    table = np.full(filled.shape, _HOLE, lists.values.dtype)
    table[filled] = lists.values
    return table


@dataclass(frozen=True)
class Padded:
    """Lists as the rows of one table. It has those methods of `Ragged`, the unpadded form, that networks use.

    A *hole* is a cell after the end of its list. Holes count among the values, and `PaddedBags` ignores them.
    """

    table: Tensor  # [rows, longest]
    mask: Tensor  # False in the holes
    consecutive: bool = False  # whether cell `n` of the flattened table stands for row `n`, so that no lookup is needed

    @classmethod
    def of(cls, lists: "Ragged | Padded", device: torch.device, longest: int | None = None) -> "Padded":
        if isinstance(lists, Padded):
            return lists
        return cls.with_holes(tensor(pad(lists, longest), device))

    @classmethod
    def with_holes(cls, table: Tensor) -> "Padded":
        """The lists of a table whose negative values are holes."""
        return cls(table.clamp(min=0), mask=table >= 0)  # a hole gets the value 0, so that it is a valid index

    def __len__(self) -> int:
        return len(self.table)

    @property
    def values(self) -> Tensor:
        return self.table.flatten()

    @property
    def lengths(self) -> Tensor:
        return self.mask.sum(1)

    def rows(self) -> Tensor:
        """The row of each value."""
        return torch.arange(self.table.numel(), device=self.table.device) // self.table.shape[1]

    def with_values(self, values: Tensor) -> "Padded":
        return Padded(values.view(self.mask.shape), self.mask)

    def take(self, rows: Tensor) -> "Padded":
        return Padded(self.table[rows], self.mask[rows])


def masked_softmax(logits: Tensor, mask: Tensor, dim: int) -> Tensor:
    """A softmax that gives zero where `mask` is False, even if it is False all along `dim`."""
    return logits.float().masked_fill(~mask, _HOLE_LOGIT).softmax(dim) * mask


class PaddedBags:
    """`Bags` for padded lists. A *bag* is one list. An *item* is one of its cells, and names a row of a table.

    Rows are always looked up as an embedding, whose gradient a GPU sums in a fixed order.
    """

    def __init__(self, lists: Padded) -> None:
        self.lists = lists
        self.mask = lists.mask
        self.index = lists.values

    def _rows(self, count: int) -> Tensor:
        """`index`, but the holes point to many different rows of a table that has `count` rows.

        The holes are masked later, so any row will do. If all pointed to row 0, summing its gradient would be slow.
        """
        any_rows = torch.arange(len(self.index), device=self.index.device) % count
        return self.index.where(self.mask.flatten(), any_rows)

    def each(self, table: Tensor) -> Tensor:
        """[items, ...]: each item's row."""
        if self.lists.consecutive:
            return table
        flat_rows = F.embedding(self._rows(len(table)), table.view(len(table), -1))
        return flat_rows.view(-1, *table.shape[1:])

    def _grid(self, items: Tensor) -> Tensor:
        """From [items, ...] to [bags, longest, ...]."""
        return items.unflatten(0, self.mask.shape)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """[bags, width]: the sum of each bag's rows of `table`. `weights` has a factor for each item."""
        masked_weights = self.mask if weights is None else self._grid(weights) * self.mask
        scales = masked_weights.to(table.dtype)  # [bags, longest]
        if self.lists.consecutive or scales.requires_grad:
            rows = self._grid(self.each(table))  # [bags, longest, width]
            return (scales[:, None] @ rows).squeeze(1)
        row_numbers = self._grid(self._rows(len(table)))  # [bags, longest]
        return F.embedding_bag(row_numbers, table, mode="sum", per_sample_weights=scales)

    def mean(self, table: Tensor) -> Tensor:
        return self.sum(table) / self.lists.lengths.clamp(min=1)[:, None]

    def max(self, table: Tensor) -> Tensor:
        rows = self._grid(self.each(table))  # [bags, longest, width]
        # The holes get a very low value, so that they are never the maximum.
        peaks = rows.masked_fill(~self.mask[..., None], _HOLE_LOGIT).max(1).values
        is_not_empty = self.mask[:, :1]  # a list is empty if its first cell is a hole
        return peaks * is_not_empty

    def dot(self, queries: Tensor, table: Tensor) -> Tensor:
        """[items]: each item's row times its bag's query. `queries` is [bags, width]."""
        rows = self._grid(self.each(table))  # [bags, longest, width]
        query_columns = queries.to(table.dtype)[..., None]  # [bags, width, 1]
        return (rows @ query_columns).flatten().float()

    def attend(self, queries: Tensor, table: Tensor) -> Tensor:
        """[bags, width]: the sum of each bag's rows, weighted by the softmax of their dot products with its query."""
        rows = self.each(table)  # gathered once, for the logits and for the sum
        bags = PaddedBags(Padded(self.lists.table, self.mask, consecutive=True))
        return bags.sum(rows, bags.softmax(bags.dot(queries, rows)))

    def softmax(self, logits: Tensor) -> Tensor:
        """A softmax within each bag. `logits` is [items], or [items, heads] for one softmax in each column."""
        mask = self.mask if logits.dim() == 1 else self.mask[..., None]
        return masked_softmax(self._grid(logits), mask, dim=1).flatten(0, 1)

    def spread(self, values: Tensor) -> Tensor:
        """From [bags, ...] to [items, ...]: each item gets its bag's row."""
        repeated = values[:, None].expand(*self.mask.shape, *values.shape[1:])  # [bags, longest, ...]
        return repeated.flatten(0, 1)

    def pick(self, matrix: Tensor, columns: Tensor) -> Tensor:
        """[items]: `matrix[bag, columns[row]]`, for each item's bag and row.

        For example, `matrix` is [readers, topics], and `columns` has each article's topic.
        It uses a one-hot product and not indexing, so that the gradient is summed in a fixed order.
        """
        wanted = self._grid(columns[self.index])  # [bags, longest]
        one_hot = wanted[..., None] == torch.arange(matrix.shape[1], device=matrix.device)  # [bags, longest, columns]
        return (matrix[:, None] * one_hot).sum(2).flatten()
