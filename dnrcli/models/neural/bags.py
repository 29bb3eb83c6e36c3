"""Differentiable sums, products and attention over lists of table rows, without padding.

All of it rests on two kernels, a weighted gather-and-sum and a gathered dot product. Each is the
other's derivative, and neither makes a [items, width] temporary.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.ragged import Ragged


def tensor(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    if isinstance(array, Tensor):
        return array
    own = np.require(array, np.float32 if array.dtype.kind == "f" else np.int64, ["C", "W"])
    return torch.from_numpy(own).to(device)


class Consecutive(Ragged):
    """Lists whose values are 0, 1, 2..., so that their items need no gather and no sort."""


class Bags:
    """Bag `i` holds the table rows `index[offsets[i]:offsets[i + 1]]`.

    A table may be in bfloat16, and so are its sums then. Logits and weights are in float32.
    """

    def __init__(self, ragged: Ragged, device: torch.device) -> None:
        self.ragged = ragged
        self.device = device
        self.index = tensor(ragged.values, device)
        self.offsets = tensor(ragged.offsets, device)

    @cached_property
    def bag(self) -> Tensor:
        """The bag of each item."""
        return tensor(self.ragged.rows(), self.device)

    def each(self, table: Tensor) -> Tensor:
        """[items, ...]: each item's row."""
        return table if isinstance(self.ragged, Consecutive) else table.index_select(0, self.index)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """[bags, width]; zero for an empty bag."""
        return _Sum.apply(table.contiguous(), weights, self)

    def mean(self, table: Tensor) -> Tensor:
        return self.sum(table) / self.offsets.diff().clamp(min=1)[:, None]

    def max(self, table: Tensor) -> Tensor:
        return F.embedding_bag(self.index, _supported(table), self.offsets[:-1], mode="max").to(table.dtype)

    def dot(self, queries: Tensor, table: Tensor) -> Tensor:
        """[items]: each item's row times its bag's query."""
        return _Dot.apply(queries.to(table.dtype).contiguous(), table.contiguous(), self)

    def attend(self, queries: Tensor, table: Tensor) -> Tensor:
        """[bags, width]: `sum(table, softmax(dot(queries, table)))`, with one gradient buffer for the table."""
        return _Attend.apply(queries.to(table.dtype).contiguous(), table.contiguous(), self)

    def softmax(self, logits: Tensor) -> Tensor:
        """Over each bag's items, of [items] or of each column of [items, columns]."""
        logits = logits.float()
        peaks = torch.segment_reduce(logits.detach(), "max", offsets=self.offsets, unsafe=True)
        weights = (logits - self.spread(peaks)).exp()
        return weights / self.totals(weights)

    def spread(self, values: Tensor) -> Tensor:
        """[items, ...]: each item's bag's row."""
        if values.dim() == 1:
            return values.index_select(0, self.bag)
        return _Spread.apply(values, self)

    def totals(self, values: Tensor) -> Tensor:
        """For each item, the sum of the values in its bag."""
        if values.dim() == 1:
            return self.spread(values.new_zeros(len(self.ragged)).index_add(0, self.bag, values))
        return self.spread(self._in_order.sum(values))

    def pick(self, matrix: Tensor, columns: Tensor) -> Tensor:
        """[items]: `matrix[bag, columns[row]]` for each item."""
        return matrix.flatten().index_select(0, self.bag * matrix.shape[1] + columns[self.index])

    @cached_property
    def _in_order(self) -> "Bags":
        return Bags(Consecutive(np.arange(len(self.index)), self.ragged.offsets), self.device)

    def _gather(self, table: Tensor, weights: Tensor | None) -> Tensor:
        return _gather(table, self.index, self.offsets, weights)

    def _products(self, queries: Tensor, table: Tensor) -> Tensor:
        if not len(self.index):
            return table.new_zeros(0, dtype=torch.float32)
        kernel = torch.ops.aten._embedding_bag_per_sample_weights_backward
        return kernel(_supported(queries), _supported(table), self.index, self.offsets[:-1], self.bag, 0, -1).float()

    def scatter(self, rows: int, values: list[Tensor], weights: list[Tensor] | None) -> Tensor:
        """The transpose of `sum`, added up over several [bags, width] tensors: [rows, width]."""
        order: Tensor | slice
        if isinstance(self.ragged, Consecutive):
            order = slice(None)
            offsets = torch.arange(rows + 1, device=self.device).clamp_(max=len(self.index))
        else:
            order = self.index.int().argsort(stable=True)
            offsets = F.pad(torch.bincount(self.index, minlength=rows).cumsum(0), (1, 0))
        bags = self.bag[order]
        index = torch.stack([bags + part * len(self.ragged) for part in range(len(values))], 1)
        scales = None if weights is None else torch.stack(weights, 1)[order].flatten()
        table = values[0].contiguous() if len(values) == 1 else torch.cat(values)
        return _gather(table, index.flatten(), offsets * len(values), scales)


def _supported(table: Tensor) -> Tensor:
    """CUDA has no bfloat16 kernels for the gradients of a bag's maximum and of its weights."""
    return table if table.is_cpu else table.float()


def _gather(table: Tensor, index: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
    scales = None if weights is None else weights.detach().to(table.dtype)
    # Detached inputs take the kernel that keeps no index.
    return F.embedding_bag(
        index, table.detach(), offsets, mode="sum", per_sample_weights=scales, include_last_offset=True
    )


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, weights: Tensor | None, bags: Bags) -> Tensor:
        ctx.bags = bags
        ctx.rows = len(table)
        ctx.save_for_backward(table if ctx.needs_input_grad[1] else None, weights)
        return bags._gather(table, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        table, weights = ctx.saved_tensors
        by_weights = None if table is None else ctx.bags._products(grad.contiguous(), table)
        return ctx.bags.scatter(ctx.rows, [grad], None if weights is None else [weights]), by_weights, None


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, bags: Bags) -> Tensor:
        ctx.bags = bags
        ctx.save_for_backward(queries, table)
        return bags._products(queries, table)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table = ctx.saved_tensors
        return ctx.bags._gather(table, grad.contiguous()), ctx.bags.scatter(len(table), [queries], [grad]), None


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, bags: Bags) -> Tensor:
        weights = bags.softmax(bags._products(queries, table))
        ctx.bags = bags
        ctx.save_for_backward(queries, table, weights)
        return bags._gather(table, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table, weights = ctx.saved_tensors
        bags = ctx.bags
        by_weights = bags._products(grad.contiguous(), table)
        by_logits = weights * (by_weights - bags.totals(weights * by_weights))
        return bags._gather(table, by_logits), bags.scatter(len(table), [grad, queries], [weights, by_logits]), None


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, bags: Bags) -> Tensor:
        ctx.bags = bags
        return values.index_select(0, bags.bag)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.bags._in_order.sum(grad), None
