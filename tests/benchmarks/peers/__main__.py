"""dnr beside other toolkits, on the same splits. docs/peers.md has the method. Linux and Python 3.11 only.

    python -m tests.benchmarks.peers install WORK_FOLDER
    python -m tests.benchmarks.peers tune WORK_FOLDER --mind FOLDER --caixin FOLDER --globo FOLDER
    python -m tests.benchmarks.peers run WORK_FOLDER --mind FOLDER --caixin FOLDER --globo FOLDER

Any of the logs may be left out. `tune` prints each trial's result on validation; put the best of them into plan.py.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from tests.benchmarks.peers import environments, table
from tests.benchmarks.peers.inputs import prepare
from tests.benchmarks.peers.plan import QUICK, ROWS
from tests.benchmarks.usage import DNR

TUNING_SAMPLE = 2000  # impressions of the validation day


def evaluate(log, score_files, split, sample):
    options = ["--split", split, "--sample", str(sample), "--metrics", "hit@10", "--format", "json"]
    command = [*DNR, "evaluate", *score_files, "--dataset", log.dataset, *options]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def rows_of(log_name, arguments):
    return [row for row in ROWS[log_name] if arguments.only in row.name]


def sized(settings, arguments):
    return {key: QUICK.get(key, value) for key, value in settings.items()} if arguments.quick else settings


def tune(log_name, source, folder, arguments):
    sample = 0 if log_name == "mind" else TUNING_SAMPLE
    log = prepare(log_name, source, folder, quick=arguments.quick, sample=sample)
    metric = table.main_metric(log_name)
    for row in rows_of(log_name, arguments):
        trials = []
        for settings in row.settings_tried:
            variants = row.variants_tried
            outcome = row.contender.run(
                arguments.work, log, "valid", sized(settings, arguments), variants, folder / "trial"
            )
            for variant, result in zip(variants, evaluate(log, outcome.score_files, "valid", sample), strict=True):
                trials.append((result[metric], f"{log_name}, {row.name}: {settings} {variant}"))
                print(f"{metric} {result[metric]:.4f}  {trials[-1][1]}", flush=True)
        if trials:
            print("Best: {:.4f}  {}".format(*max(trials)), flush=True)


def measured(row, log, arguments):
    """A row's costs and its score file. They are saved, so that `--resume` can go on after an interrupt."""
    folder = log.folder / row.name.replace(" ", "-")
    saved = folder / "costs.json"
    if not (arguments.resume and saved.exists()):
        variants = [sized(row.variant, arguments)]
        outcome = row.contender.run(arguments.work, log, "test", sized(row.settings, arguments), variants, folder)
        costs = {
            "log": log.name,
            "name": row.name,
            "steps": outcome.steps,
            "megabytes": outcome.megabytes,
            "seconds_to_answer": row.contender.seconds_to_answer(log, folder),
            "scores": str(outcome.score_files[0]),
        }
        saved.write_text(json.dumps(costs))
    print(saved.read_text(), flush=True)
    return json.loads(saved.read_text())


def run(log_name, source, folder, arguments):
    started = time.perf_counter()
    log = prepare(log_name, source, folder, quick=arguments.quick, sample=0)
    print(f"{log_name}: the shared steps took {time.perf_counter() - started:.0f} s", flush=True)
    rows = [measured(row, log, arguments) for row in rows_of(log_name, arguments)]
    results = evaluate(log, [row["scores"] for row in rows], "test", sample=0)
    return [row | {"result": result} for row, result in zip(rows, results, strict=True)]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["install", "tune", "run"])
    parser.add_argument("work", type=lambda text: Path(text).resolve(), help="for environments, models and results")
    for log_name in ROWS:
        parser.add_argument(f"--{log_name}", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose name has this text")
    parser.add_argument("--quick", action="store_true", help="a tiny size, whose figures mean nothing")
    parser.add_argument("--resume", action="store_true", help="keep the rows that an earlier run finished")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if arguments.step == "install":
        environments.install(arguments.work)
        return
    folder = arguments.work / (f"{arguments.step}-quick" if arguments.quick else arguments.step)
    rows = []
    for log_name in ROWS:
        source = getattr(arguments, log_name)
        if source is None or not rows_of(log_name, arguments):
            continue
        if arguments.step == "tune":
            tune(log_name, source, folder / log_name, arguments)
        else:
            rows += run(log_name, source, folder / log_name, arguments)
            (folder / "results.json").write_text(json.dumps(rows, indent=1))
            (folder / "table.md").write_text(table.markdown(rows), encoding="utf-8")
    if rows:
        print(table.markdown(rows))


if __name__ == "__main__":
    main()
