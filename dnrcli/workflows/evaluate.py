"""Metrics of models and score files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dnrcli import progress
from dnrcli.core import ages, clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.ranking import ABOVE, NOT_OFFERED, OTHERS, UNLISTED
from dnrcli.core.replay import Protocol
from dnrcli.core.requests import Requests
from dnrcli.datasets import score_files, submissions
from dnrcli.datasets.score_tables import is_score_table, read_score_table
from dnrcli.errors import InputError
from dnrcli.evaluation import metrics as measures
from dnrcli.evaluation.breakdown import by_kind_of_reader
from dnrcli.evaluation.results import Run, summarise
from dnrcli.evaluation.scoring import Scored
from dnrcli.site.site import Site
from dnrcli.site.window import KEEP_DAYS
from dnrcli.store import artifacts
from dnrcli.workflows.score import EVERY_CLICK, Task
from dnrcli.workflows.train import TrainedModel, load_model

Origins = dict[Path, dict[str, Any]]


def evaluate(
    runs: Sequence[Path],
    dataset: Path | None = None,
    split: str | None = None,
    protocol: str | None = None,
    metrics: Sequence[str] = (),
    *,
    refresh: str | None = None,
    sample: int | None = None,
    device: str = "auto",
    pool: bool = False,
    keep_days: int = KEEP_DAYS,
) -> list[dict[str, Any]]:
    """One row a run. The split, protocol and sample are those of the score files, if there are any."""
    names = measures.parse(metrics)
    runs = list(dict.fromkeys(runs))
    origins = {run: score_files.origin_of(run) for run in runs}
    data = Dataset.open(dataset) if dataset else _common_dataset(origins)
    for run, origin in origins.items():
        _require_dataset(run, origin, data)
    split = _agreed("split", split, origins) or (
        "test" if data.size("test") or not data.size("unlabelled") else "unlabelled"
    )
    require_labels(data, split)
    refresh = _agreed("refresh", refresh and ages.written_age(ages.parse_age(refresh, "--refresh")), origins, "")
    pool = pool or any("clicks" in origin for origin in origins.values())
    how = Protocol.parse(_agreed("protocol", protocol, origins), refresh, data.pooled or pool)
    task = Task(data, split, how, _agreed("sample", sample, origins, 0), pool, keep_days=keep_days)
    fit_to_files(task, [run for run in runs if run.is_file()])
    models = {run: load_model(run, device) for run in runs if not run.is_file()}
    about = {run: _describe(task, run, models.get(run), origins[run]) for run in runs}
    _note_different_days(about)
    task.settle_sample(model.recommender for model in models.values())
    measured = []
    for run in runs:
        scored = task.score(models[run], measures.depth(names)) if run in models else read_run(run, task)
        name = run.name if [other.name for other in runs].count(run.name) == 1 and run.name else str(run)
        seeded = models[run].recommender.seeded if run in models else origins[run].get("seeded", True)
        values = scored.measure(names, task.past)
        measured.append(Run(name, values[None], seeded, about[run] | pool_facts(scored, values, names)))
    rows = summarise(measured, task.past.impressions.user, names, task.facts())
    note_chance([row for row, run in zip(rows, runs, strict=True) if run not in models or models[run].name != "random"])
    return rows


def fit_to_files(task: Task, files: Sequence[Path]) -> None:
    """Keep a task to the clicks that all these score files can have: only `predict` writes the others."""
    partial = [path for path in files if score_files.origin_of(path).get("clicks") != EVERY_CLICK]
    if not partial or not task.pooled:
        return
    if not task.dataset.pooled:
        raise InputError(f"{partial[0]} has no scores for a pool. Write them with `dnr predict --pool`.")
    task.every_click = False
    progress.note(f"{partial[0]} covers only the dataset's impressions, so no other click is scored.")


def pool_facts(scored: Scored, values: np.ndarray, metrics: Sequence[str]) -> dict[str, Any]:
    """How many clicks any list could have held, and the metrics for each kind of reader."""
    if scored.ranks is None:
        return {}
    on_candidates = int((scored.ranks[:, ABOVE] != NOT_OFFERED).sum())
    return {"on_candidates": on_candidates, "groups": by_kind_of_reader(scored, values, metrics)}


def _require_dataset(run: Path, origin: dict[str, Any], data: Dataset) -> None:
    if origin and origin["dataset"]["fingerprint"] != data.artifact.fingerprint:
        raise InputError(f"{run} holds scores for another dataset than {data.path}. Run `dnr predict` again.")


def read_foreign_run(path: Path, task: Task) -> Scored:
    """A score file that is to stand in a comparison's table. One of dnr's own must have been made for the same task."""
    origin = score_files.origin_of(path)
    _require_dataset(path, origin, task.dataset)
    for key, unset in (("split", None), ("protocol", None), ("refresh", ""), ("sample", 0)):
        _agreed(key, task.facts().get(key, unset), {path: origin}, unset)
    _describe(task, path, None, origin)
    return read_run(path, task)


def require_labels(dataset: Dataset, split: str) -> None:
    dataset.require(split)
    if split == "unlabelled":
        raise InputError(
            "These impressions have no labels, as in a leaderboard's test set, so they cannot be evaluated here. "
            "Use `dnr predict --format mind` or `--format ebnerd`, and submit the ranks."
        )


def note_chance(rows: Sequence[dict[str, Any]]) -> None:
    def is_chance(row: dict[str, Any]) -> bool:
        share = row.get("on_candidates", row["impressions"]) / row["impressions"]  # the other clicks have an AUC of 0
        return row["auc_low"] is not None and row["auc_low"] <= 0.5 * share

    if rows and all(map(is_chance, rows)):
        progress.note("No AUC here is clearly above chance. The labels may hold no signal, or the split is too small.")


def _describe(task: Task, run: Path, model: TrainedModel | None, origin: dict[str, Any]) -> dict[str, Any]:
    """What a reader of the table must know about a run. It is refused if it learnt from the test days."""
    span = None
    stopped = origin.get("stopped")
    if model:
        span = model.trained_span()
        stopped = model.artifact.manifest["training"].get("stopped")
    elif "trained_until" in origin:
        span = clock.read(origin["trained_from"]), clock.read(origin["trained_until"])
    if stopped:
        progress.note(f"{run} is unfinished: its training stopped early ({stopped}).")
    fitted = task.check_days(run, span)
    return {"trained_until": span and clock.written(span[1]), "fitted_on_split": fitted, "unfinished": bool(stopped)}


def _note_different_days(about: dict[Path, dict[str, Any]]) -> None:
    ends = {str(run): facts["trained_until"] for run, facts in about.items() if facts["trained_until"]}
    if len(set(ends.values())) > 1:
        listed = "; ".join(f"{run} until {end}" for run, end in ends.items())
        progress.note(f"These runs learnt from different days, so this is not like for like: {listed}. See --refit.")


def read_run(path: Path, task: Task) -> Scored:
    """The scores of a file. Of a pool, the articles that it does not list are tied for last."""
    past = task.past
    shown = task.past.impressions
    if score_files.is_parquet(path):
        table = score_files.read_scores(path, past.catalogue)
    elif is_score_table(path):
        table = read_score_table(path, task.dataset, task.split, past.catalogue, shown.ids)
    else:
        return Scored(shown, shown.candidates, submissions.read_ranks(path, task.dataset, task.split, shown))
    if not past.pooled:
        return Scored(shown, shown.candidates, score_files.list_scores(table, path, shown, str(task)))
    listed, scores = score_files.pool_scores(table, path, shown, str(task))

    names = past.catalogue.articles.names
    listed_scores = listed.like(scores)
    numbers_by_site: dict[Site, np.ndarray] = {}

    def from_the_file(site: Site, _: Requests, pool: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if site not in numbers_by_site:
            numbers_by_site.clear()
            numbers_by_site[site] = site.catalogue.articles.numbers(names)
        part = listed.take(rows)
        articles = numbers_by_site[site][part.values]
        places = pool.searchsorted(articles).clip(max=len(pool) - 1)
        found = pool[places] == articles
        dense = np.full((len(part), len(pool)), UNLISTED)
        dense[part.rows()[found], places[found]] = listed_scores.take(rows).values[found]
        return dense

    scored = task.backtest(None, int(listed.lengths.max()), from_the_file).run()
    assert scored.ranks is not None
    if (scored.ranks[:, OTHERS] > listed.lengths).any():
        progress.note(
            f"{path} lists only the top of each pool, so only metrics at a K up to {listed.lengths.max():,} are exact."
        )
    return scored


def _common_dataset(origins: Origins) -> Dataset:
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
        raise InputError(
            f"The runs {cause}. Name the one whose test days all of them should be scored on with --dataset."
        )
    return Dataset(*found.values())


def _agreed(key: str, given: Any, origins: Origins, unset: Any = None) -> Any:
    for run, origin in origins.items():
        if origin and given not in (None, origin.get(key, unset)):
            own = origin.get(key) or "none"
            raise InputError(f"{run} was scored with the {key} {own}, not {given or 'none'}. A table holds one {key}.")
        given = origin.get(key, unset) if origin else given
    return given
