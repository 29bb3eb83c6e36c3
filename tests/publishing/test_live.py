"""Hourly lists and the service give what replay measured."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from fastapi.testclient import TestClient

from dnrcli import limits
from dnrcli.core import ages, clock
from dnrcli.core.dataset import Dataset
from dnrcli.publishing.follower import Follower
from dnrcli.publishing.routes import create_app
from dnrcli.publishing.service import open_service
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import train
from tests.conftest import SMALL
from tests.support.servers import eventually, files_with

pytestmark = pytest.mark.usefixtures("dnr")  # which runs each test in a folder of its own

CUT = 1_709_251_200 + 4 * ages.DAY  # the models know the clicks before this
KINDS = {
    "dnr-plus": {"encoder": "words", "trees": 5, "retrieved": 30},
    "dnr": SMALL | {"epochs": 1},
    "adaptive-tags": {},
    "next-click": {},
    "most-read": {},
}


@pytest.fixture(scope="module")
def site(click_files, tmp_path_factory):
    """A publisher's files, with no two titles alike: the first days' clicks, and the last day's."""
    folder = tmp_path_factory.mktemp("site")
    news, clicks = (pl.read_csv(click_files / f"{name}.csv") for name in ("news", "clicks"))
    news.with_columns(pl.col("title") + " " + pl.col("news_id")).write_csv(folder / "news.csv")
    clicks = clicks.sort("time", "user_id", "news_id")
    for name, part in (("early", clicks.filter(pl.col("time") < CUT)), ("late", clicks.filter(pl.col("time") >= CUT))):
        part.write_csv(folder / f"{name}.csv")
    build_dataset([folder / "news.csv", folder / "early.csv"], folder / "data")
    build_dataset([folder / name for name in ("news.csv", "early.csv", "late.csv")], folder / "whole")
    return folder


def trained(site, name):
    if not (site / name).exists():
        train(site / "data", site / name, name, settings=KINDS[name])
    return site / name


@contextmanager
def client_of(model, token=None, state="state", **options):
    with (
        open_service(model, Path(state), **options) as service,
        TestClient(create_app(service, token), base_url="http://127.0.0.1") as client,
    ):
        client.service = service
        yield client


def late_clicks(site):
    return pl.read_csv(site / "late.csv").to_dicts()


def ids(answer):
    assert answer.status_code == 200, answer.text
    return [item["news_id"] for item in answer.json()["items"]]


@pytest.mark.parametrize("name", KINDS)
def test_replay_lists_and_the_service_agree(dnr, site, name):
    model = trained(site, name)
    dnr("predict", model, "--dataset", site / "whole", "--top", 5, "-o", "replayed.parquet")
    head = Dataset.open(site / "whole").impression_rows("test").row(200, named=True)
    replayed = pl.read_parquet("replayed.parquet").filter(pl.col("impression_id") == head["impression_id"])
    at = head["time"].isoformat()
    user = head["user_id"]

    dnr("lists", model, "--clicks", site / "late.csv", "--at", at, "--top", 5, "-o", "lists.parquet")
    lists = pl.read_parquet("lists.parquet")
    assert lists.columns == ["user_id", "rank", "news_id", "score"]
    users_list = lists.filter(pl.col("user_id") == user)
    assert users_list["news_id"].to_list() == replayed["news_id"].to_list()
    assert users_list["score"].to_list() == pytest.approx(replayed["score"].to_list(), abs=1e-4)

    with client_of(model) as client:
        earlier = [click for click in late_clicks(site) if click["time"] < clock.read(at)]
        for part in (earlier[:1], earlier[1:50], earlier[50:]):
            assert client.post("/events", json=part).json() == {"count": len(part), "new": len(part)}
        for reader in (user, *lists["user_id"].unique().sort().gather_every(20)):
            answer = client.get("/recommend", params={"top": 5, "at": at} | ({"user_id": reader} if reader else {}))
            assert ids(answer) == lists.filter(pl.col("user_id").eq_missing(reader))["news_id"].to_list()
            assert all(0 < len(re.sub("“.*”", "", item["reason"])) <= 80 for item in answer.json()["items"])
        before = client.get("/recommend", params={"user_id": user, "at": at}).json()
    with client_of(model) as client:  # from the snapshot
        after = client.get("/recommend", params={"user_id": user, "at": at}).json()
        assert after["items"] == [item | {"score": pytest.approx(item["score"], abs=1e-5)} for item in before["items"]]
        assert client.service.follower.position == str(len(earlier))


