"""Tables that describe a dataset or another artifact, from its manifest."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from dnrcli.reports.table import Table

Manifest = Mapping[str, Any]
"""An artifact's `manifest.json`, or a part of it."""

_SPLITS = ("train", "valid", "test", "unlabelled")
# The counts that the table of splits shows. "logs" counts impressions, and "news" the articles that the log names.
_MAIN_COUNTS = (*_SPLITS, "logs", "users", "news")
_COUNT_LABELS = {"articles": "rows of the news table", "missing articles": "articles without a news row"}

_LEAST_IMPORTANCE = 0.04  # a share of all features' importance. The JSON has them all.


def to_the_minute(time: str) -> str:
    """A time such as "2019-11-14 08:30:15", without its seconds and its zone."""
    return time[: len("2019-11-14 08:30")]


def dataset_tables(name: str, manifest: Manifest) -> list[Table]:
    """A table of the dataset's splits, and a table of its other counts."""
    splits = _splits_table(name, manifest)
    other_counts = _other_counts_table(manifest)
    if splits.rows:
        return [splits, other_counts]
    # A dataset of news alone has no splits. The other table then carries the title and both captions.
    caption = f"{splits.caption} {other_counts.caption}".strip()
    return [replace(other_counts, title=splits.title, caption=caption)]


def _splits_table(name: str, manifest: Manifest) -> Table:
    """Each split's dates and size, as in Table I of the paper that this toolkit follows."""
    counts = manifest["counts"]
    rows = []
    for split in _SPLITS:
        if counts[split]:
            dates = manifest.get("splits", {}).get(split, {})
            first = to_the_minute(dates.get("first", ""))
            last = to_the_minute(dates.get("last", ""))
            rows.append([split, first, last, f"{counts[split]:,}"])

    settings = manifest["settings"]
    sentences = []
    is_click_log = not manifest["exposed"]  # "exposed" means that the dataset has the lists that were shown
    if is_click_log:
        sentences.append(
            "This is a click log. Models train on its impressions: a returning reader's clicks on an article that "
            f"anyone clicked in the {settings['pool_hours']:g} hours before. Evaluation scores every click."
        )
    news_table_rows = counts.get("articles", 0)
    if news_table_rows > counts["news"]:
        sentences.append(f"The log names {counts['news']:,} articles, and the news table has {news_table_rows:,}.")
    if manifest.get("segments"):  # the columns that divide the readers into groups
        sentences.append(f"The segments are: {', '.join(manifest['segments'])}.")
    if settings["categories"]:  # the categories that the dataset is limited to
        sentences.append(f"The domain is: {', '.join(settings['categories'])}.")
    return Table(
        columns=["Split", "From (UTC)", "To", "Impressions"],
        rows=rows,
        title=f"{name}: {counts['logs']:,} impressions, {counts['users']:,} readers, {counts['news']:,} articles",
        caption=" ".join(sentences),
        text_column_count=3,
    )


def _other_counts_table(manifest: Manifest) -> Table:
    """The other counts from building the dataset. The caption names the inputs that were not read."""
    rows = []
    for key, count in manifest["counts"].items():
        if count and key not in _MAIN_COUNTS:
            rows.append([_COUNT_LABELS.get(key, key), f"{count:,}"])
    caption = " ".join(f"Not read: {line}." for line in manifest.get("ignored", ()))
    return Table(["Also counted", ""], rows, caption=caption)


def flatten(facts: Manifest, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its path, such as ("settings.seed", 0). A list of objects fits no cell, so it is skipped."""
    for key, value in facts.items():
        is_list_of_objects = isinstance(value, list) and value and isinstance(value[0], Mapping)
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        elif not is_list_of_objects:
            yield prefix + key, value


def facts_table(facts: Manifest) -> Table:
    """Every fact except the sizes of the files, and the features that matter little to a ranker."""
    rows = []
    for key, value in flatten(facts):
        is_minor_feature = ".importance." in key and value < _LEAST_IMPORTANCE
        if not key.startswith("files.") and not is_minor_feature:
            rows.append([key, _as_text(value)])
    return Table(["Fact", "Value"], rows, text_column_count=2)


def _as_text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value)
