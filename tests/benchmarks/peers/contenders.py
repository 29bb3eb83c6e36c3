"""Runs a peer, or one of dnr's models, from files to scores."""

import json
import os
import shutil
import statistics
import time
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from tests.benchmarks.peers.drivers.job import answer_time_file, lines_of, score_file
from tests.benchmarks.peers.environments import python_of
from tests.benchmarks.usage import DNR, measure
from tests.support.servers import serving

REPOSITORY = Path(__file__).parents[3]
TIMED_REQUESTS = 200


@dataclass(frozen=True)
class Outcome:
    score_files: list[Path]  # one for each variant
    steps: dict[str, float]  # the seconds of each process
    megabytes: float


@dataclass(frozen=True)
class Peer:
    environment: str
    driver: str
    fixed: dict = field(default_factory=dict)

    def run(self, work, log, split, settings, variants, folder):
        _empty(folder)
        job = {
            "export": log.export,
            "split": split,
            "vectors": log.vectors,
            "settings": self.fixed | settings,
            "variants": variants,
            "output": folder,
        }
        python = python_of(work, self.environment)
        command = [python, "-m", f"tests.benchmarks.peers.drivers.{self.driver}", json.dumps(job, default=str)]
        seconds, megabytes = measure(command, cwd=REPOSITORY)
        score_files = [score_file(folder, number) for number in range(len(variants))]
        return Outcome(score_files, {"peer": seconds}, megabytes)

    def seconds_to_answer(self, _log, folder):
        return float(answer_time_file(folder).read_text())


@dataclass(frozen=True)
class Own:
    """One of dnr's models. Its settings are those of `--set`, and it has one variant."""

    model: str
    options: tuple[str, ...] = ()

    def run(self, _work, log, split, settings, _variants, folder):
        _empty(folder)
        options = [*self.options, *(f"--set={key}={value}" for key, value in settings.items())]
        if not log.is_click_log:
            options += ["--vectors", log.vectors]
        scores = folder / "scores.parquet"
        commands = {
            "build-dataset": log.build_command(folder / "data"),
            "train": [*DNR, "train", folder / "data", "--model", self.model, *options, "-o", folder / "model"],
            "predict": [*DNR, "predict", folder / "model", "--split", split, "--sample", "0", "-o", scores],
        }
        environment = os.environ | {"DNR_CACHE": str(folder / "cache")}
        costs = {step: measure(command, env=environment) for step, command in commands.items()}
        steps = {step: seconds for step, (seconds, _) in costs.items()}
        return Outcome([scores], steps, max(megabytes for _, megabytes in costs.values()))

    def seconds_to_answer(self, log, folder):
        """The median over HTTP, as the client sees it. No reader is asked for twice."""
        by_reader = {line.user_id: line for line in islice(lines_of(log.export / "test"), 10 * TIMED_REQUESTS)}
        environment = os.environ | {"DNR_CACHE": str(folder / "cache")}
        seconds = []
        with serving(folder / "model", "--state", folder / "state", env=environment) as (_, client):
            for line in islice(by_reader.values(), TIMED_REQUESTS):
                started = time.perf_counter()
                if log.is_click_log:
                    answer = client.get("/recommend", params={"user_id": line.user_id})
                else:
                    answer = client.post("/rank", json={"user_id": line.user_id, "news_ids": line.candidates})
                seconds.append(time.perf_counter() - started)
                answer.raise_for_status()
        return statistics.median(seconds)


def _empty(folder):
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
