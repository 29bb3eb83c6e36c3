"""FIM (Fine-grained Interest Matching): compares each word of a candidate with each word of each clicked title.

The comparisons form a cube, from which two 3-D convolutions with max pooling compute the score.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Convolution, centred, pooled_convolution
from dnrcli.models.neural.layers.blocks import Block, packed_blocks, padded_block
from dnrcli.models.neural.layers.convolution import CUBE_POOL
from dnrcli.models.neural.lists import positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes
from dnrcli.models.neural.padded import Padded
from dnrcli.settings import setting

_WINDOW = 3  # words under a filter
_DILATIONS = (1, 2, 3)
_FIRST_FILTERS = 32  # of the two 3-D convolutions
_SECOND_FILTERS = 16


@dataclass(frozen=True)
class FimSettings(NetworkSettings):
    filters: int = setting(150, "filters of each dilated convolution", low=1)


class Fim(Network):
    """The cube of matches is [history, candidate words, clicked words], newest click first, zero where padded.

    A convolution of zeros gives zeros, so the first one runs only on the corner of the cube that holds words.
    """

    Settings = FimSettings
    pair_cost = 2  # scoring one candidate against one click takes as much memory as this many article vectors
    seconds_per_candidate = 5e-4  # a rough cost of scoring

    def __init__(self, settings: FimSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        input_widths = (sizes.word_width, settings.filters, settings.filters)
        self.dilated = nn.ModuleList(
            Convolution(width, settings.filters, centred(_WINDOW, dilation))
            for width, dilation in zip(input_widths, _DILATIONS, strict=True)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(settings.filters) for _ in _DILATIONS)
        levels = 1 + len(_DILATIONS)  # a word is described by its own vector, and by each convolution's output
        # These two layers are never called: `pooled_convolution` takes their weights, and convolves and max-pools in
        # one step. CUBE_POOL is the side of both a filter and a pooling window.
        self.first = nn.Conv3d(levels, _FIRST_FILTERS, CUBE_POOL, padding=1)
        self.second = nn.Conv3d(_FIRST_FILTERS, _SECOND_FILTERS, CUBE_POOL, padding=1)
        self.history_length = settings.history
        self.title_length = settings.title_length
        cube = (settings.history, settings.title_length, settings.title_length)
        self.once_pooled = [math.ceil(side / CUBE_POOL) for side in cube]  # the cube's shape after one pooling
        twice_pooled = [math.ceil(side / CUBE_POOL) for side in self.once_pooled]
        self.output = nn.Linear(_SECOND_FILTERS * math.prod(twice_pooled), 1)

    def encode_news(self, articles: Articles) -> Encoded:
        """A tensor for each level (the embeddings, then each convolution), with a row for each word of each title."""
        vectors, titles = self.words(articles.title)  # a table of embeddings, and each title as rows of that table
        dtype = self.dilated[0].dtype  # bfloat16 or float32, the same in all the convolutions
        levels = [rows_of(vectors.to(dtype), titles.values)]
        for convolution, norm in zip(self.dilated, self.norms, strict=True):
            convolved = convolution(vectors, titles).float()
            vectors = norm(convolved).relu().to(dtype)
            titles = positions(titles)  # from now on each position has a row of its own
            levels.append(vectors)
        return tuple(levels)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        # A block holds the word vectors of some candidates and of their history, at each level.
        if isinstance(batch.history, Padded):  # on a GPU, all candidates form one block
            return self._scores([padded_block(news, batch)]).flatten()
        # On a CPU, the candidates are regrouped into several blocks. `order` has their original positions.
        blocks, order = packed_blocks(news, batch, self.history_length, self.title_length)
        return rows_of(self._scores(blocks), np.argsort(order)).flatten()  # back in the candidates' own order

    def _scores(self, blocks: list[Block]) -> Tensor:
        """[candidates, 1], in the order of the blocks."""
        first_outputs = [self._first_layer(block) for block in blocks]
        cubes = _activated(torch.cat(first_outputs), self.first)
        cubes = _activated(pooled_convolution(cubes, self.second.weight), self.second)
        filters_first = cubes.movedim(-1, 1)  # [candidates, filters, depth, height, width]
        return self.output(filters_first.flatten(1).float())

    def _first_layer(self, block: Block) -> Tensor:
        """[candidates, *once_pooled, filters]"""
        matches = []  # for each level, the scaled dot products of all pairs of words
        for candidates, history in zip(block.candidates, block.history, strict=True):
            scale = candidates.shape[-1] ** -0.5
            # r: request, c: candidate, h: article of the history, i and j: their words, d: a word vector's dimension
            matches.append(torch.einsum("rcid,rhjd->rchij", candidates, history) * scale)
        cubes = torch.stack(matches, -1).flatten(0, 1)  # [candidates, history, candidate words, clicked words, levels]
        pooled = pooled_convolution(cubes, self.first.weight)
        _, depth, height, width, _ = pooled.shape
        full_depth, full_height, full_width = self.once_pooled
        # Zeros fill up the rest of the cube. `F.pad` takes (before, after) for each dimension, from the last one.
        return F.pad(pooled, (0, 0, 0, full_width - width, 0, full_height - height, 0, full_depth - depth))


def _activated(cubes: Tensor, layer: nn.Conv3d) -> Tensor:
    """Apply the layer's bias and ReLU. Doing so after max pooling is cheaper than before it, and gives the same."""
    assert layer.bias is not None
    return (cubes + layer.bias.to(cubes.dtype)).relu()
