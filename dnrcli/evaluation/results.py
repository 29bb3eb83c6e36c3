"""Runs as plain data, and the summary of several on one split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dnrcli.errors import InputError
from dnrcli.evaluation.beyond import OF_ALL_LISTS
from dnrcli.evaluation.statistics import Uncertainty


@dataclass(frozen=True)
class Run:
    name: str
    values: np.ndarray  # [seeds, impressions, metrics]
    seeded: bool = False  # whether another seed could give other scores
    facts: dict[str, Any] = field(default_factory=dict)


def summarise(
    runs: Sequence[Run], users: np.ndarray, metrics: Sequence[str], how: dict[str, Any], reference: str | None = None
) -> list[dict[str, Any]]:
    """For each run and metric: the mean, the spread between seeds, the 95% interval, and a test.

    The test is against the reference, or else against the best.
    """
    kept = ~np.isnan(runs[0].values[0, :, 0])
    if not kept.any():
        raise InputError("No impression of this split has both a click and an unclicked candidate.")
    usual = Uncertainty(users[kept])
    counts = {"impressions": int(kept.sum()), "left_out": int((~kept).sum())}
    how = how | ({"reference": reference} if reference else {})
    rows: list[dict[str, Any]] = [
        {"name": run.name, **how, **counts, "single_checkpoint": run.seeded and len(run.values) == 1} for run in runs
    ]
    for place, metric in enumerate(metrics):
        known = np.logical_and.reduce([~np.isnan(run.values[:, :, place]).any(axis=0) for run in runs])
        if not known.any():
            raise InputError(f"No impression of this split has a value of {metric}.")
        uncertainty = usual if (known == kept).all() else Uncertainty(users[known])
        values = {run.name: run.values[:, known, place] for run in runs}
        tested = not metric.startswith(OF_ALL_LISTS)
        best = max(values, key=lambda name: values[name].mean())
        p_values = uncertainty.against_reference(reference, values) if reference else uncertainty.against(best, values)
        for row, (name, seeds) in zip(rows, values.items(), strict=True):
            interval = uncertainty.interval(seeds) if tested else None
            row[metric] = float(seeds.mean())
            row[f"{metric}_low"], row[f"{metric}_high"] = np.clip(interval, 0, 1).tolist() if interval else (None, None)
            if any(len(run.values) > 1 for run in runs):
                row[f"{metric}_sd"] = float(seeds.mean(axis=1).std(ddof=1)) if len(seeds) > 1 else None
            if len(runs) > 1:
                row[f"{metric}_p"] = p_values.get(name) if tested else None
    return [row | run.facts for row, run in zip(rows, runs, strict=True)]
