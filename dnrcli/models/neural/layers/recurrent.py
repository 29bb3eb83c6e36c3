"""A GRU over histories, whose input products are made once for each distinct article."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.products import fixed_linear
from dnrcli.core.ragged import offsets_of
from dnrcli.models.neural.layers import Linear
from dnrcli.models.neural.lists import Lists, rows_of
from dnrcli.models.neural.padded import Padded

_SHUT = 1e4  # added to the update gate in a hole, so that the state passes through it unchanged


def last_state(inputs: Tensor, history: Lists, first: Tensor, recurrence: Linear) -> Tensor:
    """As `nn.GRU`'s. `inputs` is [articles, 3 * hidden]: the reset, update and new parts."""
    hidden = first.shape[1]
    weights = (recurrence.weight, recurrence.bias, recurrence.dtype)
    if isinstance(history, Padded):
        holes = (_SHUT * ~history.mask.T).reshape(-1, 1).expand(-1, hidden)
        steps = rows_of(inputs, history.table.T.flatten()) + F.pad(holes, (hidden, hidden))
        return _Gru.apply(steps, first, [len(history)] * history.mask.shape[1], *weights)
    order = np.argsort(-history.lengths, kind="stable")
    history = history.take(order)
    times = history.places()
    steps = rows_of(inputs, history.values[np.argsort(times, kind="stable")])
    return rows_of(
        _Gru.apply(steps, rows_of(first, order), np.bincount(times, minlength=1).tolist(), *weights), np.argsort(order)
    )


class _Gru(torch.autograd.Function):
    """`steps` holds, time after time, the inputs of the first `counts[time]` sequences.

    The backward pass is a linear recurrence, whose factors and whose weight's gradient are each made in one piece.
    """

    @staticmethod
    def forward(
        ctx: Any, steps: Tensor, first: Tensor, counts: list[int], weight: Tensor, bias: Tensor, dtype: torch.dtype
    ) -> Tensor:
        hidden = first.shape[1]
        state = first.clone()
        weight = weight.to(dtype)
        recur = fixed_linear(weight, bias.to(dtype))
        ends = offsets_of(np.array(counts, int)).tolist()
        ctx.spans = [slice(*pair) for pair in pairwise(ends)]
        earlier = first.new_empty(len(steps), hidden)
        gates, new = (
            part.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
            for part in steps.split(2 * hidden, 1)
        )
        recalled = torch.empty_like(earlier)  # the state's part of the new gate
        parts = (gates, *gates.chunk(2, 1), new, earlier, recalled)
        for both, reset, update, own, before, old_new in zip(*(part.split(counts) for part in parts), strict=True):
            now = state[: len(own)]
            old = recur(before.copy_(now).to(dtype)).float()
            both.add_(old[:, : 2 * hidden]).sigmoid_()
            own.addcmul_(reset, old_new.copy_(old[:, 2 * hidden :])).mul_(2).sigmoid_().mul_(2).sub_(1)  # tanh
            torch.lerp(own, now, update, out=now)
        ctx.save_for_backward(gates, new, earlier, recalled, weight)
        return state

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, Tensor, Tensor, None]:
        gates, new, earlier, recalled, weight = ctx.saved_tensors
        (reset, update) = gates.chunk(2, 1)
        slope = torch.ops.aten.sigmoid_backward
        to_new = torch.ops.aten.tanh_backward(1 - update, new)
        to_old = (slope(to_new * recalled, reset), slope(earlier - new, update), to_new * reset)
        by_old = torch.stack(
            [factor.to(weight.dtype) for factor in to_old], 1
        )  # once multiplied by the state's gradient
        by_state = grad.clone()
        recur = fixed_linear(weight.T)
        for span in reversed(ctx.spans):
            now = by_state[: span.stop - span.start]
            to_new[span].mul_(now)
            by_earlier = recur(by_old[span].mul_(now.to(weight.dtype)[:, None]).flatten(1))
            torch.addcmul(by_earlier.float(), now, update[span], out=now)
        by_weight = by_old.flatten(1).T @ earlier.to(weight.dtype)
        by_bias = by_old.sum(0).flatten()
        by_old[:, 2] = to_new  # which makes it the inputs' gradient
        return by_old.flatten(1), by_state, None, by_weight, by_bias, None
