"""Training a model, and opening a trained one."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dnrcli import artifacts, progress
from dnrcli.artifacts import Artifact, Checkpoint
from dnrcli.data.dataset import Dataset
from dnrcli.errors import InputError
from dnrcli.models import registry
from dnrcli.models.base import Recommender, Training


@dataclass(frozen=True)
class TrainedModel:
    artifact: Artifact
    recommender: Recommender

    @property
    def name(self) -> str:
        return self.artifact.manifest["model"]

    def dataset(self, other: Path | None = None) -> Dataset:
        """The dataset at `other`, or else the one that the model was trained on."""
        return Dataset.open(other) if other else Dataset(self.artifact.source("dataset"))


def load_model(path: Path) -> TrainedModel:
    artifact = artifacts.read(path, "model")
    recommender = registry.create(artifact.manifest["model"], artifact.manifest["settings"])
    recommender.load(path)
    return TrainedModel(artifact, recommender)


def train(
    source: Path,
    output: Path,
    model: str = "dnr",
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    vectors: str | None = None,
    device: str = "auto",
    resume: bool = False,
    epochs: int | None = None,
) -> Artifact | None:
    """Train on a dataset, or on a tag graph and its dataset. Only torchrun's first process gets a result."""
    recommender = registry.create(model, settings)
    if epochs and hasattr(recommender.settings, "epochs"):
        recommender.settings = replace(recommender.settings, epochs=epochs)
    elif epochs:
        progress.note(f"{model} has no epochs, so --epochs changes nothing.")
    given = artifacts.read(source, "dataset", "graph")
    dataset = Dataset(given if given.kind == "dataset" else given.source("dataset"))
    dataset.require("train")
    if not progress.is_first_process() and not recommender.distributed:
        return None
    previous = artifacts.check_target(output, "model") if progress.is_first_process() else None
    job = artifacts.key_of(given.fingerprint, model, seed, asdict(recommender.settings), vectors)
    checkpoint = Checkpoint(artifacts.beside(output.resolve(), "resume"), job, resume)
    started = time.perf_counter()
    facts = recommender.fit(
        Training(dataset, seed, vectors, device, source if given.kind == "graph" else None, checkpoint)
    )
    if not progress.is_first_process():
        return None
    stopped = facts.get("stopped")
    if stopped and previous and not previous["training"].get("stopped"):
        output = output.with_name(f"{output.name}.unfinished")  # half a model never replaces a whole one
    diverged = (
        f"The loss or the scores stopped being finite at step {facts.get('steps')}. Lower learning_rate with --set."
    )
    if stopped == "diverged" and "best_epoch" not in facts:
        raise InputError(diverged)
    with artifacts.write(output, "model", dataset.artifact, given) as draft:
        recommender.save(draft.folder)
        draft.manifest = {
            "model": model,
            "seed": seed,
            "settings": asdict(recommender.settings),
            "training": {"seconds": round(time.perf_counter() - started, 1), **facts},
        }
    if stopped == "diverged":
        raise InputError(f"{diverged}\nThe best model so far is in {output}.")
    if stopped:
        progress.note(f"The best model so far is in {output}. To go on, repeat the command with --resume.")
        raise KeyboardInterrupt
    checkpoint.path.unlink(missing_ok=True)
    return artifacts.read(output)
