"""From the finished runs of a comparison to its results on one dataset."""

from collections.abc import Iterable, Sequence

import numpy as np

from dnrcli.core import clock
from dnrcli.evaluation.breakdown import Breakdown
from dnrcli.evaluation.results import Run, summarise
from dnrcli.evaluation.scoring import Scored
from dnrcli.models import registry
from dnrcli.reports.comparison import Section
from dnrcli.workflows.evaluate import ResultRow, note_if_all_at_chance, pool_facts
from dnrcli.workflows.experiment import Experiment
from dnrcli.workflows.score import Task
from dnrcli.workflows.trial import Trial, TrialResult


def dataset_section(
    dataset_name: str,
    task: Task,
    trials: dict[str, list[Trial]],
    file_scores: dict[str, list[Scored]],
    experiment: Experiment,
    metrics: Sequence[str],
) -> Section:
    """`trials` are dnr's runs, and `file_scores` come from score files. Each row has one entry for each seed."""
    breakdown = Breakdown(task.dataset.past("train", events=False), task.past)
    runs = []
    curves = {}
    settings = {}
    for row, row_trials in trials.items():
        scores_by_seed = (trial.scored() for trial in row_trials)  # read one at a time, to save memory
        values, facts = _measure(row, scores_by_seed, dataset_name, task, breakdown, metrics)
        results = [result for trial in row_trials if (result := trial.result())]
        facts["refit"] = experiment.refit
        facts.update(_mean_costs(results))
        recipe = row_trials[0].recipe
        runs.append(Run(row, values, seeded=registry.create(recipe.model).seeded, facts=facts))
        curves[row] = [result.curve for result in results if result.curve]
        settings[row] = (recipe.model, recipe.settings)
    for row, row_scores in file_scores.items():
        values, facts = _measure(row, row_scores, dataset_name, task, breakdown, metrics)
        runs.append(Run(row, values, seeded=True, facts=facts))
    # The reference is missing where this dataset cannot run it. The best row is then used.
    reference = experiment.reference if experiment.reference in (*trials, *file_scores) else None
    rows = summarise(runs, task.past.impressions.user, metrics, task.facts(), reference)
    note_if_all_at_chance([row for row in rows if row["name"] != "random"])
    return Section(dataset_name, rows, curves, breakdown, settings)


def _measure(
    row: str,
    scores_by_seed: Iterable[Scored],
    dataset_name: str,
    task: Task,
    breakdown: Breakdown,
    metrics: Sequence[str],
) -> tuple[np.ndarray, ResultRow]:
    """Give the row's metrics as [seeds, impressions, metrics], and its other facts. It adds the row to `breakdown`."""
    values_by_seed = []
    for scored in scores_by_seed:
        values = scored.measure(metrics, task.past)
        breakdown.add(row, scored, values)
        values_by_seed.append(values)
    test_from, test_until = task.dataset.spans["test"]
    facts: ResultRow = {
        "dataset": dataset_name,
        "seeds": len(values_by_seed),
        "test_from": clock.written(test_from),
        "test_until": clock.written(test_until),
        "groups": breakdown.by_group(row, metrics),
    }
    # The pool and its readers are the same for every seed, so the last seed's scores stand for all.
    if on_the_pool := pool_facts(scored, np.mean(values_by_seed, axis=0), metrics):
        facts["on_candidates"] = on_the_pool["on_candidates"]
        facts["groups"] = on_the_pool["groups"] + facts["groups"]
    return np.stack(values_by_seed), facts


def _mean_costs(results: Sequence[TrialResult]) -> dict[str, float]:
    cost_names = results[0].costs
    return {name: float(np.mean([result.costs[name] for result in results])) for name in cost_names}
