"""Counts that fade with time."""

from collections.abc import Sequence

import numpy as np


class Decayed:
    """For each item and half-life, a sum of events that each halve in that time.

    An item's sums are brought up to date only when it is touched, so an event costs the same however
    many items there are.
    """

    def __init__(self, items: int, half_lives: Sequence[float]) -> None:
        """`half_lives` are in hours."""
        self.rates = np.log(2) / (3600 * np.array(half_lives))
        self.sums, self.time = np.zeros((items, len(half_lives))), np.full(items, -(2**40), np.int64)

    def at(self, items: np.ndarray, time: np.ndarray | int) -> np.ndarray:
        """[items, half-lives]"""
        return self.sums[items] * np.exp(np.minimum(self.time[items] - time, 0)[:, None] * self.rates)

    def add(self, items: np.ndarray, times: np.ndarray, amounts: np.ndarray | float = 1.0) -> None:
        """`times` ascend, and are no earlier than those added before."""
        if len(items):
            self.sums[items], self.time[items] = self.at(items, times[-1]), times[-1]
            np.add.at(self.sums, items, (np.exp((times - times[-1]) * self.rates[:, None]) * amounts).T)
