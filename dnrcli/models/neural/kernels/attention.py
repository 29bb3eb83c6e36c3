"""Multi-head self-attention within short sequences that are packed end to end.

A row holds its heads interleaved: the first number of every head, then the second of every head, and so on. So one
SIMD vector of `heads` numbers serves all heads at once, and each value below, such as one weight, is such a vector.

All arrays are flat. `load(array, start, lanes)` reads the vector that begins at `array[start]`, `store` writes a
vector, and `repeated` makes a vector from a single number. `lanes` is a tuple of which only the length matters: it
tells numba's compiler the number of heads.
"""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dnrcli.core.compiled import compiled, match_threads, on_all_cores
from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import Bags, Consecutive
from dnrcli.models.neural.kernels import Context
from dnrcli.models.neural.kernels.lanes import Lanes, as_array, exp, lanes_for, load, maximum, repeated, store

_PARTS = 3  # of a row of the table: its query, its key and its value, each `width` numbers


class PackedAttention(torch.autograd.Function):
    """From a table [rows, 3 * width], and sequences of its rows, to [items of all sequences, width].

    An *item* is one place in a sequence, such as a word of a title. `sequences.values` has each item's row number.
    """

    @staticmethod
    def forward(ctx: Context, table: Tensor, sequences: Ragged, heads: int) -> Tensor:
        width = table.shape[1] // _PARTS
        ctx.save_for_backward(table)
        ctx.sequences = sequences
        ctx.index = sequences.values.astype(np.int64)  # each item's row of the table
        ctx.offsets = sequences.offsets.astype(np.int64)
        ctx.lanes = lanes_for(heads)
        outputs = table.new_empty(len(sequences.values), width)
        match_threads()  # numba takes as many threads as torch
        _forward(as_array(table), as_array(outputs), ctx.index, ctx.offsets, width, ctx.lanes)
        return outputs

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, None, None]:
        (table,) = ctx.saved_tensors
        items, width = grad.shape
        item_grad = table.new_empty(items, _PARTS * width)
        _backward(
            table=as_array(table),
            grad=as_array(grad.contiguous()),
            item_grad=as_array(item_grad),
            index=ctx.index,
            offsets=ctx.offsets,
            width=width,
            lanes=ctx.lanes,
        )
        if isinstance(ctx.sequences, Consecutive):  # each item has a row of its own
            return item_grad, None, None
        # Items may share a row. Each row's gradient is the sum over its items.
        # `Bags.scatter` adds each list's vector to the rows in that list. So each item becomes a list of its own.
        lists_of_one = Ragged(ctx.sequences.values, offsets=np.arange(items + 1))
        single_items = Bags(lists_of_one, table.device)
        table_grad = single_items.scatter(rows=len(table), values=[item_grad], weights=None)
        return table_grad, None, None


@on_all_cores
def _forward(
    table: np.ndarray, outputs: np.ndarray, index: np.ndarray, offsets: np.ndarray, width: int, lanes: Lanes
) -> None:
    for sequence in prange(len(offsets) - 1):
        start = offsets[sequence]
        stop = offsets[sequence + 1]
        _attend(table, index[start:stop], outputs[start * width :], width, lanes)


@on_all_cores
def _backward(
    table: np.ndarray,
    grad: np.ndarray,
    item_grad: np.ndarray,
    index: np.ndarray,
    offsets: np.ndarray,
    width: int,
    lanes: Lanes,
) -> None:
    for sequence in prange(len(offsets) - 1):
        start = offsets[sequence]
        stop = offsets[sequence + 1]
        sequence_grad = grad[start * width :]
        sequence_item_grad = item_grad[start * _PARTS * width :]
        _differentiate(table, index[start:stop], sequence_grad, sequence_item_grad, width, lanes)


@compiled
def _attend(table: np.ndarray, rows: np.ndarray, out: np.ndarray, width: int, lanes: Lanes) -> None:
    """Write the attention's output for one sequence, whose items are these rows of the table."""
    queries, keys, values = _queries_keys_and_values(table, rows, width, lanes)
    weights = _attention_weights(queries, keys, len(rows), width, lanes)
    _weighted_sums(weights, values, out, out_stride=width, width=width, lanes=lanes, transposed=False)


@compiled
def _differentiate(
    table: np.ndarray, rows: np.ndarray, grad: np.ndarray, out: np.ndarray, width: int, lanes: Lanes
) -> None:
    """The backward pass of one sequence. `out` gets the gradients of each item's query, key and value."""
    heads = len(lanes)
    length = len(rows)
    queries, keys, values = _queries_keys_and_values(table, rows, width, lanes)
    output_grad = np.empty(length * width, np.float32)
    for start in range(0, length * width, heads):  # a copy in float32
        store(output_grad, start, load(grad, start, lanes))
    weights = _attention_weights(queries, keys, length, width, lanes)  # recomputing is quicker than keeping them
    weight_grad = _dot_products(output_grad, values, length, width, lanes)
    logit_grad = _through_softmax(weight_grad, weights, length, width, lanes)
    stride = _PARTS * width
    query_grad = out  # an item's three gradients lie side by side, so these views differ only in where they start
    key_grad = out[width:]
    value_grad = out[2 * width :]
    _weighted_sums(logit_grad, keys, query_grad, out_stride=stride, width=width, lanes=lanes, transposed=False)
    _weighted_sums(logit_grad, queries, key_grad, out_stride=stride, width=width, lanes=lanes, transposed=True)
    _weighted_sums(weights, output_grad, value_grad, out_stride=stride, width=width, lanes=lanes, transposed=True)


