"""Metrics beyond accuracy, and tables for papers."""

import math
import re
import shutil
import subprocess
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from scipy.spatial.distance import jensenshannon

from dnrcli.cli import console
from dnrcli.core.dataset import Dataset
from dnrcli.evaluation import scoring
from dnrcli.evaluation.scoring import Scored
from dnrcli.reports.metrics import metric_tables, paper_table, verdict
from dnrcli.reports.table import to_latex

NAMES = ("diversity", "novelty", "coverage", "calibration")


@given(st.integers(0, 2**16), st.integers(2, 8))
def test_the_metrics_are_their_definitions(dataset, seed, k):
    past = dataset.past("test", events=False).sample(12)
    shown = past.impressions
    topic = past.catalogue.topic
    scores = shown.candidates.with_values(np.random.default_rng(seed).random(len(shown.candidates.values)))
    values = Scored(shown, shown.candidates, scores.values).measure([f"{name}@{k}" for name in NAMES], past)
    tops = [shown.candidates[row][np.argsort(-scores[row])[:k]] for row in range(len(shown))]
    clicks = Counter(shown.candidates.values[shown.labels.values])
    histories = shown.history.lists()
    for row, top in enumerate(tops):
        information = [-math.log((clicks[article] + 1) / (clicks.total() + 1)) for article in top]
        counts = [np.bincount(topic[articles], minlength=topic.max() + 1) for articles in (top, histories[row])]
        expected = [
            np.mean([topic[a] != topic[b] for a, b in combinations(top, 2)]),
            np.mean(information) / math.log(clicks.total() + 1),
            1 - jensenshannon(*counts, base=2) ** 2 if len(histories[row]) else np.nan,
        ]
        np.testing.assert_allclose(values[row, [0, 1, 3]], expected, atol=1e-7)
    assert values[:, 2].mean() == pytest.approx(len(set(np.concatenate(tops))) / len(set(shown.candidates.values)))


def test_top_lists_do_not_depend_on_how_many_are_sorted_at_once(dataset, monkeypatch):
    shown = dataset.split("test")
    with_ties = np.random.default_rng(0).integers(3, size=len(shown.candidates.values)).astype(np.float32)
    scored = Scored(shown, shown.candidates, with_ties)
    at_once = scored.top(3)
    monkeypatch.setattr(scoring, "_SORTED_AT_ONCE", 50)
    in_parts = scored.top(3)
    assert in_parts.values.tolist() == at_once.values.tolist()
    assert in_parts.offsets.tolist() == at_once.offsets.tolist()


def test_they_are_ordinary_metrics_on_lists_and_on_pools(dnr, dataset, click_log):
    asked = ",".join(f"{name}@5" for name in NAMES)
    for data in (dataset, click_log):
        for model in ("tfidf", "trending"):
            dnr("train", data.path, "--model", model, "-o", model)
        personal, popular = dnr.json("evaluate", "tfidf", "trending", "--metrics", asked, "--protocol", "replay")
        assert personal["calibration@5"] > popular["calibration@5"]
        assert popular["calibration@5_p"] < 0.05
        assert personal["novelty@5"] > popular["novelty@5"]
        assert 1 >= personal["coverage@5"] > popular["coverage@5"] > 0
        assert popular["coverage@5_low"] is popular["coverage@5_p"] is None


@pytest.mark.parametrize("form", ["plain", "spreadsheet"])
def test_another_tools_csv_with_the_sources_impression_ids(dnr, mind, form):
    shutil.copytree(mind, "mind")
    log = Path("mind/behaviors.tsv")
    log.write_text("".join(f"x{line}" for line in reversed(log.read_text().splitlines(keepends=True))))
    dnr("build-dataset", "mind", "-o", "data")
    dnr("train", "data", "--model", "tfidf", "-o", "model")
    dnr("predict", "model", "-o", "own.parquet")
    ids = Dataset.open(Path("data")).impression_rows("test").select("impression_id", "source_id")
    table = (
        pl.read_parquet("own.parquet")
        .join(ids, "impression_id")
        .select(impression_id="source_id", news_id="news_id", score="score")
    )
    text = table.sample(fraction=1, shuffle=True, seed=0).write_csv() + "x1,N1,0.5\n"  # a row of the training days
    if form == "spreadsheet":
        text = "Scores\r\n\r\n" + text.replace(",", ";").replace(".", ",").replace("impression_id", "Impression ID")
    Path("theirs.csv").write_text(text, "utf-8-sig")
    ours, theirs = dnr.json("evaluate", "own.parquet", "theirs.csv")
    assert ours["auc"] == theirs["auc"]
    Path("theirs.csv").write_text(table[1:].write_csv())
    assert "1 candidates have no score" in dnr.error("evaluate", "theirs.csv", "--dataset", "data")


def rows(datasets=("a_b", "c&d", "e")):
    def row(dataset, name, value, p):
        facts = {"dataset": dataset, "name": name, "impressions": 9, "left_out": 0, "protocol": "frozen"}
        for metric in ("auc", "mrr", "ndcg@5", "ndcg@10"):
            facts |= {metric: value, f"{metric}_sd": 0.012, f"{metric}_p": p}
            facts |= {f"{metric}_low": value * 0.9, f"{metric}_high": value * 1.1}
        return facts | {"reference": "NRMS", "train_seconds": 1234, "ms_per_recommendation": 1, "peak_mb": 2}

    models = (("NRMS", 0.6, None), ("a_long_name_of_50%_mine", 0.7, 0.01), ("tfidf", 0.5, 0.01), ("same", 0.61, 0.5))
    return [row(dataset, *model) for dataset in datasets for model in models]


def test_marks_costs_and_the_verdict():
    table = paper_table(rows())
    assert [line[1] for line in table.rows] == ["0.6000 ±0.012", "0.7000 ±0.012*", "0.5000 ±0.012†", "0.6100 ±0.012"]
    assert "The widest 95% intervals on c&d are ±0.070 for AUC, ±0.070 for MRR" in table.caption
    assert table.groups == [("", 1), ("a_b", 4), ("c&d", 4), ("e", 4)]
    assert ["Train s" in paper_table(rows(), costs).columns for costs in (False, True)] == [False, True]
    assert verdict(rows("x")).endswith("Not told apart from NRMS: same. Worse than NRMS: tfidf.")


def test_latex_tables_compile_and_fit_two_columns(tmp_path):
    tables = "".join(to_latex(paper_table(results)) for results in (rows(), rows("x")))
    page = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}" + f"\n{tables}"
    (tmp_path / "t.tex").write_text(page + r"Text.\end{document}", "utf-8")
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "t.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout


def test_at_80_columns_no_number_or_name_is_split(monkeypatch, capsys):
    monkeypatch.setattr(console, "make_console", lambda _: Console(width=80, markup=False))
    (table,) = metric_tables(rows("x"), costs=True)
    console.draw(table)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    for name, *cells in table.rows:
        lines = " ".join(re.findall(rf"(?m)^{re.escape(name)} .*", text))
        assert all(lines.count(cell) >= cells.count(cell) for cell in cells)
