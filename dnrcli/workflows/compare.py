"""Training and scoring many models on many datasets, and testing the differences."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.news import has_text
from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import metrics as measures
from dnrcli.evaluation.breakdown import Breakdown
from dnrcli.evaluation.results import Run, summarise
from dnrcli.evaluation.scoring import Scored
from dnrcli.machine import check_device
from dnrcli.models import registry
from dnrcli.models.base import Options
from dnrcli.reports.comparison import Section, comparison_page
from dnrcli.store import artifacts
from dnrcli.store.cache import key_of
from dnrcli.store.files import replacing, write_json
from dnrcli.workflows.evaluate import fit_to_files, note_chance, pool_facts, read_foreign_run
from dnrcli.workflows.experiment import RESOLVED, Experiment, read_experiment, variants_of, write_experiment
from dnrcli.workflows.provenance import provenance, vectors_identity
from dnrcli.workflows.score import POOL_TOP, Task
from dnrcli.workflows.trial import Recipe, Trial
from dnrcli.workflows.tuning import tune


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
    reference: str | None = None,
) -> list[dict[str, Any]]:
    """One row for each dataset and model. Runs that `output` already holds are not repeated.

    In place of the datasets and options, one experiment file may say what to run.
    """
    experiment = Experiment(list(datasets), {}, {}, seeds, tuple(metrics), protocol, refresh, sample, refit, vectors)
    experiment = replace(experiment, reference=reference and registry.canonical(reference))
    if not any(path.suffix.lower() == ".toml" and not path.is_dir() for path in datasets):
        return _run(replace(experiment, models=variants_of(models, settings or {})), output, device, output / RESOLVED)
    if experiment != Experiment(list(datasets[:1]), {}) or settings or tuple(models) != registry.COMPARED:
        raise UsageError("An experiment file says all that is run. Put the other datasets and options in it.")
    again = datasets[0].resolve() == (output / RESOLVED).resolve()
    return _run(read_experiment(datasets[0]), output, device, None if again else output / RESOLVED)


def _run(experiment: Experiment, output: Path, device: str, resolved: Path | None) -> list[dict[str, Any]]:
    metrics = measures.parse([*experiment.metrics, experiment.tune_by])
    device = check_device(device)
    tasks = _tasks(experiment)
    variants = experiment.models
    if experiment.reference not in (None, *variants, *experiment.scores):
        raise InputError(f"The reference {experiment.reference!r} is none of: {', '.join(variants)}.")
    if measures.depth(metrics) > POOL_TOP and any(task.dataset.pooled for task in tasks.values()):
        raise UsageError(f"A comparison keeps the top {POOL_TOP} of each pool, so K cannot be larger.")
    for variant in variants.values():
        for name in tasks:
            variant.all_settings(name)  # a wrong one is refused before any work
    used = {variant.model for variant in variants.values()}
    if "dnr-plus" in used and not {"cosine", "next-click"} & used:
        progress.note("dnr-plus is best judged beside its strongest floors: add cosine and next-click to --models.")
    manifest = {"kind": "comparison", "format": artifacts.FORMAT, "files": {}, "fingerprint": "", "sources": {}}
    manifest["settings"] = {
        "datasets": list(tasks),
        "models": list(variants),
        "seeds": experiment.seeds,
        "protocol": experiment.protocol,
    }
    manifest |= {"refit": experiment.refit, "vectors": vectors_identity(experiment.vectors), **provenance()}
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
        final = {row: replace(own, settings={}, on={}, grid={}, search={}) for row, own in variants.items()}
        for name, task in tasks.items():
            fit_to_files(task, [path for files in experiment.scores.values() for path in files[name]])
            rows = _runnable(name, task, experiment, device)
            foreign = {
                row: [read_foreign_run(path, task) for path in files[name]] for row, files in experiment.scores.items()
            }
            trials = _run_all(output, name, task, experiment, rows, device)
            sections.append(_section(name, task, trials, foreign, experiment, metrics))
            for row, own in trials.items():
                final[row].on[name] = own[0].recipe.settings
        results = [row for section in sections for row in section.rows]
        write_json(output / "results.json", results)
        if resolved:
            _write_resolved(replace(experiment, models=final), resolved)
        with replacing(output / "report.html") as draft:
            draft.write_text(comparison_page(sections, metrics), encoding="utf-8")
    progress.note(f"The report is {output / 'report.html'}")
    return results


def _write_resolved(experiment: Experiment, path: Path) -> None:
    """An earlier one that says something else, and may have been edited, is kept under a name of its own."""
    earlier = path.read_bytes() if path.exists() else None
    write_experiment(experiment, path)
    if earlier and earlier != path.read_bytes():
        path.with_stem(f"{path.stem}-{key_of(earlier.hex())[:8]}").write_bytes(earlier)


def _tasks(experiment: Experiment) -> dict[str, Task]:
    opened = {path.resolve().name: Dataset.open(path) for path in experiment.datasets}
    if len(opened) < len({path.resolve() for path in experiment.datasets}):
        raise InputError("Two datasets have the same folder name. Rename one, so that the table can tell them apart.")
    tuned = any(variant.grid or variant.search for variant in experiment.models.values())
    for dataset in opened.values():
        for split in ("train", "valid", "test") if tuned else ("train", "test"):
            dataset.require(split)
    return {
        name: Task(
            data, "test", Protocol.parse(experiment.protocol, experiment.refresh, data.pooled), experiment.sample
        )
        for name, data in opened.items()
    }


def _runnable(name: str, task: Task, experiment: Experiment, device: str) -> dict[str, bool]:
    """The rows that this dataset can run, each with whether its seed matters. It also settles the task's sample."""
    options = Options(vectors=experiment.vectors, device=device)
    models = {
        row: registry.create(own.model, own.all_settings(name), options) for row, own in experiment.models.items()
    }
    if not has_text(task.dataset.news) and (readers := [row for row, model in models.items() if model.needs_text]):
        if len(readers) == len(models):
            raise InputError(
                f"{task.dataset.path} has no titles, which all these models read. Use dnr-plus, next-click or trending."
            )
        progress.note(f"{name} has no titles, so these are left out: {', '.join(readers)}.")
        models = {row: model for row, model in models.items() if not model.needs_text}
    task.settle_sample(models.values())
    return {row: model.seeded for row, model in models.items()}


