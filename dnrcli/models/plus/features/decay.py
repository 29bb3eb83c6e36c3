"""Counts that fade with time."""

import math
from collections.abc import Sequence, Sized

import numpy as np

from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.models.state import State

_HEADROOM = 300.0  # the logarithm of the largest weight; float64 ends at 709
_ONES = np.zeros(0)


class Decayed(State):
    """For each item and half-life, a sum of events that each halve in that time.

    This is forward decay: an event's weight grows with its time since a landmark, and a sum is scaled back when it is
    read. So an event costs one addition, in whatever order events come. The landmark moves before weights overflow.
    """

    def __init__(self, items: Sized, half_lives: Sequence[float]) -> None:
        """`half_lives` are in seconds."""
        super().__init__()
        self.rates = np.log(2) / np.array(half_lives, np.float64)
        self.sums = self.table("sums", items, np.float64, len(half_lives))
        self.totals = self.table("totals", self.rates, np.float64)  # over all items
        self.landmarks = self.table("landmarks", self.rates, np.int64, fill=NEVER)

    def add(self, items: np.ndarray, times: np.ndarray, amounts: np.ndarray = _ONES) -> None:
        """Negative items are passed over."""
        _add(self.sums, self.totals, self.landmarks, self.rates, items, times, amounts)

    def logs(self, items: np.ndarray, times: np.ndarray, offset: float, out: np.ndarray) -> None:
        """Write log(count + offset) for the first half-lives, as many as `out` has rows."""
        _logs(self.sums, self.landmarks, self.rates, items, times, offset, out)

    def exponent(self, time: np.ndarray | int, half_life: int = 0) -> np.ndarray:
        """The logarithm of what turns a row of `sums` into the count at `time`."""
        return (self.landmarks[half_life] - time) * self.rates[half_life]

    def shares(self, items: np.ndarray, half_life: int = 0) -> np.ndarray:
        """Each item's part of all events, which does not change while nothing happens."""
        return self.sums[items, half_life] * (1 / (self.totals[half_life] or 1.0))

    def blended_shares(self, items: np.ndarray, weights: np.ndarray, copies: int) -> np.ndarray:
        """float32 [copies, items]: `shares`, summed over the half-lives with these weights."""
        return _blended_shares(self.sums, self.totals, items, weights, copies)


@compiled
def _blended_shares(
    sums: np.ndarray, totals: np.ndarray, items: np.ndarray, weights: np.ndarray, copies: int
) -> np.ndarray:
    shares = np.empty((copies, len(items)), np.float32)
    scales = weights / np.where(totals > 0, totals, 1.0)
    for place, item in enumerate(items):
        share = 0.0
        for column in range(len(scales)):
            share += sums[item, column] * scales[column]
        shares[0, place] = share
    for row in range(1, copies):
        for place in range(len(items)):
            shares[row, place] = shares[0, place]
    return shares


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
    weights = np.empty(len(rates))
    for row in range(len(items)):
        if row == 0 or times[row] != times[row - 1]:
            for column in range(len(rates)):
                exponent = (times[row] - landmarks[column]) * rates[column]
                if exponent > _HEADROOM:
                    if totals[column] > 0:
                        sums[:, column] *= math.exp(-exponent)
                        totals[column] *= math.exp(-exponent)
                    landmarks[column] = times[row]
                    exponent = 0.0
                weights[column] = math.exp(exponent)
        if items[row] >= 0:
            amount = amounts[row] if len(amounts) else 1.0
            for column in range(len(rates)):
                sums[items[row], column] += amount * weights[column]
                totals[column] += amount * weights[column]


@compiled
def _logs(
    sums: np.ndarray,
    landmarks: np.ndarray,
    rates: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    offset: float,
    out: np.ndarray,
) -> None:
    for column in range(len(out)):
        scale = 0.0
        for row in range(len(items)):
            if row == 0 or times[row] != times[row - 1]:
                scale = math.exp(min((landmarks[column] - times[row]) * rates[column], _HEADROOM))
            out[column, row] = math.log(max(sums[items[row], column], 0.0) * scale + offset)
