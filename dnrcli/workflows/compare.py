"""Training and scoring many models on many datasets, and testing the differences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.core.news import has_text
from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import metrics as measures
from dnrcli.evaluation.breakdown import Breakdown
from dnrcli.evaluation.results import Run, summarise
from dnrcli.machine import check_device
from dnrcli.models import registry
from dnrcli.models.base import Options
from dnrcli.reports.comparison import Section, comparison_page
from dnrcli.store import artifacts
from dnrcli.store.files import replacing, write_json
from dnrcli.workflows.evaluate import note_chance
from dnrcli.workflows.provenance import provenance, vectors_identity
from dnrcli.workflows.score import Task
from dnrcli.workflows.trial import Recipe, Trial


def compare(
    datasets: Sequence[Path],
    output: Path,
    models: Sequence[str] = registry.COMPARED,
    seeds: int = 3,
    protocol: str | None = None,
    metrics: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    vectors: str | None = None,
    device: str = "auto",
    *,
    refresh: str | None = None,
    sample: int | None = None,
    refit: bool = False,
) -> list[dict[str, Any]]:
    """One row for each dataset and model. Runs that `output` already holds are not repeated.

    A setting is KEY, for every model that has it, or MODEL.KEY. MODEL.seeds gives one model fewer seeds.
    """
    names, plans, device = measures.parse(metrics), _plan(models, seeds, settings or {}), check_device(device)
    opened = {path.resolve().name: Dataset.open(path) for path in datasets}
    if len(opened) < len({path.resolve() for path in datasets}):
        raise InputError("Two datasets have the same folder name. Rename one, so that the table can tell them apart.")
    tasks = {
        name: Task(data, "test", Protocol.parse(protocol, refresh, data.pooled), sample)
        for name, data in opened.items()
    }
    for dataset in opened.values():
        dataset.require("train")
        dataset.require("test")
    if "dnr-plus" in plans and not {"cosine", "next-click"} & plans.keys():
        progress.note("dnr-plus is best judged beside its strongest floors: add cosine and next-click to --models.")
    manifest = {"kind": "comparison", "format": artifacts.FORMAT, "files": {}, "fingerprint": "", "sources": {}}
    manifest["settings"] = {"datasets": list(opened), "models": list(plans), "seeds": seeds, "protocol": protocol}
    manifest |= {"refit": refit, "vectors": vectors_identity(vectors), **provenance()}
    if artifacts.check_target(output, "comparison") is None:
        with artifacts.write(output, "comparison"):
            pass
    try:
        lock = FileLock(output / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another comparison is running in {output}. Wait for it, or name another folder.") from None
    with lock:
        write_json(output / artifacts.MANIFEST, manifest)
        sections = []
        for name, task in tasks.items():
            trials = _run_all(output / "runs" / name, task, plans, Options(vectors=vectors, device=device), refit)
            sections.append(_section(name, task, trials, names, refit))
        rows = [row for section in sections for row in section.rows]
        write_json(output / "results.json", rows)
        with replacing(output / "report.html") as draft:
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


def _run_all(root: Path, task: Task, plans: dict[str, Plan], options: Options, refit: bool) -> dict[str, list[Trial]]:
    """Finish every run. Gives each model's, one a seed."""
    models = {model: registry.create(model, settings, options) for model, (_, settings) in plans.items()}
    if not has_text(task.dataset.news) and (readers := [name for name, model in models.items() if model.needs_text]):
        if len(readers) == len(models):
            raise InputError(
                f"{task.dataset.path} has no titles, which all these models read. Use dnr-plus, next-click or trending."
            )
        progress.note(f"{root.name} has no titles, so these are left out: {', '.join(readers)}.")
        models = {name: model for name, model in models.items() if not model.needs_text}
    task.settle_sample(models.values())
    trials = {}
    for model in models:
        count, settings = plans[model]
        recipes = [Recipe(model, seed, settings, options.vectors, refit) for seed in range(count)]
        trials[model] = [Trial.place(root, f"{model}-{recipe.seed}", recipe, task) for recipe in recipes]
    waiting = [trial for own in trials.values() for trial in own if not trial.result]
    if waiting:
        everything = task.dataset.past("train", "valid", "test", events=False)
        for model in dict.fromkeys(trial.recipe.model for trial in waiting):
            models[model].prepare(everything)
        del everything, models
    with progress.task(f"Runs on {root.name}", len(waiting)) as advance:
        for trial in waiting:
            progress.note(f"Running {trial.recipe.model} with seed {trial.recipe.seed} on {root.name}.")
            trial.run_apart(options.device)
            advance(1)
    return trials


def _section(name: str, task: Task, trials: dict[str, list[Trial]], metrics: Sequence[str], refit: bool) -> Section:
    breakdown, runs, curves = Breakdown(task.dataset.past("train", events=False), task.past), [], {}
    for model, own in trials.items():
        values = []
        for scored in (trial.scored() for trial in own):
            values.append(scored.measure(metrics))
            breakdown.add(model, scored, values[-1][:, 0])
        results = [trial.result for trial in own]
        costs = {key: float(np.mean([result["costs"][key] for result in results])) for key in results[0]["costs"]}
        facts = {"dataset": name, "seeds": len(own), "refit": refit, **costs}
        runs.append(Run(model, np.stack(values), registry.create(model).seeded, facts))
        curves[model] = [result["curve"] for result in results if result["curve"]]
    rows = summarise(runs, task.past.impressions.user, metrics, task.facts())
    note_chance([row for row in rows if row["name"] != "random"])
    return Section(name, rows, curves, breakdown)
