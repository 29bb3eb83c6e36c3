"""The interface of a recommender."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.core.session import Session
from dnrcli.models.corpus import Corpus
from dnrcli.store.artifacts import Checkpoint

if TYPE_CHECKING:
    from dnrcli.text.sentences import SentenceEncoder

Facts = dict[str, Any]


@dataclass(frozen=True)
class Options:
    """What the command line says about a run, beside the model's own settings."""

    seed: int = 0
    vectors: str | None = None
    device: str = "auto"
    graph_folder: Path | None = None
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class NoSettings:
    pass


class Recommender(ABC):
    Settings: ClassVar[type] = NoSettings
    needs_text: ClassVar[bool] = True
    chooses: ClassVar[bool] = False  # whether `fit` chooses anything on the validation days
    seeded: ClassVar[bool] = False  # whether the seed changes it
    distributed: ClassVar[bool] = False  # whether the processes of torchrun train it together
    refusal: str | None = None  # why it cannot make a reading list from new articles
    seconds_per_candidate = 1e-6  # roughly, in a large pool. It decides whether evaluation samples the clicks.

    def __init__(self, settings: Any, options: Options | None = None) -> None:
        self.settings = settings
        self.options = options or Options()
        self._corpus: Corpus | None = None

    def sentence_encoder(self) -> "SentenceEncoder | None":
        """The slow part of describing an article, if it has one. The service runs it ahead, in another thread."""
        return None

    def corpus(self, past: Past) -> Corpus:
        if self._corpus is None or self._corpus.news is not past.catalogue.news:
            self._corpus = Corpus(past.catalogue.news, self.options.vectors, self.options.graph_folder)
        return self._corpus

    def prepare(self, past: Past) -> None:  # noqa: B027
        """Fill the caches that other runs share, so that none of their times includes that work."""

    @abstractmethod
    def fit(self, train: Past, valid: Past) -> Facts:
        """Learn from `train`, choosing on `valid`, which may have no impressions. Gives facts for the manifest."""

    def refit(self, past: Past) -> Facts:
        """Learn from the training and validation days together. A model that `chooses` keeps what `fit` chose."""
        return self.fit(past, past.since(FOREVER))

    @abstractmethod
    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> Session:
        """A session that adapts starts with no events; any other remembers those of training."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> None: ...
