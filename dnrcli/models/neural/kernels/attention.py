"""Multi-head self-attention within short, packed sequences.

Rows hold their heads interleaved, as [head width, heads], so that one vector operation serves every head.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dnrcli.core.compiled import compiled, match_threads, on_all_cores
from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import Bags, Consecutive
from dnrcli.models.neural.kernels.lanes import as_array, exp, load, maximum, repeated, store

Lanes = tuple[int, ...]


class PackedAttention(torch.autograd.Function):
    """[rows, 3 * width] queries, keys and values, and sequences of those rows, give [items, width]."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, sequences: Ragged, heads: int) -> Tensor:
        width = keys.shape[1] // 3
        ctx.save_for_backward(keys)
        ctx.sequences = sequences
        ctx.shape = (sequences.values.astype(np.int64), sequences.offsets.astype(np.int64), width, (0,) * heads)
        mixed = keys.new_empty(len(sequences.values), width)
        match_threads()
        _forward(as_array(keys), as_array(mixed), *ctx.shape)
        return mixed

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (keys,) = ctx.saved_tensors
        by_item = keys.new_empty(len(grad), keys.shape[1])
        _backward(as_array(keys), as_array(grad.contiguous()), as_array(by_item), *ctx.shape)
        if isinstance(ctx.sequences, Consecutive):
            return by_item, None, None
        rows = Bags(Ragged(ctx.sequences.values, np.arange(len(grad) + 1)), keys.device)
        return rows.scatter(len(keys), [by_item], None), None, None


@compiled
def _gathered(table: np.ndarray, rows: np.ndarray, stride: int, part: int, width: int, lanes: Lanes) -> np.ndarray:
    """One part of these rows, side by side in float32."""
    out = np.empty(len(rows) * width, np.float32)
    for item in range(len(rows)):
        for column in range(0, width, len(lanes)):
            store(out, item * width + column, load(table, rows[item] * stride + part * width + column, lanes))
    return out


@compiled
def _products(first: np.ndarray, second: np.ndarray, length: int, width: int, lanes: Lanes) -> np.ndarray:
    """[length, length, heads]: each head's product of every row of `first` with every row of `second`."""
    heads = len(lanes)
    out = np.empty(length * length * heads, np.float32)
    for row in range(length):
        for other in range(0, length, 2):  # two sums at a time, since each addition waits for the last
            following = min(other + 1, length - 1)
            total = next_total = repeated(0, lanes)
            for column in range(0, width, heads):
                own = load(first, row * width + column, lanes)
                total = total + own * load(second, other * width + column, lanes)
                next_total = next_total + own * load(second, following * width + column, lanes)
            store(out, (row * length + other) * heads, total)
            store(out, (row * length + following) * heads, next_total)
    return out


@compiled
def _weights(queries: np.ndarray, keys: np.ndarray, length: int, width: int, lanes: Lanes) -> np.ndarray:
    heads = len(lanes)
    weights = _products(queries, keys, length, width, lanes)
    scale = repeated((heads / width) ** 0.5, lanes)
    for row in range(length):
        places = range(row * length * heads, (row + 1) * length * heads, heads)
        peak = repeated(-np.inf, lanes)
        total = repeated(0, lanes)
        for place in places:
            peak = maximum(load(weights, place, lanes), peak)
        for place in places:
            weight = exp((load(weights, place, lanes) - peak) * scale)
            total = total + weight
            store(weights, place, weight)
        share = repeated(1, lanes) / total
        for place in places:
            store(weights, place, load(weights, place, lanes) * share)
    return weights


@compiled
def _mix(
    weights: np.ndarray,
    steps: tuple[int, int],
    values: np.ndarray,
    out: np.ndarray,
    stride: int,
    width: int,
    lanes: Lanes,
) -> None:
    """Weighted sums of `values`, written `stride` apart. `steps` lead to the next sum's weight and the next value's."""
    heads = len(lanes)
    length = len(values) // width
    for row in range(length):
        for column in range(0, width, 2 * heads):
            following = min(column + heads, width - heads)
            total = next_total = repeated(0, lanes)
            for other in range(length):
                weight = load(weights, (row * steps[0] + other * steps[1]) * heads, lanes)
                total = total + weight * load(values, other * width + column, lanes)
                next_total = next_total + weight * load(values, other * width + following, lanes)
            store(out, row * stride + column, total)
            store(out, row * stride + following, next_total)


@on_all_cores
def _forward(
    table: np.ndarray, mixed: np.ndarray, index: np.ndarray, offsets: np.ndarray, width: int, lanes: Lanes
) -> None:
    for sequence in prange(len(offsets) - 1):
        _attend(
            table, index[offsets[sequence] : offsets[sequence + 1]], mixed[offsets[sequence] * width :], width, lanes
        )


@compiled
def _parts(table: np.ndarray, rows: np.ndarray, width: int, lanes: Lanes) -> list[np.ndarray]:
    return [_gathered(table, rows, 3 * width, part, width, lanes) for part in range(3)]


@compiled
def _attend(table: np.ndarray, rows: np.ndarray, out: np.ndarray, width: int, lanes: Lanes) -> None:
    queries, keys, values = _parts(table, rows, width, lanes)
    _mix(_weights(queries, keys, len(rows), width, lanes), (len(rows), 1), values, out, width, width, lanes)


@on_all_cores
def _backward(
    table: np.ndarray,
    grad: np.ndarray,
    out: np.ndarray,
    index: np.ndarray,
    offsets: np.ndarray,
    width: int,
    lanes: Lanes,
) -> None:
    for sequence in prange(len(offsets) - 1):
        start = offsets[sequence]
        stop = offsets[sequence + 1]
        _differentiate(table, index[start:stop], grad[start * width :], out[3 * start * width :], width, lanes)


@compiled
def _differentiate(
    table: np.ndarray, rows: np.ndarray, grad: np.ndarray, out: np.ndarray, width: int, lanes: Lanes
) -> None:
    heads = len(lanes)
    length = len(rows)
    queries, keys, values = _parts(table, rows, width, lanes)
    by_mixed = np.empty(length * width, np.float32)
    for place in range(0, length * width, heads):
        store(by_mixed, place, load(grad, place, lanes))
    weights = _weights(queries, keys, length, width, lanes)
    scale = repeated((heads / width) ** 0.5, lanes)
    by_logits = _products(by_mixed, values, length, width, lanes)  # by the weights, until the loop has run
    for row in range(length):
        places = range(row * length * heads, (row + 1) * length * heads, heads)
        mean = repeated(0, lanes)
        for place in places:
            mean = mean + load(weights, place, lanes) * load(by_logits, place, lanes)
        for place in places:
            store(by_logits, place, (load(by_logits, place, lanes) - mean) * load(weights, place, lanes) * scale)
    _mix(by_logits, (length, 1), keys, out, 3 * width, width, lanes)
    _mix(by_logits, (1, length), queries, out[width:], 3 * width, width, lanes)
    _mix(weights, (1, length), by_mixed, out[2 * width :], 3 * width, width, lanes)
