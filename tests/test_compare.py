import json
from pathlib import Path

from dnrcli.sources.synthetic import write_sample
from tests.conftest import SMALL


def test_compare_keeps_finished_runs_and_reports(dnr):
    write_sample(Path("mind"), 800, 120, days=4)
    news = Path("mind/news.tsv")
    rows = [row.split("\t") for row in news.read_text().splitlines()]
    news.write_text("".join("\t".join([*row[:3], row[3] + " <script>x</script>", *row[4:]]) + "\n" for row in rows))
    dnr("build-dataset", "mind", "-o", "data")
    settings = [part for key, value in (SMALL | {"epochs": 3}).items() for part in ("--set", f"{key}={value}")]
    command = ["compare", "data", "-o", "out", "--models", "dnr,tfidf,random", "--seeds", 2, *settings]
    rows = {row["name"]: row for row in dnr.json(*command, "--set", "random.seeds=1")}
    assert [row["seeds"] for row in rows.values()] == [2, 1, 1]
    assert rows["dnr"]["auc_sd"] > 0
    assert rows["random"]["auc_p"] < 0.05
    assert [row["auc_p"] for row in rows.values()].count(None) == 1
    assert all(row["peak_mb"] > 10 and row["ms_per_recommendation"] > 0 for row in rows.values())
    assert json.loads(Path("out/results.json").read_text()) == list(rows.values())
    assert dnr.json("evaluate", "out/runs/data/tfidf-0/frozen.parquet")[0]["auc"] == rows["tfidf"]["auc"]

    report = Path("out/report.html").read_text()
    assert report.count("<svg") == 2
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert all(part in report for part in ("Unseen user", "Coverage", "Top five of"))

    result = dnr(*command, "--format", "latex")
    assert [line for line in result.stderr.splitlines() if "Running" in line] == ["Running random with seed 1 on data."]
    assert r"\textbf" in result.stdout
    assert dnr.json("info", "out")["kind"] == "comparison"


def test_compare_checks_its_options_before_any_run(dnr, dataset):
    assert "no model" in dnr.error("compare", dataset.path, "-o", "out", "--models", "dnr,bert", status=2)
    assert "nonsense" in dnr.error("compare", dataset.path, "-o", "out", "--set", "nonsense=1", status=2)
    assert not Path("out").exists()
