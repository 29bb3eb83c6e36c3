"""A site remembers a window of time. What is older leaves it, so that its memory is bounded."""

from collections.abc import Sequence

from dnrcli.core import ages, clock

KEEP_DAYS = 60
_STEPS = 4  # in which the window moves by its own length


def window_start(days: Sequence[int], keep: int) -> int:
    """`days` are those with events, ascending. Only they count, so a pause costs a site nothing."""
    step = max(keep // _STEPS, 1)
    dropped = (len(days) - keep) // step * step
    return days[dropped] * ages.DAY if dropped > 0 else clock.NEVER
