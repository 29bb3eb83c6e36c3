"""Tables of metrics: one for each dataset, or all datasets side by side for a paper."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from dnrcli.reports.table import Strong, Table

Row = Mapping[str, Any]
"""The results of one run (a trained model), as `dnrcli.evaluation.results.summarise` describes them.

Each metric has up to five keys. For example, `auc` is the mean, `auc_low` and `auc_high` are its 95% interval, and
`auc_sd` is its spread between seeds. `auc_p` is the p-value against the run that the key `reference` names, or else
against the best run.
"""

# The significance level. It is not imported from `evaluation`, because that loads scipy and commands must start fast.
SIGNIFICANCE_LEVEL = 0.05
_SMALLEST_P_SHOWN = 0.001
_LABELS = {"auc": "AUC", "mrr": "MRR", "ndcg": "nDCG", "f1": "F1"}


class _Cost(NamedTuple):
    heading: str
    number_format: str


_COSTS = {
    "train_seconds": _Cost("Train s", ",.0f"),
    "ms_per_recommendation": _Cost("ms/rec", ".2f"),
    "peak_mb": _Cost("MB", ",.0f"),
}

# The flags that a row may have, and what the caption says about the runs that have them.
_WARNINGS = {
    "single_checkpoint": "One run only, so the intervals leave out how much seeds differ",
    "fitted_on_split": "Fitted on these very days",  # the model was trained on the days on which it is scored
    "unfinished": "Unfinished",
}


def label(metric: str) -> str:
    """For example, "ndcg@5" gives "nDCG@5"."""
    kind, at_sign, cutoff = metric.partition("@")
    return _LABELS.get(kind, kind) + at_sign + cutoff


def metric_tables(rows: Sequence[Row], costs: bool = False) -> list[Table]:
    """A table for each dataset. With `costs`, it also has each run's time and memory."""
    tables = []
    for dataset_rows in _by_dataset(rows).values():
        if len(dataset_rows) == 1 and not costs:
            tables.append(_single_run_table(dataset_rows[0]))
        else:
            tables.append(_runs_table(dataset_rows, costs))
    return tables


def reader_tables(rows: Sequence[Row]) -> list[Table]:
    """One table of each run's metrics for returning, first-time and anonymous readers.

    There is no table unless the clicks were ranked among all recent articles (the pool).
    """
    if not _is_on_pool(rows[0]):
        return []
    # A group has the results for one kind of reader, which its key "group" names. All runs have the same groups.
    groups = rows[0]["groups"]
    metrics = [metric for metric in _metrics(rows[0]) if metric in groups[0]]  # not every metric is measured by group
    body = []
    for place in range(len(groups)):
        for row in rows:
            group = row["groups"][place]
            means = [f"{group[metric]:.4f}" for metric in metrics]
            body.append([group["group"], row["name"], f"{group['impressions']:,}", *means])
    return [Table(["Readers", "Model", "Clicks", *map(label, metrics)], body, text_column_count=2)]


def paper_table(rows: Sequence[Row], costs: bool = False) -> Table:
    """One table, with a row for each model and a group of columns for each dataset."""
    datasets = _by_dataset(rows)
    if len(datasets) == 1:
        return metric_tables(rows, costs)[0]
    metrics = _metrics(rows[0])
    cost_keys = list(_COSTS) if costs else []
    headings = [label(metric) for metric in metrics] + [_COSTS[key].heading for key in cost_keys]

    body = []
    for model in dict.fromkeys(row["name"] for row in rows):
        cells = [model]
        for dataset_rows in datasets.values():
            row = _row_named(dataset_rows, model)
            if row:
                cells += _metric_cells(row, dataset_rows, metrics) + _cost_cells(row, cost_keys)
            else:
                cells += ["-"] * len(headings)
        body.append(cells)
    column_groups = [("", 1)]  # (heading, number of columns). The first group is the column "Model".
    column_groups += [(str(dataset), len(headings)) for dataset in datasets]
    headings_of_all_datasets = headings * len(datasets)
    return Table(
        columns=["Model", *headings_of_all_datasets],
        rows=body,
        title="; ".join(_title(dataset_rows[0]) for dataset_rows in datasets.values()),
        caption=_caption(rows),
        groups=column_groups,
    )


