"""Score files: Parquet with `impression_id`, `news_id` and `score`, and MIND's `prediction.txt`."""

import json
import re
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dnrcli import artifacts, progress
from dnrcli.data.dataset import Dataset
from dnrcli.data.files import InputFile, decode, files_in
from dnrcli.data.schema import Impressions, numbers_of, to_lists, to_ragged
from dnrcli.errors import InputError, at_line
from dnrcli.ragged import spans

_COLUMNS = ["impression_id", "news_id", "score"]
_RANKS = r"^\s*(\S+)\s+\[([\d, ]*)\]\s*$"


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def origin_of(path: Path) -> dict[str, Any]:
    """What `predict` noted in a score file; nothing for a file from elsewhere."""
    try:
        noted = (pq.read_schema(path).metadata or {}).get(b"dnr", b"{}") if is_parquet(path) else b"{}"
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is a damaged or cut-off Parquet file. Write it again.") from None
    origin = json.loads(noted)
    artifacts.check_format(path, origin.get("format", 0))
    return origin


def check_target(path: Path) -> None:
    """Refuse to overwrite anything but earlier scores."""
    if not path.is_file() or not path.stat().st_size or origin_of(path):
        return
    first, *others = files_in(path) or [InputFile.on_disk(path)]
    with first.open() as stream:
        if not others and re.match(_RANKS, stream.readline(2**20).decode(errors="replace")):
            return
    raise InputError(f"{path} exists and does not hold dnr's scores, so it was left alone. Name another file with -o.")


def write_scores(path: Path, dataset: Dataset, shown: Impressions, scores: np.ndarray, origin: str) -> None:
    ids, candidates = dataset.news["news_id"], shown.requests.candidates
    types = [pa.int64(), pa.large_string(), pa.from_numpy_dtype(scores.dtype)]
    schema = pa.schema(zip(_COLUMNS, types, strict=True), {"dnr": origin})
    with pq.ParquetWriter(path, schema, use_dictionary=_COLUMNS[:2]) as file:
        for span in spans(candidates.lengths, 2**20):
            part = candidates.take(span)
            columns = [shown.ids[span].repeat(part.lengths), ids.gather(part.values).to_arrow()]
            file.write_table(pa.table([*columns, candidates.like(scores).take(span).values], schema=schema))


def read_scores(path: Path, dataset: Dataset, split: str, shown: Impressions) -> np.ndarray:
    """The file's score for each candidate of `shown`, whatever its rows' order."""
    try:
        table = (
            pl.scan_parquet(path, glob=False)
            .rename(str.lower)
            .select(
                pl.col("impression_id").cast(pl.Int64),
                pl.col("news_id").cast(pl.String).cast(pl.Enum(dataset.news["news_id"]), strict=False).to_physical(),
                pl.col("score").cast(pl.Float64),
            )
            .collect()
        )
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} needs the columns impression_id (a number), news_id and score (a number).") from None
    candidates = shown.requests.candidates
    wanted = (shown.ids.repeat(candidates.lengths) << 32) + candidates.values
    articles = table["news_id"].cast(pl.Int64).fill_null(2**32 - 1).to_numpy()
    given = (table["impression_id"].fill_null(0).to_numpy() << 32) + articles
    scores = table["score"].to_numpy()
    if np.array_equal(given, wanted):
        return scores
    given_order, wanted_order = np.argsort(given, kind="stable"), np.argsort(wanted, kind="stable")
    if not np.array_equal(given[given_order], wanted[wanted_order]):
        lacking, extra = np.count_nonzero(~np.isin(wanted, given)), np.count_nonzero(~np.isin(given, wanted))
        raise InputError(
            f"{path} does not match the split {split} of {dataset.path}: it has {len(given):,} rows for "
            f"{len(wanted):,} candidates; {lacking:,} candidates have no score and {extra:,} rows are for others."
        )
    return scores[given_order][np.argsort(wanted_order)]


def check_one_source(dataset: Dataset, split: str) -> None:
    sources = dataset.heads[dataset.rows(split)]["source"].unique(maintain_order=True)
    if len(sources) > 1:
        raise InputError(
            f"The split {split} spans {', '.join(sources)}, whose impression ids overlap, but a prediction.txt is for "
            "one file. Build a dataset from that file alone and give it with --dataset."
        )


def write_ranks(path: Path, dataset: Dataset, split: str, shown: Impressions, scores: np.ndarray, zipped: bool) -> None:
    heads, candidates = dataset.heads[dataset.rows(split)], shown.requests.candidates
    size = dataset.artifact.manifest["source_sizes"][heads["source"][0]]
    if heads.height < size:
        progress.note(f"These ranks cover only {heads.height:,} of the {size:,} impressions of {heads['source'][0]}.")
    with path.open("wb") as raw, ExitStack() as stack:
        file: IO[bytes] = raw
        if zipped:
            archive = stack.enter_context(zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
            file = stack.enter_context(archive.open("prediction.txt", "w", force_zip64=len(scores) > 2**28))
        for span in spans(candidates.lengths, 2**20):
            ranks = to_lists(candidates.like(scores).take(span)).list.eval(
                pl.element().rank("ordinal", descending=True)
            )
            lines = heads["source_id"][span] + " [" + ranks.cast(pl.List(pl.String)).list.join(",") + "]\n"
            file.write(lines.str.join().item().encode())


def read_ranks(path: Path, dataset: Dataset, split: str, shown: Impressions) -> np.ndarray:
    """Scores from a `prediction.txt`, plain or zipped. Lines for the source's other impressions are passed over."""
    check_one_source(dataset, split)
    files = files_in(path)
    if len(files) != 1:
        raise InputError(f"{path} must hold exactly one file, prediction.txt.")
    rows = pl.DataFrame({"text": decode(path, files[0].read()).split("\n")}).with_row_index("line", 1)
    rows = rows.filter(pl.col("text").str.contains(r"\S"))
    rows = rows.select("line", pl.col("text").str.extract_groups(_RANKS).struct.rename_fields(["id", "ranks"]))
    rows = rows.unnest("text")
    for line in rows.filter(pl.col("id").is_null())["line"].head(1):
        raise at_line(path, line, "this is not an impression's id and [its,ranks]. Is the file cut off?")
    for line in rows.filter(~pl.col("id").is_first_distinct())["line"].head(1):
        raise at_line(path, line, "this impression has a line already.")
    heads = dataset.heads[dataset.rows(split)]
    places = numbers_of(heads["source_id"], rows["id"])
    if (places < 0).any():
        raise InputError(
            f"{path} has no line for {(places < 0).sum():,} of the {heads.height:,} impressions of the split {split}, "
            f"such as {heads['source_id'].filter(places < 0)[0]}. It is cut off, or is for other impressions."
        )
    rows = rows[places]
    lists = rows["ranks"].str.extract_all(r"\d+").cast(pl.List(pl.Int32), strict=False)
    fine = (lists.list.n_unique() == shown.labels.lengths) & (lists.list.len() == shown.labels.lengths)
    fine &= (lists.list.min() == 1) & (lists.list.max() == shown.labels.lengths)
    for row in (~fine.fill_null(False)).arg_true().head(1):
        raise at_line(
            path, rows["line"][row], f"this impression needs each rank from 1 to {shown.labels.lengths[row]} once."
        )
    return -to_ragged(lists).values.astype(np.float32)
