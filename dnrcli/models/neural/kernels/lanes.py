"""Short vectors of float32 for numba, which the processor adds and multiplies in one instruction (SIMD).

By itself, numba vectorises only long loops. A vector's length must be known when compiling. numba knows a tuple's
length then, but not an integer's value. So functions take a tuple, `lanes`, whose length is the vector's and whose
items are unused.

Each `@intrinsic` runs while numba compiles its caller. It gets the *types* of the arguments. It gives the signature,
and a function `emit` that writes LLVM instructions for the arguments' *values*. Callers leave out the first argument,
`typing`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature
from numba.extending import models, overload, register_model

Lanes = tuple[int, ...]
Emitter = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]
Definition = tuple[Signature, Emitter]

intrinsic: Callable[[Any], Any] = extending.intrinsic  # mypy cannot follow how it changes a function's arguments

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_SHORT = ir.IntType(16)
_FUSED = ("contract",)  # lets LLVM make one instruction of a product and a sum
_ALIGNMENT = 2  # bytes, the size of a bfloat16: a vector may start at any element of an array

_BFLOAT_SHIFT = 16  # a bfloat16 is the upper half of a float32
_HALF_A_BFLOAT_STEP = 0x7FFF  # adding this before the lower half is cut off rounds to the nearest bfloat16
_EXPONENT_BIAS = 127  # of a float32
_MANTISSA_BITS = 23
_LOG_2 = math.log(2)
_LARGEST_EXPONENT = 80.0  # `exp` clips its argument to plus or minus this, because float32 overflows at exp(89)
_TAYLOR_OF_EXP = [1 / math.factorial(power) for power in range(7, -1, -1)]  # the highest power first


def lanes_for(count: int) -> Lanes:
    """The tuple that stands for vectors of `count` numbers."""
    return (0,) * count


def as_array(values: torch.Tensor) -> np.ndarray:
    """A contiguous tensor's own memory, flat. numpy has no bfloat16, so that appears as int16."""
    flat = values.detach().view(-1)
    return (flat.view(torch.int16) if flat.dtype == torch.bfloat16 else flat).numpy()


