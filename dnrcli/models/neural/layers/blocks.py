"""The word vectors of candidates and histories as dense blocks, for FIM, which matches each word with each word.

FIM describes a word at several *levels*: its own vector, and the output of each convolution. Each level is a table with
a row for each word of each title.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dnrcli.core.ragged import Ragged
from dnrcli.models.neural.bags import Bags
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.layers.convolution import CUBE_POOL
from dnrcli.models.neural.lists import positions, rows_of
from dnrcli.models.neural.padded import Padded

_CANDIDATES_PER_BLOCK = 5


class Block(NamedTuple):
    """Candidates and their history: for each level, a tensor [requests, articles, words, width], padded with zeros."""

    candidates: list[Tensor]
    history: list[Tensor]  # the newest article first


@dataclass(frozen=True)
class _Grid:
    """The layout of some articles of one request: a row for each article, a column for each word, and padding."""

    articles: np.ndarray
    rows: int
    columns: int
    is_history: bool

    def is_filled(self, titles: Ragged) -> np.ndarray:
        """[rows * columns]: whether each cell holds a word."""
        lengths = np.pad(titles.lengths[self.articles], (0, self.rows - len(self.articles)))
        return (np.arange(self.columns) < lengths[:, None]).ravel()


def padded_block(levels: Sequence[Tensor], batch: Batch) -> Block:
    """One block for a whole padded batch."""

    def vectors_of(articles: Padded) -> list[Tensor]:
        words = positions(batch.articles.title, articles.table)
        is_filled = words.mask & articles.mask[..., None]
        return [rows_of(level, words.table) * is_filled[..., None] for level in levels]

    history = batch.history
    reversed_columns = (history.lengths[:, None] - history.mask.cumsum(1)).clamp(min=0)  # 2, 1, 0, 0... for 3 clicks
    newest_first = Padded(history.table.gather(1, reversed_columns), history.mask)
    return Block(vectors_of(batch.candidates), vectors_of(newest_first))


def packed_blocks(
    levels: Sequence[Tensor], batch: Batch, history_length: int, title_length: int
) -> tuple[list[Block], np.ndarray]:
    """Small blocks of one request each, with the least possible padding. Also the order of the candidates in them.

    A request's candidates are sorted by the length of their titles, so that those of one block are about equally long.
    """
    titles = batch.articles.title
    order = np.lexsort((titles.lengths[batch.candidates.values], batch.candidates.rows()))
    candidates = batch.candidates.with_values(batch.candidates.values[order])

    def grid_of(articles: np.ndarray, is_history: bool) -> _Grid:
        rows = _side(len(articles), history_length) if is_history else len(articles)
        longest_title = titles.lengths[articles].max(initial=0)
        return _Grid(articles, rows, _side(longest_title, title_length), is_history)

    grids = []  # for each request: that of its history, and then those of its candidates
    for request in np.flatnonzero(candidates.lengths):
        grids.append(grid_of(batch.history[request][::-1], is_history=True))
        for start in range(0, candidates.lengths[request], _CANDIDATES_PER_BLOCK):
            grids.append(grid_of(candidates[request][start : start + _CANDIDATES_PER_BLOCK], is_history=False))
    blocks = []
    history: list[Tensor] = []
    for grid, vectors in zip(grids, _filled_grids(levels, titles, grids), strict=True):
        if grid.is_history:
            history = vectors
        else:
            blocks.append(Block(vectors, history))
    return blocks, order


def _filled_grids(levels: Sequence[Tensor], titles: Ragged, grids: list[_Grid]) -> list[list[Tensor]]:
    """For each grid, [1, rows, columns, width] at each level."""
    words = positions(titles, np.concatenate([grid.articles for grid in grids])).values
    words_in_cell = np.concatenate([grid.is_filled(titles) for grid in grids])
    # Each cell is a list of one word or none. So its sum is that word's vector, or zeros.
    cells = Bags(Ragged.from_lengths(words, words_in_cell), levels[0].device)
    sizes = [grid.rows * grid.columns for grid in grids]
    by_level = [cells.sum(level).split(sizes) for level in levels]
    return [
        [level[number].view(1, grid.rows, grid.columns, -1) for level in by_level] for number, grid in enumerate(grids)
    ]


def _side(filled: int, full: int) -> int:
    """How long a grid's side must be: its filled cells, and one more that the filter reaches, in whole pools."""
    return min(full, CUBE_POOL * math.ceil((filled + 1) / CUBE_POOL))
