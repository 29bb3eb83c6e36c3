"""The window: the span of time whose clicks and lists a site remembers. It keeps the site's memory bounded."""

from collections.abc import Sequence

from dnrcli.core import ages, clock

KEEP_DAYS = 60
# The site must be rebuilt whenever its window moves. So a window of 60 days moves 15 days at a time, not every day.
_STEPS_PER_WINDOW = 4


def window_start(days: Sequence[int], keep_days: int) -> int:
    """The time at which the window starts. If it still holds all days, this is NEVER, which is before all real times.

    `days` are the days that had events, ascending, counted from 1970. Days without events do not use up the window.
    With `keep_days` of 60, the window holds from 60 to 74 such days.
    """
    days_per_step = max(keep_days // _STEPS_PER_WINDOW, 1)
    surplus_days = len(days) - keep_days
    steps_taken = surplus_days // days_per_step
    if steps_taken <= 0:
        return clock.NEVER
    first_day = days[steps_taken * days_per_step]
    return first_day * ages.DAY
