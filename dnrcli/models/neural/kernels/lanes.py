"""Short vectors of float32 for numba, which the processor adds and multiplies as one.

By itself numba vectorises only long loops. A vector is as long as the tuple `lanes`, which is known when compiling.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Callable[[Any], Any] = extending.intrinsic  # callers leave out its first argument

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_SHORT = ir.IntType(16)
_FUSED = ("contract",)
_LARGEST_EXPONENT = 80.0
_TAYLOR = [1 / math.factorial(power) for power in range(7, -1, -1)]


def as_array(values: torch.Tensor) -> np.ndarray:
    """A contiguous tensor's memory, flat. numpy has no bfloat16, so that is int16."""
    flat = values.detach().view(-1)
    return (flat.view(torch.int16) if flat.dtype == torch.bfloat16 else flat).numpy()


class Vector(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector({count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.count))


def _constant(element: ir.Type, count: int, value: float) -> ir.Constant:
    return ir.Constant(ir.VectorType(element, count), [ir.Constant(element, value)] * count)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(_FLOAT if kind.dtype == types.float32 else _SHORT, count).as_pointer())


@intrinsic
def load(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """From a flat array of float32 or bfloat16. Bounds are not checked."""
    count = len(lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, array, arguments[0], arguments[1], count), align=2)
        if array.dtype == types.float32:
            return values
        bits = builder.shl(builder.zext(values, ir.VectorType(_INT, count)), _constant(_INT, count, 16))
        return builder.bitcast(bits, ir.VectorType(_FLOAT, count))

    return Vector(count)(array, types.intp, lanes), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, vector: Vector) -> Any:
    count = vector.count

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = arguments[2]
        if array.dtype != types.float32:
            rounded = builder.add(builder.bitcast(values, ir.VectorType(_INT, count)), _constant(_INT, count, 0x7FFF))
            values = builder.trunc(builder.lshr(rounded, _constant(_INT, count, 16)), ir.VectorType(_SHORT, count))
        builder.store(values, _address(context, builder, array, arguments[0], arguments[1], count), align=2)

    return types.void(array, types.intp, vector), emit


@intrinsic
def repeated(typing: Any, value: Any, lanes: Any) -> Any:
    count = len(lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_constant(_FLOAT, count, 0), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, _constant(_INT, count, 0))

    return Vector(count)(types.float32, lanes), emit


@intrinsic
def maximum(typing: Any, first: Vector, second: Vector) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, second), emit


@intrinsic
def exp(typing: Any, vector: Vector) -> Any:
    """A power of two, times Taylor's series of the remainder."""
    count = vector.count

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def number(value: float) -> ir.Constant:
            return _constant(_FLOAT, count, value)

        x = arguments[0]
        kind = ir.VectorType(_FLOAT, count)
        for beyond, limit in (("<", number(-_LARGEST_EXPONENT)), (">", number(_LARGEST_EXPONENT))):
            x = builder.select(builder.fcmp_ordered(beyond, x, limit), limit, x)
        nearest = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind]), f"llvm.rint.v{count}f32"
        )
        power = builder.call(nearest, [builder.fmul(x, number(1 / math.log(2)))])
        rest = builder.fsub(x, builder.fmul(power, number(math.log(2)), flags=_FUSED), flags=_FUSED)
        series = number(0)
        for coefficient in _TAYLOR:
            series = builder.fadd(builder.fmul(series, rest, flags=_FUSED), number(coefficient), flags=_FUSED)
        exponent = builder.add(builder.fptosi(power, ir.VectorType(_INT, count)), _constant(_INT, count, 127))
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, _constant(_INT, count, 23)), kind))

    return vector(vector), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, first: Vector, second: Vector) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FUSED)

        return first(first, second), emit

    overload(operation)(
        lambda first, second: (lambda first, second: apply(first, second)) if isinstance(first, Vector) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
