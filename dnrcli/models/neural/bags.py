"""Sums, dot products and attention over lists of a table's rows, with their gradients and without padding.

A *bag* is one list, such as one reader's history. An *item* is one entry of a bag, and names a row of the table.

Everything rests on two operations: the weighted sum of each bag's rows, and the dot product of each item's row with its
bag's query. Each is the other's derivative. Neither needs a temporary tensor of [items, width].
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.products import TESTED_TORCH_VERSIONS
from dnrcli.core.ragged import Ragged
from dnrcli.models.neural import kernels
from dnrcli.models.neural.kernels import Context

# torch has the dot products only as a private operator, which any release may change.
HAS_PRIVATE_DOT_PRODUCTS = torch.__version__.partition("+")[0] in TESTED_TORCH_VERSIONS  # without `+cpu` and the like


def tensor(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Put an array on the device, as float32 or int64. A tensor is returned as it is."""
    if isinstance(array, Tensor):
        return array
    dtype = np.float32 if array.dtype.kind == "f" else np.int64
    converted = np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"])
    return torch.from_numpy(converted).to(device)


class Consecutive(Ragged):
    """Lists whose values are 0, 1, 2 and so on. Item `i` names row `i`, so nothing needs gathering or sorting."""


class Bags:
    """A batch of bags on a device. Bag `i` holds the table rows `index[offsets[i]:offsets[i + 1]]`.

    A table may be in bfloat16, and then its sums are too. Logits and weights are in float32.
    """

    def __init__(self, ragged: Ragged, device: torch.device) -> None:
        self.ragged = ragged
        self.device = device
        self.index = tensor(ragged.values, device)
        self.offsets = tensor(ragged.offsets, device)

    @cached_property
    def bag(self) -> Tensor:
        """[items]: the bag that each item belongs to."""
        return tensor(self.ragged.rows(), self.device)

    def each(self, table: Tensor) -> Tensor:
        """[items, ...]: each item's row."""
        return table if isinstance(self.ragged, Consecutive) else table.index_select(0, self.index)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """[bags, width]; zero for an empty bag. `weights` is [items]."""
        return _Sum.apply(table.contiguous(), weights, self)

    def mean(self, table: Tensor) -> Tensor:
        lengths = self.offsets.diff().clamp(min=1)
        return self.sum(table) / lengths[:, None]

    def max(self, table: Tensor) -> Tensor:
        # CUDA cannot differentiate this in bfloat16. `kernels.run_on` is true only for a tensor on the CPU.
        supported = table if kernels.run_on(table) else table.float()
        return F.embedding_bag(self.index, supported, self.offsets[:-1], mode="max").to(table.dtype)

    def dot(self, queries: Tensor, table: Tensor) -> Tensor:
        """[items]: each item's row times its bag's query. `queries` is [bags, width]."""
        return _Dot.apply(queries.to(table.dtype).contiguous(), table.contiguous(), self)

    def attend(self, queries: Tensor, table: Tensor) -> Tensor:
        """[bags, width]: `sum(table, softmax(dot(queries, table)))`. It makes the table's gradient once, not twice."""
        return _Attend.apply(queries.to(table.dtype).contiguous(), table.contiguous(), self)

    def softmax(self, logits: Tensor) -> Tensor:
        """Over each bag's items. `logits` is [items], or [items, columns] for one softmax in each column."""
        logits = logits.float()
        # Each bag's largest logit is subtracted, so that `exp` cannot overflow. `unsafe` skips checking the offsets.
        largest = torch.segment_reduce(logits.detach(), "max", offsets=self.offsets, unsafe=True)
        weights = (logits - self.spread(largest)).exp()
        return weights / self.totals(weights)

    def spread(self, values: Tensor) -> Tensor:
        """From [bags, ...] to [items, ...]: each item gets its bag's row."""
        if values.dim() == 1:
            return values.index_select(0, self.bag)
        return _Spread.apply(values, self)

    def totals(self, values: Tensor) -> Tensor:
        """From [items, ...] to [items, ...]: each item gets the sum over its bag."""
        if values.dim() == 1:
            bag_sums = values.new_zeros(len(self.ragged)).index_add(0, self.bag, values)
            return self.spread(bag_sums)
        return self.spread(self.over_items.sum(values))

    def pick(self, matrix: Tensor, columns: Tensor) -> Tensor:
        """[items]: `matrix[bag, columns[row]]`, for each item's bag and row.

        For example, `matrix` is [readers, topics], and `columns` has each article's topic.
        """
        flat_places = self.bag * matrix.shape[1] + columns[self.index]
        return matrix.flatten().index_select(0, flat_places)

    @cached_property
    def over_items(self) -> "Bags":
        """The same bags, for a table that has one row for each item."""
        item_numbers = np.arange(len(self.index))
        return Bags(Consecutive(item_numbers, self.ragged.offsets), self.device)

    # The next three methods have no gradient of their own. The autograd functions below are made of them.

    def weighted_sums(self, table: Tensor, weights: Tensor | None) -> Tensor:
        return _weighted_sums(table, self.index, self.offsets, weights)

    def dot_products(self, queries: Tensor, table: Tensor) -> Tensor:
        """[items], in float32."""
        can_use_operator = len(self.index) > 0 and HAS_PRIVATE_DOT_PRODUCTS and kernels.run_on(table)
        if not can_use_operator:
            return (queries[self.bag].float() * table[self.index].float()).sum(1)
        # This operator is meant for a weighted sum's gradient with respect to its weights. It multiplies each item's
        # row with its bag's `grad`. So with the queries as `grad`, it gives the dot products.
        products = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            grad=queries,
            weight=table,
            indices=self.index,
            offsets=self.offsets[:-1],
            offset2bag=self.bag,
            mode=0,  # sum
            padding_idx=-1,  # no row is padding
        )
        return products.float()

    def scatter(self, rows: int, values: list[Tensor], weights: list[Tensor] | None) -> Tensor:
        """[rows, width], the transpose of `sum`: each item adds its bag's value, times its weight, to its own row.

        That is done for several terms at once. Each term has [bags, width] in `values`, and [items] in `weights`.
        """
        by_row: Tensor | slice  # the order that puts the items of each row together
        # In that order, the items of row `r` are at `row_offsets[r]:row_offsets[r + 1]`.
        if isinstance(self.ragged, Consecutive):
            by_row = slice(None)
            # Each row has one item, except that spare rows at the table's end have none.
            row_offsets = torch.arange(rows + 1, device=self.device).clamp_(max=len(self.index))
        else:
            by_row = self.index.int().argsort(stable=True)
            items_per_row = torch.bincount(self.index, minlength=rows)
            row_offsets = F.pad(items_per_row.cumsum(0), (1, 0))  # puts a 0 first
        # The result is itself a weighted sum over lists, with one list for each of the `rows`. A list has an entry for
        # each of that row's items and each term. The entry points into `table`, where the terms' values are stacked.
        terms = len(values)
        table = values[0].contiguous() if terms == 1 else torch.cat(values)
        bags = self.bag[by_row]
        bag_count = len(self.ragged)
        index_by_term = [bags + term * bag_count for term in range(terms)]
        index = torch.stack(index_by_term, dim=1).flatten()  # [items * terms]
        scales = None
        if weights is not None:
            item_weights = torch.stack(weights, dim=1)  # [items, terms]
            scales = item_weights[by_row].flatten()
        return _weighted_sums(table, index, row_offsets * terms, scales)


