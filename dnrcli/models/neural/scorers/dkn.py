"""DKN: a CNN over words and their linked entities, and attention from the candidate to the history."""

from dataclasses import dataclass

from torch import Tensor

from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.layers.encoders import KnowledgeCnn, NewsEncoder
from dnrcli.models.neural.network import Encoded, EncoderSettings, Network, Sizes
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class DknSettings(EncoderSettings):
    learning_rate: float = rate(1e-3)
    filters: int = setting(100, "CNN filters of each width", low=1)
    window: int = setting(3, "the widest filter", low=1)


class Dkn(Network):
    Settings = DknSettings
    needs = frozenset({"entities"})  # the inputs that it reads besides the title
    # The attention needs memory for each pair of a candidate and a click: about an eighth of an article's vector.
    pair_cost = 1 / 8

    def __init__(self, settings: DknSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or KnowledgeCnn(
            sizes.word_width, settings.filters, settings.window, sizes.entities, sizes.entity_width
        )

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        (vectors,) = news  # [articles, width], from the encoder
        # Each candidate attends over the history. Its score is its dot product with the history's weighted mean.
        return self.attended_match(vectors, batch)
