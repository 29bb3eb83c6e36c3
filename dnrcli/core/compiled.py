"""Loops that numba compiles. The machine code is cached on disk, so only the first run waits for it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """numba notices a change only in the function's own file, so compiled functions do not call across files."""
    return _compile(function)


def vectorised(function: Function) -> Function:
    """`compiled`, with leave to reorder sums, which lets the processor add many numbers at once."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder for the cache can be written
        return cast(Function, numba.njit(**options)(function))
