"""Metrics of models and score files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dnrcli import artifacts, progress
from dnrcli.data import score_files
from dnrcli.data.dataset import Dataset
from dnrcli.data.schema import Impressions
from dnrcli.errors import InputError
from dnrcli.evaluation import metrics as measures
from dnrcli.evaluation.results import Run, summarise
from dnrcli.workflows.score import learnt_from, score_split
from dnrcli.workflows.train import load_model


def evaluate(
    runs: Sequence[Path],
    dataset: Path | None = None,
    split: str | None = None,
    protocol: str | None = None,
    metrics: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """One row a run. The split and protocol are those of the score files, or else `test` and `frozen`."""
    names, runs = measures.parse(metrics), list(dict.fromkeys(runs))
    origins = {run: score_files.origin_of(run) for run in runs}
    data = Dataset.open(dataset) if dataset else _common_dataset(origins)
    split = _agreed("split", split, origins) or (
        "test" if data.size("test") or not data.size("unlabelled") else "unlabelled"
    )
    protocol = _agreed("protocol", protocol, origins) or "frozen"
    shown = labelled_split(data, split)
    measured = []
    for run in runs:
        if run.is_dir():
            model = load_model(run)
            if learnt_from(model, data, split):
                progress.note(f"{run} was fitted on the split {split}, so these figures flatter it.")
            scores = score_split(model.recommender, data, split, shown, protocol)
        elif origins[run] and origins[run]["dataset"]["fingerprint"] != data.artifact.fingerprint:
            raise InputError(f"{run} holds scores for another dataset than {data.path}. Run `dnr predict` again.")
        else:
            read = score_files.read_scores if score_files.is_parquet(run) else score_files.read_ranks
            scores = read(run, data, split, shown)
        name = run.name if [other.name for other in runs].count(run.name) == 1 and run.name else str(run)
        measured.append(Run(name, measures.per_impression(shown.labels, scores, names)[None], {"split": split}))
    return summarise(measured, users_of(data, split), names, protocol)


def labelled_split(dataset: Dataset, split: str) -> Impressions:
    dataset.require(split)
    if split == "unlabelled":
        raise InputError(
            "These impressions have no labels, as in MIND's test set, so they cannot be evaluated here. "
            "Use `dnr predict --format mind` and submit the ranks."
        )
    shown = dataset.split(split)
    if not measures.usable(shown.labels).any():
        raise InputError(f"No impression of the split {split} has both a click and an unclicked candidate.")
    return shown


def users_of(dataset: Dataset, split: str) -> np.ndarray:
    return dataset.heads["user_id"].gather(dataset.rows(split)).rank("dense").to_numpy()


def _common_dataset(origins: dict[Path, dict[str, Any]]) -> Dataset:
    found = {}
    for run, origin in origins.items():
        if origin:
            source = artifacts.follow(origin["dataset"], run.resolve().parent, "dataset", run)
        elif run.is_dir() or not run.exists():
            source = artifacts.read(run, "model").source("dataset")
        else:
            continue
        found[source.fingerprint] = source
    if len(found) != 1:
        cause = "come from different datasets" if found else "do not say which dataset they are for"
        raise InputError(f"The runs {cause}. Name one with --dataset.")
    return Dataset(*found.values())


def _agreed(key: str, given: str | None, origins: dict[Path, dict[str, Any]]) -> str | None:
    for run, origin in origins.items():
        if origin and given not in (None, origin[key]):
            raise InputError(f"{run} was scored with the {key} {origin[key]}, not {given}. A table holds one {key}.")
        given = origin.get(key, given)
    return given
