"""What a dataset's manifest says about its contents: counts, the dates of the splits, and what was not read."""

from pathlib import Path

import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import LATER, SPLITS
from dnrcli.datasets.gather import InputTables
from dnrcli.datasets.log_counts import IN_HISTORY
from dnrcli.datasets.writer import Written

_LABELLED_CLICKS = "labelled clicks"  # counted by the writer only for the warning below
_SUSPICIOUS_REREADING = 0.25  # warn if a larger share of the clicks is on articles already in the reader's history


def summarise_dataset(
    folder: Path, inputs: InputTables, written: Written, articles_with_row: int, articles_without_row: int
) -> dict[str, object]:
    """The manifest's `counts`, `splits` and `ignored`. `folder` holds the tables that have just been written.

    `written` has what the writer of those tables counted, and `inputs` has what was counted while reading the files.
    An article without a row is one that the log mentions, but the news table does not have.
    """
    impressions = pl.scan_parquet(folder / "impressions.parquet", glob=False)
    seconds = pl.col("time").dt.epoch("s")
    splits = impressions.group_by("split").agg(size=pl.len(), first=seconds.min(), last=seconds.max())
    split_rows = splits.sort("split").collect().to_dicts()
    sizes = {row["split"]: row["size"] for row in split_rows}
    is_in_a_split = pl.col("split") != LATER  # LATER marks the impressions after the test days
    has_known_reader = pl.col("user_num") >= 0  # an anonymous reader has a negative number
    of_known_readers = impressions.filter(is_in_a_split, has_known_reader)
    _note_rereading(clicks_in_history=written.counts[IN_HISTORY], labelled_clicks=written.counts[_LABELLED_CLICKS])

    counts = {
        "logs": sum(sizes.get(split, 0) for split in SPLITS),  # DNR's paper calls an impression a log
        **{split: sizes.get(split, 0) for split in SPLITS},
        "users": of_known_readers.select(pl.col("user_num").n_unique()).collect().item(),
        "articles": articles_with_row,
        "missing articles": articles_without_row,
    }
    if LATER in sizes:
        counts["impressions after the test days"] = sizes[LATER]
    # Among the writer's counts are `clicks`, and `news`: the number of distinct articles that the log mentions.
    other_counts = written.counts.copy()
    other_counts.update(inputs.counts)  # these are Counters, so `update` adds the numbers
    del other_counts[_LABELLED_CLICKS]
    counts.update({name: int(count) for name, count in other_counts.items()})
    if not counts["logs"]:  # without impressions, `news` would say nothing, so it is the size of the news table
        counts["news"] = articles_with_row

    dates = {  # `clock.written` turns seconds into a date and time as text
        row["split"]: {"first": clock.written(row["first"]), "last": clock.written(row["last"])}
        for row in split_rows
        if row["split"] != LATER
    }
    return {"counts": counts, "splits": dates, "ignored": inputs.ignored()}


def _note_rereading(clicks_in_history: int, labelled_clicks: int) -> None:
    share = clicks_in_history / max(labelled_clicks, 1)
    if share > _SUSPICIOUS_REREADING:
        progress.note(
            f"{share:.0%} of the clicks are on an article that is already in that impression's history. "
            "If the histories were taken after the clicks, they give the labels away."
        )
