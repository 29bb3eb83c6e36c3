"""Tables of metrics, datasets and artifacts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from dnrcli.reports.table import Strong, Table

_COSTS = {"train_seconds": ("Train s", ",.0f"), "ms_per_recommendation": ("ms/rec", ".2f"), "peak_mb": ("MB", ",.0f")}
_TABLE_I = {"logs": "Logs", "train": "Train", "valid": "Valid", "test": "Test", "users": "Users", "news": "News"}


def label(metric: str) -> str:
    return metric.upper().replace("NDCG", "nDCG").replace("HIT", "hit")


def metric_tables(rows: Sequence[Mapping[str, Any]]) -> list[Table]:
    """One table for each dataset."""
    return [_metric_table(name, list(group)) for name, group in groupby(rows, lambda row: row.get("dataset"))]


def _metric_table(dataset: str | None, rows: list[Mapping[str, Any]]) -> Table:
    first = rows[0]
    metrics = [key.removesuffix("_low") for key in first if key.endswith("_low")]
    costs = {key: style for key, style in _COSTS.items() if key in first}
    title = f"{dataset or first['split']}: {first['impressions']:,} impressions, {first['protocol']} protocol"
    if first["left_out"]:
        title += f" ({first['left_out']:,} with no click or only clicks left out)"
    if len(rows) == 1 and not costs:
        body = [[label(m), f"{first[m]:.4f}", f"{first[m + '_low']:.4f} to {first[m + '_high']:.4f}"] for m in metrics]
        return Table(["Metric", first["name"], "95% interval"], body, title)

    def cell(row: Mapping[str, Any], metric: str) -> str:
        spread, p = row.get(f"{metric}_sd"), row.get(f"{metric}_p")
        text = f"{row[metric]:.4f}" + ("" if spread is None else f" ±{spread:.3f}")
        return Strong(text) if p is None else text + "*" * (p < 0.05)

    def test(row: Mapping[str, Any]) -> str:
        p = row.get("auc_p")
        return "best" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"

    columns = ["Model", *map(label, metrics), "p (AUC)", *(name for name, _ in costs.values())]
    body = [
        [row["name"], *(cell(row, m) for m in metrics), test(row), *(format(row[k], s) for k, (_, s) in costs.items())]
        for row in rows
    ]
    caption = "Bold is best. * is worse than the best at p < 0.05 (paired over users, Holm-corrected over all pairs)."
    return Table(columns, body, title, caption + (" ± is the spread between seeds." if "auc_sd" in first else ""))


def dataset_table(name: str, manifest: Mapping[str, Any]) -> Table:
    """A summary in the style of Table I of DNR's paper."""
    counts = manifest["counts"]
    others = [f"{key}: {count:,}" for key, count in counts.items() if count and key not in _TABLE_I]
    if categories := manifest["settings"]["categories"]:
        others.insert(0, f"categories: {', '.join(categories)}")
    row = [name, *(f"{counts[key]:,}" for key in _TABLE_I)]
    return Table(["Dataset", *_TABLE_I.values()], [row], caption="; ".join(others))


def flatten(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        elif not (isinstance(value, list) and value and isinstance(value[0], Mapping)):
            yield prefix + key, value


def facts_table(facts: Mapping[str, Any]) -> Table:
    def text(value: object) -> str:
        if isinstance(value, list):
            return ", ".join(map(str, value))
        return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    rows = [[key, text(value)] for key, value in flatten(facts) if not key.startswith("files.")]
    return Table(["Fact", "Value"], rows, text_columns=2)
