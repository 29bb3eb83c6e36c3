"""The HTML report of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dnrcli.evaluation.breakdown import Breakdown
from dnrcli.reports import plots
from dnrcli.reports.pages import render
from dnrcli.reports.results import metric_tables
from dnrcli.reports.table import Strong, Table


@dataclass(frozen=True)
class Section:
    """The results on one dataset."""

    name: str
    rows: list[dict[str, Any]]
    curves: dict[str, list[list[dict[str, Any]]]]  # by model and seed
    breakdown: Breakdown


def comparison_page(sections: Sequence[Section], metrics: Sequence[str]) -> str:
    return render("comparison.html", sections=[_parts(section, metrics) for section in sections])


def _parts(section: Section, metrics: Sequence[str]) -> dict[str, Any]:
    curves = {model: seeds for model, seeds in section.curves.items() if seeds and seeds[0][0]["auc"] is not None}
    sizes, aucs = section.breakdown.by_group()
    best = [max(column) for column in zip(*aucs.values(), strict=True)]
    groups = [
        [model, *((Strong if auc == top else str)(f"{auc:.3f}") for auc, top in zip(row, best, strict=True))]
        for model, row in aucs.items()
    ]
    beyond = [
        [model, *("-" if v is None else format(v, style) for v, style in zip(row, (".2f", ".1%", ".1%"), strict=True))]
        for model, row in section.breakdown.beyond_accuracy().items()
    ]
    leaders = [row["name"] for row in sorted(section.rows, key=lambda row: -row["auc"])]
    return {
        "name": section.name,
        "table": metric_tables(section.rows)[0],
        "intervals": plots.intervals(section.rows, metrics),
        "curves": plots.learning_curves(curves) if curves else None,
        "groups": Table(["Model", *sizes], [["impressions", *(f"{size:,}" for size in sizes.values())], *groups]),
        "beyond": Table(["Model", "Distinct categories", "Coverage of candidates", "In the domain"], beyond),
        "case": section.breakdown.case(leaders[:2]),
    }
