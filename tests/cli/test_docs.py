"""The docs and the examples do what they say."""

import json
import os
import re
import runpy
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import polars as pl
import pytest

from dnrcli import progress
from dnrcli.models import registry
from dnrcli.sources.synthetic import write_click_sample, write_sample
from dnrcli.workflows.experiment_file import read_experiment
from tests.conftest import ROOT, shell
from tests.support import reference_page
from tests.support.manual import code_with
from tests.support.trials import run_trials_in_process


def example(command, folder, installed=True):
    """The installed copy of dnr has to compile its loops anew. The checkout shares them with the other tests."""
    done = shell(command, folder, env=None if installed else os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_command_reference_is_current():
    assert reference_page.PAGE.read_text(encoding="utf-8") == reference_page.page()


def test_every_file_of_the_package_is_installed():
    package = ROOT / "dnrcli"
    patterns = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]["dnrcli"]
    installed = {path for pattern in ["**/*.py", *patterns] for path in package.glob(pattern)}
    files = {path for path in package.rglob("*.*") if "__pycache__" not in path.parts and path.name[0] != "."}
    assert files <= installed
    assert all((path.parent / "__init__.py").exists() for path in package.rglob("*.py"))


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
                assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], anchor


def test_a_model_takes_one_file_and_one_line(dnr, dataset, monkeypatch):
    source = code_with("class Mean")
    line = code_with("Entry(", page="development.md")
    module = ModuleType("dnrcli.models.mean")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source, vars(module))
    monkeypatch.setattr(registry, "MODELS", eval(f"{{{line}}}", vars(registry)))
    dnr("train", dataset.path, "--model", "mean", "--epochs", 2, "-o", "model")
    assert dnr.json("evaluate", "model")[0]["auc"] > 0.6


def test_the_main_job_example(tmp_path):
    write_sample(tmp_path / "mind", 400, 120, days=3)
    assert "nDCG@10" in example(f"{ROOT}/examples/main_job.sh news mind", tmp_path)
    assert pl.read_parquet(tmp_path / "scores.parquet")["score"].is_finite().all()


def test_the_tags_example(tmp_path):
    write_sample(tmp_path / "mind", 200, 120, days=3)
    table = example(f"{ROOT}/examples/tags.sh mind", tmp_path, installed=False)
    assert all(word in table for word in ("replay", "hit@5", "adaptive-tags", "trending", "tfidf"))


def test_the_morning_example(tmp_path):
    assert "learnt_tags" in example(f"{ROOT}/examples/morning.sh", tmp_path)
    briefing = (tmp_path / "briefing.html").read_text(encoding="utf-8")
    assert 0 < briefing.count("<li ") <= 5
    assert not any(f'"{url}"' in briefing for url in pl.read_csv(tmp_path / "monday.csv")["url"])


def test_the_papers_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_trials_in_process(monkeypatch)
    write_sample(tmp_path / "mind", 1500, 120)
    (tmp_path / "glove.txt").write_text("police 1 0 0\nvoters 0 1 0\ndiplomats 0 0 1\n")
    options = "--vectors glove.txt -o out --seeds 1 --models dnr,dnr-no-sp --set max_steps=2"
    monkeypatch.setattr(sys, "argv", ["paper_tables.py", "mind", *options.split()])
    monkeypatch.setattr(progress, "reporter", progress.reporter)  # the script replaces it
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "examples/paper_tables.py"), run_name="__main__")
    first, second, third = capsys.readouterr().out.split("Table I")[1:]
    assert "(13,030)" in first
    assert re.search(r"\| crime \| dnr \| 0\.\d{4}\S* \(0\.7393\)", second)
    assert re.search(r"\| crime \| dnr-no-sp \| 0\.\d{4}\S* \(0\.7378\)", third)


def test_the_publishers_example(tmp_path):
    write_click_sample(tmp_path, 1500, 120, days=4)
    (tmp_path / "news.csv").write_text(
        pl.read_csv(tmp_path / "news.csv").drop("title").write_csv()
    )  # so that no encoder is downloaded
    text = example(f"{ROOT}/examples/publisher.sh news.csv clicks.csv U1", tmp_path, installed=False)
    assert all(part in text for part in ("refreshed every 1h", "user_id,rank,news_id,score", '"new":1', '"reason"'))


EXPERIMENT_FILES = sorted(path for path in (ROOT / "examples").glob("*.toml") if path.name != "site.toml")


@pytest.mark.parametrize("path", EXPERIMENT_FILES, ids=lambda path: path.name)
def test_the_experiment_files_name_real_models_and_settings(path):
    experiment = read_experiment(path)
    for variant in experiment.models.values():
        for dataset in experiment.datasets:
            variant.all_settings(dataset.name)
    assert experiment.reference in (None, *experiment.models)
    if path.stem == "all_models":
        assert {variant.model for variant in experiment.models.values()} == set(registry.MODELS)


def test_each_experiment_file_is_listed():
    page = (ROOT / "docs/comparing.md").read_text()
    assert [path.name for path in EXPERIMENT_FILES if f"`{path.name}`" not in page] == []


def test_the_tags_papers_dataset_figures(dnr, dataset, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["tags_dataset.py", str(dataset.path), "-o", "out"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "examples/tags_dataset.py"), run_name="__main__")
    assert "| Articles | 240 |" in capsys.readouterr().out
    categories = pl.read_csv("out/pictures-and-clicks.csv")
    clicks = (categories["articles"] * categories["clicks per article"]).sum()
    assert clicks == pytest.approx(dataset.artifact.manifest["counts"]["clicks"])


def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_trials_in_process(monkeypatch)
    cells = json.loads((ROOT / "examples/tour.ipynb").read_bytes())["cells"]
    names = {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    groups = names["groups"].filter(pl.col("group").str.starts_with("History"), name="tfidf")
    overall = names["table"].row(0, named=True)
    assert groups["impressions"].sum() == overall["impressions"]
    assert groups["auc"].dot(groups["impressions"]) / overall["impressions"] == pytest.approx(overall["auc"])


def test_the_variant_of_dnr_in_the_manual(dnr, dataset):
    Path("even.py").write_text(code_with("class EvenDnr"))
    dnr(
        "train",
        dataset.path,
        "--model",
        "even.py:EvenDnr",
        "--epochs",
        1,
        "--set",
        "padded=true",
        "--set",
        "filters=16",
        "-o",
        "model",
    )
    assert dnr.json("evaluate", "model")[0]["auc"] > 0.55