@pytest.mark.parametrize("name", ["dnr-plus", "dnr"])
def test_recommend_gives_a_reader_the_same_list(dnr, site, name):
    dnr("lists", trained(site, name), "-o", "lists.jsonl")
    listed = pl.read_ndjson("lists.jsonl").filter(pl.col("user_id") == "U3")["news_id"].to_list()
    assert [item["news_id"] for item in dnr.json("recommend", trained(site, name), "--user", "U3")] == listed


def test_lists_leave_out_what_is_read_ineligible_or_a_copy(dnr, site):
    model = trained(site, "next-click")
    late = site / "late.csv"
    dnr("lists", model, "--clicks", late, "--top", 20, "-o", "once.csv")
    shutil.copy(late, "again.csv")
    dnr(
        "lists",
        model,
        "--clicks",
        late,
        "--clicks",
        "again.csv",
        "--clicks",
        site / "early.csv",
        "--top",
        20,
        "-o",
        "twice.csv",
    )
    assert Path("once.csv").read_bytes() == Path("twice.csv").read_bytes()
    lists = pl.read_csv("once.csv")
    read = pl.concat([pl.read_csv(site / "early.csv"), pl.read_csv(late)])
    assert lists.join(read, ["user_id", "news_id"]).is_empty()
    assert set(lists["user_id"]) == {None, *read["user_id"]}

    first, second, third, *others = lists.filter(pl.col("user_id").is_null())["news_id"]
    Path("new.csv").write_text(
        f"news_id,title,time\n{first},Same story,{CUT}\n{second},SAME story!,{CUT}\n=1+1,Brand new,\n"
    )
    Path("free.csv").write_text("\n".join(["news_id", first, second, "=1+1", *others[:2]]))
    dnr("lists", model, "--clicks", late, "--news", "new.csv", "--eligible", "free.csv", "--reasons", "-o", "once.csv")
    lists = pl.read_csv("once.csv")
    assert lists.filter(pl.col("user_id").is_null())["news_id"].to_list() == [first, *others[:2], "'=1+1"]
    readers = read.filter(pl.col("news_id") == first)["user_id"].to_list()
    assert not {first, second, third} & set(lists.filter(pl.col("user_id").is_in(readers))["news_id"])
    assert "left alone" in dnr.error("lists", model, "-o", "new.csv")
    assert "must end in" in dnr.error("lists", model, "-o", "lists.xml", status=2)


@pytest.mark.parametrize("name", ["dnr-plus", "next-click"])
def test_related_articles_share_a_theme(dnr, site, name):
    dnr("lists", trained(site, name), "--related", "--top", 3, "-o", "related.parquet")
    themes = dict(pl.read_csv(site / "news.csv").select("news_id", "subcategory").iter_rows())
    lists = pl.read_parquet("related.parquet")
    assert lists.height == 3 * len(themes)
    assert (lists["related_to"] != lists["news_id"]).all()
    assert (
        sum(themes[a] == themes[b] for a, b in lists.select("related_to", "news_id").iter_rows()) > 0.2 * lists.height
    )
    with client_of(trained(site, name)) as client:
        at = clock.written(client.service.site.clock + 1)
        related = ids(client.get("/related", params={"news_id": "N130", "top": 3, "at": at}))
        assert related == lists.filter(pl.col("related_to") == "N130")["news_id"].to_list()
        assert client.get("/related?news_id=nothing").status_code == 404


def test_events_and_articles_change_the_next_answer(site):
    with client_of(trained(site, "dnr")) as client:
        asked = {"user_id": "newcomer", "top": 100}
        first = ids(client.get("/recommend", params=asked))[0]
        event = {"user_id": "newcomer", "news_id": first, "time": CUT - 5000, "id": 7}  # late, too
        assert [client.post("/events", json=[event, event]).json()["new"] for _ in range(2)] == [1, 0]
        assert first not in ids(client.get("/recommend", params=asked))

        new = {"news_id": "fresh", "title": "Flood warning", "category": "Weather", "tags": "a; b"}
        assert client.post("/articles", json=[new]).json() == {"count": 1}
        assert "fresh" in ids(client.get("/recommend", params=asked | {"category": "weather"}))
        client.post("/articles", json=[{"news_id": "fresh", "eligible": False}])
        assert "fresh" not in ids(client.get("/recommend", params=asked))
        assert client.service.site.catalogue.news["title"][-1] == "Flood warning"

        items = client.post("/rank", json={"user_id": "U3", "news_ids": ["nothing", "N1", "fresh", "N2"]}).json()[
            "items"
        ]
        assert {item["news_id"] for item in items[:2]} == {"N1", "N2"}
        assert [item["news_id"] for item in items[2:]] == ["nothing"]
        assert items[0]["score"] >= items[1]["score"]


