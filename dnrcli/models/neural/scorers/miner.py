"""MINER: many interest vectors for each reader, by poly attention over the history."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Linear, tanh
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.layers.tables import PhraseTable
from dnrcli.models.neural.lists import rows_of
from dnrcli.models.neural.network import Encoded, Network, Sizes, Start, click_losses
from dnrcli.models.neural.padded import Padded, masked_softmax
from dnrcli.models.neural.scorers.nrms import NrmsSettings
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting


@dataclass(frozen=True)
class MinerSettings(NrmsSettings):
    learning_rate: float = rate(3e-4)
    interests: int = setting(32, "context codes, and so interest vectors", 1)
    topic_weight: float = setting(1.0, "lambda: how much a click of the candidate's category draws attention", 0)
    disagreement: float = setting(0.8, "beta: the penalty on the mean cosine between a reader's interests", 0)


class Miner(Network):
    """Its paper encodes articles with BERT, as `encoder` does. Without that, the encoder is NRMS's."""

    Settings = MinerSettings
    pair_cost = 3
    seconds_per_candidate = 3e-5

    def __init__(self, settings: MinerSettings, sizes: Sizes, encoder: NewsEncoder | None = None) -> None:
        super().__init__(settings, sizes)
        self.encoder = encoder or settings.title_encoder(sizes)
        width = self.encoder.width
        self.topics = PhraseTable(sizes.topics, sizes.word_width)
        self.project = Linear(width, settings.query, bias=False)
        self.codes = nn.Linear(settings.query, settings.interests, bias=False)
        self.target = Linear(width, width, bias=False)
        self.topic_weight = settings.topic_weight
        self.disagreement = settings.disagreement

    def start(self, start: Start) -> None:
        super().start(start)
        self.topics.weight.data.copy_(start.topics)

    def encode_news(self, articles: Articles) -> Encoded:
        vectors = self.encoder(articles, self.words)
        return vectors, self.codes(tanh(self.project(vectors)).float()), self.tensor(articles.topic)

    def interests(self, news: Encoded, batch: Batch) -> Tensor:
        """[candidates, interests, width]. The categories make them depend on the candidate."""
        vectors, logits, topic = news
        history = batch.history.take(batch.candidates.rows())
        read = Padded.of(history, self.device)
        topics = F.normalize(self.topics(batch.articles.topics), eps=1e-6)
        likeness = rows_of(topics, topic[self.tensor(batch.candidates.values)]) @ topics.T
        bias = self.topic_weight * self.bags(read).pick(likeness, topic).view(*read.mask.shape, 1)
        weights = masked_softmax(rows_of(logits, read.table) + bias, read.mask[..., None], 1)
        return weights.mT @ rows_of(vectors, read.table)

    def match(self, interests: Tensor, news: Encoded, batch: Batch) -> Tensor:
        candidates = rows_of(news[0], batch.candidates.values)[..., None]
        weights = (F.gelu(self.target(interests)).float() @ candidates).softmax(1)
        return (weights * (interests @ candidates)).sum((1, 2))

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        return self.match(self.interests(news, batch), news, batch)

    def losses(self, batch: Batch) -> Tensor:
        news = self.encode_news(batch.articles)
        interests = self.interests(news, batch)
        clicked = interests.unflatten(0, (len(batch), -1))[:, 0]
        mean_cosine = F.normalize(clicked, dim=2, eps=1e-6).mean(1).square().sum(1)  # over all pairs of interests
        return click_losses(self.match(interests, news, batch).view(len(batch), -1)) + self.disagreement * mean_cosine
