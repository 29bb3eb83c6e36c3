"""Training a model, and opening a trained one."""

import math
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.news import has_text
from dnrcli.errors import InputError
from dnrcli.machine import check_device
from dnrcli.models import registry
from dnrcli.models.base import Facts, Options, Recommender
from dnrcli.models.outside import SOURCE_COPY, stored_name
from dnrcli.store import artifacts
from dnrcli.store.artifacts import Artifact, Checkpoint, Reservation
from dnrcli.store.files import beside
from dnrcli.workflows.provenance import provenance, run_key, source_identity, vectors_identity

_AUC_SPREAD = 0.3  # between impressions, under chance
_STANDARD_ERRORS = 3  # more than the usual two, because the best of several validations is looked at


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

    def trained_span(self) -> tuple[int, int] | None:
        """The first and the last second that it learnt from. Format 1 did not record them, so its dataset is asked."""
        manifest = self.artifact.manifest
        if "trained_until" in manifest:
            return clock.read(manifest["trained_from"]), clock.read(manifest["trained_until"])
        try:
            return _span(self.dataset(), manifest["training"].get("fitted_on", ["train"]))
        except InputError:
            return None


def load_model(path: Path, device: str = "auto") -> TrainedModel:
    artifact = artifacts.read(path, "model")
    recommender = registry.create(
        stored_name(artifact.manifest["model"], path),
        artifact.manifest["settings"],
        Options(device=check_device(device)),
    )
    recommender.load(path)
    return TrainedModel(artifact, recommender)


def require_text(model: str, recommender: Recommender, dataset: Dataset) -> None:
    if recommender.needs_text and not has_text(dataset.news):
        raise InputError(
            f"{model} reads the articles' text, and {dataset.path} has no titles. "
            "Build it with a news table, or use dnr-plus, next-click or trending."
        )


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
    refit: bool | None = None,
) -> Artifact | None:
    """Train on a dataset, or on a tag graph and its dataset. Only torchrun's first process gets a result."""
    model = registry.canonical(model)
    recommender = registry.create(model, settings)
    outside = registry.outside(model)
    code, identity = outside.source() if outside else b"", source_identity(model)  # it may be edited meanwhile
    if epochs and hasattr(recommender.settings, "epochs"):
        recommender.settings = replace(recommender.settings, epochs=epochs)
    elif epochs:
        progress.note(f"{model} has no epochs, so --epochs changes nothing.")
    given = artifacts.read(source, "dataset", "graph")
    dataset = Dataset(given if given.kind == "dataset" else given.source("dataset"))
    dataset.require("train")
    require_text(model, recommender, dataset)
    first = progress.is_first_process()
    if not first and not recommender.distributed:
        return None
    refit = (getattr(recommender.settings, "final_fit", False) if refit is None else refit) and dataset.size(
        "valid"
    ) > 0
    job = run_key(given.fingerprint, model, seed, asdict(recommender.settings), vectors, refit)
    checkpoint = Checkpoint(beside(output.resolve(), "resume"), job, resume)
    graph = source if given.kind == "graph" else None
    recommender.options = Options(seed, vectors, check_device(device), graph, checkpoint)
    with artifacts.reserve(output, "model") if first else nullcontext() as reservation:
        started = time.perf_counter()
        facts = _fit(recommender, dataset, refit)
        if reservation is None:
            return None
        start, end = _span(dataset, facts["fitted_on"])
        manifest = {
            "model": model,
            **identity,
            "seed": seed,
            "settings": asdict(recommender.settings),
            "vectors": vectors_identity(vectors),
            "trained_from": clock.written(start),
            "trained_until": clock.written(end),
            "training": {"seconds": round(time.perf_counter() - started, 1), **facts},
            **provenance(),
        }
        _store(reservation, recommender, manifest, [dataset.artifact, given], code)
    for stage in (checkpoint, checkpoint.second_stage()):
        stage.path.unlink(missing_ok=True)
    return artifacts.read(output)


def _fit(recommender: Recommender, dataset: Dataset, refit: bool) -> Facts:
    """The test days are never read. Where nothing is chosen on validation, a refit is the only fit."""
    known = dataset.past("train", "valid")
    valid_from = dataset.spans["train"][1] + 1
    facts: Facts = {}
    if recommender.chooses or not refit:
        valid = known.since(valid_from)
        facts = recommender.fit(known.before(valid_from), valid)
        auc = facts.get("best_auc")
        if (
            auc is not None
            and not facts.get("stopped")
            and auc < 0.5 + _STANDARD_ERRORS * _AUC_SPREAD / math.sqrt(len(valid.impressions))
        ):
            progress.note(
                f"A validation AUC of {auc:.3f} is within chance: the model has found no signal in the labels."
            )
    if not refit or facts.get("stopped"):
        return facts | {"fitted_on": ["train"]}
    if recommender.chooses:
        progress.note("Fitting again, on the training and validation days together.")
    return facts | recommender.refit(known) | {"fitted_on": ["train", "valid"]}


def _span(dataset: Dataset, splits: list[str]) -> tuple[int, int]:
    spans = [dataset.spans[split] for split in splits if split in dataset.spans]
    return spans[0][0], spans[-1][1]


def _store(
    reservation: Reservation, recommender: Recommender, manifest: Facts, sources: list[Artifact], code: bytes
) -> None:
    """Write the model, and raise if its training did not finish. Half a model never replaces a whole one."""
    facts = manifest["training"]
    output = reservation.target
    previous = reservation.previous
    stopped = facts.get("stopped")
    diverged = (
        f"The loss or the scores stopped being finite at step {facts.get('steps')}. Lower learning_rate with --set."
    )
    if stopped == "diverged" and "best_epoch" not in facts:
        raise InputError(diverged)
    writing = reservation.write(*sources)
    if stopped and previous and not previous.get("training", {}).get("stopped"):
        output = output.with_name(f"{output.name}.unfinished")
        writing = artifacts.write(output, "model", *sources)
    with writing as draft:
        recommender.save(draft.folder)
        if code:
            (draft.folder / SOURCE_COPY).write_bytes(code)
        draft.manifest = manifest
    if stopped == "diverged":
        raise InputError(f"{diverged}\nThe best model so far is in {output}.")
    if stopped:
        progress.note(f"The best model so far is in {output}. To go on, repeat the command with --resume.")
        raise KeyboardInterrupt
