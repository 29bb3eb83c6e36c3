"""One dnr-plus folder behind every list: the pool, the page, new articles, "read next", segments and reasons."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import train
from tests.support.closed_site import HOUR, START, ClosedSite
from tests.support.in_process import RunningService
from tests.support.small_site import click, write_csv

SETTINGS = {"encoder": "words", "impressions": 600, "hidden": 0}
SITE = ClosedSite(seed=1, editors_days=3, service_days=1, lists_per_tick=3, readers=150)
NOW = SITE.switch
REGIONAL_END = START + 30 * HOUR
READERS = [f"u{number}" for number in range(20)]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    SITE.write_editors_days(folder)
    return folder


def trained(folder, log, name, **options):
    build_dataset([folder / "news.csv", folder / log], folder / f"{name}-data", test_days=0, valid_days=0, **options)
    return train(folder / f"{name}-data", folder / name, "dnr-plus", settings=SETTINGS)


@pytest.fixture(scope="module")
def from_lists(exports):
    return trained(exports, "showings.csv", "from-lists").path


@pytest.fixture(scope="module")
def from_clicks(exports):
    return trained(exports, "clicks.csv", "from-clicks").path


def share_on_the_front_page(service, now):
    """Of the listed articles, those of the last six hours. Readers are shown no others."""
    listed = [int(news_id[1:]) for reader in READERS for news_id in service.ids(user_id=reader, at=now)]
    return np.mean(now - SITE.published[listed] <= 6.5 * HOUR)


def test_a_model_of_shown_lists_chooses_current_news_from_the_pool(dnr, from_lists):
    with RunningService(from_lists, explore=0) as service:
        assert share_on_the_front_page(service, NOW) > 0.9


@pytest.mark.parametrize("name", ["trending", "next-click"])
def test_a_baseline_of_shown_lists_is_as_good_on_the_pool_as_one_of_clicks(dnr, exports, name):
    hits = {}
    for log in ("showings", "clicks"):
        dnr("build-dataset", exports / "news.csv", exports / f"{log}.csv", "-o", log)
        dnr("train", log, "--model", name, "--refit", "-o", f"{log}-model")
        hits[log] = dnr.json("evaluate", f"{log}-model", "--pool", "--metrics", "hit@10")[0]["hit@10"]
    assert hits["showings"] > hits["clicks"] - 0.03


def test_when_showings_stop_it_goes_by_the_clicks(dnr, from_lists):
    """The articles that were last shown would otherwise stay on top."""
    wanted = SITE.rows(NOW, NOW + HOUR)
    clicks = [click(f"new{n}", wanted[n % 3]["news_id"], NOW + HOUR + 10 * n) for n in range(60)]
    with RunningService(from_lists, explore=0) as service:
        service.post("/articles", wanted)
        service.post("/events", clicks)
        assert set(service.ids(top=3, at=NOW + HOUR + 600)) == {row["news_id"] for row in wanted}
        assert not service.service.site.model_session.showings_are_reported(NOW + HOUR + 600)


def test_a_click_log_with_showings_gives_rankers_for_both_questions(exports):
    rankers = trained(exports, "showings.csv", "both", train_on="clicks").manifest["training"]["rankers"]
    assert any("showings" in feature for feature in rankers["replay"]["importance"])
    assert not any("showings" in feature for feature in rankers["replay without showings"]["importance"])
    assert "retrieval_recall" not in rankers["page replay"]


def test_an_article_that_nobody_has_clicked_reaches_the_ranker_and_some_lists(dnr, from_clicks):
    breaking = {"news_id": "breaking", "title": "storm closes bridge", "category": "city", "time": NOW}
    with RunningService(from_clicks, explore=0) as service:
        service.post("/articles", [breaking])
        scores = {item["news_id"]: item["score"] for item in service.items(user_id="u1", top=100, at=NOW + 60)}
        assert scores["breaking"] > -100  # an article that was not retrieved is near -1,000
    with RunningService(from_clicks) as service:
        lists = [service.ids(user_id=f"u{number}", at=NOW + 60) for number in range(100)]
    assert sum("breaking" in ids for ids in lists) >= 10


def test_every_reason_has_a_documented_code_and_is_true(dnr, from_lists):
    manual = (Path(__file__).parents[2] / "docs" / "publishing.md").read_text(encoding="utf-8")
    documented = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", manual.split("### Reasons")[1], re.MULTILINE))
    clicks = pl.read_csv(from_lists.parent / "clicks.csv")
    codes = set()
    with RunningService(from_lists) as service:
        for reader in [*READERS, "a stranger"]:
            read = set(clicks.filter(user_id=reader)["news_id"])
            for item in service.items(user_id=reader, at=NOW):
                code = item["reason_code"]
                values = item["reason_values"]
                codes.add(code)
                assert set(values) == set(re.findall(r"`(\w+)`", documented[code]))
                assert "news_id" not in values or values["news_id"] in read
                assert code != "category" or values["category"] == item["category"]
                assert code != "new" or values["minutes"] == (NOW - SITE.published[int(item["news_id"][1:])]) // 60
                assert code != "popular" or values["clicks"] >= 3
                assert read or not re.search(r"\byour?\b", item["reason"])
    assert len(codes) >= 3
    dnr("lists", from_lists, "--reasons", "--at", NOW, "-o", "lists.parquet")
    first = pl.read_parquet("lists.parquet").row(0, named=True)
    assert set(json.loads(first["reason_values"])) == set(re.findall(r"`(\w+)`", documented[first["reason_code"]]))


@pytest.fixture(scope="module")
def regional(tmp_path_factory):
    """Readers come once. Each opens a story of their region, and then its sequel. Four new stories appear each hour."""
    folder = tmp_path_factory.mktemp("regional")
    rng = np.random.default_rng(0)
    clicks = []
    for visit, time in enumerate(range(START, REGIONAL_END, 90)):
        region = str(rng.choice(["north", "south"]))
        story = f"{region}-{(time - START) // HOUR}-{rng.choice(['a', 'b'])}"
        clicks += [click(f"r{visit}", story, time, region=region)]
        clicks += [click(f"r{visit}", f"{story}-sequel", time + 40, region=region)]
    build_dataset([write_csv(folder / "clicks.csv", clicks)], folder / "data", segments=["region"], valid_days=0,
                  test_from=str(START + 26 * HOUR))  # fmt: skip
    return train(folder / "data", folder / "model", "dnr-plus", settings={"impressions": 1200}).path


@pytest.mark.parametrize("region", ["north", "south"])
def test_a_reader_without_a_history_gets_the_news_of_their_segment(dnr, regional, region):
    with RunningService(regional) as service:
        items = service.items(top=2, at=REGIONAL_END, **{"segment.region": region.upper()})
    assert {item["news_id"] for item in items} == {f"{region}-29-a", f"{region}-29-b"}


def test_the_evaluation_gives_each_click_its_segment(dnr, regional):
    groups = {group["group"]: group for group in dnr.json("evaluate", regional, "--metrics", "hit@2")[0]["groups"]}
    assert groups["first-time"]["hit@2"] > 0.65  # without the region, at most half of the clicks could be hit


@pytest.mark.parametrize("story", ["north-29-a", "north-29-b", "south-29-a"])
def test_on_an_articles_page_an_unknown_reader_gets_what_others_read_next(dnr, regional, story):
    with RunningService(regional) as service:
        (item,) = service.items(top=1, at=REGIONAL_END, reading=story)
    assert item["news_id"] == f"{story}-sequel"
    assert (item["reason_code"], item["reason_values"]["news_id"]) == ("read_next", story)


def test_lists_for_an_hour_ignore_the_context_as_their_evaluation_does(dnr, regional):
    with RunningService(regional, refresh="1h") as service:
        assert service.items(at=REGIONAL_END, **{"segment.region": "north"}) == service.items(at=REGIONAL_END)


def test_no_reason_quotes_a_withdrawn_article(dnr, regional):
    story = "north-29-a"
    with RunningService(regional) as service:
        service.post("/events", [click("ann", story, REGIONAL_END)])
        service.post("/articles", [{"news_id": story, "eligible": False}])
        listed = service.items(user_id="ann", at=REGIONAL_END + 40)
        ranked = service.post("/rank", {"user_id": "ann", "news_ids": [f"{story}-sequel"], "at": REGIONAL_END + 40})
    assert listed[0]["news_id"] == f"{story}-sequel"
    assert f'"{story}"' not in json.dumps([listed, ranked])


def test_a_model_of_text_takes_the_open_article_as_the_history(dnr, exports, from_clicks):
    train(exports / "from-clicks-data", Path("tfidf"), "tfidf")
    article = SITE.rows(NOW - HOUR, NOW)[0]
    with RunningService(Path("tfidf")) as service:
        on_its_page = service.ids(reading=article["news_id"], at=NOW)
        service.post("/events", [click("someone", article["news_id"], NOW)])
        assert on_its_page == service.ids(user_id="someone", at=NOW) != service.ids(at=NOW)