class Vector(types.Type):
    """numba's type of `count` float32 numbers."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector({count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """It tells numba which LLVM type holds a `Vector`."""

    def __init__(self, manager: object, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.count))


def _constant(element: ir.Type, count: int, value: float) -> ir.Constant:
    """A vector that has `value` in every lane."""
    return ir.Constant(ir.VectorType(element, count), [ir.Constant(element, value)] * count)


def _pointer(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value, start: ir.Value, count: int
) -> ir.Value:
    """A pointer to `array[start : start + count]`, as one vector."""
    struct_class = context.make_array(array_type)
    array_struct = struct_class(context, builder, array)  # gives access to the array's fields
    first = builder.gep(array_struct.data, [start])  # the address of `array[start]`
    element = _FLOAT if array_type.dtype == types.float32 else _SHORT
    return builder.bitcast(first, ir.VectorType(element, count).as_pointer())


@intrinsic
def load(
    typing: TypingContext, array_type: types.Array, start_type: types.Integer, lanes: types.UniTuple
) -> Definition:
    """`load(array, start, lanes)` reads a vector from a flat array of float32 or bfloat16. Bounds are not checked."""
    count = len(lanes)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
        array, start, _lanes = arguments
        values = builder.load(_pointer(context, builder, array_type, array, start, count), align=_ALIGNMENT)
        if array_type.dtype == types.float32:
            return values
        # Each bfloat16 becomes the upper half of a float32, whose lower half is zero.
        widened = builder.zext(values, ir.VectorType(_INT, count))
        bits = builder.shl(widened, _constant(_INT, count, _BFLOAT_SHIFT))
        return builder.bitcast(bits, ir.VectorType(_FLOAT, count))

    return Vector(count)(array_type, types.intp, lanes), emit  # numba writes a signature as ResultType(argument types)


@intrinsic
def store(typing: TypingContext, array_type: types.Array, start_type: types.Integer, vector: Vector) -> Definition:
    """`store(array, start, vector)` is the reverse of `load`."""
    count = vector.count

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> None:
        array, start, values = arguments
        if array_type.dtype != types.float32:  # bfloat16
            bits = builder.bitcast(values, ir.VectorType(_INT, count))
            rounded = builder.add(bits, _constant(_INT, count, _HALF_A_BFLOAT_STEP))
            upper_half = builder.lshr(rounded, _constant(_INT, count, _BFLOAT_SHIFT))
            values = builder.trunc(upper_half, ir.VectorType(_SHORT, count))
        builder.store(values, _pointer(context, builder, array_type, array, start, count), align=_ALIGNMENT)

    return types.void(array_type, types.intp, vector), emit


@intrinsic
def repeated(typing: TypingContext, value_type: types.Number, lanes: types.UniTuple) -> Definition:
    """`repeated(value, lanes)` is a vector that has `value` in every lane."""
    count = len(lanes)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
        value, _lanes = arguments
        in_first_lane = builder.insert_element(_constant(_FLOAT, count, 0), value, _INT(0))
        from_first_lane = _constant(_INT, count, 0)  # for each lane of the result, the lane that it is copied from
        return builder.shuffle_vector(in_first_lane, in_first_lane, from_first_lane)

    return Vector(count)(types.float32, lanes), emit


@intrinsic
def maximum(typing: TypingContext, first: Vector, second: Vector) -> Definition:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
        left, right = arguments
        return builder.select(builder.fcmp_ordered(">", left, right), left, right)

    result_type = first
    return result_type(first, second), emit


@intrinsic
def exp(typing: TypingContext, vector: Vector) -> Definition:
    """exp(x) = 2**power * exp(rest), where x = power * log(2) + rest.

    `power` is a whole number, chosen so that `rest` is near 0. There, a short Taylor series is exact enough.
    """
    count = vector.count
    floats = ir.VectorType(_FLOAT, count)

    def number(value: float) -> ir.Constant:
        return _constant(_FLOAT, count, value)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
        (x,) = arguments
        lowest = number(-_LARGEST_EXPONENT)
        highest = number(_LARGEST_EXPONENT)
        x = builder.select(builder.fcmp_ordered("<", x, lowest), lowest, x)
        x = builder.select(builder.fcmp_ordered(">", x, highest), highest, x)
        # LLVM names its rounding function after the vector's type, as in "llvm.rint.v16f32".
        signature = ir.FunctionType(floats, [floats])
        round_to_integer = cgutils.get_or_insert_function(builder.module, signature, f"llvm.rint.v{count}f32")
        x_over_log_2 = builder.fmul(x, number(1 / _LOG_2))
        power = builder.call(round_to_integer, [x_over_log_2])
        power_times_log_2 = builder.fmul(power, number(_LOG_2), flags=_FUSED)
        rest = builder.fsub(x, power_times_log_2, flags=_FUSED)
        series = number(0)
        for coefficient in _TAYLOR_OF_EXP:  # Horner's scheme
            series = builder.fmul(series, rest, flags=_FUSED)
            series = builder.fadd(series, number(coefficient), flags=_FUSED)
        # 2**power is the float32 whose exponent is `power` and whose mantissa is 0.
        integer_power = builder.fptosi(power, ir.VectorType(_INT, count))
        exponent = builder.add(integer_power, _constant(_INT, count, _EXPONENT_BIAS))
        bits = builder.shl(exponent, _constant(_INT, count, _MANTISSA_BITS))
        two_to_the_power = builder.bitcast(bits, floats)
        return builder.fmul(series, two_to_the_power)

    result_type = vector
    return result_type(vector), emit


def _define_operator(python_operator: Callable[..., object], llvm_instruction: str) -> None:
    """Let compiled code use the operator between two vectors."""

    @intrinsic
    def apply(typing: TypingContext, first: Vector, second: Vector) -> Definition:
        def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
            return getattr(builder, llvm_instruction)(*arguments, flags=_FUSED)

        result_type = first
        return result_type(first, second), emit

    def for_vectors(first: object, second: object) -> object:
        """An overload must give a plain Python function, so this wraps the intrinsic."""
        return apply(first, second)

    @overload(python_operator)
    def choose(first: object, second: object) -> object:
        """numba calls this with the operands' types. If the result is None, it tries its other overloads."""
        return for_vectors if isinstance(first, Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
