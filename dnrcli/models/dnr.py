"""DNR: general preference from the history, specific preference from the domain interest."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from dnrcli.models.neural.batches import Articles, Batch
from dnrcli.models.neural.layers import Convolution, PhraseTable, centred, positions, rows_of
from dnrcli.models.neural.network import Encoded, Network, NetworkSettings, Sizes, Start
from dnrcli.settings import setting

GAMMAS = {"national-politics": (0.1, 1.0), "crime": (1.0, 0.1)}


@dataclass(frozen=True)
class DnrSettings(NetworkSettings):
    PRESETS: ClassVar = {"paper": {"learning_rate": 1e-4, "batch_size": 100, "dropout": 0}}

    filters: int = setting(300, "CNN filters", 1)
    window: int = setting(3, "words under a filter", 1)
    query: int = setting(200, "width of the attention query", 1)
    gamma_ge: float | None = setting(None, "weight of general preference; auto is the paper's for the domain", 0)
    gamma_sp: float | None = setting(None, "weight of specific preference; auto is the paper's for the domain", 0)


class Dnr(Network):
    Settings = DnrSettings

    def __init__(self, settings: DnrSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = sizes.word_width
        self.topics, self.keywords = PhraseTable(sizes.topics, width), PhraseTable(sizes.topics, width)
        self.convolution = Convolution(width, settings.filters, centred(settings.window))
        self.w_q, self.w_t = nn.Linear(width, settings.query), nn.Linear(settings.query, settings.filters)
        self.w_sp, self.w_v = nn.Linear(width, width), nn.Linear(width, width)
        general, specific = GAMMAS.get(sizes.domain or "", (1.0, 1.0))
        self.gamma_ge = general if settings.gamma_ge is None else settings.gamma_ge
        self.gamma_sp = specific if settings.gamma_sp is None else settings.gamma_sp

    def start(self, start: Start) -> None:
        super().start(start)
        self.topics.weight.data.copy_(start.topics)
        self.keywords.weight.data.copy_(start.topics)

    def encode_news(self, articles: Articles) -> Encoded:
        contexts = self.convolution(*self.words(articles.title)).relu_()  # (1) [positions, filters]
        queries = self.w_t(self.w_q(self.topics(articles.topics)).relu()).tanh()  # (2) [topics, filters]
        vectors = self.bags(positions(articles.title)).attend(rows_of(queries, articles.topic), contexts)  # (3), (4)
        return vectors, self.tensor(articles.topic)

    def score(self, news: Encoded, batch: Batch) -> Tensor:
        vectors, topic = news
        history, candidates = self.bags(batch.history), self.bags(batch.candidates)
        topics = self.topics(batch.articles.topics)  # [topics, width]
        interest = self.bags(batch.interest).mean(self.keywords(batch.keywords))  # [readers, width]
        specific = self.w_sp(interest) @ topics.T  # (5), times each topic
        attention = history.softmax(history.pick(self.w_v(interest).tanh() @ topics.T, topic))  # (6)
        general = history.sum(vectors, attention)  # (7)
        by_history, by_interest = candidates.dot(general, vectors), candidates.pick(specific, topic)
        return self.gamma_ge * by_history + self.gamma_sp * by_interest  # (8)
