"""Counts of events, in which each event loses weight as time passes."""

import math
from collections.abc import Sequence, Sized

import numpy as np

from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.models.state import State

_LARGEST_EXPONENT = 300.0  # of an event's weight; float64 overflows at exp(709)
_NO_AMOUNTS = np.zeros(0)  # means that each event counts 1


class DecayedCounts(State):
    """For each item and each half-life, a count of events. An event that is one half-life old counts 0.5.

    This uses forward decay. Old sums are not shrunk as time passes. Instead, later events get larger weights:

        weight of an event = exp(rate * (its time - landmark))
        count now          = sum of the weights * exp(rate * (landmark - now))

    So an event costs one addition, and events may come in any order. The landmark is a reference time. It moves forward
    before the weights would overflow.
    """

    def __init__(self, items: Sized, half_lives: Sequence[float]) -> None:
        """`items` is what is counted, such as the catalogue of articles. Only its length is used, and that may grow.

        `half_lives` are in seconds. Each has one column of `sums`, in the same order.
        """
        super().__init__()
        self.rates = np.log(2) / np.array(half_lives, np.float64)
        # `table` makes an array that is saved with this state. It has a row for each entry of its second argument.
        self.sums = self.table("sums", items, np.float64, len(half_lives))  # [items, half-lives]
        self.totals = self.table("totals", self.rates, np.float64)  # [half-lives]: the sum over all items
        self.landmarks = self.table("landmarks", self.rates, np.int64, fill=NEVER)  # [half-lives]

    def add(self, items: np.ndarray, times: np.ndarray, amounts: np.ndarray = _NO_AMOUNTS) -> None:
        """Count one event for each entry of `items`. A negative entry means no item, and is skipped.

        `amounts` says how much each event counts. It may be negative, to correct an earlier one.
        """
        _add(
            sums=self.sums,
            totals=self.totals,
            landmarks=self.landmarks,
            rates=self.rates,
            items=items,
            times=times,
            amounts=amounts,
        )

    def logs(self, items: np.ndarray, times: np.ndarray, smoothing: float, out: np.ndarray) -> None:
        """Fill `out`, which is [half-lives, items], with log(the item's count at its time + smoothing).

        If `out` has fewer rows than there are half-lives, it gets the first ones.
        """
        _logs(
            sums=self.sums,
            landmarks=self.landmarks,
            rates=self.rates,
            items=items,
            times=times,
            smoothing=smoothing,
            out=out,
        )

    def exponent(self, time: np.ndarray | int, column: int = 0) -> np.ndarray:
        """The counts at `time` are `sums[:, column] * exp(exponent)`."""
        return (self.landmarks[column] - time) * self.rates[column]

    def total(self, time: int, column: int = 0) -> float:
        """The count of all items together, at one half-life."""
        # The limit prevents an overflow for a time that is long before the landmark.
        exponent = min(float(self.exponent(time, column)), _LARGEST_EXPONENT)
        return self.totals[column] * math.exp(exponent)

    def shares(self, items: np.ndarray, column: int = 0) -> np.ndarray:
        """Each item's share of all events, at one half-life. It needs no time, because all counts decay alike."""
        total = self.totals[column] or 1.0  # the total is 0 before the first event
        return self.sums[items, column] * (1 / total)

    def weighted_shares(self, items: np.ndarray, weights: np.ndarray, copies: int) -> np.ndarray:
        """Each item's `shares`, summed over the half-lives with these weights.

        The result is float32 [copies, items], with equal rows. The caller can ask for one copy for each request, and
        then add that request's own scores to it.
        """
        return _weighted_shares(self.sums, self.totals, items, weights, copies)


@compiled
def _add(
    sums: np.ndarray,
    totals: np.ndarray,
    landmarks: np.ndarray,
    rates: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    amounts: np.ndarray,
) -> None:
    weights = np.empty(len(rates))  # of the current event, for each half-life
    for event, item in enumerate(items):
        is_new_time = event == 0 or times[event] != times[event - 1]
        if is_new_time:
            for column in range(len(rates)):
                # The first landmark is NEVER, a time far in the past. So the first event always moves it.
                exponent = (times[event] - landmarks[column]) * rates[column]
                if exponent > _LARGEST_EXPONENT:  # move the landmark to this event, and rescale the sums to match
                    if totals[column] > 0:  # before the first event there is nothing to rescale
                        sums[:, column] *= math.exp(-exponent)
                        totals[column] *= math.exp(-exponent)
                    landmarks[column] = times[event]
                    exponent = 0.0
                weights[column] = math.exp(exponent)
        if item >= 0:
            amount = amounts[event] if len(amounts) else 1.0
            for column in range(len(rates)):
                sums[item, column] += amount * weights[column]
                totals[column] += amount * weights[column]


@compiled
def _logs(
    sums: np.ndarray,
    landmarks: np.ndarray,
    rates: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    smoothing: float,
    out: np.ndarray,
) -> None:
    for column in range(len(out)):
        scale = 0.0  # turns a sum into the count at the current time; the first item sets it
        for index, item in enumerate(items):
            is_new_time = index == 0 or times[index] != times[index - 1]
            if is_new_time:
                exponent = (landmarks[column] - times[index]) * rates[column]
                scale = math.exp(min(exponent, _LARGEST_EXPONENT))
            count = max(sums[item, column], 0.0) * scale  # negative amounts can leave a sum just below 0
            out[column, index] = math.log(count + smoothing)


@compiled
def _weighted_shares(
    sums: np.ndarray, totals: np.ndarray, items: np.ndarray, weights: np.ndarray, copies: int
) -> np.ndarray:
    shares = np.empty((copies, len(items)), np.float32)
    first_copy = shares[0]
    scales = weights / np.where(totals > 0, totals, 1.0)
    for index, item in enumerate(items):
        share = 0.0
        for column in range(len(scales)):
            share += sums[item, column] * scales[column]
        first_copy[index] = share
    for copy in range(1, copies):
        for index in range(len(items)):
            shares[copy, index] = first_copy[index]
    return shares
