"""Every command as a whole process, on a small and a large log: seconds, peak memory and growth. Linux only.

    python -m tests.benchmarks.commands impressions WORK_FOLDER MIND_FOLDER... [--only NAME,...]
    python -m tests.benchmarks.commands clicks WORK_FOLDER CLICK_COUNT... [--only NAME,...]
    python -m tests.benchmarks.commands loop WORK_FOLDER MIND_FOLDER

`clicks` generates its logs, with as many readers and articles for each click as Globo has. `loop` times `build-dataset`
beside a plain Python loop that only parses the files.

What the commands write stays in the work folder, so `--only` can repeat some of them. Word vectors are cached, so the
first `train` on a corpus includes Word2vec unless DNR_CACHE has them.
"""

import argparse
import shlex
import time
from itertools import islice
from pathlib import Path

import polars as pl

from dnrcli.sources.synthetic import write_click_sample
from tests.benchmarks.usage import dnr
from tests.reference.loops import parse_mind

ON_IMPRESSIONS = {
    "build": "build-dataset {source} -o data",
    "info": "info data",
    "export": "export data -o export --history 50",
    "train": "train data -o dnr --set max_steps=300 --epochs 1",
    "lstur": "train data --model lstur -o lstur --set max_steps=100 --epochs 1",
    "predict": "predict dnr -o scores.parquet",
    "submission": "predict dnr -o prediction.zip",
    "evaluate": "evaluate dnr",
    "evaluate-scores": "evaluate scores.parquet",
    "recommend": "recommend dnr --user {user}",
    "trending": "train data --model trending -o trending",
    "replay-trending": "evaluate trending --protocol replay",
    "compare": "compare data -o comparison --models tfidf,random --seeds 1",
    "tags": "refactor-tags data -o tags",
    "graph": "tag-graph tags -o graph",
    "adaptive": "train graph --model adaptive-tags -o adaptive",
    "replay-adaptive": "evaluate adaptive --protocol replay",
    "plus": "train data --model dnr-plus -o plus",
    "evaluate-plus": "evaluate plus",
    "replay-plus": "evaluate plus --protocol replay",
}
ON_CLICKS = {
    "build": "build-dataset {source} -o data",
    "trending": "train data --model trending --set half_life=1 -o trending",
    "evaluate": "evaluate trending",
    "lists": "lists trending -o lists.parquet",
}
CLICKS_PER_ARTICLE = 65
ONE_COPY_IN = 50  # of so many articles, one keeps a title that others may share
DAYS = 16
LINES_LOOPED = 260_000  # the loop's time for these is scaled up, because its lists would not fit the memory


def run(commands, folder, names, **values):
    """The seconds and megabytes of each command."""
    return {commands[name]: dnr(commands[name].format(**values), folder) for name in names or commands}


def on_impressions(work, source, names):
    source = Path(source).resolve()
    folder = work / source.name
    folder.mkdir(parents=True, exist_ok=True)
    with (source / "behaviors.tsv").open() as file:
        user = file.readline().split("\t")[1]
    return run(ON_IMPRESSIONS, folder, names, source=shlex.quote(str(source)), user=user)


def write_clicks(folder, count):
    """The generator has few titles, so nearly all its articles are copies. This makes most titles distinct."""
    write_click_sample(folder, count, count // CLICKS_PER_ARTICLE, DAYS)
    keeps_title = pl.int_range(pl.len()) % ONE_COPY_IN == 0
    title = pl.when(keeps_title).then("title").otherwise(pl.format("{} {}", "title", "news_id"))
    pl.read_csv(folder / "news.csv").with_columns(title).write_csv(folder / "news.csv")


def on_clicks(work, count, names):
    folder = work / count
    if not (folder / "log").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_clicks(folder / "log", int(count))
    return run(ON_CLICKS, folder, names, source="log")


def beside_a_loop(work, source):
    source = Path(source).resolve()
    part = work / "first-lines"
    part.mkdir(parents=True, exist_ok=True)
    (part / "news.tsv").write_bytes((source / "news.tsv").read_bytes())
    with (source / "behaviors.tsv").open("rb") as file:
        first_lines = list(islice(file, LINES_LOOPED))
        line_count = len(first_lines) + sum(1 for _ in file)
    (part / "behaviors.tsv").write_bytes(b"".join(first_lines))
    seconds, _ = dnr(f"build-dataset {shlex.quote(str(source))} -o data", work)
    started = time.perf_counter()
    parse_mind(part)
    loop_seconds = (time.perf_counter() - started) * line_count / len(first_lines)
    print(f"{line_count:,} impressions: the loop takes {loop_seconds:.1f} s, or {loop_seconds / seconds:.1f}x as long")


def print_table(costs_by_size):
    smallest = costs_by_size[0]
    largest = costs_by_size[-1]
    for command in smallest:
        cells = ["{:.1f} / {:,.0f}".format(*costs[command]) for costs in costs_by_size]
        growth = largest[command][0] / smallest[command][0]
        print(f"| `{command}` | {' | '.join(cells)} | {growth:.1f}x |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["impressions", "clicks", "loop"])
    parser.add_argument("work", type=Path)
    parser.add_argument("sizes", nargs="+", help="the smallest first")
    parser.add_argument("--only", type=lambda text: text.split(","), metavar="NAME,...")
    arguments = parser.parse_args()
    if arguments.kind == "loop":
        beside_a_loop(arguments.work, *arguments.sizes)
        return
    on_one_size = on_impressions if arguments.kind == "impressions" else on_clicks
    print_table([on_one_size(arguments.work, size, arguments.only) for size in arguments.sizes])


if __name__ == "__main__":
    main()
