"""Click logs as whole commands. Linux only.

    python -m tests.benchmarks.clicks globo GLOBO_FOLDER [WORK_FOLDER]
    python -m tests.benchmarks.clicks generated CLICKS [dnr]

Globo's times are also given in units: one is a bare polars read, sort and write of its files, in a process of its own.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.commands import dnr, measure

UNIT = """
import sys, pathlib, polars as pl
parts = [pl.read_csv(path) for path in sorted(pathlib.Path(sys.argv[1]).rglob("clicks_hour_*.csv"))]
pl.concat([part for part in parts if part.height]).sort("click_timestamp").write_parquet("unit.parquet")
"""


def taking_in(folder):
    """Seconds for dnr-plus's session to observe every event."""
    from dnrcli.core.replay import REPLAY
    from dnrcli.workflows.train import load_model

    model = load_model(Path(folder, "plus"))
    past = model.dataset().everything()
    session, started = model.recommender.session(past.catalogue, REPLAY), time.perf_counter()
    for part in past.events.parts():
        session.observe(part)
    return time.perf_counter() - started


def globo(source, work=None):
    source = Path(source).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = work or scratch
        unit = min(measure([sys.executable, "-c", UNIT, source], cwd=scratch)[0] for _ in range(3))
        print(f"One unit is {unit:.2f} s")
        for command in (
            f"build-dataset {source} -o data",
            "train data --model trending --refit -o trending",
            "evaluate trending",
            "train data --model dnr-plus -o plus",
            "evaluate plus",
            "lists plus --refresh 1h --at 2017-10-16T12:00 -o lists.parquet",
        ):
            print(f"{dnr(command, folder) / unit:8.1f} units")
        print(f"Taking in all events: {taking_in(folder) / unit:.1f} units")


def generated(clicks, *models):
    """Sixteen days, with as many readers and articles for each click as Globo has."""
    with tempfile.TemporaryDirectory() as folder:
        sizes = f"{clicks}, {int(clicks) // 65}, 16"
        write = f"from dnrcli.sources.synthetic import *; write_click_sample(Path('log'), {sizes})"
        measure([sys.executable, "-c", write], cwd=folder)
        for command in (
            "build-dataset log -o data",
            "train data --model trending --set half_life=1 -o m",
            "evaluate m --sample 0",
        ):
            dnr(command, folder)
        for model in models:
            dnr(f"train data --model {model} --set max_steps=300 -o {model}", folder)
            dnr(f"evaluate {model}", folder)


if __name__ == "__main__":
    {"globo": globo, "generated": generated}[sys.argv[1]](*sys.argv[2:])
