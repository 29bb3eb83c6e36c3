"""Loops that numba compiles. The machine code is cached on disk, so only the first run waits for it."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

_REORDER_SUMS = {"reassoc", "contract"}  # the fast-math flags for regrouping sums, and for fused multiply-add
# Besides `prange` loops, numba would run these constructs in parallel. This switches them off.
_ONLY_PRANGE_LOOPS = dict.fromkeys(
    ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion"), False
)


def compiled(function: Function) -> Function:
    """Compile a function. It must not call a compiled function of another file.

    numba's cache notices a change only in the function's own file.
    """
    return _compile(function)


def vectorised(function: Function) -> Function:
    """Like `compiled`, but sums may be reordered. The processor can then add many numbers at once."""
    return _compile(function, fastmath=_REORDER_SUMS)


def on_all_cores(function: Function) -> Function:
    """Like `vectorised`, but the function's `numba.prange` loops run on several threads."""
    parallel_options = dict(_ONLY_PRANGE_LOOPS)  # a copy, because numba empties the dict that it is given
    return _compile(function, fastmath=_REORDER_SUMS, parallel=parallel_options)


def match_threads() -> None:
    """Give numba as many threads as torch uses, or else as OMP_NUM_THREADS says.

    Call this before an `on_all_cores` function.
    """
    torch = sys.modules.get("torch")  # None unless it is imported already; importing it here would take seconds
    numba_limit = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    from_environment = os.environ.get("OMP_NUM_THREADS", "")
    if torch:
        count = torch.get_num_threads()
    elif from_environment.isdigit():
        count = int(from_environment)
    else:
        count = numba_limit
    numba.set_num_threads(max(1, min(count, numba_limit)))
    # The two libraries share OpenMP, so starting numba's threads can change torch's count.
    if torch and torch.get_num_threads() != count:
        torch.set_num_threads(count)


def _compile(
    function: Function, fastmath: set[str] | bool = False, parallel: dict[str, bool] | bool = False
) -> Function:
    # With error_model="numpy", a division by zero raises no exception, so divisions need no check.
    njit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath, parallel=parallel)
    try:
        return cast(Function, njit(cache=True)(function))
    except RuntimeError:  # numba found no writable folder for its cache
        return cast(Function, njit(cache=False)(function))
