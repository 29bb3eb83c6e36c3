"""A click that comes after its list is joined to it, and a list may be reported in parts."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dnrcli.core.open_lists import OpenList, OpenLists
from dnrcli.core.replay import REPLAY
from dnrcli.tags.adaptive.rules import LAMBDA
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import load_model, train
from tests.support.in_process import RunningService
from tests.support.small_site import HOUR, click, showing, write_csv

CLICK = "the click on the first article"
SHOWN = ["N200", "N201", "N202"]
pytestmark = pytest.mark.usefixtures("dnr")


@pytest.mark.parametrize(
    ("name", "article", "time", "expected"),
    [
        (None, "a", 200, 2),
        (None, "a", 99, 1),
        ("first", "a", 200, 1),
        ("unheard of", "a", 200, 2),
        (None, "b", 1800, 1),
        (None, "b", 1801, None),
        ("second", "b", 200, None),
    ],
)
def test_which_list_a_click_answers(name, article, time, expected):
    lists = OpenLists()
    lists.add(OpenList(1, "ann", "first", 0, 0, ["a", "b"]))
    lists.add(OpenList(2, "ann", "second", 100, 100, ["a"]))
    lists.add(OpenList(3, "bob", None, 150, 150, ["a", "b"]))
    answered = lists.answered_by("ann", name, article, time)
    assert (answered and answered.number) == expected


@pytest.mark.parametrize(("delay", "missed"), [(5, False), (HOUR, True)])
def test_adaptive_tags_waits_for_the_click(dataset, delay, missed):
    model = train(dataset.path, Path("model"), "adaptive-tags", settings={"size": 27}).path
    start = dataset.spans["test"][1] + 10
    with RunningService(model) as site:
        site.post("/events", [click("new", "N200", start)])
        best = site.post("/rank", {"user_id": "new", "news_ids": [f"N{n}" for n in range(100)]})["items"][0]["news_id"]
        site.post("/events", [showing("new", name, start + 1) for name in (best, "N201")])
        site.post("/events", [click("new", best, start + 1 + delay)])
        session = site.service.site.model_session
        weight = session.readers.weights[site.service.site.reader("new"), LAMBDA]
        assert np.sign(weight - session.rules.start_lambda) == (-1 if missed else 1)


def test_a_dataset_with_late_clicks_teaches_adaptive_tags_what_labels_do(mind):
    rows = [showing(f"r{n}", name, 1_700_000_000 + n * 60) for n in range(20) for name in SHOWN]
    weights = []
    for delay in (0, 5):
        clicks = [click(row["user_id"], "N200", row["time"] + delay, type="click") for row in rows[::3]]
        data = build_dataset([mind / "news.tsv", write_csv("events.csv", rows + clicks)], Path("data"), None, 0, 0)
        train(data.path, Path("model"), "adaptive-tags")
        past = data.everything()
        session = load_model(Path("model")).recommender.session(past.catalogue, REPLAY)
        session.observe(past.events)
        weights.append(session.readers.weights[:20].tolist())
    assert pl.read_parquet("data/clicks.parquet")["answers"].to_list() == list(range(1, 21))
    assert weights[0] == weights[1]


def test_a_list_in_parts_counts_as_the_whole_list_even_with_its_click_in_between(dataset):
    model = train(dataset.path, Path("model"), "dnr-plus", settings={"encoder": "words", "impressions": 300}).path
    start = dataset.spans["test"][1] + 10
    scores = []
    orders = {"whole": [SHOWN, CLICK], "parts": [SHOWN[:1], SHOWN[:2], SHOWN[::-1], CLICK], "none": [CLICK]}
    orders["click first"] = [SHOWN[:1], CLICK, SHOWN[1:]]
    for state, parts in orders.items():
        with RunningService(model, state) as site:
            for part in parts:
                if part is CLICK:
                    site.post("/events", [click("U1", SHOWN[0], start, reading="N7")])
                else:
                    site.post("/events", [showing("U1", name, start, reading="N7") for name in part])
            items = site.post("/rank", {"user_id": "U1", "news_ids": [*SHOWN, "N7"], "at": start + 1})["items"]
            scores.append({item["news_id"]: item["score"] for item in items})
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)
    assert scores[0] == pytest.approx(scores[3], abs=1e-5)
    assert scores[0] != pytest.approx(scores[2], abs=1e-3)
