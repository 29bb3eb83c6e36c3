"""Tables of metrics, datasets and artifacts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from dnrcli.reports.table import Strong, Table

_COSTS = {"train_seconds": ("Train s", ",.0f"), "ms_per_recommendation": ("ms/rec", ".2f"), "peak_mb": ("MB", ",.0f")}
_SPLITS = ("train", "valid", "test", "unlabelled")
_IN_THE_TITLE = (*_SPLITS, "logs", "users", "news")
_COUNTED = {"articles": "rows of the news table", "missing articles": "articles without a news row"}


def label(metric: str) -> str:
    return metric.upper().replace("NDCG", "nDCG").replace("HIT", "hit")


def metric_tables(rows: Sequence[Mapping[str, Any]]) -> list[Table]:
    """One table for each dataset."""
    return [_metric_table(name, list(group)) for name, group in groupby(rows, lambda row: row.get("dataset"))]


def _title(dataset: str | None, row: Mapping[str, Any]) -> str:
    title = f"{dataset or row['split']}: {row['impressions']:,} impressions, {row['protocol']} protocol"
    if "refresh" in row:
        title += f", refreshed every {row['refresh']}"
    if "refit" in row:
        title += ", fitted on train" + (" and valid" if row["refit"] else "")
    if "sample" in row:
        title += f" (a fixed sample of {row['sampled_from']:,})"
    if row["left_out"]:
        title += f" ({row['left_out']:,} with no click or only clicks left out)"
    return title


def _caveats(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    def named(key: str) -> str:
        return ", ".join(row["name"] for row in rows if row.get(key))

    caveats = []
    if single := named("single_checkpoint"):
        caveats.append(f"Single checkpoints, so the spread between seeds is not counted: {single}.")
    if fitted := named("fitted_on_split"):
        caveats.append(f"Fitted on these very days: {fitted}.")
    if unfinished := named("unfinished"):
        caveats.append(f"Unfinished: {unfinished}.")
    if len({row.get("trained_until") for row in rows} - {None}) > 1:
        caveats.append("The runs learnt from different days.")
    return caveats


def _metric_table(dataset: str | None, rows: list[Mapping[str, Any]]) -> Table:
    first = rows[0]
    metrics = [key.removesuffix("_low") for key in first if key.endswith("_low")]
    costs = {key: style for key, style in _COSTS.items() if key in first}
    if len(rows) == 1 and not costs:

        def interval(metric: str) -> str:
            low, high = first[f"{metric}_low"], first[f"{metric}_high"]
            return "too little data" if low is None else f"{low:.4f} to {high:.4f}"

        body = [[label(metric), f"{first[metric]:.4f}", interval(metric)] for metric in metrics]
        return Table(["Metric", first["name"], "95% interval"], body, _title(dataset, first), " ".join(_caveats(rows)))

    reference = next((row for row in rows if row["name"] == row.get("reference")), None)

    def cost(row: Mapping[str, Any], key: str) -> str:
        return format(row[key], costs[key][1]) if key in row else "-"

    def cell(row: Mapping[str, Any], metric: str) -> str:
        spread, p = row.get(f"{metric}_sd"), row.get(f"{metric}_p")
        text = f"{row[metric]:.4f}" + ("" if spread is None else f" ±{spread:.3f}")
        if p is not None and p < 0.05:
            text += "†" if reference and row[metric] < reference[metric] else "*"
        return Strong(text) if row is max(rows, key=lambda other: other[metric]) else text

    def test(row: Mapping[str, Any]) -> str:
        p = row.get("auc_p")
        return ("reference" if reference else "best") if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"

    columns = ["Model", *map(label, metrics), "p (AUC)", *(name for name, _ in costs.values())]
    body = [
        [row["name"], *(cell(row, m) for m in metrics), test(row), *(cost(row, key) for key in costs)] for row in rows
    ]
    caption = ["Bold is best. * is worse than the best at p < 0.05 (paired over users, Holm-corrected over all pairs)."]
    if reference:
        caption = [
            f"Bold is best. * is better than {reference['name']} and † worse, at p < 0.05 (paired over users, "
            f"Holm-corrected)."
        ]
    if "auc_sd" in first:
        caption.append("± is the spread between seeds.")
    return Table(columns, body, _title(dataset, first), " ".join(caption + _caveats(rows)))


def dataset_tables(name: str, manifest: Mapping[str, Any]) -> list[Table]:
    """The splits with their dates, as in Table I of DNR's paper; then what else was counted, and what was not read."""
    counts, dates, settings = manifest["counts"], manifest.get("splits", {}), manifest["settings"]
    splits = [
        [split, *(dates.get(split, {}).get(end, "")[:16] for end in ("first", "last")), f"{counts[split]:,}"]
        for split in _SPLITS
        if counts[split]
    ]
    title = f"{name}: {counts['logs']:,} impressions, {counts['users']:,} readers, {counts['news']:,} articles"
    caption = []
    if not manifest["exposed"]:
        caption.append(
            "This is a click log: each click of a returning reader is an impression, ranked among the articles that "
            f"anyone clicked in the {settings['pool_hours']:g} hours before."
        )
    if settings["categories"]:
        caption.append(f"The domain is: {', '.join(settings['categories'])}.")
    others = [
        [_COUNTED.get(key, key), f"{count:,}"] for key, count in counts.items() if count and key not in _IN_THE_TITLE
    ]
    ignored = " ".join(f"Not read: {line}." for line in manifest.get("ignored", ()))
    return [
        Table(["Split", "From (UTC)", "To", "Impressions"], splits, title, " ".join(caption), text_columns=3),
        Table(["Also counted", ""], others, caption=ignored),
    ]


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
