"""Makes a recommender of a network: turns tables into its arrays, trains it, saves and loads it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.torch
import torch

from dnrcli import progress
from dnrcli.data.schema import Requests, numbers_of
from dnrcli.evaluation import metrics
from dnrcli.machine import choose_device
from dnrcli.models.base import Recommender, Session, Stateless, Training
from dnrcli.models.neural.batches import Batch, Batcher
from dnrcli.models.neural.network import Network, NetworkSettings, Sizes, Start
from dnrcli.models.neural.trainer import Trainer
from dnrcli.models.vocabulary import Vocabulary


class NetworkModel(Recommender):
    seeded = distributed = True
    network: Network
    vocabulary: Vocabulary
    sizes: Sizes

    def __init__(self, architecture: type[Network], settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.architecture = architecture

    def prepare(self, training: Training) -> None:
        training.prepare_vectors()

    def fit(self, training: Training) -> dict[str, Any]:
        trainer = self.trainer(training)
        valid = training.validation()
        if valid is None:
            return trainer.run(None, training.checkpoint).facts()
        batch = self.batch(training.dataset.news, valid.requests)
        record = trainer.run(lambda: metrics.auc_or_nan(valid.labels, self._predict(batch)), training.checkpoint)
        return record.facts()

    def trainer(self, training: Training) -> Trainer:
        """Build the network, and a trainer that is ready for its first step."""
        device, needs, news = choose_device(training.device), self.architecture.needs, training.dataset.news
        vectors, tagger = training.word_vectors, training.tagger if "tags" in needs else None
        train = training.dataset.split("train")
        self.vocabulary = known = Vocabulary.fit(news, train.requests, vectors, needs, tagger)
        places = numbers_of(known.words["word"], vectors.words)
        words = vectors.matrix[places] * (places >= 0)[:, None]
        entities = self._entity_vectors(training.dataset.entity_vectors())
        self.sizes = Sizes(
            trained_words=int(known.words["trained"].sum()),
            words=len(words),
            word_width=words.shape[1],
            topics=len(known.topics),
            users=len(known.users),
            articles=len(known.articles),
            entities=len(known.entities),
            entity_width=100 if entities is None else entities.shape[1],
            domain=training.dataset.domain,
        )
        torch.manual_seed(training.seed)
        self.network = self.architecture(self.settings, self.sizes)
        requests, labels = self.batch(news, train.requests), train.labels.values
        del train
        topics = torch.from_numpy(known.phrase_vectors(known.topics, words))
        self.network.start(Start(torch.from_numpy(words), topics, entities, requests))
        samples = Batcher(requests, labels, self.settings.negatives)
        return Trainer(self.network.to(device), samples, self.settings, training.seed)

    def _entity_vectors(self, table: pl.DataFrame | None) -> torch.Tensor | None:
        if table is None:
            return None
        places = numbers_of(self.vocabulary.entities, table["id"])
        return torch.from_numpy(table["vector"].to_numpy()[places] * (places >= 0)[:, None])

    def batch(self, news: pl.DataFrame, requests: Requests) -> Batch:
        words = torch.cat([self.network.words.weight.detach(), self.network.words.fixed[:-1]]).cpu().numpy()
        return self.vocabulary.batch(news, requests, self.settings, self.architecture.needs, words)

    def _predict(self, batch: Batch) -> np.ndarray:
        with progress.task("Scoring", len(batch)) as advance:
            return self.network.predict(batch, advance)

    def session(self, news: pl.DataFrame, replay: bool = False) -> Session:
        return Stateless(lambda requests: self._predict(self.batch(news, requests)))

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        (folder / "sizes.json").write_text(json.dumps(asdict(self.sizes)))
        save_weights(self.network, folder)

    def load(self, folder: Path) -> None:
        self.vocabulary = Vocabulary.load(folder, self.architecture.needs)
        self.sizes = Sizes(**json.loads((folder / "sizes.json").read_bytes()))
        self.network = self.architecture(self.settings, self.sizes)
        load_weights(self.network, folder)


def save_weights(module: torch.nn.Module, folder: Path) -> None:
    # Written as bytes, because safetensors' own writer makes a file that only its owner can read.
    (folder / "weights.safetensors").write_bytes(safetensors.torch.save(module.state_dict()))


def load_weights(module: torch.nn.Module, folder: Path) -> None:
    module.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))
    module.to(choose_device()).eval()
