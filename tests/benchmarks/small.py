"""Whole processes that do not grow with the log: help, the demo and a large vector file.

python -m tests.benchmarks.small DATASET
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

from tests.benchmarks.commands import measure


def main(dataset):
    titles = pl.read_parquet(dataset / "news.parquet")["title"].sample(10_000, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        commands = ["--help", "demo"]
        words = titles.str.to_lowercase().str.extract_all("[a-z]+").explode().drop_nulls().unique().to_list()
        with Path(folder, "vectors.txt").open("w") as file:
            for word in [*words, *(f"w{n}" for n in range(400_000 - len(words)))]:
                file.write(word + " -0.12345 0.54321" * 150 + "\n")
        commands += [f"train {dataset} -o model --set max_steps=1 --vectors {v}" for v in ("random", "vectors.txt")]
        for command in commands:
            seconds, megabytes = measure([sys.executable, "-m", "dnrcli", *command.split()], cwd=folder)
            print(f"{seconds:6.1f} s{megabytes:8,.0f} MB  {command}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
