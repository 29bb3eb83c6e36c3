"""Large matrix products on a CPU, through the oneDNN library that comes with torch.

For float32, torch's public functions call MKL, which runs at half of oneDNN's speed on AMD processors.
Only private operators reach oneDNN directly, and any release of torch may change them. So they are used only with the
releases in TESTED_TORCH_VERSIONS. Other releases, and other devices, use `torch.nn.functional.linear`.
"""

import platform
from collections.abc import Callable
from functools import partial
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.machine import has_bfloat16

TESTED_TORCH_VERSIONS = ("2.13.0",)
_FEWEST_ROWS = 16  # with fewer rows, preparing oneDNN's kernel costs more than it saves
_MOST_UNPADDED_ROWS = 128  # a matrix with more rows is padded; see `spare_rows`
# Padding rounds a row count up until only its first 5 binary digits can be 1. That adds at most a sixteenth.
_SIGNIFICANT_BITS = 5
# bfloat16 is included only if the processor computes in it natively.
_ONE_DNN_TYPES = (torch.float32, torch.bfloat16) if has_bfloat16(torch.device("cpu")) else (torch.float32,)


def can_use_one_dnn(torch_version: str) -> bool:
    release = torch_version.partition("+")[0]  # 2.13.0+cpu is a build of the release 2.13.0
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return release in TESTED_TORCH_VERSIONS and is_x86 and torch.backends.mkldnn.is_available()


USES_ONE_DNN = can_use_one_dnn(torch.__version__)


def spare_rows(count: int) -> int:
    """How many rows of padding to add, so that only a few different counts occur. 1,000 rows get 24, to make 1,024.

    oneDNN takes a millisecond to prepare for each new shape, and keeps memory for it.
    """
    if count <= _MOST_UNPADDED_ROWS:
        return 0
    step = 2 ** (count.bit_length() - _SIGNIFICANT_BITS)  # 1,000 has 10 binary digits, so its step is 32
    return _round_up(count, step) - count


def _round_up(count: int, step: int) -> int:
    """The smallest multiple of `step` that is at least `count`."""
    return (count + step - 1) // step * step


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same result as `torch.nn.functional.linear`."""
    width = x.shape[-1]
    has_enough_rows = width > 0 and x.numel() >= _FEWEST_ROWS * width  # all dimensions but the last count as rows
    if not (has_enough_rows and _suits_one_dnn(x)):
        return F.linear(x, weight, bias)
    return _apply_padded(lambda rows: _OneDnnLinear.apply(rows, weight, bias), x)


def fixed_linear(weight: Tensor, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    """A `linear` without gradients, for weights that serve many calls. They are put into oneDNN's layout once."""
    if not _suits_one_dnn(weight):
        return partial(F.linear, weight=weight, bias=bias)
    reordered = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous())
    product = partial(_one_dnn_linear, weight=reordered, bias=bias)
    return partial(_apply_padded, product)


def _suits_one_dnn(tensor: Tensor) -> bool:
    return USES_ONE_DNN and tensor.is_cpu and tensor.dtype in _ONE_DNN_TYPES


def _apply_padded(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply `product` to `x` [..., width] as one matrix, padded with `spare_rows` of zeros."""
    rows = x.flatten(0, -2)  # merges all dimensions but the last
    count, width = rows.shape
    spare = spare_rows(count)
    if spare:
        padded = torch.cat([rows, rows.new_zeros(spare, width)])
        result = product(padded)[:count]
    else:
        result = product(rows)
    return result if x.dim() == 2 else result.unflatten(0, x.shape[:-1])


def _one_dnn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`. The operator's last three arguments say that no activation follows."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Context(Protocol):
    """What autograd passes from `forward` to `backward`."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _OneDnnLinear(torch.autograd.Function):
    """oneDNN's operator has no gradient, so this class adds one."""

    @staticmethod
    def forward(ctx: _Context, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _one_dnn_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors  # [rows, inputs] and [outputs, inputs]; `grad` is [rows, outputs]
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        product = _one_dnn_linear if x.dtype == torch.float32 else F.linear  # for bfloat16, torch itself uses oneDNN
        # product(a, b) is a @ b.T.
        x_grad = product(grad, weight.T) if needs_x else None  # grad @ weight
        weight_grad = product(x.T, grad.T).T if needs_weight else None  # (x.T @ grad).T, which is grad.T @ x
        bias_grad = grad.sum(0) if needs_bias else None
        return x_grad, weight_grad, bias_grad