def test_a_long_silence_costs_neither_the_pool_nor_the_readers(site):
    with client_of(trained(site, "dnr")) as client:
        first, *others = ids(client.get("/recommend", params={"user_id": "U3", "top": 100}))
        client.post("/events", json=[{"user_id": "U3", "news_id": first}])  # years after the dataset
        after = set(ids(client.get("/recommend", params={"user_id": "U3", "top": 100})))
        assert first not in after
        assert set(others) <= after
        assert not client.service.site.window_has_moved


GOOD = {"user_id": "U1", "news_id": "N1"}


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ([GOOD | {"tiem": 1}], 422, "'tiem' is not known; the nearest name is time"),
        ([GOOD | {"item_id": "N2"}], 422, "means news_id, which is given too"),
        ([GOOD | {"event": "view"}], 422, "'click' or 'impression'"),
        ([GOOD, {"user_id": "U1"}], 422, "row 2, news_id"),
        ([GOOD, GOOD | {"time": "2099-01-01T00:00:00"}], 422, "in the future"),
        ([GOOD | {"time": 5}], 422, "no time between"),
        ([GOOD | {"type": "like"}], 422, "'click' or 'impression'"),
        ([GOOD | {"news_id": ["N1"]}], 422, "row 1, news_id"),
        ([GOOD | {"user_id": "a\0b"}], 422, "row 1, user_id"),
        (GOOD, 422, "array"),
        ([GOOD] * (limits.POSTED_ROWS + 1), 422, "at most"),
        (["x" * limits.BODY_BYTES], 413, "at most 8 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_whole(site, body, status, message):
    with client_of(trained(site, "most-read")) as client:
        answer = client.post("/events", json=body)
        assert (answer.status_code, message in answer.json()["error"]) == (status, True)
        assert client.get(f"/recommend?top={limits.TOP + 1}").status_code == 422
        assert not client.service.log.read("0")


def test_a_moment_before_the_newest_event_counts_as_that_events(site):
    with client_of(trained(site, "next-click")) as client:
        moments = ("2001-01-01", client.service.site.clock)
        early, newest = (client.get("/recommend", params={"at": at}).json()["items"] for at in moments)
        assert early == newest != []


def test_who_may_ask(dnr, site, monkeypatch):
    model = trained(site, "most-read")
    with client_of(model) as client:
        assert client.get("/recommend", headers={"Host": "example.org"}).status_code == 403
        assert client.post("/events", json=[GOOD], headers={"Origin": "https://example.org"}).status_code == 403
        assert client.get("/recommend", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert "Another service" in dnr.error("serve", model, "--state", "state")
    with client_of(model, token="secret") as client:
        assert client.get("/health").status_code == 200
        for method, route in (("GET", "/recommend"), ("GET", "/metrics"), ("POST", "/events"), ("DELETE", "/users/U1")):
            assert client.request(method, route, headers={"Authorization": "Bearer wrong"}).status_code == 401
        metrics = client.get("/metrics", headers={"Authorization": "Bearer secret"}).text
        assert 'dnr_requests_total{route="other",status="401"} 4.0' in metrics
    monkeypatch.delenv("DNR_TOKEN", raising=False)
    assert "DNR_TOKEN" in dnr.error("serve", model, "--state", "state", "--host", "0.0.0.0", status=2)


def id_columns(folder):
    tables = [pl.read_parquet(path) for path in Path(folder).rglob("*.parquet")]
    return [set(table["user_id"]) for table in tables if "user_id" in table.columns]


@pytest.mark.parametrize("name", ["dnr-plus", "adaptive-tags"])
def test_a_deleted_reader_leaves_the_state_the_log_snapshots_and_the_next_dataset(dnr, site, name):
    model = trained(site, name)
    gone = "private/person"
    with client_of(model) as client:
        client.post("/events", json=[{"user_id": gone, "news_id": f"N{n}", "time": CUT} for n in (130, 131)])
        for user in (gone, "U3"):  # one from the log, and one from the dataset
            assert client.delete(f"/users/{user}").json() == {"count": 1}
            assert ids(client.get("/recommend", params={"user_id": user})) == ids(client.get("/recommend"))
        assert not files_with(gone, "state")
        assert not any("U3" in column for column in id_columns("state"))
    dnr("build-dataset", site / "news.csv", site / "early.csv", "state", "-o", "next")
    assert any("U4" in column for column in id_columns("next"))
    assert not any({gone, "U3"} & column for column in id_columns("next"))
    with client_of(trained(site, "next-click")) as client:
        assert client.service.site.catalogue.readers.number("U3") < 0


def test_the_log_makes_the_next_dataset_and_its_model_takes_over(dnr, site):
    def counts(client):
        return client.get("/recommend", params={"at": CUT + ages.DAY, "top": 30}).json()

    with client_of(trained(site, "most-read")) as client:
        client.post("/events", json=late_clicks(site))
        client.post("/articles", json=[{"news_id": "fresh", "title": "Posted later", "eligible": False}])
        before = counts(client)
    dnr("build-dataset", site / "news.csv", site / "early.csv", "state", "-o", "next")
    following = Dataset.open(Path("next"))
    whole = Dataset.open(site / "whole")
    assert following.spans == whole.spans
    assert following.artifact.manifest["counts"]["clicks"] == whole.artifact.manifest["counts"]["clicks"]
    assert "Posted later" in following.news["title"]
    dnr("train", "next", "--model", "most-read", "-o", "retrained")
    with client_of(Path("retrained")) as client:
        assert sorted(item["score"] for item in counts(client)["items"]) == sorted(
            item["score"] for item in before["items"]
        )
    Path("state/snapshot/record-0.npy").write_bytes(b"junk")
    with client_of(Path("retrained")) as client:
        assert counts(client)["items"][0]["score"] == before["items"][0]["score"]


def test_shown_lists_reach_a_model_of_lists_and_the_next_dataset(dnr, dataset):
    dnr(
        "train",
        dataset.path,
        "--model",
        "dnr-plus",
        "--set",
        "encoder=words",
        "--set",
        "impressions=300",
        "-o",
        "model",
    )
    start = dataset.spans["test"][1] + 10
    shown = ["N200", "N201", "N202"]
    with client_of(Path("model")) as client:
        asked = {"user_id": "U1", "news_ids": shown, "at": start + 3 * ages.DAY}
        before = client.post("/rank", json=asked).json()["items"]
        for day in range(3):
            time = start + day * ages.DAY
            events = [{"user_id": "U1", "news_id": news, "time": time, "type": "impression"} for news in shown]
            assert client.post("/events", json=events).json()["new"] == 3
            assert client.post("/rank", json=asked).json()["items"] != before
            client.post("/events", json=[{"user_id": "U1", "news_id": shown[day], "time": time + 5}])
    dnr("build-dataset", "state", "-o", "next")
    assert pl.read_parquet("next/lists.parquet")["labels"].to_list() == [
        [n == day for n in range(3)] for day in range(3)
    ]


def test_old_articles_and_long_gone_readers_leave(site, monkeypatch):
    monkeypatch.setattr("dnrcli.publishing.service.TICK_SECONDS", 0.02)
    with client_of(trained(site, "next-click"), keep_days=8) as client:
        client.post("/events", json=[{"user_id": "early", "news_id": "N1", "time": CUT}])
        assert len(client.service.site.catalogue.readers) > 100
        later = [{"user_id": f"R{n % 3}", "news_id": f"A{n}", "time": CUT + (n + 1) * ages.DAY} for n in range(11)]
        client.post("/articles", json=[{"news_id": event["news_id"], "time": event["time"]} for event in later])
        client.post("/events", json=later)
        eventually(lambda: len(client.service.site.catalogue.readers) == 3)
        assert len(client.service.site.catalogue) == 8
        assert ids(client.get("/recommend", params={"user_id": "R0"})) == ["A10", "A8", "A7"]  # R0 has read A9
    monkeypatch.delattr(Follower, "build")
    with client_of(trained(site, "next-click"), keep_days=8) as client:
        assert len(client.service.site.catalogue) == 8
    assert json.loads(Path("state/snapshot/manifest.json").read_text())["kind"] == "snapshot"
