"""Divides impressions into training, validation and test by their times."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core import ages, clock
from dnrcli.core.dataset import LATER, SPLITS
from dnrcli.errors import InputError

SPLIT = pl.Enum([*SPLITS, LATER])  # LATER marks an impression after the test days
_SPLITS_IN_TIME_ORDER = ("train", "valid", "test", LATER)
# A day at the end of the log is a *stray* day if it has less than this share of a typical day's impressions.
# Such a day would make a poor test set.
_SMALLEST_TEST_DAY = 1 / 8
_DAYS_IN_MESSAGE = 14


@dataclass(frozen=True)
class SplitRule:
    """The test split is the log's last `test_days` days, or begins at `test_from`. Validation is the days before it."""

    test_days: int
    valid_days: int
    test_from: int | None = None  # Unix seconds
    test_until: int | None = None  # Unix seconds; the test ends just before this time
    day_start: int = 0  # the seconds after midnight, UTC, at which a day begins

    def bounds(self, times: np.ndarray) -> list[int]:
        """For impressions at these times: where validation starts, where the test starts, and where it ends."""
        if self.test_until is not None:
            times = times[times < self.test_until]
        days = _without_stray_days(self._count_by_day(times))  # the first second of each day that has impressions
        end_of_log = days[-1] + ages.DAY if days else clock.FOREVER
        if self.test_from is not None:
            if self.test_until is not None:
                test_end = self.test_until
            elif end_of_log > self.test_from:
                test_end = end_of_log
            else:  # `test_from` lies among the stray days at the end, so they are tested after all
                test_end = clock.FOREVER
            valid_start = self.test_from - self.valid_days * ages.DAY
            return [valid_start, self.test_from, test_end]

        test_end = min(end_of_log, self.test_until or clock.FOREVER)
        day_starts = [*days, test_end]  # a test of 0 days starts at `test_end`
        first_test_day = max(0, len(days) - self.test_days)
        first_valid_day = max(0, first_test_day - self.valid_days)
        return [day_starts[first_valid_day], day_starts[first_test_day], test_end]

    def split(self, times: np.ndarray, labelled: np.ndarray, source_times: np.ndarray) -> pl.Series:
        """The split of each impression.

        `labelled` says whether each impression's clicks are known.

        A dataset may be limited to a domain, such as sports. `source_times` are the times of all labelled impressions,
        inside and outside that domain. They decide the bounds, so that all domains are tested on the same days.
        """
        bounds = self.bounds(source_times)
        bounds_passed = np.searchsorted(bounds, times, "right")  # from 0 for "train" to 3 for LATER
        split = pl.Series("split", _SPLITS_IN_TIME_ORDER, SPLIT).gather(bounds_passed)
        split = split.scatter(np.flatnonzero(~labelled), "unlabelled")
        if len(source_times):  # a dataset without any labels needs none of the labelled splits
            _, test_start, _ = bounds
            for name in self._needed_splits(source_times, test_start):
                if not (split == name).any():
                    raise self._empty_split_error(name, times[labelled], source_times)
        return split

    def _needed_splits(self, source_times: np.ndarray, test_start: int) -> list[str]:
        """The splits that must not be empty."""
        # If the whole log lies in the test days, as MIND's dev file does, it is for a model that was trained elsewhere.
        is_only_for_testing = self.test_from is None and (source_times >= test_start).all()
        is_needed = {
            "test": self.test_days > 0 or self.test_from is not None,
            "valid": self.valid_days > 0 and not is_only_for_testing,
            "train": not is_only_for_testing,
        }
        return [name for name in is_needed if is_needed[name]]

    def _empty_split_error(self, name: str, times: np.ndarray, source_times: np.ndarray) -> InputError:
        """The message lists the last days of the whole source, each with its count of impressions in the domain."""
        counts = self._count_by_day(times)
        last_days = sorted(self._count_by_day(source_times))[-_DAYS_IN_MESSAGE:]
        by_day = ", ".join(f"{_date(day)}: {counts[day]:,}" for day in last_days)
        return InputError(
            f"The split {name} would be empty. Change --test-days, --valid-days, --test-from or --domain.\n"
            f"Impressions by day: {by_day}."
        )

    def _count_by_day(self, times: np.ndarray) -> Counter[int]:
        """How many of these times fall on each day. A day is named by its first second."""
        day_numbers, counts = np.unique((times - self.day_start) // ages.DAY, return_counts=True)
        days = day_numbers * ages.DAY + self.day_start
        count_by_day = dict(zip(days.tolist(), counts.tolist(), strict=True))
        return Counter(count_by_day)


def _without_stray_days(counts: Counter[int]) -> list[int]:
    """The days in order. Stray days are left out: these are days at the end that have very few impressions."""
    days = sorted(counts)
    if not days:
        return days
    # The typical size is a weighted median: half of all impressions are on days of at most that size.
    # The plain median of the sizes would be too low in a log with many tiny days.
    sizes = np.sort(list(counts.values()))
    middle_impression = sizes.sum() / 2
    typical_place = sizes.cumsum().searchsorted(middle_impression)
    typical_size = sizes[typical_place]
    while counts[days[-1]] < _SMALLEST_TEST_DAY * typical_size:
        days.pop()
    return days


def _date(time: int) -> str:
    date, _, _ = clock.written(time).partition(" ")
    return date
