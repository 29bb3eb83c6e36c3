"""The word vectors of candidates and histories as dense blocks, for a model that matches word with word."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import Bags
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.lists import positions, rows_of
from dnrcli.models.neural.padded import Padded

Block = tuple[list[Tensor], list[Tensor]]  # of candidates and of histories: [requests, articles, words, width] a level
_TOGETHER = 5  # candidates in one block


def word_blocks(
    levels: Sequence[Tensor], batch: Batch, cube: tuple[int, int, int], pool: int
) -> tuple[list[Block], np.ndarray | None]:
    """The blocks, and the order of the candidates in them if it is not the batch's. Histories are newest first.

    Each level has a row for each word of each title. Holes are zero.
    """
    if isinstance(batch.history, Padded):
        return [_whole(levels, batch)], None
    titles = batch.articles.title
    shown = batch.candidates
    order = np.lexsort((titles.lengths[shown.values], shown.rows()))
    ordered = shown.like(shown.values[order])
    lists = []
    rows = []
    is_history = []
    for request in np.flatnonzero(shown.lengths):
        read = batch.history[request][::-1]
        groups = np.split(ordered[request], range(_TOGETHER, shown.lengths[request], _TOGETHER))
        lists += [read, *groups]
        rows += [_side(len(read), cube[0], pool), *map(len, groups)]
        is_history += [True, *[False] * len(groups)]
    sides = [_side(titles.lengths[articles].max(initial=0), cube[1], pool) for articles in lists]
    filled = [
        (np.arange(side) < np.pad(titles.lengths[articles], (0, count - len(articles)))[:, None]).ravel()
        for articles, count, side in zip(lists, rows, sides, strict=True)
    ]
    words = positions(titles, np.concatenate(lists)).values
    slots = Bags(Ragged.from_lengths(words, np.concatenate(filled)), levels[0].device)
    parts = [slots.sum(level).split([len(places) for places in filled]) for level in levels]
    blocks: list[Block] = []
    for place, count in enumerate(rows):
        block = [level[place].view(1, count, sides[place], -1) for level in parts]
        if is_history[place]:
            history = block
        else:
            blocks.append((block, history))
    return blocks, order


def _side(filled: int, full: int, pool: int) -> int:
    """How much of a side a convolution must see: what is filled, its border, and the rest of that pool."""
    return min(full, pool * math.ceil((filled + 1) / pool))


def _whole(levels: Sequence[Tensor], batch: Batch) -> Block:
    def block(articles: Padded) -> list[Tensor]:
        words = positions(batch.articles.title, articles.table)
        real = (words.mask & articles.mask[..., None])[..., None]
        return [rows_of(level, words.table) * real for level in levels]

    read = batch.history
    newest_first = (read.lengths[:, None] - read.mask.cumsum(1)).clamp(min=0)
    return block(batch.candidates), block(Padded(read.table.gather(1, newest_first), read.mask))
