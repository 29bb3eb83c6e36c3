"""Experiment files."""

import json
from pathlib import Path

import pytest

from dnrcli.workflows.experiment_file import read_experiment
from tests.conftest import ROOT
from tests.support.trials import run_trials_in_process

FILE = """
reference = "Other tool"
trials = 2

[models."Short history"]
model = "tfidf"
settings = { history = 1 }

[models.Grid]
model = "tfidf"
grid = { history = [1, 50] }

[models.Search]
model = "tfidf"
search = { history = { low = 1, high = 9 } }

[scores]
"Other tool" = "other.parquet"
"""


def test_variants_are_tuned_on_validation_and_the_resolved_file_gives_the_same_table(dnr, dataset, monkeypatch):
    run_trials_in_process(monkeypatch)
    dnr("train", dataset.path, "--model", "random", "-o", "other")
    dnr("predict", "other", "-o", "other.parquet")
    Path("plan.toml").write_text(f"datasets = ['{dataset.path}']\n{FILE}")
    rows = {row["name"]: row for row in dnr.json("compare", "plan.toml", "-o", "out")}
    assert rows["Grid"]["auc"] > rows["Short history"]["auc"] > rows["Other tool"]["auc"]
    assert (rows["Other tool"]["auc_p"], rows["Grid"]["auc_p"] < 0.001) == (None, True)

    assert {path.name for path in Path("out/tuning").glob("*/*/*/*.parquet")} == {"frozen-valid.parquet"}
    resolved = read_experiment(Path("out/resolved.toml"))
    for name in ("Grid", "Search"):
        tried = json.loads(Path(f"out/tuning/data/{name}/trials.json").read_text())
        assert len(tried) == 2
        assert resolved.models[name].on["data"] == max(tried, key=lambda trial: trial["value"])["settings"]

    assert {row["name"]: row for row in dnr.json("compare", "out/resolved.toml", "-o", "out")} == rows
    again = dnr("compare", "plan.toml", "-o", "out")
    assert "Running" not in again.stderr
    assert "* is better than Other tool" in again.stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed = 3\n[models.tfidf]", "no key 'seed'"),
        ("seeds = 0\n[models.tfidf]", "seeds in the file cannot be 0"),
        ("reference = 'x'\n[models.tfidf]", "none of: tfidf"),
        ("[models.tfidf]\ngrid = { history = 5 }", "needs a list"),
        ("[models.tfidf]\ngrid = { history = [5, 0] }", "history cannot be '0'"),
        ("[models.tfidf.on.other]\nhistory = 5", "any of: data"),
        ("[models.tfidf", "line 2"),
    ],
)
def test_a_mistake_is_named_before_any_work(dnr, dataset, text, cause):
    Path("plan.toml").write_text(f"datasets = ['{dataset.path}']\n{text}\n")
    assert cause in dnr.error("compare", "plan.toml", "-o", "out")
    assert not Path("out").exists()


def test_options_beside_a_file_are_refused(dnr):
    assert "says all" in dnr.error("compare", ROOT / "examples/tuned.toml", "-o", "out", "--seeds", 1, status=2)
    assert list(read_experiment(ROOT / "examples/tuned.toml").models) == ["NRMS", "DNR", "DNR w/o SP", "cosine"]
