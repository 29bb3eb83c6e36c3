"""DFM, the deep fusion model: networks of different depths (towers) read each field, and attention fuses them.

A *field* is the vector of one input: the reader's id, their history's tags, the article's id or the article's tags.
The model is reconstructed from an outline, so its details may differ from the original.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dnrcli.models.neural.layers import perceptron
from dnrcli.models.neural.network import Sizes
from dnrcli.models.neural.scorers.libfm import FmSettings, LibFm
from dnrcli.models.neural.training.schedule import rate

_DEPTHS = (0, 1, 2)  # layers in each tower


@dataclass(frozen=True)
class DfmSettings(FmSettings):
    learning_rate: float = rate(3e-3)


class Dfm(LibFm):
    """Inherits the four fields and the per-article bias from LibFM. Only the way of combining the fields is new."""

    Settings = DfmSettings

    def __init__(self, settings: DfmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.factors
        # `perceptron` takes the widths of its input and of each layer. So the tower of depth 0 changes nothing.
        self.towers = nn.ModuleList(perceptron([width] * (depth + 1), nn.Tanh) for depth in _DEPTHS)
        self.attention = nn.Sequential(perceptron([width, width], nn.Tanh), nn.Linear(width, 1, bias=False))
        self.output = nn.Sequential(perceptron([2 * width, width]), nn.Linear(width, 1))

    def combine(self, fields: Tensor) -> Tensor:
        """From [candidates, fields, width] to scores. The reader's two fields come before the article's two."""
        candidates, _, width = fields.shape
        views = torch.stack([tower(fields) for tower in self.towers], 2)  # [candidates, fields, depths, width]
        # A view is one tower's output for one field. The two sides are the reader and the article.
        sides = views.view(candidates, 2, -1, width)  # [candidates, sides, views, width]
        _, _, views_per_side, _ = sides.shape
        weights = self.attention(sides).softmax(2)
        side_means = (weights * sides).sum(2)  # [candidates, sides, width]
        reader, article = side_means.unbind(1)
        fused = self.output(torch.cat([reader, article], 1)).flatten()
        # The second term is like LibFM's score, the product of two sums of fields. `reader` and `article` are means
        # and not sums, so their product is smaller. The factor makes up for some of that.
        return fused + views_per_side * (reader * article).sum(1)
