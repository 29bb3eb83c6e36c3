"""Tables of metrics: one for each dataset, or all datasets side by side for a paper."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from dnrcli.reports.table import Strong, Table

Row = Mapping[str, Any]
LEVEL = 0.05
_COSTS = {"train_seconds": ("Train s", ",.0f"), "ms_per_recommendation": ("ms/rec", ".2f"), "peak_mb": ("MB", ",.0f")}


def label(metric: str) -> str:
    name, at, cutoff = metric.partition("@")
    return {"auc": "AUC", "mrr": "MRR", "ndcg": "nDCG", "f1": "F1"}.get(name, name) + at + cutoff


def _by_dataset(rows: Sequence[Row]) -> dict[str | None, list[Row]]:
    return {name: list(group) for name, group in groupby(rows, lambda row: row.get("dataset"))}


def _metrics(row: Row) -> list[str]:
    return [key.removesuffix("_low") for key in row if key.endswith("_low")]


def metric_tables(rows: Sequence[Row], costs: bool = False) -> list[Table]:
    return [
        _one_run(own[0]) if len(own) == 1 and not costs else _runs(own, costs) for own in _by_dataset(rows).values()
    ]


def reader_tables(rows: Sequence[Row]) -> list[Table]:
    """On a pool: each run's metrics for returning, first-time and anonymous readers."""
    if "on_candidates" not in rows[0]:
        return []
    metrics = [metric for metric in _metrics(rows[0]) if metric in rows[0]["groups"][0]]
    body = [
        [group["group"], row["name"], f"{group['impressions']:,}", *(f"{group[metric]:.4f}" for metric in metrics)]
        for groups in zip(*(row["groups"] for row in rows), strict=True)
        for row, group in zip(rows, groups, strict=True)
    ]
    return [Table(["Readers", "Model", "Clicks", *map(label, metrics)], body, text_columns=2)]


def paper_table(rows: Sequence[Row], costs: bool = False) -> Table:
    """A group of columns for each dataset."""
    groups = _by_dataset(rows)
    names = list(dict.fromkeys(row["name"] for row in rows))
    if len(groups) == 1:
        return metric_tables(rows, costs)[0]
    keys = [*_metrics(rows[0]), *(_COSTS if costs else ())]
    cells = {(row["dataset"], row["name"]): _cells(row, own, keys) for own in groups.values() for row in own}
    body = [[name, *(cell for key in groups for cell in cells.get((key, name), ["-"] * len(keys)))] for name in names]
    title = "; ".join(_title(own[0]) for own in groups.values())
    spans = [("", 1), *((str(name), len(keys)) for name in groups)]
    return Table(["Model", *_headings(keys) * len(groups)], body, title, _caption(rows), groups=spans)


def _one_run(row: Row) -> Table:
    def interval(metric: str) -> str:
        low = row[f"{metric}_low"]
        high = row[f"{metric}_high"]
        if low is None:
            return "-" if metric.startswith("coverage") else "too little data"
        return f"{low:.4f} to {high:.4f}"

    body = [[label(metric), f"{row[metric]:.4f}", interval(metric)] for metric in _metrics(row)]
    return Table(["Metric", row["name"], "95% interval"], body, _title(row), " ".join(_caveats([row])))


def _runs(rows: list[Row], costs: bool) -> Table:
    def test(row: Row) -> str:
        if (p := row.get("auc_p")) is None:
            return "reference" if "reference" in row else "best"
        return "<0.001" if p < 0.001 else f"{p:.3f}"

    metrics = _metrics(rows[0])
    prices = list(_COSTS if costs else ())
    body = [[row["name"], *_cells(row, rows, metrics), test(row), *_cells(row, rows, prices)] for row in rows]
    return Table(["Model", *_headings(metrics), "p (AUC)", *_headings(prices)], body, _title(rows[0]), _caption(rows))


def _headings(keys: list[str]) -> list[str]:
    return [_COSTS[key][0] if key in _COSTS else label(key) for key in keys]


