"""The three logs, and what all contenders on one log share."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.dataset import Dataset
from dnrcli.text.vectors import vectors_for
from tests.benchmarks.usage import DNR

BUILD_OPTIONS = {
    "mind": [],
    "caixin": ["--test-days", "5"],
    "globo": ["--test-from", "2017-10-16", "--test-until", "2017-10-17"],
}
GLOBO_READERS = 10  # the slice has the readers whose id is a multiple of this
QUICK_READERS = 20  # `--quick` keeps one in so many of a log's readers
HISTORY = 50


@dataclass(frozen=True)
class Log:
    name: str
    source: Path  # the raw files
    folder: Path  # for everything that is made from them

    @property
    def is_click_log(self):
        return self.name != "mind"

    @property
    def dataset(self):
        return self.folder / "data"

    @property
    def export(self):
        return self.folder / "export"

    @property
    def vectors(self):
        return self.folder / "vectors.txt"

    def build_command(self, output):
        return [*DNR, "build-dataset", self.source, *BUILD_OPTIONS[self.name], "-o", output]


def prepare(name, source, folder, *, quick, sample):
    """Build and export a log. `sample` limits the impressions of valid and test, and 0 is all."""
    folder.mkdir(parents=True, exist_ok=True)
    if name == "globo":
        source = _globo_slice(source, folder / "raw", GLOBO_READERS * (QUICK_READERS if quick else 1))
    elif quick:
        source = {"mind": _small_mind, "caixin": _small_caixin}[name](source, folder / "raw")
    log = Log(name, source, folder)
    subprocess.run(log.build_command(log.dataset), check=True, capture_output=True)
    options = ["--history", str(HISTORY), "--sample", str(sample)]
    subprocess.run([*DNR, "export", log.dataset, "-o", log.export, *options], check=True, capture_output=True)
    if not log.is_click_log:
        _write_vectors(log)
    return log


def _write_vectors(log):
    """dnr's own Word2vec of the articles, in GloVe's format."""
    vectors = vectors_for(Dataset.open(log.dataset).news)
    numbers = pl.from_numpy(np.round(vectors.matrix, 5))
    table = numbers.insert_column(0, vectors.words)
    table.write_csv(log.vectors, separator=" ", include_header=False, quote_style="never")


def _globo_slice(source, folder, one_in):
    folder.mkdir(exist_ok=True)
    for path in source.rglob("clicks_hour_*.csv"):
        clicks = pl.read_csv(path, infer_schema=False)
        clicks.filter(pl.col("user_id").cast(int) % one_in == 0).write_csv(folder / path.name)
    return folder


def _small_caixin(source, folder):
    folder.mkdir(exist_ok=True)
    clicks = pl.read_csv(source / "clicks.tsv", separator="\t")
    clicks.filter(pl.col("user_id") % QUICK_READERS == 0).write_csv(folder / "clicks.tsv", separator="\t")
    (folder / "news.tsv").write_bytes((source / "news.tsv").read_bytes())
    return folder


def _small_mind(source, folder):
    folder.mkdir(exist_ok=True)
    lines = (source / "behaviors.tsv").read_text("utf-8").splitlines(keepends=True)[::QUICK_READERS]
    named = {word.partition("-")[0] for line in lines for word in line.split()}
    with (source / "news.tsv").open(encoding="utf-8") as file:
        rows = [row for row in file if row.partition("\t")[0] in named]
    (folder / "behaviors.tsv").write_text("".join(lines), "utf-8")
    (folder / "news.tsv").write_text("".join(rows), "utf-8")
    return folder
