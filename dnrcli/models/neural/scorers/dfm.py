"""DFM, reconstructed from an outline: networks of different depths over each field, fused by attention."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dnrcli.models.neural.layers import perceptron
from dnrcli.models.neural.network import Sizes
from dnrcli.models.neural.scorers.libfm import FmSettings, LibFm
from dnrcli.models.neural.training.schedule import rate


@dataclass(frozen=True)
class DfmSettings(FmSettings):
    learning_rate: float = rate(3e-3)


class Dfm(LibFm):
    """It takes LibFM's four fields and its per-article bias, and replaces the products between fields."""

    Settings = DfmSettings

    def __init__(self, settings: DfmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.factors
        self.towers = nn.ModuleList(perceptron([width] * (depth + 1), nn.Tanh) for depth in range(3))
        self.attention = nn.Sequential(perceptron([width, width], nn.Tanh), nn.Linear(width, 1, bias=False))
        self.output = nn.Sequential(perceptron([2 * width, width]), nn.Linear(width, 1))

    def combine(self, fields: Tensor) -> Tensor:
        views = torch.stack([tower(fields) for tower in self.towers], 2)  # [candidates, 4, depths, width]
        sides = views.view(len(fields), 2, -1, fields.shape[-1])  # the reader's views, then the article's
        reader, article = (self.attention(sides).softmax(2) * sides).sum(2).unbind(1)
        fused = self.output(torch.cat([reader, article], 1)).flatten()
        return fused + sides.shape[2] * (reader * article).sum(1)