def _cells(row: Row, rivals: list[Row], keys: list[str]) -> list[str]:
    reference = next((other for other in rivals if other["name"] == row.get("reference")), None)

    def cell(key: str) -> str:
        if key in _COSTS:
            return format(row[key], _COSTS[key][1]) if key in row else "-"
        spread = row.get(f"{key}_sd")
        p = row.get(f"{key}_p")
        text = f"{row[key]:.4f}" + ("" if spread is None else f" ±{spread:.3f}")
        if p is not None and p < LEVEL:
            text += "*" if reference and row[key] > reference[key] else "†"
        return Strong(text) if row is max(rivals, key=lambda other: other[key]) else text

    return list(map(cell, keys))


def _title(row: Row) -> str:
    unit = "clicks" if row.get("clicks") == "all" else "impressions"
    title = f"{row.get('dataset') or row['split']}: {row['impressions']:,} {unit}, {row['protocol']} protocol"
    if "refresh" in row:
        title += f", refreshed every {row['refresh']}"
    if "refit" in row:
        title += ", fitted on train" + (" and valid" if row["refit"] else "")
    if "sample" in row:
        title += f" (a fixed sample of {row['sampled_from']:,})"
    if row["left_out"]:
        title += f" ({row['left_out']:,} with no click or only clicks left out)"
    return title


def _caption(rows: Sequence[Row]) -> str:
    marks = "† is worse than the best at p < 0.05 (paired over users, Holm-corrected over all pairs)."
    if reference := rows[0].get("reference"):
        marks = f"* is better than {reference} and † worse, at p < 0.05 (paired over users, Holm-corrected)."
    spread = ["± is the spread between seeds."] if any("auc_sd" in row for row in rows) else []
    return " ".join(["Bold is best.", marks, *spread, *_caveats(rows)])


def _caveats(rows: Sequence[Row]) -> list[str]:
    def named(key: str) -> str:
        return ", ".join(dict.fromkeys(row["name"] for row in rows if row.get(key)))

    caveats = []
    missed = rows[0]["impressions"] - rows[0]["on_candidates"] if "on_candidates" in rows[0] else 0
    if missed and len(_by_dataset(rows)) == 1:
        caveats.append(
            f"{missed:,} clicks score 0: no list could hold their article, because it was read "
            "before, a copy, or no candidate."
        )
    if single := named("single_checkpoint"):
        caveats.append(f"Single checkpoints, so the spread between seeds is not counted: {single}.")
    if fitted := named("fitted_on_split"):
        caveats.append(f"Fitted on these very days: {fitted}.")
    if unfinished := named("unfinished"):
        caveats.append(f"Unfinished: {unfinished}.")
    if len({row.get("trained_until") for row in rows} - {None}) > 1:
        caveats.append("The runs learnt from different days.")
    return caveats


def verdict(rows: Sequence[Row]) -> str:
    """What the AUC of one dataset's rows shows, and what it does not."""
    best = max(rows, key=lambda row: row["auc"])
    opening = f"{best['name']} has the highest AUC, {best['auc']:.3f}."
    others = [row for row in rows if row.get("auc_p") is not None]
    if not others:
        return opening
    level = ", ".join(row["name"] for row in others if row["auc_p"] >= LEVEL)
    if (name := best.get("reference")) is None:
        return f"{opening} " + (f"This test cannot tell it from: {level}." if level else "It is ahead of every other.")
    own = next(row["auc"] for row in rows if row["name"] == name)
    better, worse = (
        ", ".join(row["name"] for row in others if row["auc_p"] < LEVEL and (row["auc"] > own) == ahead)
        for ahead in (True, False)
    )
    parts = {f"Better than {name}": better, f"Not told apart from {name}": level, f"Worse than {name}": worse}
    return " ".join([opening, *(f"{relation}: {names}." for relation, names in parts.items() if names)])
