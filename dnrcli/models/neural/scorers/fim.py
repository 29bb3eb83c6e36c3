"""FIM: word-by-word matches of the candidate and each earlier click, read by 3-D convolutions."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Convolution, centred, pooled_convolution
from dnrcli.models.neural.layers.blocks import word_blocks
from dnrcli.models.neural.lists import positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes
from dnrcli.settings import setting

_POOL = 3


@dataclass(frozen=True)
class FimSettings(NetworkSettings):
    filters: int = setting(150, "filters of each dilated convolution", 1)


class Fim(Network):
    """The cube of matches is [history, candidate words, clicked words], newest click first, zero where padded.

    The first 3-D convolution of zeros is known, so it runs only on the corner that holds words.
    """

    Settings = FimSettings
    pair_cost = 2
    seconds_per_candidate = 5e-4

    def __init__(self, settings: FimSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        widths = (sizes.word_width, settings.filters, settings.filters)
        self.dilated = nn.ModuleList(Convolution(w, settings.filters, centred(3, n + 1)) for n, w in enumerate(widths))
        self.norms = nn.ModuleList(nn.LayerNorm(settings.filters) for _ in widths)
        self.first = nn.Conv3d(4, 32, 3, padding=1)
        self.second = nn.Conv3d(32, 16, 3, padding=1)
        self.cube = (settings.history, settings.title_length, settings.title_length)
        self.output = nn.Linear(16 * math.prod(math.ceil(side / _POOL**2) for side in self.cube), 1)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors, titles = self.words(articles.title)
        dtype = self.dilated[0].dtype
        levels = [rows_of(vectors.to(dtype), titles.values)]
        for convolution, norm in zip(self.dilated, self.norms, strict=True):
            vectors = norm(convolution(vectors, titles).float()).relu().to(dtype)
            titles = positions(titles)
            levels.append(vectors)
        return tuple(levels)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        blocks, order = word_blocks(news, batch, self.cube, _POOL)
        cubes = torch.cat([self._first_layer(*block) for block in blocks])
        cubes = _activated(pooled_convolution(_activated(cubes, self.first), self.second.weight), self.second)
        scores = self.output(cubes.permute(0, 4, 1, 2, 3).flatten(1).float())
        return (scores if order is None else rows_of(scores, np.argsort(order))).flatten()

    def _first_layer(self, candidates: list[Tensor], history: list[Tensor]) -> Tensor:
        matches = [
            torch.einsum("bcid,bhjd->bchij", shown, read) * shown.shape[-1] ** -0.5
            for shown, read in zip(candidates, history, strict=True)
        ]
        pooled = pooled_convolution(torch.stack(matches, -1).flatten(0, 1), self.first.weight)
        gaps = [math.ceil(side / _POOL) - size for side, size in zip(self.cube, pooled.shape[1:4], strict=True)]
        return F.pad(pooled, (0, 0, 0, gaps[2], 0, gaps[1], 0, gaps[0]))


def _activated(cubes: Tensor, layer: nn.Conv3d) -> Tensor:
    """The layer's bias and ReLU, which give the same after max pooling as before it."""
    assert layer.bias is not None
    return (cubes + layer.bias.to(cubes.dtype)).relu()
