"""Whole processes that do not grow with the log: help, the demo, reading lists and a large vector file.

python -m tests.benchmarks.small DATASET
"""

import sys
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

import polars as pl

from tests.benchmarks.commands import measure


def main(dataset):
    titles = pl.read_parquet(dataset / "news.parquet")["title"].sample(10_000, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        commands = ["--help", "demo"]
        for count in (1000, 10_000):
            items = (f"<item><title>{escape(t)}</title><link>/{n}</link></item>" for n, t in enumerate(titles[:count]))
            Path(folder, f"{count}.xml").write_text(f'<rss version="2.0"><channel>{"".join(items)}</channel></rss>')
            commands.append(f"recommend --news {count}.xml --interest snow,storm --profile p{count} --encoder none")
        commands += ["recommend --news 1000.xml --interest snow,storm", "feedback p1000 --forget snow"]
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
