"""FIM: word-by-word matches of the candidate and each earlier click, read by 3-D convolutions."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.core.ragged import Ragged, ranges
from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Convolution, centred, positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes
from dnrcli.settings import setting

_POOL = 3
_TOGETHER = 5  # candidates in one convolution


@dataclass(frozen=True)
class FimSettings(NetworkSettings):
    filters: int = setting(150, "filters of each dilated convolution", 1)


class Fim(Network):
    """The cube of matches is [history, candidate words, clicked words], newest click first, zero where padded.

    The first 3-D convolution of zeros is known, so it runs only on the corner that holds words.
    """

    Settings = FimSettings
    pairwise = True
    seconds_per_candidate = 5e-4

    def __init__(self, settings: FimSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        widths = (sizes.word_width, settings.filters, settings.filters)
        self.dilated = nn.ModuleList(Convolution(w, settings.filters, centred(3, n + 1)) for n, w in enumerate(widths))
        self.norms = nn.ModuleList(nn.LayerNorm(settings.filters) for _ in widths)
        self.first, self.second = nn.Conv3d(4, 32, 3, padding=1), nn.Conv3d(32, 16, 3, padding=1)
        self.cube = (settings.history, settings.title_length, settings.title_length)
        self.output = nn.Linear(16 * math.prod(math.ceil(side / _POOL**2) for side in self.cube), 1)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors, titles = self.words(articles.title)
        levels = [rows_of(vectors, titles.values)]
        for convolution, norm in zip(self.dilated, self.norms, strict=True):
            vectors, titles = norm(convolution(vectors, titles)).relu(), positions(titles)
            levels.append(vectors)
        return tuple(level * level.shape[1] ** -0.25 for level in levels)  # so that products are scaled

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        titles, shown = batch.articles.title, batch.candidates
        by_length = np.lexsort((titles.lengths[shown.values], shown.rows()))
        ordered = shown.like(shown.values[by_length])
        groups = [
            [batch.history[row][::-1], *np.split(ordered[row], range(_TOGETHER, len(ordered[row]), _TOGETHER))]
            for row in range(len(batch))
        ]
        blocks = iter(self._blocks(news, titles, groups))
        scores = []
        for group in groups:
            history = next(blocks)
            scores += [self._match(next(blocks), history) for _ in group[1:]]
        return torch.cat(scores).index_select(0, self.tensor(np.argsort(by_length)))

    def _blocks(self, news: Encoded, titles: Ragged, groups: list[list[np.ndarray]]) -> list[list[Tensor]]:
        """For each list of articles, its four levels as [articles, words, width], padded only as pooling needs."""
        lists = [articles for group in groups for articles in group]
        rows = []
        for history, *candidates in groups:
            rows += [_side(len(history), self.cube[0]), *map(len, candidates)]
        sides = [_side(titles.lengths[articles].max(initial=0), self.cube[1]) for articles in lists]
        filled = np.concatenate(
            [
                (np.arange(side) < np.pad(titles.lengths[articles], (0, count - len(articles)))[:, None]).ravel()
                for articles, count, side in zip(lists, rows, sides, strict=True)
            ]
        )
        named = np.concatenate(lists)
        slots = self.bags(Ragged.from_lengths(ranges(titles.offsets[named], titles.lengths[named]), filled))
        levels = [slots.sum(level).split((np.array(rows) * sides).tolist()) for level in news]
        return [[level[n].view(rows[n], sides[n], -1) for level in levels] for n in range(len(lists))]

    def _match(self, candidates: list[Tensor], history: list[Tensor]) -> Tensor:
        matches = [torch.einsum("cid,hjd->chij", *pair) for pair in zip(candidates, history, strict=True)]
        corner = torch.stack(matches, -1).permute(0, 4, 1, 2, 3)  # channels last, which is the fast layout
        pooled = F.max_pool3d(F.conv3d(corner, self.first.weight, padding=1), _POOL, ceil_mode=True)
        gaps = [math.ceil(side / _POOL) - size for side, size in zip(self.cube, pooled.shape[2:], strict=True)]
        whole = F.pad(pooled, (0, gaps[2], 0, gaps[1], 0, gaps[0])) + self.first.bias[:, None, None, None]  # type: ignore[index]
        return self.output(F.max_pool3d(self.second(whole.relu()), _POOL, ceil_mode=True).relu().flatten(1)).flatten()


def _side(filled: int, full: int) -> int:
    """How much of a side the first convolution must see: what is filled, its border, and the rest of that pool."""
    return min(full, _POOL * math.ceil((filled + 1) / _POOL))
