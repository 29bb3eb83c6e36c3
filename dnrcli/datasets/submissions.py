"""The leaderboards' files of ranks: a line an impression, with its id in its source and `[r1,r2,...]`."""

import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.core.ids import numbers_of, to_lists, to_ragged
from dnrcli.core.ragged import Ragged, spans
from dnrcli.core.requests import Impressions
from dnrcli.datasets.files import decode, files_in
from dnrcli.errors import InputError, at_line

FILE_NAMES = {"mind": "prediction.txt", "ebnerd": "predictions.txt"}  # inside the zip
_RANKS = r"^\s*(\S+)\s+\[([\d, ]*)\]\s*$"
_CANDIDATES_AT_ONCE = 2**20


def source_heads(dataset: Dataset, split: str) -> pl.DataFrame:
    """The split's impressions, which must come from one file that lists candidates."""
    if dataset.pooled:
        raise InputError(f"{dataset.path} is a click log, which has no lists to give ranks for. Use Parquet scores.")
    heads = dataset.heads(split)
    sources = heads["source"].unique(maintain_order=True)
    if len(sources) > 1:
        raise InputError(
            f"The split {split} spans {', '.join(sources)}, whose impression ids overlap, but a file of ranks is for "
            "one of them. Build a dataset from that one alone and give it with --dataset."
        )
    return heads


def write_ranks(
    path: Path, dataset: Dataset, split: str, ids: np.ndarray, scores: Ragged, zipped_as: str | None
) -> None:
    heads = source_heads(dataset, split)
    order = ids.argsort()
    size = dataset.artifact.manifest["source_sizes"][heads["source"][0]]
    if heads.height < size:
        progress.note(f"These ranks cover only {heads.height:,} of the {size:,} impressions of {heads['source'][0]}.")
    with path.open("wb") as raw, ExitStack() as stack:
        file: IO[bytes] = raw
        if zipped_as:
            archive = stack.enter_context(zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
            file = stack.enter_context(archive.open(zipped_as, "w", force_zip64=len(scores.values) > 2**28))
        for span in spans(scores.lengths[order], _CANDIDATES_AT_ONCE):
            ranks = to_lists(scores.take(order[span])).list.eval(pl.element().rank("ordinal", descending=True))
            lines = heads["source_id"][span] + " [" + ranks.cast(pl.List(pl.String)).list.join(",") + "]\n"
            file.write(lines.str.join().item().encode())


def read_ranks(path: Path, dataset: Dataset, split: str, shown: Impressions) -> np.ndarray:
    """Scores from a file of ranks, plain or zipped. Lines for the source's other impressions are passed over."""
    heads = source_heads(dataset, split)
    files = files_in(path)
    if len(files) != 1:
        raise InputError(f"{path} must hold exactly one file, such as prediction.txt.")
    rows = pl.DataFrame({"text": decode(path, files[0].read()).split("\n")}).with_row_index("line", 1)
    rows = rows.filter(pl.col("text").str.contains(r"\S"))
    rows = rows.select("line", pl.col("text").str.extract_groups(_RANKS).struct.rename_fields(["id", "ranks"]))
    rows = rows.unnest("text")
    for wrong, cause in (
        (rows["id"].is_null(), "this is not an impression's id and [its,ranks]. Is the file cut off?"),
        (~rows["id"].is_first_distinct(), "this impression has a line already."),
    ):
        if wrong.any():
            raise at_line(path, rows["line"][wrong.arg_true()[0]], cause)
    source_ids = heads["source_id"].gather(heads["impression_id"].to_numpy().searchsorted(shown.ids))
    places = numbers_of(source_ids, rows["id"])
    sizes = shown.candidates.lengths
    if (places < 0).any():
        raise InputError(
            f"{path} has no line for {(places < 0).sum():,} of the {len(shown):,} impressions of the split {split}, "
            f"such as {source_ids.filter(places < 0)[0]}. It is cut off, or is for other impressions."
        )
    rows = rows[places]
    lists = rows["ranks"].str.extract_all(r"\d+").cast(pl.List(pl.Int32), strict=False)
    fine = (
        (lists.list.n_unique() == sizes)
        & (lists.list.len() == sizes)
        & (lists.list.min() == 1)
        & (lists.list.max() == sizes)
    )
    unfit = (~fine.fill_null(False)).arg_true()
    if len(unfit):
        raise at_line(
            path, rows["line"][unfit[0]], f"this impression needs each rank from 1 to {sizes[unfit[0]]} once."
        )
    return -to_ragged(lists).values.astype(np.float32)