def _run_all(
    output: Path, name: str, task: Task, experiment: Experiment, rows: dict[str, bool], device: str
) -> dict[str, list[Trial]]:
    """Tune, and finish every run. Gives each row's, one a seed."""
    trials: dict[str, list[Trial]] = {}
    everything = cache(lambda: task.dataset.past("train", "valid", "test", events=False))
    for row, seeded in rows.items():
        variant = experiment.models[row]
        folder = re.sub(r"[^\w-]+", "-", row).strip("-") or "row"
        chosen = None
        if variant.grid or variant.search:
            valid = Task(task.dataset, "valid", task.protocol, task.sample)
            chosen = tune(output / "tuning" / name / folder, name, variant, valid, experiment, device)
        settings = variant.all_settings(name, chosen)
        trials[row] = []
        for seed in range((variant.seeds or experiment.seeds) if seeded else 1):
            recipe = Recipe(variant.model, seed, settings, experiment.vectors, experiment.refit)
            trials[row].append(trial := Trial.place(output / "runs" / name, f"{folder}-{seed}", recipe, task))
            if not trial.result:
                if not seed:
                    model = registry.create(variant.model, settings, Options(vectors=experiment.vectors, device=device))
                    model.prepare(everything())
                    del model
                progress.note(f"Running {row} with seed {seed} on {name}.")
                with progress.task(f"{row} on {name}", None):
                    trial.run_apart(device)
    return trials


def _section(
    name: str,
    task: Task,
    trials: dict[str, list[Trial]],
    foreign: dict[str, list[Scored]],
    experiment: Experiment,
    metrics: Sequence[str],
) -> Section:
    breakdown = Breakdown(task.dataset.past("train", events=False), task.past)
    runs = []
    curves = {}
    dates = dict(zip(("test_from", "test_until"), map(clock.written, task.dataset.spans["test"]), strict=True))
    for row in (*trials, *foreign):
        values = []
        own = trials.get(row, [])
        for scored in foreign.get(row) or (trial.scored() for trial in own):
            values.append(scored.measure(metrics, task.past))
            breakdown.add(row, scored, values[-1])
        facts: dict[str, Any] = {
            "dataset": name,
            "seeds": len(values),
            **dates,
            "groups": breakdown.by_group(row, metrics),
        }
        on_the_pool = pool_facts(scored, np.mean(values, axis=0), metrics)
        facts |= on_the_pool | {"groups": on_the_pool.get("groups", []) + facts["groups"]}
        if results := [trial.result for trial in own]:
            facts["refit"] = experiment.refit
            facts |= {key: float(np.mean([result["costs"][key] for result in results])) for key in results[0]["costs"]}
            curves[row] = [result["curve"] for result in results if result["curve"]]
        runs.append(Run(row, np.stack(values), not own or registry.create(own[0].recipe.model).seeded, facts))
    reference = experiment.reference if experiment.reference in (*trials, *foreign) else None
    rows = summarise(runs, task.past.impressions.user, metrics, task.facts(), reference)
    note_chance([row for row in rows if row["name"] != "random"])
    settings = {row: (own[0].recipe.model, own[0].recipe.settings) for row, own in trials.items()}
    return Section(name, rows, curves, breakdown, settings)
