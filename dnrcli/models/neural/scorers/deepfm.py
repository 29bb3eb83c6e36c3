"""DeepFM: a factorisation machine and a perceptron over the same embeddings."""

from torch import Tensor, nn

from dnrcli.models.neural.layers import perceptron
from dnrcli.models.neural.network import Sizes
from dnrcli.models.neural.scorers.libfm import FmSettings, LibFm


class DeepFm(LibFm):
    def __init__(self, settings: FmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.deep = nn.Sequential(perceptron([4 * settings.factors, 200, 200]), nn.Linear(200, 1))

    def combine(self, fields: Tensor) -> Tensor:
        return super().combine(fields) + self.deep(fields.flatten(1)).flatten()
