"""Scoring a split under a protocol, and writing the scores."""

import json
from pathlib import Path

import numpy as np

from dnrcli import artifacts
from dnrcli.data import score_files
from dnrcli.data.dataset import Dataset
from dnrcli.data.schema import Impressions
from dnrcli.errors import InputError, UsageError
from dnrcli.models.base import Recommender, replay
from dnrcli.ragged import Ragged
from dnrcli.workflows.train import TrainedModel, load_model

PROTOCOLS = ("frozen", "replay")


def score_split(model: Recommender, dataset: Dataset, split: str, shown: Impressions, protocol: str) -> np.ndarray:
    """One score for each candidate of `shown`, which is `dataset.split(split)`."""
    if protocol not in PROTOCOLS:
        raise UsageError(f"There is no protocol {protocol!r}. Use frozen or replay.")
    if protocol == "frozen" or not model.adapts:
        scores = model.score(dataset.news, shown.requests)
    elif split == "unlabelled":  # there is nothing to reveal, so only the earlier events count
        session = model.session(dataset.news, replay=True)
        if any(map(dataset.size, ("train", "valid", "test"))):
            session.observe(dataset.events("train", "valid", "test").between(-np.inf, shown.requests.time.min()))
        scores = session.score(shown.requests)
    else:
        session, order = model.session(dataset.news, replay=True), np.argsort(shown.requests.time, kind="stable")
        session.expect(shown.requests)
        by_time = replay(dataset.events(split), shown.requests.time.min(), session.score, session.observe)
        scores = Ragged.from_lengths(by_time, shown.labels.lengths[order]).take(np.argsort(order)).values
    if not np.isfinite(scores).all():
        raise InputError("The model gives scores that are not finite. Train it again with a lower learning_rate.")
    return scores


def learnt_from(model: TrainedModel, dataset: Dataset, split: str) -> bool:
    """Whether the model's weights were fitted on this very split."""
    manifest = model.artifact.manifest
    same = manifest["sources"]["dataset"]["fingerprint"] == dataset.artifact.fingerprint
    return same and split in manifest["training"].get("fitted_on", ["train"])


def predict(
    model: Path,
    output: Path,
    dataset: Path | None = None,
    split: str | None = None,
    protocol: str = "frozen",
    submission: bool = False,
) -> Path:
    """Write Parquet scores or, as a `submission`, MIND's ranks."""
    trained = load_model(model)
    data = trained.dataset(dataset)
    split = split or ("unlabelled" if data.size("unlabelled") and (submission or not data.size("test")) else "test")
    data.require(split)
    score_files.check_target(output)
    if submission:
        score_files.check_one_source(data, split)
    shown = data.split(split)
    scores = score_split(trained.recommender, data, split, shown, protocol)
    if submission:
        with artifacts.replacing(output) as draft:
            score_files.write_ranks(draft, data, split, shown, scores, zipped=output.suffix.lower() == ".zip")
    else:
        save_scores(output, trained, data, shown, scores, split=split, protocol=protocol)
    return output


def save_scores(
    path: Path, model: TrainedModel, dataset: Dataset, shown: Impressions, scores: np.ndarray, **how: str
) -> None:
    origin = {"format": artifacts.FORMAT, "model": model.name, "seed": model.artifact.manifest["seed"], **how}
    origin["dataset"] = dataset.artifact.link(path.resolve().parent)
    with artifacts.replacing(path) as draft:
        score_files.write_scores(draft, dataset, shown, scores, json.dumps(origin))
