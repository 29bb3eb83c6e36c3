"""Growing boosted trees with LightGBM. No other file imports LightGBM, and scoring does not need it.

On macOS, torch, scikit-learn and LightGBM each load their own copy of the OpenMP library. A process with two copies can
crash. So on macOS, LightGBM runs in a child process that loads neither of the other two. The child runs this file.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dnrcli import progress
from dnrcli.errors import InputError

_NEEDS_CHILD_PROCESS = sys.platform == "darwin"
_JOB_FILE = "job.npz"
_MODEL_FILE = "trees.txt"
# LightGBM does not allow spaces and some punctuation in a feature's name, so "age in list" becomes "age_in_list".
_SPACES_AND_PUNCTUATION = re.compile(r"\W+")

_PARAMETERS = {
    "objective": "lambdarank",
    "learning_rate": 0.08,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.4,
    "lambda_l2": 20.0,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class BoostingJob:
    """Lists of candidates to learn from, and what to grow."""

    features: np.ndarray  # [features, candidates]
    feature_names: Sequence[str]
    labels: np.ndarray  # for each candidate, whether it was clicked
    list_lengths: np.ndarray  # each list's number of candidates; the lists lie end to end
    list_weights: np.ndarray  # how much each list counts in the loss
    tree_count: int
    most_leaves: int
    seed: int


def grow_trees(job: BoostingJob) -> str:
    """Returns the trees in LightGBM's text format."""
    if _NEEDS_CHILD_PROCESS:
        return _grow_in_child_process(job)
    return _grow_in_this_process(job)


def _grow_in_this_process(job: BoostingJob) -> str:
    import lightgbm

    relative_weights = job.list_weights / job.list_weights.mean()  # with a mean of 1, `lambda_l2` keeps its strength
    candidate_weights = relative_weights.repeat(job.list_lengths)
    dataset = lightgbm.Dataset(
        job.features.T,
        label=job.labels,
        weight=candidate_weights,
        group=job.list_lengths,
        feature_name=[_SPACES_AND_PUNCTUATION.sub("_", name) for name in job.feature_names],
    )
    parameters = _PARAMETERS | {"num_leaves": job.most_leaves, "seed": job.seed}
    with progress.task("Growing trees", job.tree_count) as advance:
        booster = lightgbm.train(parameters, dataset, job.tree_count, callbacks=[lambda _: advance(1)])
    return booster.model_to_string()


def _grow_in_child_process(job: BoostingJob) -> str:
    with tempfile.TemporaryDirectory(prefix="dnr-trees-") as folder, progress.task("Growing trees"):
        np.savez(Path(folder, _JOB_FILE), **vars(job))
        command = [sys.executable, "-P", "-m", __name__, folder]  # -P: import nothing from the current folder
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if child.returncode != 0:
            raise InputError(_explain_failure(child))
        return Path(folder, _MODEL_FILE).read_text(encoding="utf-8")


def _explain_failure(child: subprocess.CompletedProcess[str]) -> str:
    if "Library not loaded" in child.stderr and "libomp" in child.stderr:
        return "LightGBM cannot find the OpenMP library. Run `brew install libomp`, or train with --set trees=0."
    lines = child.stderr.strip().splitlines()
    cause = lines[-1] if lines else f"it ended with the status {child.returncode}"
    return f"LightGBM could not grow the trees: {cause}\nTo train without them, use --set trees=0."


def _run_as_child(folder: Path) -> None:
    # LightGBM imports scikit-learn if it can. None in `sys.modules` makes that import fail, which LightGBM accepts.
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    with np.load(folder / _JOB_FILE) as saved:
        job = BoostingJob(
            features=saved["features"],
            feature_names=saved["feature_names"].tolist(),
            labels=saved["labels"],
            list_lengths=saved["list_lengths"],
            list_weights=saved["list_weights"],
            tree_count=int(saved["tree_count"]),
            most_leaves=int(saved["most_leaves"]),
            seed=int(saved["seed"]),
        )
    (folder / _MODEL_FILE).write_text(_grow_in_this_process(job), encoding="utf-8")


if __name__ == "__main__":
    _run_as_child(Path(sys.argv[1]))
