"""When each event became known. One stray time does not move the clock."""

import time
from dataclasses import dataclass

import numpy as np

from dnrcli.core.ages import DAY, MINUTE
from dnrcli.core.clock import NEVER
from dnrcli.core.ids import UNKNOWN

LEAP = 2 * DAY
_SKEW = 5 * MINUTE  # by which a client's clock may be ahead of ours


def latest_possible() -> int:
    """An event with a later time is in the future."""
    return int(time.time()) + _SKEW


@dataclass
class Clock:
    """The newest time of any event. It leaps by over two days only when two readers in a row are that far ahead.

    Until then, such an event counts as happening at the clock's time. Say that it is 1 May. Ann's click of 9 May
    leaves it at 1 May, and so does her next one. Bob's click of 9 May then moves it there.

    Each source has one of these. The site's own clock is the newest time that any of them has given.
    """

    now: int = NEVER
    stray_time: int | None = None  # of the last event, if that was too far ahead
    stray_reader: str | int | None = None

    def tick(self, time: int, reader: str | int | None) -> int:
        """Gives when the event became known."""
        is_another_reader = reader is None or reader != self.stray_reader
        if self.stray_time is not None and is_another_reader and self.is_too_far(time):  # which confirms the leap
            self.now = max(self.now, min(time, self.stray_time))
        if self.is_too_far(time):
            self.stray_time = time
            self.stray_reader = reader
        else:
            self.stray_time = None
            self.stray_reader = None
            self.now = max(self.now, time)
        return self.now

    def is_too_far(self, time: int) -> bool:
        return self.now != NEVER and time > self.now + LEAP


def known_times(times: np.ndarray, readers: np.ndarray) -> np.ndarray:
    """What a `Clock` gives for ascending times. It differs from them only after a long gap."""
    known = times.copy()
    row = 0
    for before_gap in np.flatnonzero(np.diff(times) > LEAP).tolist():
        if before_gap < row:
            continue
        clock = Clock(int(times[before_gap]))
        for row in range(before_gap + 1, len(times)):
            known[row] = clock.tick(int(times[row]), None if readers[row] == UNKNOWN else int(readers[row]))
            if known[row] == times[row]:
                break
    return known
