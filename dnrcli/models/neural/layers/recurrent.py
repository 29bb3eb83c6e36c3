"""A GRU over histories. Its inputs are multiplied by their weights beforehand, once for each distinct article.

As in `nn.GRU`, with `x` from the input and `r` from the state:

    reset = sigmoid(x_reset + r_reset)
    update = sigmoid(x_update + r_update)
    new = tanh(x_new + reset * r_new)
    state = (1 - update) * new + update * state
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.products import fixed_linear
from dnrcli.core.ragged import offsets_of
from dnrcli.models.neural.kernels import Context
from dnrcli.models.neural.layers import Linear
from dnrcli.models.neural.lists import Lists, rows_of
from dnrcli.models.neural.padded import Padded

_NEW = 2  # the position of `new` among the three parts of a row: reset, update and new
_KEEP_THE_STATE = 1e4  # at a step that is only padding, adding this to x_update makes `update` 1


def last_state(inputs: Tensor, history: Lists, first: Tensor, recurrence: Linear) -> Tensor:
    """[histories, hidden]: the state after each history's last click. `first` has the initial states.

    `inputs` is `x` of each article, [articles, 3 * hidden]. `recurrence` computes `r` from a state.
    """

    def run(steps: Tensor, first_states: Tensor, counts: list[int]) -> Tensor:
        return _Gru.apply(steps, first_states, counts, recurrence.weight, recurrence.bias, recurrence.dtype)

    _, hidden = first.shape
    if isinstance(history, Padded):  # as on a GPU: all histories have one length, so all of them run at every step
        _, longest = history.mask.shape
        is_padding = ~history.mask.T  # [time, histories]
        to_each_step = (_KEEP_THE_STATE * is_padding).reshape(-1, 1)  # [time * histories, 1]
        to_update = to_each_step.expand(-1, hidden)
        to_all_parts = F.pad(to_update, (hidden, hidden))  # nothing is added to x_reset and x_new
        articles_by_time = history.table.T.flatten()
        steps = rows_of(inputs, articles_by_time) + to_all_parts
        return run(steps, first, counts=[len(history)] * longest)
    # These histories have different lengths. With the longest first, those that are still running are the first rows.
    longest_first = np.argsort(-history.lengths, kind="stable")
    history = history.take(longest_first)
    times = history.places()  # each click's position in its history
    articles_by_time = history.values[np.argsort(times, kind="stable")]
    steps = rows_of(inputs, articles_by_time)
    running_histories = np.bincount(times, minlength=1).tolist()  # at each time step
    states = run(steps, rows_of(first, longest_first), counts=running_histories)
    return rows_of(states, np.argsort(longest_first))  # back in the original order


class _Gru(torch.autograd.Function):
    """The GRU's loop over time, with a gradient that is written by hand.

    `steps` holds `x` of all sequences for the first time step, then for the second, and so on.
    At each time step only the first `counts[time]` sequences are still running.
    """

    @staticmethod
    def forward(
        ctx: Context, steps: Tensor, first: Tensor, counts: list[int], weight: Tensor, bias: Tensor, dtype: torch.dtype
    ) -> Tensor:
        _, hidden = first.shape
        weight = weight.to(dtype)
        recur = fixed_linear(weight, bias.to(dtype))
        # These have a row for each row of `steps`. The first two begin as `x`, and are finished in place.
        gates = _float_copy(steps[:, : 2 * hidden])  # reset and update, side by side
        new = _float_copy(steps[:, 2 * hidden :])
        previous = first.new_empty(len(steps), hidden)  # the state before the step
        r_new = torch.empty_like(previous)
        states = first.clone()
        offsets = offsets_of(np.array(counts, int)).tolist()
        ctx.spans = [slice(start, stop) for start, stop in pairwise(offsets)]  # the rows of each time step
        by_time = zip(gates.split(counts), new.split(counts), previous.split(counts), r_new.split(counts), strict=True)
        for gates_now, new_now, previous_now, r_new_now in by_time:
            state = states[: len(new_now)]  # a view of the sequences that are still running
            previous_now.copy_(state)
            r = recur(previous_now.to(dtype)).float()
            r_new_now.copy_(r[:, 2 * hidden :])
            gates_now.add_(r[:, : 2 * hidden]).sigmoid_()
            reset, update = gates_now.chunk(2, dim=1)
            new_now.addcmul_(reset, r_new_now)  # x_new + reset * r_new
            _tanh_in_place(new_now)
            torch.lerp(new_now, state, update, out=state)  # (1 - update) * new + update * state
        ctx.save_for_backward(gates, new, previous, r_new, weight)
        return states

    @staticmethod
    def backward(ctx: Context, grad: Tensor) -> tuple[Tensor, Tensor, None, Tensor, Tensor, None]:
        """A step's gradients are its local derivatives times the gradient of its state.

        The local derivatives of all steps are made at once. Only the state's gradient needs a loop, back through time.
        """
        gates, new, previous, r_new, weight = ctx.saved_tensors
        reset, update = gates.chunk(2, dim=1)
        through_sigmoid = torch.ops.aten.sigmoid_backward  # (g, y) gives g * y * (1 - y) in one pass
        through_tanh = torch.ops.aten.tanh_backward  # (g, y) gives g * (1 - y**2)
        # These start as local derivatives. The loop below multiplies them, in place, by the gradient of the state.
        x_new_grad = through_tanh(1 - update, new)
        r_reset_grad = through_sigmoid(x_new_grad * r_new, reset)
        r_update_grad = through_sigmoid(previous - new, update)
        r_new_grad = x_new_grad * reset
        r_parts = (r_reset_grad, r_update_grad, r_new_grad)
        r_grad = torch.stack([part.to(weight.dtype) for part in r_parts], dim=1)  # [rows of `steps`, 3, hidden]
        states_grad = grad.clone()
        recur_back = fixed_linear(weight.T)
        for span in reversed(ctx.spans):
            state_grad = states_grad[: span.stop - span.start]
            x_new_grad[span].mul_(state_grad)
            r_grad[span].mul_(state_grad.to(weight.dtype)[:, None])
            through_r = recur_back(r_grad[span].flatten(1)).float()
            # The gradient of the state before this step is `through_r + state_grad * update`.
            torch.addcmul(through_r, state_grad, update[span], out=state_grad)
        weight_grad = r_grad.flatten(1).T @ previous.to(weight.dtype)
        bias_grad = r_grad.sum(0).flatten()
        x_grad = r_grad  # the gradients of `x` and `r` differ only in the part `new`, so the memory is reused
        x_grad[:, _NEW] = x_new_grad
        return x_grad.flatten(1), states_grad, None, weight_grad, bias_grad, None


def _float_copy(values: Tensor) -> Tensor:
    return values.to(torch.float32, copy=True, memory_format=torch.contiguous_format)


def _tanh_in_place(x: Tensor) -> None:
    """tanh(x) = 2 * sigmoid(2 * x) - 1, which is quicker on some processors."""
    x.mul_(2).sigmoid_().mul_(2).sub_(1)