def verdict(rows: Sequence[Row]) -> str:
    """A few sentences on what the AUCs of one dataset show, and what they do not."""
    best = max(rows, key=lambda row: row["auc"])
    opening = f"{best['name']} has the highest AUC, {best['auc']:.3f}."
    tested = [row for row in rows if row.get("auc_p") is not None]
    if not tested:
        return opening
    different = [row for row in tested if row["auc_p"] < SIGNIFICANCE_LEVEL]
    not_different = [row for row in tested if row["auc_p"] >= SIGNIFICANCE_LEVEL]

    reference = _row_named(rows, best.get("reference"))  # every row names the same reference run, or none
    if reference is None:  # the runs were tested against the best one
        if not_different:
            return f"{opening} This test cannot tell it from: {_names(not_different)}."
        return f"{opening} It is ahead of every other."

    relations = {
        "Better than": [row for row in different if row["auc"] > reference["auc"]],
        "Not told apart from": not_different,
        "Worse than": [row for row in different if row["auc"] <= reference["auc"]],
    }
    sentences = [f"{words} {reference['name']}: {_names(related)}." for words, related in relations.items() if related]
    return " ".join([opening, *sentences])


def _by_dataset(rows: Sequence[Row]) -> dict[str | None, list[Row]]:
    """The rows by their dataset's name, which is None for `dnr evaluate`. A dataset's rows must be consecutive."""
    groups = groupby(rows, key=lambda row: row.get("dataset"))
    return {name: list(group) for name, group in groups}


def _metrics(row: Row) -> list[str]:
    """The names of the row's metrics. For example, "auc" is a metric if the row has the key "auc_low"."""
    return [key.removesuffix("_low") for key in row if key.endswith("_low")]


def _is_on_pool(row: Row) -> bool:
    """Whether each click was ranked among all recent articles (the pool), and not within a list that was shown."""
    return "on_candidates" in row  # only results on a pool have this count


def _row_named(rows: Sequence[Row], name: str | None) -> Row | None:
    return next((row for row in rows if row["name"] == name), None)


def _names(rows: Sequence[Row]) -> str:
    """Each name once, with commas between them."""
    distinct_names = dict.fromkeys(row["name"] for row in rows)
    return ", ".join(distinct_names)


def _single_run_table(row: Row) -> Table:
    body = [[label(metric), f"{row[metric]:.4f}", _interval_cell(row, metric)] for metric in _metrics(row)]
    return Table(["Metric", row["name"], "95% interval"], body, title=_title(row), caption=" ".join(_caveats([row])))


def _runs_table(rows: list[Row], costs: bool) -> Table:
    metrics = _metrics(rows[0])
    cost_keys = list(_COSTS) if costs else []
    cost_headings = [_COSTS[key].heading for key in cost_keys]
    columns = ["Model", *map(label, metrics), f"p ({label(metrics[0])})", *cost_headings]
    body = [
        [row["name"], *_metric_cells(row, rows, metrics), _p_value_cell(row), *_cost_cells(row, cost_keys)]
        for row in rows
    ]
    return Table(columns, body, title=_title(rows[0]), caption=_caption(rows))


def _interval_cell(row: Row, metric: str) -> str:
    low = row[f"{metric}_low"]
    high = row[f"{metric}_high"]
    if low is not None:
        return f"{low:.4f} to {high:.4f}"
    return "-" if metric.startswith("coverage") else "too little data"  # coverage never has an interval


def _p_value_cell(row: Row) -> str:
    """The run that the others are tested against has no p-value."""
    p_value = row.get(f"{_metrics(row)[0]}_p")
    if p_value is None:
        return "reference" if "reference" in row else "best"
    return f"<{_SMALLEST_P_SHOWN}" if p_value < _SMALLEST_P_SHOWN else f"{p_value:.3f}"


def _metric_cells(row: Row, dataset_rows: list[Row], metrics: list[str]) -> list[str]:
    return [_metric_cell(row, dataset_rows, metric) for metric in metrics]


def _metric_cell(row: Row, dataset_rows: list[Row], metric: str) -> str:
    """Such as "0.6412 ±0.004†". `_caption` explains the marks."""
    text = f"{row[metric]:.4f}"
    spread = row.get(f"{metric}_sd")
    if spread is not None:
        text += f" ±{spread:.3f}"
    p_value = row.get(f"{metric}_p")
    if p_value is not None and p_value < SIGNIFICANCE_LEVEL:
        reference = _row_named(dataset_rows, row.get("reference"))
        beats_reference = reference is not None and row[metric] > reference[metric]
        text += "*" if beats_reference else "†"
    best = max(dataset_rows, key=lambda other: other[metric])
    return Strong(text) if row is best else text


