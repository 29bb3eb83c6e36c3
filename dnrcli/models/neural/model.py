"""Makes a recommender of a network: turns tables into its arrays, trains it, saves and loads it."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.torch
import torch

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.ids import numbers_of
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.evaluation import scoring
from dnrcli.machine import choose_device, reproducible
from dnrcli.models.base import Facts, Options, Recommender
from dnrcli.models.neural.inputs import NetworkInputs
from dnrcli.models.neural.network import Network, NetworkSettings, Sizes, Start
from dnrcli.models.neural.samples import Batcher
from dnrcli.models.neural.session import NetworkSession
from dnrcli.models.neural.trainer import Trainer
from dnrcli.models.neural.vocabulary import Vocabulary

_VALIDATION_LISTS, _VALIDATION_CLICKS = 20_000, 2000
_VALIDATION_SECONDS = 20  # that ranking pools may take, roughly
_ENTITY_WIDTH = 100  # where no file gives their vectors


class NetworkModel(Recommender):
    seeded = distributed = chooses = True
    network: Network
    vocabulary: Vocabulary
    sizes: Sizes

    def __init__(self, architecture: type[Network], settings: NetworkSettings, options: Options | None = None) -> None:
        super().__init__(settings, options)
        self.architecture, self.seconds_per_candidate = architecture, architecture.seconds_per_candidate
        self._best_epoch: float | None = None

    def prepare(self, past: Past) -> None:
        self.corpus(past).cache_vectors()

    def fit(self, train: Past, valid: Past) -> Facts:
        with reproducible(choose_device(self.options.device), self.options.seed):
            trainer = self.trainer(train)
            facts = trainer.run(self._validation(valid), self.options.checkpoint).facts()
        self._best_epoch = facts.get("best_epoch")
        return facts

    def refit(self, past: Past) -> Facts:
        """Train anew, for as many epochs as validation found best."""
        checkpoint = self.options.checkpoint and self.options.checkpoint.second_stage()
        with reproducible(choose_device(self.options.device), self.options.seed):
            record = self.trainer(past).run(None, checkpoint, self._best_epoch)
        return {"refit_steps": record.step, "stopped": record.stopped}

    def _validation(self, valid: Past) -> Callable[[], float] | None:
        most = _VALIDATION_LISTS
        if valid.pooled:
            most = min(_VALIDATION_CLICKS, scoring.affordable(valid, self.seconds_per_candidate, _VALIDATION_SECONDS))
        sample = scoring.measurable(valid, most)
        if sample is None:
            return None
        inputs = self.inputs(valid.catalogue)

        def validate() -> float:
            try:
                return scoring.score(sample, NetworkSession(self.network, inputs), FROZEN).mean()
            except scoring.NotFinite:
                return np.nan

        return validate

    def trainer(self, train: Past) -> Trainer:
        """Build the network, and a trainer that is ready for its first step. Call it inside `reproducible`."""
        needs, corpus = self.architecture.needs, self.corpus(train)
        vectors, tagger = corpus.word_vectors, corpus.tagger if "tags" in needs else None
        self.vocabulary = known = Vocabulary.fit(train, self.settings.history, vectors, needs, tagger)
        words = _rows_or_zeros(vectors.matrix, numbers_of(known.words["word"], vectors.words))
        entities = self._entity_vectors(train.catalogue.entity_vectors)
        self.sizes = Sizes(
            trained_words=int(known.words["trained"].sum()),
            words=len(words),
            word_width=words.shape[1],
            topics=len(known.topics),
            users=len(known.users),
            articles=len(known.articles),
            entities=len(known.entities),
            entity_width=_ENTITY_WIDTH if entities is None else entities.shape[1],
            domain=train.catalogue.domain.name,
        )
        self.network = self.architecture(self.settings, self.sizes)
        inputs, topics = self.inputs(train.catalogue), torch.from_numpy(known.phrase_vectors(known.topics, words))
        inputs.encodings.rows(train.named_articles(self.settings.history))
        self.network.start(Start(torch.from_numpy(words), topics, entities, partial(_earlier_clicks, train, inputs)))
        samples = Batcher(train, self.settings.negatives, inputs.batch)
        return Trainer(self.network.to(choose_device(self.options.device)), samples, self.settings, self.options.seed)

    def _entity_vectors(self, table: pl.DataFrame | None) -> torch.Tensor | None:
        if table is None:
            return None
        return torch.from_numpy(
            _rows_or_zeros(table["vector"].to_numpy(), numbers_of(self.vocabulary.entities, table["id"]))
        )

    def inputs(self, catalogue: Catalogue) -> NetworkInputs:
        def word_vectors() -> np.ndarray:
            own = torch.cat([self.network.words.weight.detach(), self.network.words.fixed[:-1]]).cpu().numpy()
            return np.pad(own, ((0, 0), (0, max(0, self.sizes.word_width - own.shape[1]))))[:, : self.sizes.word_width]

        return NetworkInputs(catalogue, self.vocabulary, self.settings, self.architecture.needs, word_vectors)

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> NetworkSession:
        return NetworkSession(self.network, self.inputs(catalogue))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        (folder / "sizes.json").write_text(json.dumps(asdict(self.sizes)))
        # Written as bytes, because safetensors' own writer makes a file that only its owner can read.
        (folder / "weights.safetensors").write_bytes(safetensors.torch.save(self.network.state_dict()))

    def load(self, folder: Path) -> None:
        self.sizes = Sizes(**json.loads((folder / "sizes.json").read_bytes()))
        self.vocabulary = Vocabulary.load(folder, self.architecture.needs, self.sizes.word_width)
        with torch.random.fork_rng([]):
            self.network = self.architecture(self.settings, self.sizes)
        stored, names = safetensors.torch.load_file(folder / "weights.safetensors"), self.network.state_dict().keys()
        # Format 1 kept the encoder's weights among the scorer's.
        self.network.load_state_dict(
            {name if name in names else f"encoder.{name}": value for name, value in stored.items()}
        )
        self.network.to(choose_device(self.options.device))


def _rows_or_zeros(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows[:, None] >= 0, matrix[rows], np.float32(0))


def _earlier_clicks(train: Past, inputs: NetworkInputs) -> tuple[np.ndarray, np.ndarray]:
    """The clicks in each reader's first history, without any that is also one of that reader's training labels."""
    shown = train.impressions
    firsts = np.unique(shown.user, return_index=True)[1]
    firsts = firsts[shown.user[firsts] >= 0]
    read = shown.history.take(firsts).lists(inputs.settings.history)
    users, width = shown.user[firsts].repeat(read.lengths), np.int64(len(train.catalogue))
    labels = shown.user.repeat(shown.labels.sums()) * width + shown.candidates.values[shown.labels.values]
    kept = ~np.isin(users * width + read.values, labels)
    rows = inputs.encodings.rows(read.values[kept])
    return inputs.users(users[kept]), inputs.articles.identity[rows]
