"""MINER: many interest vectors for each reader, by poly attention over the history.

Poly attention has one learnt query, called a *context code*, for each interest. In the shapes below, `clicks` are the
articles of a reader's history. A *topic* is a category or a subcategory. `rows_of(table, index)` is `table[index]`.
"""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Linear, tanh
from dnrcli.models.neural.layers.encoders import NewsEncoder
from dnrcli.models.neural.layers.tables import PhraseTable
from dnrcli.models.neural.lists import rows_of
from dnrcli.models.neural.network import CLICK, Encoded, Network, Sizes, Start, click_losses
from dnrcli.models.neural.padded import Padded, masked_softmax
from dnrcli.models.neural.scorers.nrms import NrmsSettings
from dnrcli.models.neural.training.schedule import rate
from dnrcli.settings import setting

_SMALLEST_NORM = 1e-6  # avoids a division by zero


@dataclass(frozen=True)
class MinerSettings(NrmsSettings):
    learning_rate: float = rate(3e-4)
    interests: int = setting(32, "context codes, and so interest vectors", low=1)
    topic_weight: float = setting(1.0, "lambda: how much a click of the candidate's category draws attention", low=0)
    disagreement: float = setting(0.8, "beta: the penalty on the mean cosine between a reader's interests", low=0)


class Miner(Network):
    """The paper encodes articles with BERT. Here, that takes a pretrained `encoder`; the default is NRMS's encoder."""

    Settings = MinerSettings
    pair_cost = 3  # the memory for one candidate and one click, counted in article vectors
    seconds_per_candidate = 3e-5  # a rough time for scoring; a slow model is evaluated on only a sample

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
        """Initialise the weights before training. A topic starts as the mean vector of the words in its name."""
        super().start(start)
        self.topics.weight.data.copy_(start.topics)

    def encode_news(self, articles: Articles) -> Encoded:
        """For each article: its vector, its attention logit for each interest, and its topic's number."""
        vectors = self.encoder(articles, self.words)
        logits = self.codes(tanh(self.project(vectors)).float())  # [articles, interests]
        return vectors, logits, self.tensor(articles.topic)

    def interests(self, news: Encoded, batch: Batch) -> Tensor:
        """[candidates, interests, width]. They differ by candidate, as clicks in a similar topic weigh more."""
        vectors, logits, article_topic = news
        request_of_candidate = batch.candidates.rows()
        # `history.table` is [candidates, clicks], and holds article numbers. `history.mask` is False at the padding.
        history = Padded.of(batch.history.take(request_of_candidate), self.device)
        topics = F.normalize(self.topics(batch.articles.topics), eps=_SMALLEST_NORM)
        candidate_topic = article_topic[self.tensor(batch.candidates.values)]
        cosines = rows_of(topics, candidate_topic) @ topics.T  # [candidates, topics]
        # For each click, look up the cosine between its topic and the candidate's topic.
        click_cosines = self.bags(history).pick(cosines, article_topic)
        bias = self.topic_weight * click_cosines.view(*history.mask.shape, 1)  # [candidates, clicks, 1]
        click_logits = rows_of(logits, history.table) + bias  # [candidates, clicks, interests]
        weights = masked_softmax(click_logits, history.mask[..., None], dim=1)
        return weights.mT @ rows_of(vectors, history.table)

    def match(self, interests: Tensor, news: Encoded, batch: Batch) -> Tensor:
        """[candidates]: each interest's product with the candidate, weighted by the candidate's attention to it."""
        vectors, _, _ = news
        candidates = rows_of(vectors, batch.candidates.values)[..., None]  # [candidates, width, 1]
        keys = F.gelu(self.target(interests)).float()  # [candidates, interests, width]
        weights = (keys @ candidates).softmax(1)  # [candidates, interests, 1]
        return (weights * (interests @ candidates)).sum((1, 2))

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        return self.match(self.interests(news, batch), news, batch)

    def losses(self, batch: Batch) -> Tensor:
        news = self.encode_news(batch.articles)
        interests = self.interests(news, batch)
        by_sample = interests.unflatten(0, (len(batch), -1))  # [samples, 1 + negatives, interests, width]
        for_the_click = by_sample[:, CLICK]  # CLICK is the place of the positive among a sample's candidates
        # The mean cosine over all pairs of interests is the squared length of their mean direction.
        mean_direction = F.normalize(for_the_click, dim=2, eps=_SMALLEST_NORM).mean(1)
        mean_cosine = mean_direction.square().sum(1)
        scores = self.match(interests, news, batch).view(len(batch), -1)
        return click_losses(scores) + self.disagreement * mean_cosine
