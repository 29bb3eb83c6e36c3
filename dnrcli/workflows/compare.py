"""Training and scoring many models on many datasets, and testing the differences."""

import json
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dnrcli import artifacts, progress
from dnrcli.data import score_files
from dnrcli.data.dataset import Dataset
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import metrics as measures
from dnrcli.evaluation.breakdown import Breakdown
from dnrcli.evaluation.results import Run, summarise
from dnrcli.models import registry
from dnrcli.models.base import Training
from dnrcli.reports.comparison import Section, comparison_page
from dnrcli.workflows.evaluate import labelled_split, users_of


def compare(
    datasets: Sequence[Path],
    output: Path,
    models: Sequence[str] = registry.COMPARED,
    seeds: int = 3,
    protocol: str = "frozen",
    metrics: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    vectors: str | None = None,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """One row for each dataset and model. Runs that `output` already holds are not repeated.

    A setting is KEY, for every model that has it, or MODEL.KEY. MODEL.seeds gives one model fewer seeds.
    """
    names, plans = measures.parse(metrics), _plan(models, seeds, settings or {})
    opened = {path.resolve().name: Dataset.open(path) for path in datasets}
    if len(opened) < len({path.resolve() for path in datasets}):
        raise InputError("Two datasets have the same folder name. Rename one, so that the table can tell them apart.")
    for dataset in opened.values():
        dataset.require("train")
        dataset.require("test")
    manifest = {"kind": "comparison", "format": artifacts.FORMAT, "files": {}, "fingerprint": "", "sources": {}}
    manifest["settings"] = {"datasets": list(opened), "models": list(plans), "seeds": seeds, "protocol": protocol}
    if artifacts.check_target(output, "comparison") is None:
        with artifacts.write(output, "comparison"):
            pass
    try:
        lock = FileLock(output / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another comparison is running in {output}. Wait for it, or name another folder.") from None
    with lock:
        artifacts.write_json(output / artifacts.MANIFEST, manifest)
        sections = []
        for name, dataset in opened.items():
            folders = _run_all(output / "runs" / name, dataset, plans, protocol, vectors, device)
            sections.append(_section(name, dataset, folders, protocol, names))
        rows = [row for section in sections for row in section.rows]
        artifacts.write_json(output / "results.json", rows)
        with artifacts.replacing(output / "report.html") as draft:
            draft.write_text(comparison_page(sections, names), encoding="utf-8")
    progress.note(f"The report is {output / 'report.html'}")
    return rows


Plan = tuple[int, dict[str, Any]]
"""A model's number of seeds, and all its settings."""


def _plan(models: Sequence[str], seeds: int, settings: Mapping[str, object]) -> dict[str, Plan]:
    plans, used = {}, set()
    for model in registry.MODELS if list(models) == ["all"] else models:
        default = registry.create(model)
        known = {*asdict(default.settings), *(["preset"] if hasattr(default.settings, "PRESETS") else [])}
        shared = {
            key: value for key, value in settings.items() if key in known and key not in registry.MODELS[model].settings
        }
        own = {key.removeprefix(f"{model}."): value for key, value in settings.items() if key.startswith(f"{model}.")}
        used |= {*shared, *(f"{model}.{key}" for key in own)}
        count = str(own.pop("seeds", seeds))
        if not count.isdigit() or not int(count):
            raise UsageError(f"{model}.seeds cannot be {count!r}. Use a whole number from 1.")
        plans[model] = (int(count) if default.seeded else 1, asdict(registry.create(model, shared | own).settings))
    if unused := sorted(settings.keys() - used):
        raise UsageError(f"None of the models has the setting {unused[0]!r}. Write KEY=VALUE or MODEL.KEY=VALUE.")
    if not plans:
        raise UsageError("--models names no model.")
    return plans


def _run_all(
    root: Path, dataset: Dataset, plans: dict[str, Plan], protocol: str, vectors: str | None, device: str
) -> dict[str, list[Path]]:
    """Finish every run. Gives each model's folders, one a seed."""
    file = Path(vectors).stat() if vectors and Path(vectors).is_file() else None
    jobs: list[dict[str, Any]] = []
    folders = {model: [root / f"{model}-{seed}" for seed in range(plan[0])] for model, plan in plans.items()}
    for model, (_, settings) in plans.items():
        for seed, folder in enumerate(folders[model]):
            key = artifacts.key_of(dataset.artifact.fingerprint, model, seed, settings, vectors, file and file.st_size)
            result = folder / f"{protocol}.json"
            if not result.exists() or json.loads(result.read_bytes())["key"] != key:
                options = {"model": model, "seed": seed, "settings": settings, "vectors": vectors, "device": device}
                where = {"folder": str(folder), "dataset": str(dataset.path)}
                jobs.append({**where, "protocol": protocol, "key": key, **options})
    training = Training(dataset, vectors=vectors, device=device)
    for model in dict.fromkeys(job["model"] for job in jobs):
        registry.create(model, plans[model][1]).prepare(training)  # so that no run's time includes what is shared
    with progress.task(f"Runs on {root.name}", len(jobs)) as advance:
        for job in jobs:
            progress.note(f"Running {job['model']} with seed {job['seed']} on {root.name}.")
            command = [sys.executable, "-P", "-m", "dnrcli.workflows.trial", json.dumps(job)]
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
                try:
                    errors = child.communicate()[1]
                except KeyboardInterrupt:
                    child.send_signal(signal.SIGINT)
                    child.communicate()  # it saves its state first
                    raise
            if child.returncode:
                cause = (errors.strip().splitlines() or [f"it ended with status {child.returncode}"])[-1]
                raise InputError(f"{job['model']} failed: {cause}\nFinished runs are kept; run the command again.")
            advance(1)
    return folders


def _section(
    name: str, dataset: Dataset, folders: dict[str, list[Path]], protocol: str, metrics: Sequence[str]
) -> Section:
    shown = labelled_split(dataset, "test")
    breakdown, runs, curves = Breakdown(dataset, shown), [], {}
    for model, places in folders.items():
        values = []
        for place in places:
            scores = score_files.read_scores(place / f"{protocol}.parquet", dataset, "test", shown)
            values.append(measures.per_impression(shown.labels, scores, metrics))
            breakdown.add(model, scores, values[-1][:, 0])
        results = [json.loads((place / f"{protocol}.json").read_bytes()) for place in places]
        costs = {key: float(np.mean([result["costs"][key] for result in results])) for key in results[0]["costs"]}
        runs.append(Run(model, np.stack(values), {"dataset": name, "seeds": len(places), **costs}))
        curves[model] = [result["curve"] for result in results if result["curve"]]
    return Section(name, summarise(runs, users_of(dataset, "test"), metrics, protocol), curves, breakdown)
