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
    """An object that sums, or attends over, the rows of a table that each list names."""
    return PaddedBags(lists) if isinstance(lists, Padded) else Bags(lists, device)


def positions(lists: Lists, rows: Numbers | None = None) -> Lists:
    """The same lists, with each value replaced by its position among all values. With `rows`, only those lists.

    [[7, 3], [9]] gives [[0, 1], [2]]. The result indexes a tensor that has a row for each value, such as a
    convolution's output.
    """
    if isinstance(lists, Padded):
        numbers = torch.arange(lists.mask.numel(), device=lists.mask.device).view(lists.mask.shape)
        all_lists = Padded(numbers, lists.mask, consecutive=True)
        return all_lists if rows is None else all_lists.take(rows)
    if rows is None:
        return Consecutive(np.arange(len(lists.values)), lists.offsets)
    lengths = lists.lengths[rows]
    return Ragged.from_lengths(ranges(lists.offsets[rows], lengths), lengths)


def rows_of(table: Tensor, index: Numbers) -> Tensor:
    """`table[index]` with a fast and reproducible gradient."""
    if isinstance(index, Tensor):
        return F.embedding(index, table)
    lists_of_one = Ragged(index, np.arange(len(index) + 1))  # the sum of a list of one row is that row
    return Bags(lists_of_one, table.device).sum(table)


def distinct_values(lists: Lists, size: int) -> tuple[Numbers, Lists]:
    """The distinct values, and the lists as positions among those. All values are below `size`.

    For padded lists, no shape may depend on the values, because the GPU would have to report that shape to the CPU.
    So repeats are not removed. The first result is then either all numbers below `size`, or all the lists' values with
    their repeats, whichever is shorter.
    """
    if not isinstance(lists, Padded):
        distinct, numbers = renumber(lists.values, size)
        return distinct, lists.with_values(numbers)
    if size < lists.mask.numel():
        return torch.arange(size, device=lists.mask.device), lists
    return lists.values, positions(lists)


def rounded_up(rows: np.ndarray) -> np.ndarray:
    """Pad `rows` to one of a few standard lengths, by repeating its last entry.

    A matrix product is slow the first time that it meets a shape, so few different shapes should occur.
    """
    return np.pad(rows, (0, spare_rows(len(rows))), "edge")


def joined(first: Numbers, second: Numbers) -> Numbers:
    return torch.cat([first, second]) if isinstance(first, Tensor) else np.concatenate([first, second])


def stacked(first: Lists, second: Lists) -> Lists:
    """The rows of `first`, then those of `second`."""
    if not isinstance(first, Padded):
        return Ragged.concatenate([first, second])
    longest = max(first.mask.shape[1], second.mask.shape[1])

    def widened(table: Tensor) -> Tensor:
        return F.pad(table, (0, longest - table.shape[1]))

    table = torch.cat([widened(first.table), widened(second.table)])
    mask = torch.cat([widened(first.mask), widened(second.mask)])
    return Padded(table, mask)


def windows(texts: Lists, shifts: list[int]) -> Lists:
    """One list for each position of each text: the rows that a convolution adds up there.

    `shifts` are the offsets that the convolution looks at, such as [-1, 0, 1]. A tap is the filters' weights for one
    shift. The caller multiplies each word's vector by each tap in advance, which gives a table [words * taps, filters]
    with the rows `word * taps + tap`. A tap that looks beyond either end of the text adds no row.
    """
    reach = max(map(abs, shifts))
    taps = len(shifts)
    outside = -1  # in place of a word; `outside * taps + tap` is negative for every tap
    if isinstance(texts, Padded):
        _, longest = texts.mask.shape
        words = texts.table.masked_fill(~texts.mask, outside)
        words = F.pad(words, (reach, reach), value=outside)
        by_tap = []
        for tap, shift in enumerate(shifts):
            shifted_words = words.narrow(dim=1, start=reach + shift, length=longest)  # [texts, longest]
            by_tap.append(shifted_words * taps + tap)
        by_position = torch.stack(by_tap, 2).flatten(0, 1)  # [texts * longest, taps]
        return Padded.with_holes(by_position)  # it treats negative values as padding
    # `line` holds all texts, with a gap of `reach` cells before, between and after them. A cell holds `word * taps`.
    gaps_before = texts.rows() + 1  # `rows()` gives, for each word, the number of its text
    cells = np.arange(len(texts.values)) + reach * gaps_before  # each word's place in `line`
    line = np.full(len(texts.values) + reach * (len(texts) + 1), outside * taps)
    line[cells] = texts.values * taps
    columns = [line[cells + shift] + tap for tap, shift in enumerate(shifts)]
    rows = np.stack(columns, axis=1).ravel()  # [positions * taps]
    taps_inside = np.sum([column >= 0 for column in columns], axis=0)  # for each position
    return Ragged.from_lengths(rows[rows >= 0], taps_inside)