def _cost_cells(row: Row, cost_keys: list[str]) -> list[str]:
    cells = []
    for key in cost_keys:
        if key in row:
            cells.append(format(row[key], _COSTS[key].number_format))
        else:  # the scores came from another tool, so their cost was not measured
            cells.append("-")
    return cells


def _title(row: Row) -> str:
    subject = row.get("dataset") or row["split"]
    every_click_was_scored = row.get("clicks") == "all"
    unit = "clicks" if every_click_was_scored else "impressions"
    title = f"{subject}: {row['impressions']:,} {unit}, {row['protocol']} protocol"
    if "placement" in row:
        title += f", placement {row['placement']}"
    if "refresh" in row:
        title += f", refreshed every {row['refresh']}"
    if "refit" in row:
        title += ", fitted on train and valid" if row["refit"] else ", fitted on train"
    if "sample" in row:  # "sampled_from" is the number of impressions that the sample was drawn from
        title += f" (a fixed sample of {row['sampled_from']:,})"
    if row["left_out"]:  # the impressions that cannot be measured, because none or all of their candidates were clicked
        title += f" ({row['left_out']:,} with no click or only clicks left out)"
    return title


def _caption(rows: Sequence[Row]) -> str:
    sentences = ["Bold is best."]
    reference = rows[0].get("reference")
    if reference:
        sentences.append(f"* is better than {reference} and † worse, at p < 0.05 (paired over users, Holm-corrected).")
    else:
        sentences.append("† is worse than the best at p < 0.05 (paired over users, Holm-corrected over all pairs).")
    if any(metric.startswith("coverage") for metric in _metrics(rows[0])):
        sentences.append("Coverage is not tested.")
    if any("auc_sd" in row for row in rows):
        sentences.append("± is the standard deviation over seeds.")
    for dataset_rows in _by_dataset(rows).values():
        sentences += _widest_intervals(dataset_rows, name_dataset=len(dataset_rows) < len(rows))
    return " ".join(sentences + _caveats(rows))


def _widest_intervals(rows: list[Row], name_dataset: bool) -> list[str]:
    """A sentence with the widest interval of each metric, or none if no metric has an interval."""
    widest = []
    for metric in _metrics(rows[0]):
        with_interval = [row for row in rows if row[f"{metric}_low"] is not None]
        if with_interval:
            width = max(row[f"{metric}_high"] - row[f"{metric}_low"] for row in with_interval)
            widest.append(f"±{width / 2:.3f} for {label(metric)}")
    if not widest:
        return []
    where = f" on {rows[0]['dataset']}" if name_dataset else ""
    return [f"The widest 95% intervals{where} are {', '.join(widest)}."]


def _caveats(rows: Sequence[Row]) -> list[str]:
    """A sentence for each reason to read these results with care."""
    caveats = []
    if _is_on_pool(rows[0]) and len(_by_dataset(rows)) == 1:
        # On a pool, "impressions" counts all clicks, and "on_candidates" counts the clicks on listable articles.
        not_offered = rows[0]["impressions"] - rows[0]["on_candidates"]
        # A list never has an article that its reader has read, a duplicate of another, or one outside the pool.
        if not_offered:
            caveats.append(
                f"{not_offered:,} clicks score 0: no list could hold their article, because it was read "
                f"before, a copy, {'filtered out, ' if 'placement' in rows[0] else ''}or no candidate."
            )
    if "placement" in rows[0]:
        caveats.append(f"A click that is not in the list of {rows[0]['top']} scores 0, so there is no AUC.")
    if rows[0].get("ignored_arms"):
        arms = ", ".join(rows[0]["ignored_arms"])
        caveats.append(f"The arms ({arms}) are set aside: each evaluated model makes every reader's list.")
    for flag, warning in _WARNINGS.items():
        flagged_names = _names([row for row in rows if row.get(flag)])
        if flagged_names:
            caveats.append(f"{warning}: {flagged_names}.")
    training_ends = {row.get("trained_until") for row in rows} - {None}
    if len(training_ends) > 1:
        caveats.append("The runs learnt from different days.")
    return caveats
