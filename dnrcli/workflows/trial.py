"""One run of a comparison. It has a process to itself, so that its peak memory is its own."""

import json
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli.core.dataset import Dataset
from dnrcli.core.replay import Protocol
from dnrcli.datasets import score_files
from dnrcli.errors import InputError
from dnrcli.evaluation.scoring import Scored
from dnrcli.machine import peak_megabytes, reuse_memory
from dnrcli.store import artifacts
from dnrcli.store.files import replacing, write_json
from dnrcli.workflows.provenance import run_key
from dnrcli.workflows.score import POOL_TOP, Task
from dnrcli.workflows.train import load_model, train

_RANKS = ["above", "tied", "rivals"]


@dataclass(frozen=True)
class Recipe:
    """All that decides a trained model, beside the data."""

    model: str
    seed: int
    settings: dict[str, Any]
    vectors: str | None
    refit: bool

    def key(self, dataset: Dataset) -> str:
        return run_key(dataset.artifact.fingerprint, self.model, self.seed, self.settings, self.vectors, self.refit)


@dataclass(frozen=True)
class Trial:
    folder: Path
    recipe: Recipe
    key: str
    task: Task

    @classmethod
    def place(cls, root: Path, name: str, recipe: Recipe, task: Task) -> "Trial":
        """In the folder `name`, unless another run has that: no run ever replaces another."""
        key = recipe.key(task.dataset)
        taken = _read(root / name / "trained.json")
        free = not (root / name).exists() or key in (taken.get("key"), taken.get("begun"))
        return cls(root / (name if free else f"{name}-{key[:8]}"), recipe, key, task)

    def _file(self, ending: str) -> Path:
        facts = self.task.facts()
        parts = [
            facts["protocol"],
            facts.get("refresh"),
            facts.get("sample"),
            self.task.split != "test" and self.task.split,
            not self.task.every_click and "impressions",
        ]
        return self.folder / ("-".join(str(part) for part in parts if part) + ending)

    @property
    def result(self) -> dict[str, Any]:
        """Its costs and learning curve; nothing until it has finished."""
        result = _read(self._file(".json"))
        return result if result.get("key") == self.key and self._file(".parquet").exists() else {}

    def scored(self) -> Scored:
        path = self._file(".parquet")
        past = self.task.past
        where = str(self.task)
        shown = past.impressions
        table = score_files.read_scores(path, past.catalogue)
        if not past.pooled:
            return Scored(shown, shown.candidates, score_files.list_scores(table, path, shown, where))
        ranks = pl.read_parquet(self._file("-ranks.parquet"), glob=False)
        listed, scores = score_files.pool_scores(table, path, shown, where)
        return Scored(shown, listed, scores, ranks.select(_RANKS).to_numpy(), ranks["returning"].to_numpy())

    def run_apart(self, device: str) -> None:
        task = self.task
        job = [
            str(self.folder),
            asdict(self.recipe),
            str(task.dataset.path),
            task.split,
            asdict(task.protocol),
            task.sample,
            task.every_click,
            device,
        ]
        command = [sys.executable, "-P", "-m", "dnrcli.workflows.trial", json.dumps(job)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
            try:
                errors = child.communicate()[1]
            except KeyboardInterrupt:
                if sys.platform != "win32":  # there, the console has told the child itself
                    child.send_signal(signal.SIGINT)
                child.communicate()  # it saves its state first
                raise
        if child.returncode:
            if "Traceback (most recent call last)" in errors:
                sys.stderr.write(errors)
            cause = (errors.strip().splitlines() or [f"it ended with status {child.returncode}"])[-1]
            raise InputError(f"{self.recipe.model} failed: {cause}\nFinished runs are kept; run the command again.")

    def run(self, device: str) -> None:
        """Train into `model` unless that is done, then write the scores and what they cost."""
        done = self.folder / "trained.json"
        place = self.folder / "model"
        task = self.task
        trained = _read(done)
        if trained.get("key") != self.key or not _is_whole(place):
            write_json(done, {"begun": self.key})
            train(
                task.dataset.path, place, device=device, resume=trained.get("begun") == self.key, **asdict(self.recipe)
            )
            trained = {"key": self.key, "peak_mb": peak_megabytes()}
            write_json(done, trained)
        model = load_model(place, device)
        count = len(task.past.impressions)
        started = time.perf_counter()
        scored = task.score(model, POOL_TOP)
        seconds = time.perf_counter() - started
        training = model.artifact.manifest["training"]
        with replacing(self._file(".parquet")) as draft:
            task.save(self._file(".parquet"), draft, model, scored)
        if scored.ranks is not None:
            with replacing(self._file("-ranks.parquet")) as draft:
                pl.DataFrame(scored.ranks, _RANKS, orient="row").with_columns(
                    impression_id=scored.impressions.ids, returning=scored.returning
                ).write_parquet(draft)
        costs = {
            "train_seconds": training["seconds"],
            "ms_per_recommendation": 1000 * seconds / count,
            "peak_mb": max(trained["peak_mb"], peak_megabytes()),
        }
        write_json(self._file(".json"), {"key": self.key, "costs": costs, "curve": training.get("curve", [])})


def _read(path: Path) -> dict[str, Any]:
    """Nothing, if the file is missing or damaged: what it recorded is then done again."""
    with suppress(OSError, ValueError):
        if isinstance(value := json.loads(path.read_bytes()), dict):
            return value
    return {}


def _is_whole(model: Path) -> bool:
    try:
        artifacts.read(model, "model")
    except InputError:
        return False
    return True


def _main(
    folder: str,
    recipe: dict[str, Any],
    path: str,
    split: str,
    protocol: dict[str, Any],
    sample: int,
    every_click: bool,
    device: str,
) -> None:
    reuse_memory()
    task = Task(Dataset.open(Path(path)), split, Protocol(**protocol), sample, every_click=every_click)
    made = Recipe(**recipe)
    Trial(Path(folder), made, made.key(task.dataset), task).run(device)


if __name__ == "__main__":
    try:
        _main(*json.loads(sys.argv[1]))
    except (InputError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
