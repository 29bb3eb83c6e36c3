"""What a network does with lists, whether they are packed end to end (on a CPU) or padded (on a GPU)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dnrcli.core.products import spare_rows
from dnrcli.core.ragged import Ragged, ranges, renumber
from dnrcli.models.neural.bags import Bags, Consecutive
from dnrcli.models.neural.padded import Padded, PaddedBags

# Packed lists come with arrays and padded ones with tensors. A type cannot say that the two always agree.
Lists = Any  # Ragged or Padded
Numbers = Any  # np.ndarray or Tensor


def bags_of(lists: Lists, device: torch.device) -> Bags | PaddedBags:
    return PaddedBags(lists) if isinstance(lists, Padded) else Bags(lists, device)


def positions(lists: Lists, rows: Numbers | None = None) -> Lists:
    """For each row, or for the given ones, the places of its values: bags over a [values, width] tensor."""
    if isinstance(lists, Padded):
        places = torch.arange(lists.mask.numel(), device=lists.mask.device).view(lists.mask.shape)
        whole = Padded(places, lists.mask, consecutive=True)
        return whole if rows is None else whole.take(rows)
    if rows is None:
        return Consecutive(np.arange(len(lists.values)), lists.offsets)
    return Ragged.from_lengths(ranges(lists.offsets[rows], lists.lengths[rows]), lists.lengths[rows])


def rows_of(table: Tensor, index: Numbers) -> Tensor:
    """`table[index]` with a fast and reproducible gradient."""
    if isinstance(index, Tensor):
        return F.embedding(index, table)
    return Bags(Ragged(index, np.arange(len(index) + 1)), table.device).sum(table)


def distinct_values(lists: Lists, size: int) -> tuple[Numbers, Lists]:
    """The values, all below `size`, and the lists as places among them. For padded lists, a few more."""
    if not isinstance(lists, Padded):
        distinct, numbers = renumber(lists.values, size)
        return distinct, lists.like(numbers)
    if size < lists.mask.numel():
        return torch.arange(size, device=lists.mask.device), lists
    return lists.values, positions(lists)


def rounded_up(rows: np.ndarray) -> np.ndarray:
    """With the last repeated, so that a product over them needs no padded copy."""
    return np.pad(rows, (0, spare_rows(len(rows))), "edge")


def joined(first: Numbers, second: Numbers) -> Numbers:
    return torch.cat([first, second]) if isinstance(first, Tensor) else np.concatenate([first, second])


def stacked(first: Lists, second: Lists) -> Lists:
    """The rows of `first`, then those of `second`."""
    if not isinstance(first, Padded):
        return Ragged.concatenate([first, second])
    longest = max(first.mask.shape[1], second.mask.shape[1])
    table, mask = (
        torch.cat([F.pad(part, (0, longest - part.shape[1])) for part in pair])
        for pair in ((first.table, second.table), (first.mask, second.mask))
    )
    return Padded(table, mask)


def windows(texts: Lists, shifts: list[int]) -> Lists:
    """For each position, `value * len(shifts) + tap` of the value at each shift that stays inside the text."""
    reach = max(map(abs, shifts))
    taps = len(shifts)
    if isinstance(texts, Padded):
        longest = texts.mask.shape[1]
        spaced = F.pad(texts.table.masked_fill(~texts.mask, -1), (reach, reach), value=-1)
        shifted = [spaced.narrow(1, reach + shift, longest) * taps + tap for tap, shift in enumerate(shifts)]
        return Padded.with_holes(torch.stack(shifted, 2).flatten(0, 1))
    places = np.arange(len(texts.values)) + reach * (texts.rows() + 1)
    line = np.full(len(texts.values) + reach * (len(texts) + 1), -taps)
    line[places] = texts.values * taps
    columns = [line[places + shift] + tap for tap, shift in enumerate(shifts)]
    rows = np.stack(columns, axis=1).ravel()
    return Ragged.from_lengths(rows[rows >= 0], np.sum([column >= 0 for column in columns], axis=0))