def _weighted_sums(table: Tensor, index: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
    """[bags, width]. With detached inputs, torch takes a quicker way that keeps nothing for a backward pass."""
    scales = None if weights is None else weights.detach().to(table.dtype)
    return F.embedding_bag(
        index, table.detach(), offsets, mode="sum", per_sample_weights=scales, include_last_offset=True
    )


# The autograd functions. Each `backward` returns a gradient for each argument of `forward`, and None for `bags`.


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, table: Tensor, weights: Tensor | None, bags: Bags) -> Tensor:
        _, weights_need_grad, _ = ctx.needs_input_grad
        ctx.bags = bags
        ctx.rows = len(table)
        ctx.save_for_backward(table if weights_need_grad else None, weights)  # only their gradient needs the table
        return bags.weighted_sums(table, weights)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        table, weights = ctx.saved_tensors
        table_grad = ctx.bags.scatter(rows=ctx.rows, values=[grad], weights=None if weights is None else [weights])
        weights_grad = None if table is None else ctx.bags.dot_products(grad.contiguous(), table)
        return table_grad, weights_grad, None


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, queries: Tensor, table: Tensor, bags: Bags) -> Tensor:
        ctx.bags = bags
        ctx.save_for_backward(queries, table)
        return bags.dot_products(queries, table)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table = ctx.saved_tensors
        queries_grad = ctx.bags.weighted_sums(table, grad.contiguous())
        table_grad = ctx.bags.scatter(rows=len(table), values=[queries], weights=[grad])
        return queries_grad, table_grad, None


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, queries: Tensor, table: Tensor, bags: Bags) -> Tensor:
        weights = bags.softmax(bags.dot_products(queries, table))
        ctx.bags = bags
        ctx.save_for_backward(queries, table, weights)
        return bags.weighted_sums(table, weights)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, table, weights = ctx.saved_tensors
        bags = ctx.bags
        weights_grad = bags.dot_products(grad.contiguous(), table)
        logits_grad = weights * (weights_grad - bags.totals(weights * weights_grad))  # through the softmax
        queries_grad = bags.weighted_sums(table, logits_grad)
        # The table is used twice, so its gradient has two terms: one from the sum, and one from the logits.
        table_grad = bags.scatter(rows=len(table), values=[grad, queries], weights=[weights, logits_grad])
        return queries_grad, table_grad, None


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, values: Tensor, bags: Bags) -> Tensor:
        ctx.bags = bags
        return values.index_select(0, bags.bag)

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.bags.over_items.sum(grad), None
