"""DeepFM: a factorisation machine and a perceptron over the same embeddings."""

from torch import Tensor, nn

from dnrcli.models.neural.layers import perceptron
from dnrcli.models.neural.network import Sizes
from dnrcli.models.neural.scorers.libfm import FIELDS, FmSettings, LibFm

_HIDDEN = 200  # units in each layer of the perceptron


class DeepFm(LibFm):
    def __init__(self, settings: FmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.deep = nn.Sequential(perceptron([FIELDS * settings.factors, _HIDDEN, _HIDDEN]), nn.Linear(_HIDDEN, 1))

    def combine(self, fields: Tensor) -> Tensor:
        """From [candidates, FIELDS, factors] to a score for each candidate.

        The fields are four embeddings: of the user, the history's tags, the article, and the article's tags.
        """
        machine_scores = super().combine(fields)
        perceptron_scores = self.deep(fields.flatten(1)).flatten()
        return machine_scores + perceptron_scores
