"""Splits by time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core import ages, clock
from dnrcli.core.dataset import LATER, SPLITS
from dnrcli.errors import InputError

SPLIT = pl.Enum([*SPLITS, LATER])
_STRAY = 1 / 8  # a last day with less than this share of a usual day's impressions is no day to test on


@dataclass(frozen=True)
class SplitRule:
    test_days: int
    valid_days: int
    test_from: int | None = None
    test_until: int | None = None
    day_start: int = 0  # seconds after midnight, UTC, at which a day turns

    def _days(self, times: np.ndarray) -> Counter[int]:
        """How many of these times fall on each day, by the day's first second."""
        days, counts = np.unique((times - self.day_start) // ages.DAY, return_counts=True)
        return Counter(dict(zip((days * ages.DAY + self.day_start).tolist(), counts.tolist(), strict=True)))

    def bounds(self, times: np.ndarray) -> list[int]:
        """Where validation starts, where the test starts, and where it ends."""
        counts = self._days(times if self.test_until is None else times[times < self.test_until])
        days = sorted(counts)
        sizes = np.sort(list(counts.values()))
        usual = sizes[sizes.cumsum().searchsorted(sizes.sum() / 2)] if days else 0  # the day of the median impression
        while days and counts[days[-1]] < _STRAY * usual:
            days.pop()
        until = days[-1] + ages.DAY if days else clock.FOREVER
        if self.test_from is not None:
            if self.test_until is not None or until <= self.test_from:
                until = clock.FOREVER if self.test_until is None else self.test_until
            return [self.test_from - self.valid_days * ages.DAY, self.test_from, until]
        until = min(until, self.test_until or clock.FOREVER)
        starts = [*days, until]
        return [starts[max(0, len(days) - count)] for count in (self.test_days + self.valid_days, self.test_days)] + [
            until
        ]

    def split(self, times: np.ndarray, labelled: np.ndarray, source_times: np.ndarray) -> pl.Series:
        """The split of each impression. `source_times` are those of all labelled ones, before any domain's filter."""
        bounds = self.bounds(source_times)
        codes = np.array([0, 1, 2, len(SPLITS)], np.uint8)[np.searchsorted(bounds, times, "right")]
        codes[~labelled] = SPLITS.index("unlabelled")
        # One day alone, such as MIND's dev file, is a test set for a model trained elsewhere.
        only_test = self.test_from is None and bool((source_times >= bounds[1]).all())
        needed = {
            "test": self.test_days > 0 or self.test_from is not None,
            "valid": self.valid_days > 0 and not only_test,
            "train": not only_test,
        }
        for name, wanted in needed.items():
            if wanted and len(source_times) and not (codes == SPLITS.index(name)).any():
                kept = self._days(times[labelled])
                by_day = ", ".join(
                    f"{clock.written(day)[:10]}: {kept[day]:,}" for day in sorted(self._days(source_times))[-14:]
                )
                raise InputError(
                    f"The split {name} would be empty. Change --test-days, --valid-days, --test-from or --domain.\n"
                    f"Impressions by day: {by_day}."
                )
        return pl.Series("split", SPLIT.categories, SPLIT).gather(codes)
