"""A researcher's own model, and the Python functions."""

import re
import sys
from importlib import metadata
from pathlib import Path

import pytest

import dnrcli
from tests.conftest import ROOT

MEAN = re.findall(r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text(encoding="utf-8"), re.S)[0]


@pytest.fixture(autouse=True)
def own_file(dnr, monkeypatch, tmp_path):
    monkeypatch.setenv("DNR_CACHE", str(tmp_path / "cache"))
    Path("Mine.py").write_text(MEAN)


def test_the_manuals_model_trains_from_a_file_and_outlives_it(dnr, dataset):
    dnr("train", dataset.path, "--model", "Mine.py:Mean", "--epochs", 2, "-o", "model")
    Path("Mine.py").unlink()
    assert dnr.json("evaluate", "model")[0]["auc"] > 0.6
    assert Path("model/source.py").read_text() == MEAN


def test_a_folder_runs_no_code_that_was_not_named(dnr, dataset, monkeypatch):
    dnr("train", dataset.path, "--model", "Mine.py:Mean", "--set", "max_steps=1", "-o", "model")
    monkeypatch.setenv("DNR_CACHE", "another-user")
    with monkeypatch.context() as patched:
        patched.delattr("dnrcli.models.outside._run_file")
        token = re.search(r"DNR_TRUST=(\w+)", dnr.error("evaluate", "model"))[1]
        assert dnr.json("info", "model")["source_sha256"] == token
    monkeypatch.setenv("DNR_TRUST", token)
    assert dnr.json("evaluate", "model")


def test_packages_and_entry_points(dnr, dataset, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "Mine", raising=False)
    point = metadata.EntryPoint("mine", "Mine:Mean", "dnrcli.models")
    monkeypatch.setattr(metadata, "entry_points", lambda **wanted: metadata.EntryPoints([point]).select(**wanted))
    for name in ("Mine:Mean", "mine"):
        dnr("train", dataset.path, "--model", name, "--set", "max_steps=1", "-o", "model")
        assert dnr.json("evaluate", "model")
    for name, cause in (("Mine.py:Other", "no class"), ("absent:X", "No package"), ("Mine.py:Tensor", "neither")):
        assert cause in dnr.error("train", dataset.path, "--model", name, "-o", "model", status=2)


def test_compare_notices_an_edit_and_shows_its_traceback(dnr, dataset):
    command = ("compare", dataset.path, "-o", "out", "--models", "Mine.py:Mean,TFIDF", "--seeds", 1)
    command += ("--set", "Mine.py:Mean.max_steps=2")
    assert [row["name"] for row in dnr.json(*command)] == ["Mine.py:Mean", "tfidf"]
    Path("Mine.py").write_text(MEAN.replace("(vectors,) = news", "(vectors,) = 1 / 0"))
    failure = dnr(*command, status=1).stderr
    assert all(part in failure for part in ('Mine.py", line', "ZeroDivisionError"))


def test_the_python_functions(mind):
    data = dnrcli.build_dataset(str(mind), "data")
    model = dnrcli.train(data, "model", "tfidf")
    assert dnrcli.predict("model", "scores.parquet").columns == ["impression_id", "news_id", "score"]
    table = dnrcli.evaluate([model, "scores.parquet"], metrics="hit@3")
    assert table["hit@3"][0] == table["hit@3"][1] == dnrcli.compare("data", "out", "tfidf", "hit@3")["hit@3"].item()
