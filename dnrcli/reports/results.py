"""Tables of datasets and artifacts."""

from collections.abc import Iterator, Mapping
from typing import Any

from dnrcli.reports.table import Table

_SPLITS = ("train", "valid", "test", "unlabelled")
_IN_THE_TITLE = (*_SPLITS, "logs", "users", "news")
_COUNTED = {"articles": "rows of the news table", "missing articles": "articles without a news row"}


def dataset_tables(name: str, manifest: Mapping[str, Any]) -> list[Table]:
    """The splits with their dates, as in Table I of DNR's paper; then what else was counted, and what was not read."""
    counts = manifest["counts"]
    dates = manifest.get("splits", {})
    settings = manifest["settings"]
    splits = [
        [split, *(dates.get(split, {}).get(end, "")[:16] for end in ("first", "last")), f"{counts[split]:,}"]
        for split in _SPLITS
        if counts[split]
    ]
    title = f"{name}: {counts['logs']:,} impressions, {counts['users']:,} readers, {counts['news']:,} articles"
    caption = []
    if not manifest["exposed"]:
        caption.append(
            "This is a click log. Models train on its impressions: a returning reader's clicks on an article that "
            f"anyone clicked in the {settings['pool_hours']:g} hours before. Evaluation scores every click."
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
