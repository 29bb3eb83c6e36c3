"""The commands, joined as users join them."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dnrcli.models.registry import MODELS
from dnrcli.sources.synthetic import write_sample
from tests.conftest import DNR, shell


def test_the_main_job_in_one_shell_line(mind, tmp_path):
    line = f"dnr build-dataset {mind} --domain news -o 'my data' | dnr train -o model --epochs 1 | dnr evaluate"
    done = shell(f"{line} --format json", tmp_path)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)
    assert {"name", "protocol", "impressions", "auc", "mrr", "ndcg@5", "ndcg@10"} <= row.keys()
    assert row["auc_low"] < row["auc"] < row["auc_high"]
    assert all(path.stat().st_mode & 0o044 for path in (tmp_path / "model").iterdir())


def test_a_failed_step_gives_one_line_in_each_later_step(tmp_path):
    done = shell("dnr build-dataset nothing -o data | dnr train -o model | dnr evaluate", tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 3)
    assert "step before" in done.stderr


def test_a_closed_pipe_is_no_error(model, tmp_path):
    done = shell(f"dnr info {model} | true", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_help_imports_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *DNR[1:], "train", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "polars", "pyarrow", "scipy", "gensim", "matplotlib", "numba"}
    assert all(name in done.stdout.replace("-\n", "-").replace(" ", "") for name in MODELS)


def test_the_demo_says_that_it_is_synthetic_and_runs_twice(dnr):
    for _ in range(2):
        result = dnr("demo", "-o", "demo", "--format", "json")
    aucs = {row["name"]: row["auc"] for row in json.loads(result.stdout)}
    assert "synthetic" in result.stderr
    assert aucs["dnr"] > aucs["random"] + 0.1


@pytest.mark.parametrize("name", ["scores.parquet", "prediction.txt", "prediction.zip"])
def test_score_files_evaluate_as_their_model(dnr, model, dataset, name):
    assert dnr("predict", "-o", name, stdin=f"{model}\n").stdout == f"{name}\n"
    dnr("predict", model, "-o", name)
    direct, stored = dnr.json("evaluate", model, name)
    assert stored["auc"] == pytest.approx(direct["auc"], abs=1e-12 if "parquet" in name else 2e-3)


def test_parquet_is_not_written_under_the_name_of_a_text_table(dnr, model):
    assert "scores.parquet" in dnr.error("predict", model, "-o", "scores.CSV", status=2)


def test_scores_from_elsewhere(dnr, model, dataset):
    dnr("predict", model, "-o", "ours.parquet")
    table = pl.read_parquet("ours.parquet")
    assert table.columns == ["impression_id", "news_id", "score"]
    table.sample(fraction=1, shuffle=True, seed=0).write_parquet("theirs.parquet")
    assert "--dataset" in dnr.error("evaluate", "theirs.parquet")
    ours, theirs = dnr.json("evaluate", "ours.parquet", "theirs.parquet")
    assert (theirs["auc"], theirs["auc_p"]) == (ours["auc"], 1)
    table[3:].write_parquet("theirs.parquet")
    assert "3 candidates have no score" in dnr.error("evaluate", "theirs.parquet", "--dataset", dataset.path)
    assert "the same protocol" in dnr.error("evaluate", "ours.parquet", "--protocol", "replay")
    assert "left alone" in dnr.error("predict", model, "-o", "theirs.parquet")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-4], "cut off"),
        (lambda text: text[: text.rindex("\n", 0, -1)], "no line for 1 of"),
        (lambda text: text.replace("[", "[1,", 1), "line 1: .*each rank"),
        (lambda text: text + text, "has a line already"),
    ],
)
def test_a_damaged_prediction_file(dnr, model, dataset, damage, message):
    dnr("predict", model, "-o", "p.txt")
    Path("p.txt").write_text(damage(Path("p.txt").read_text()))
    assert pl.Series([dnr.error("evaluate", "p.txt", "--dataset", dataset.path)]).str.contains(message).item()


def test_a_moved_folder_works_and_a_rebuilt_dataset_is_named(dnr, model, dataset, mind):
    shutil.copytree(dataset.path, "moved/data")
    shutil.copytree(model, "moved/model")
    expected = dnr.json("evaluate", model)
    dnr("predict", "moved/model", "-o", "moved/scores.parquet")
    dnr("build-dataset", mind, "-o", "moved/data")
    assert dnr.json("evaluate", "moved/model") == expected
    write_sample(Path("other"), 100, 300, seed=1)
    dnr("build-dataset", "other", "-o", "moved/data")
    assert "rebuilt" in dnr.error("evaluate", "moved/model")
    assert "another dataset" in dnr.error("evaluate", "moved/scores.parquet", "--dataset", "moved/data")
    assert np.isfinite(dnr.json("evaluate", "moved/model", "--dataset", "moved/data")[0]["auc"])


def test_replay_puts_scores_back_in_the_sources_order(dnr, dataset):
    dnr("train", dataset.path, "--model", "trending", "--set", "half_life=3", "-o", "model")
    dnr("predict", "model", "--protocol", "replay", "-o", "scores.parquet")
    scores = pl.read_parquet("scores.parquet").join(dataset.impression_rows("test"), "impression_id").sample(50, seed=0)
    clicks = dataset.scan("clicks").collect()
    for row in scores.iter_rows(named=True):
        times = clicks.filter(pl.col("news_id") == row["news_id"], pl.col("time") < row["time"])["time"]
        assert np.exp(row["score"]) == pytest.approx(
            sum(0.5 ** ((row["time"] - t).total_seconds() / 10800) for t in times)
        )
    assert dnr.json("evaluate", "scores.parquet")[0]["protocol"] == "replay"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "filtres=3"], "filters, fine_tune"),
        (["--set", "filters=0"], "whole number from 1"),
        (["--set", "dropout=nan"], "from 0 to 0.95"),
        (["--set", "preset=best"], "paper"),
        (["--set", "filters"], "KEY=VALUE"),
        (["--model", "bert"], "nrms"),
        (["--device", "tpu"], "cuda"),
    ],
)
def test_bad_usage_lists_what_is_right(dnr, dataset, arguments, message):
    assert message in dnr.error("train", dataset.path, "-o", "model", *arguments, status=2)


def test_info_and_formats(dnr, model, dataset):
    assert dnr.json("info", model)["settings"]["filters"] == 32
    assert "1,500" in dnr("info", stdin=str(dataset.path)).stdout
    assert "needs a model" in dnr.error("predict", dataset.path, "-o", "x.parquet")
    (row,) = csv.DictReader(io.StringIO(dnr("evaluate", model, "--format", "csv", "--metrics", "F1@5").stdout))
    for style in ("table", "markdown", "latex", "html"):
        text = dnr("evaluate", model, "--format", style, "--metrics", "f1@5").stdout
        assert f"{float(row['f1@5']):.4f}" in text
        assert "frozen" in text
