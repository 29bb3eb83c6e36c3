"""Decides when each event became known to the site. That is the clock's time just after the event was taken in.

The clock follows the events' own times, and never goes back. One event far in the future does not move it.
"""

import time
from dataclasses import dataclass

import numpy as np

from dnrcli.core.ages import DAY, MINUTE
from dnrcli.core.clock import NEVER
from dnrcli.core.ids import UNKNOWN

LONGEST_STEP = 2 * DAY  # An event that is more than this ahead of the clock is called a stray.
_ALLOWED_SKEW = 5 * MINUTE  # A client's clock may be this much ahead of ours.


def latest_possible() -> int:
    """The latest time that an event may have now. A later one is in the future."""
    return int(time.time()) + _ALLOWED_SKEW


@dataclass
class Clock:
    """The newest time among the events of one source. The site's clock is the newest of all its sources' clocks.

    A stray event counts as happening at the clock's time. The clock jumps ahead only when two strays in a row come
    from different readers. Say that the clock is at 1 May. Ann's click of 9 May leaves it there, and so does her next
    one. Bob's click of 9 May then moves it to 9 May.
    """

    now: int = NEVER  # Unix seconds; NEVER before the first event
    stray_time: int | None = None  # the time of the last event, if that was a stray
    stray_reader: str | int | None = None  # the id or number of that event's reader; None if anonymous

    def tick(self, time: int, reader: str | int | None) -> int:
        """Take in the next event. Returns the time at which it became known."""
        # An anonymous reader always counts as another reader.
        is_another_reader = reader is None or reader != self.stray_reader
        if self.stray_time is not None and is_another_reader and self.is_stray(time):
            # Two readers agree that much time has passed. Jump to the earlier of their times.
            self.now = max(self.now, min(time, self.stray_time))
        if self.is_stray(time):  # asked again, because the clock may just have jumped
            self.stray_time = time
            self.stray_reader = reader
        else:
            self.stray_time = None
            self.stray_reader = None
            self.now = max(self.now, time)
        return self.now

    def is_stray(self, time: int) -> bool:
        return self.now != NEVER and time > self.now + LONGEST_STEP


def known_times(times: np.ndarray, readers: np.ndarray) -> np.ndarray:
    """What `Clock.tick` returns for each of these events. `times` must ascend.

    An event becomes known at its own time, except just after a long gap. So a clock is run only from each such gap
    until it has caught up.
    """
    known = times.copy()
    rows_before_gaps = np.flatnonzero(np.diff(times) > LONGEST_STEP).tolist()
    last_row_done = 0
    for row_before_gap in rows_before_gaps:
        if row_before_gap < last_row_done:  # the clock of an earlier gap has already passed this one
            continue
        clock = Clock(now=int(times[row_before_gap]))
        for row in range(row_before_gap + 1, len(times)):
            reader = None if readers[row] == UNKNOWN else int(readers[row])
            known[row] = clock.tick(int(times[row]), reader)
            last_row_done = row
            if known[row] == times[row]:  # the clock has caught up
                break
    return known
