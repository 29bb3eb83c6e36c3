"""Fast versions of the layers that torch runs slowly on a CPU. Each also has a plain version, in torch's own functions.

The fast versions are tested and timed on x86-64 only. Every other processor, and every GPU, runs the plain ones.
A layer imports its fast version (its kernel) only when it first runs, because numba is slow to load.
"""

import platform
from typing import Any

from torch import Tensor

ENABLED = platform.machine().lower() in ("x86_64", "amd64")

Context = Any
"""What autograd passes from a function's `forward` to its `backward`. It takes any attribute."""


def run_on(values: Tensor) -> bool:
    """Whether the fast versions are used for this tensor."""
    return ENABLED and values.is_cpu
