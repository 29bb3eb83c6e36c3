"""The logits of additive attention, `tanh(hidden) @ query`, in one pass each way."""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dnrcli.core.compiled import compiled, match_threads, on_all_cores
from dnrcli.models.neural.kernels.lanes import as_array, exp, load, repeated, store

_WIDEST = 8
_BLOCK = 256  # rows that share one partial sum of the query's gradient


class TanhLogits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, query: Tensor) -> Tensor:
        ctx.save_for_backward(hidden, query)
        ctx.lanes = (0,) * math.gcd(len(query), _WIDEST)
        parts = query.new_empty(len(hidden), len(ctx.lanes))
        match_threads()
        _forward(as_array(hidden), as_array(query), as_array(parts), ctx.lanes)
        return parts.sum(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        hidden, query = ctx.saved_tensors
        by_hidden = torch.empty_like(hidden)
        by_query = query.new_zeros(math.ceil(len(hidden) / _BLOCK), len(query))
        given = as_array(hidden), as_array(query), as_array(grad.contiguous())
        _backward(*given, as_array(by_hidden), as_array(by_query), ctx.lanes)
        return by_hidden, by_query.sum(0)


@compiled
def _tanh(x: Any, lanes: tuple[int, ...]) -> Any:
    one = repeated(1, lanes)
    return one - (one + one) / (exp(x + x) + one)


@on_all_cores
def _forward(hidden: np.ndarray, query: np.ndarray, parts: np.ndarray, lanes: tuple[int, ...]) -> None:
    for row in prange(len(hidden) // len(query)):
        start = np.int64(row) * len(query)
        total = repeated(0, lanes)
        for column in range(0, len(query), len(lanes)):
            total = total + _tanh(load(hidden, start + column, lanes), lanes) * load(query, column, lanes)
        store(parts, np.int64(row) * len(lanes), total)


@on_all_cores
def _backward(
    hidden: np.ndarray,
    query: np.ndarray,
    grad: np.ndarray,
    by_hidden: np.ndarray,
    by_query: np.ndarray,
    lanes: tuple[int, ...],
) -> None:
    width = len(query)
    for turn in prange(len(by_query) // width):
        block: Any = np.int64(turn)
        for row in range(block * _BLOCK, min(len(grad), (block + 1) * _BLOCK)):
            scale = repeated(grad[row], lanes)
            one = repeated(1, lanes)
            for column in range(0, width, len(lanes)):
                value = _tanh(load(hidden, row * width + column, lanes), lanes)
                own = block * width + column
                store(by_hidden, row * width + column, scale * load(query, column, lanes) * (one - value * value))
                store(by_query, own, load(by_query, own, lanes) + scale * value)
