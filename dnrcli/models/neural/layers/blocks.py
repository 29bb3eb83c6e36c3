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

_CANDIDATES_PER_BLOCK = 5  # a block is padded to its longest title, so small blocks need less padding


class Block(NamedTuple):
    """Candidates and their history: for each level, a tensor [requests, articles, words, width], padded with zeros."""

    candidates: list[Tensor]
    history: list[Tensor]  # the newest article first


@dataclass(frozen=True)
class _Grid:
    """The layout of some articles of one request: a row for each article, a column for each word, and padding."""

    articles: np.ndarray  # row numbers in the batch's table of articles
    rows: int
    columns: int
    is_history: bool

    def is_filled(self, titles: Ragged) -> np.ndarray:
        """[rows * columns]: whether each cell holds a word."""
        empty_rows = self.rows - len(self.articles)
        lengths = np.pad(titles.lengths[self.articles], (0, empty_rows))
        return (np.arange(self.columns) < lengths[:, None]).ravel()


def padded_block(levels: Sequence[Tensor], batch: Batch) -> Block:
    """One block for a whole padded batch."""

    def vectors_of(articles: Padded) -> list[Tensor]:
        # `words.table` is [requests, articles, words], and holds each word's row in a level.
        words = positions(batch.articles.title, articles.table)
        is_filled = words.mask & articles.mask[..., None]
        return [rows_of(level, words.table) * is_filled[..., None] for level in levels]

    history = batch.history  # it has the oldest click first, so each row is reversed; the padding stays at the end
    clicks_so_far = history.mask.cumsum(1)  # 1, 2, 3, 3... for 3 clicks
    reversed_columns = (history.lengths[:, None] - clicks_so_far).clamp(min=0)  # 2, 1, 0, 0... for 3 clicks
    newest_first = Padded(history.table.gather(1, reversed_columns), history.mask)
    return Block(vectors_of(batch.candidates), vectors_of(newest_first))


def packed_blocks(
    levels: Sequence[Tensor], batch: Batch, history_length: int, title_length: int
) -> tuple[list[Block], np.ndarray]:
    """Small blocks of one request each, with little padding. Also each of their candidates' position in the batch.

    A request's candidates are sorted by the length of their titles, so that those of one block are about equally long.
    """
    titles = batch.articles.title
    title_lengths = titles.lengths[batch.candidates.values]
    request_of_candidate = batch.candidates.rows()
    order = np.lexsort((title_lengths, request_of_candidate))  # by request, and then by title length
    candidates = batch.candidates.with_values(batch.candidates.values[order])

    def grid_of(articles: np.ndarray, is_history: bool) -> _Grid:
        # FIM pools across a history's articles, but never across candidates. So only a history needs extra rows.
        rows = _side(len(articles), history_length) if is_history else len(articles)
        longest_title = titles.lengths[articles].max(initial=0)
        return _Grid(articles, rows, _side(longest_title, title_length), is_history)

    grids = []  # for each request: the grid of its history, and then the grids of its candidates
    for request in np.flatnonzero(candidates.lengths):  # a request without candidates needs no grid
        newest_first = batch.history[request][::-1]
        grids.append(grid_of(newest_first, is_history=True))
        for start in range(0, candidates.lengths[request], _CANDIDATES_PER_BLOCK):
            block_candidates = candidates[request][start : start + _CANDIDATES_PER_BLOCK]
            grids.append(grid_of(block_candidates, is_history=False))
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
    articles = np.concatenate([grid.articles for grid in grids])
    words = positions(titles, articles).values  # for each word of their titles, its row in a level
    words_in_cell = np.concatenate([grid.is_filled(titles) for grid in grids])
    # Each cell is a list of one word or none. So its sum is that word's vector, or zeros.
    cells = Bags(Ragged.from_lengths(words, words_in_cell), levels[0].device)
    sizes = [grid.rows * grid.columns for grid in grids]
    by_level = [cells.sum(level).split(sizes) for level in levels]  # by_level[level][grid] is [cells, width]
    filled = []
    for number, grid in enumerate(grids):
        filled.append([by_grid[number].view(1, grid.rows, grid.columns, -1) for by_grid in by_level])
    return filled


def _side(filled: int, full: int) -> int:
    """The length of a grid's side that has `filled` cells with words. It is at most `full`.

    FIM convolves the grid, and then applies max pooling over CUBE_POOL cells at a time. The side ends with the last
    such pool that the words affect. Beyond that pool there is only padding, which need not be computed.
    """
    reached = filled + 1  # the convolution's output is not zero up to one cell beyond the words
    pools = math.ceil(reached / CUBE_POOL)
    return min(full, CUBE_POOL * pools)