@compiled
def _queries_keys_and_values(table: np.ndarray, rows: np.ndarray, width: int, lanes: Lanes) -> list[np.ndarray]:
    """Each is [rows, width], in float32."""
    parts = []
    for part in range(_PARTS):
        gathered = np.empty(len(rows) * width, np.float32)
        for item in range(len(rows)):
            source = (rows[item] * _PARTS + part) * width  # where this part of the item's row starts in the flat table
            for column in range(0, width, len(lanes)):
                store(gathered, item * width + column, load(table, source + column, lanes))
        parts.append(gathered)
    return parts


@compiled
def _dot_products(first: np.ndarray, second: np.ndarray, length: int, width: int, lanes: Lanes) -> np.ndarray:
    """[length, length, heads]: each head's dot product of every row of `first` with every row of `second`."""
    heads = len(lanes)
    out = np.empty(length * length * heads, np.float32)
    for row in range(length):
        for other in range(0, length, 2):  # two sums at a time, because each addition must wait for the one before
            next_other = min(other + 1, length - 1)  # if `length` is odd, the last row is done twice
            total = repeated(0, lanes)
            next_total = repeated(0, lanes)
            for column in range(0, width, heads):
                factor = load(first, row * width + column, lanes)
                total = total + factor * load(second, other * width + column, lanes)
                next_total = next_total + factor * load(second, next_other * width + column, lanes)
            store(out, (row * length + other) * heads, total)
            store(out, (row * length + next_other) * heads, next_total)
    return out


@compiled
def _attention_weights(queries: np.ndarray, keys: np.ndarray, length: int, width: int, lanes: Lanes) -> np.ndarray:
    """[length, length, heads]: in each row, the softmax of the dot products divided by the root of a head's width."""
    heads = len(lanes)
    weights = _dot_products(queries, keys, length, width, lanes)
    scale = repeated((heads / width) ** 0.5, lanes)  # 1 / sqrt(head width)
    row_size = length * heads
    for row in range(length):
        cells = range(row * row_size, (row + 1) * row_size, heads)  # where each vector of this row starts
        largest = repeated(-np.inf, lanes)
        for cell in cells:
            largest = maximum(load(weights, cell, lanes), largest)
        total = repeated(0, lanes)
        for cell in cells:
            weight = exp((load(weights, cell, lanes) - largest) * scale)
            total = total + weight
            store(weights, cell, weight)
        inverse = repeated(1, lanes) / total
        for cell in cells:
            store(weights, cell, load(weights, cell, lanes) * inverse)
    return weights


@compiled
def _through_softmax(grad: np.ndarray, weights: np.ndarray, length: int, width: int, lanes: Lanes) -> np.ndarray:
    """From the gradient of the attention weights to that of the dot products. It overwrites and returns `grad`."""
    heads = len(lanes)
    scale = repeated((heads / width) ** 0.5, lanes)  # 1 / sqrt(head width)
    row_size = length * heads
    for row in range(length):
        cells = range(row * row_size, (row + 1) * row_size, heads)  # where each vector of this row starts
        mean = repeated(0, lanes)  # the row's mean gradient, weighted by the attention weights
        for cell in cells:
            mean = mean + load(weights, cell, lanes) * load(grad, cell, lanes)
        for cell in cells:
            centred_grad = load(grad, cell, lanes) - mean
            store(grad, cell, centred_grad * load(weights, cell, lanes) * scale)
    return grad


@compiled
def _weighted_sums(
    weights: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    out_stride: int,
    width: int,
    lanes: Lanes,
    transposed: bool,
) -> None:
    """For each head, `weights @ values`, or `weights.T @ values`. The result's rows lie `out_stride` apart in `out`."""
    heads = len(lanes)
    length = len(values) // width
    row_step = 1 if transposed else length
    other_step = length if transposed else 1
    for row in range(length):
        for column in range(0, width, 2 * heads):  # two sums at a time, as in `_dot_products`
            next_column = min(column + heads, width - heads)  # with an odd number of vectors, the last is done twice
            total = repeated(0, lanes)
            next_total = repeated(0, lanes)
            for other in range(length):
                cell = row * row_step + other * other_step  # [row, other], or [other, row] if transposed
                weight = load(weights, cell * heads, lanes)
                total = total + weight * load(values, other * width + column, lanes)
                next_total = next_total + weight * load(values, other * width + next_column, lanes)
            store(out, row * out_stride + column, total)
            store(out, row * out_stride + next_column, next_total)
