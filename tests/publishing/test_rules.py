"""Single rules of a site, with their right values, through the doors that users take."""

import gc
import sqlite3
import time
import weakref
from pathlib import Path

import polars as pl
import pytest

from dnrcli.core.dataset import Dataset
from tests.support.in_process import RunningService
from tests.support.small_site import DAY, END, HOUR, click, showing, small_model, write_csv, write_exports

IN_2037 = 2_127_000_000
pytestmark = pytest.mark.usefixtures("dnr")


def anonymous_list(dnr, model, *options):
    dnr("lists", model, "--top", 100, *options, "-o", "lists.parquet")
    return pl.read_parquet("lists.parquet").filter(pl.col("user_id").is_null())["news_id"].to_list()


@pytest.mark.parametrize("name", ["most-read", "trending", "next-click"])
def test_popularity_counts_readers_and_not_reloads(dnr, name):
    reloads = [click("bot", "a0", END + second) for second in range(120)]
    write_csv("new.csv", reloads + [click(f"r{n}", "a1", END + n) for n in range(40)])
    listed = anonymous_list(dnr, small_model(name), "--clicks", "new.csv")
    assert listed[:2] == ["a1", "a11"]


@pytest.mark.parametrize("stray", [IN_2037, END + 400 * DAY])
def test_one_stray_time_does_not_move_the_clock(dnr, stray):
    model = small_model(more_clicks=[click("lost", "a0", stray)])
    write_csv("new.csv", [click("lost", "a1", stray), click("r", "a2", END + 5)])
    assert "as of 2024-03-17 22:00:06" in dnr("lists", model, "--clicks", "new.csv", "-o", "lists.csv").stderr
    with RunningService(model) as site:
        site.post("/events", [click(f"r{n}", "a3", END + 9) for n in range(20)])
        assert [(item["news_id"], item["score"]) for item in site.items(top=2)] == [("a3", 24), ("a11", 12)]


@pytest.mark.parametrize("hours", [47.9, 48.1, 5000])
def test_lists_stay_full_after_a_silence(hours):
    with RunningService(small_model()) as site:
        later = END + round(hours * HOUR)
        assert len(site.ids(top=100, at=later)) == 12
        site.post("/events", [click("r1", "a0", later), click("r2", "a0", later)])
        assert len(site.ids(top=100, at=later + 1)) == 12


def test_what_must_not_be_shown_comes_through_no_door(dnr):
    model = small_model(more_clicks=[click(f"u{n}", "/login", END - 5) for n in range(30)])
    hidden = {"/login", "a11", "embargoed"}
    with RunningService(model) as site:
        site.post("/articles", [{"news_id": "embargoed", "title": "Budget", "time": IN_2037}])
        site.post("/articles", [{"news_id": "a11", "eligible": "no"}])
        site.post("/events", [click(f"r{n}", name) for n in range(30) for name in hidden])
        ranked = site.post("/rank", {"news_ids": ["a1", *hidden]})["items"]
        assert [(item["news_id"], item["score"]) for item in ranked] == [("a1", 2), ("/login", None)]
        served = site.ids(top=100)
        assert set(served) == {f"a{n}" for n in range(11)}
        assert not hidden & set(site.ids("/related", news_id="a1", top=100))
    write_csv("all.csv", [{"news_id": "a11", "title": "Story 11", "eligible": True}])
    assert anonymous_list(dnr, model, "--clicks", "state", "--news", "all.csv", "--eligible", "news.csv") == served
    dnr("lists", model, "--clicks", "state", "--related", "-o", "related.csv")
    assert not hidden & {name for row in pl.read_csv("related.csv").rows() for name in row}
    dnr("build-dataset", "news.csv", "clicks.csv", "state", "--test-days", 0, "--valid-days", 0, "-o", "next")
    dnr("train", "next", "--model", "most-read", "-o", "retrained")
    assert anonymous_list(dnr, "retrained") == served


def test_a_news_tables_word_on_eligibility_is_read(dnr):
    write_csv("changed.csv", [{"news_id": name, "eligible": word} for name, word in (("a11", "no"), ("a10", "yes"))])
    assert anonymous_list(dnr, small_model(), "--news", "changed.csv")[:2] == ["a10", "a9"]
    Path("free.csv").write_text("path,free\na1,x\na2,\na3,x\n")
    mapping = ("--column", "news_id=path", "--column", "eligible=free")
    assert anonymous_list(dnr, "most-read", "--eligible", "free.csv", *mapping) == ["a3", "a1"]


def test_a_click_waits_for_its_articles_row():
    with RunningService(small_model()) as site:
        site.post("/events", [click(f"r{n}", "late") for n in range(20)])
        assert len(site.service.site.catalogue) == len(site.ids(top=100)) == 12
        site.post("/articles", [{"news_id": "late", "title": "Its row comes last"}])
        assert [(item["news_id"], item["score"]) for item in site.items(top=1)] == [("late", 20)]
        assert "late" not in site.ids(user_id="r3", top=100)


def test_a_correction_changes_only_its_own_fields():
    old = {"news_id": "old", "title": "Flod", "category": "weather", "time": "2019-05-01"}
    with RunningService(small_model(more_news=[old])) as site:
        site.post(
            "/articles", [{"news_id": "old", "title": "Flood"}, {"id": "a11", "headline": "Mended", "link": "/m"}]
        )
        assert "old" not in site.ids(top=100)
        (item,) = site.items(top=1, category="sport")
        assert (item["title"], item["url"], item["category"], item["time"]) == ("Mended", "/m", "sport", None)
        (item,) = site.post("/rank", {"news_ids": ["old"]})["items"]
        assert (item["title"], item["category"], item["time"]) == ("Flood", "weather", "2019-05-01T00:00:00Z")


@pytest.mark.parametrize(
    ("method", "route", "body", "message"),
    [
        ("GET", "/recommend?userid=u1", None, "the nearest name is user_id"),
        ("GET", "/related?news_id=a1&limit=3", None, "'limit' is not known"),
        ("POST", "/rank", {"news_ids": [], "devise": "mobile"}, "the nearest name is device"),
        ("POST", "/events?user_id=u1", [], "takes no parameter"),
        ("POST", "/articles", [{"news_id": "a1", "eligable": False}], "the nearest name is eligible"),
        ("POST", "/articles", [{"news_id": "a1", "eligible": "vielleicht"}], "row 1, eligible"),
        ("POST", "/articles", [{"news_id": "a1", "eligible": ""}], "row 1, eligible"),
        ("POST", "/articles", [{"news_id": "n", "status": "draft"}], "To hide the article"),
        ("POST", "/articles", [{"news_id": "a1", "deleted": True}], "'deleted' is not read"),
        ("POST", "/users/u1/merge", {"into": "anonymous"}, "stands for no reader"),
    ],
)
def test_what_is_not_understood_is_refused(method, route, body, message):
    with RunningService(small_model()) as site:
        answer = site.request(method, route, json=body)
        assert (answer.status_code, message in answer.json()["error"]) == (422, True)
        assert not site.service.log.read("0")


def test_a_tables_headers_and_addresses_are_read_as_in_a_table():
    with RunningService(small_model()) as site:
        site.post(
            "/articles", [{"article_id": "n", "url": "https://paper.example/n/", "section": "Arts", "paywall": 1}]
        )
        rows = [{"visitor_id": f"r{n}", "item_id": "/n?utm_source=mail", "timestamp": END} for n in range(30)]
        site.post("/events", [row | {"event": "impression"} for row in rows] + rows[:3])
        assert [(item["news_id"], item["score"]) for item in site.items(category="arts")] == [("n", 3)]
        assert site.ids(top=2, reading="a11", exclude=["a10", "a8"]) == ["a9", "a7"]


def test_each_event_has_its_own_key():
    first, second = (showing("u1", name, id=f"row {name}") for name in ("a1", "a2"))
    one_id = [showing("u2", name, id="list") for name in ("a1", "a2")]
    crowd = [showing(None, "a1", id=number) for number in range(100)]
    with RunningService(small_model()) as site:
        bodies = ([first, second], [first], [second], one_id, one_id[::-1], crowd)
        assert [site.post("/events", body)["new"] for body in bodies] == [2, 0, 0, 2, 0, 100]


def test_a_daily_column_is_no_copy_of_yesterdays():
    columns = [
        {"news_id": day, "title": "Morning briefing", "time": END - hours * HOUR}
        for day, hours in (("mon", 25), ("tue", 1))
    ]
    with RunningService(small_model(more_news=columns)) as site:
        site.post("/articles", [{"news_id": "wire", "title": "MORNING briefing!", "time": END - 2 * HOUR}])
        site.post("/events", [click("r", "mon")])
        assert {"mon", "tue", "wire"} & set(site.ids(user_id="r", top=100)) == {"tue"}


@pytest.mark.parametrize("name", ["next-click", "dnr-plus"])
def test_a_late_click_and_a_merge_give_the_history_in_the_order_of_time(name):
    model = small_model(name, **({"encoder": "words", "hidden": 0} if name == "dnr-plus" else {}))
    with RunningService(model) as site:
        site.post("/events", [click("cookie", "a3", END + 20), click("late", "a3", END + 20)])
        site.post("/events", [click(user, "a7", END + 10) for user in ("login", "late", "orderly")])
        site.post("/events", [click("orderly", "a3", END + 20)])
        site.post("/users/cookie/merge", {"into": "login"})
        lists = [site.items(user_id=user, at=END + 30) for user in ("orderly", "late", "login", "cookie")]
        assert lists[1:] == lists[:-1]


def test_one_wild_id_changes_no_list_on_a_site_without_a_news_table(dnr, click_files):
    dnr("build-dataset", click_files / "clicks.csv", "-o", "data")
    dnr("train", "data", "--model", "dnr-plus", "--set", "retrieved=200", "-o", "model")

    def lists_changed_by(news_id):
        with RunningService(Path("model"), state=news_id) as site:
            now = site.service.site.clock

            def tops():
                return [site.ids(user_id=f"U{n}", top=3, at=now + 1) for n in range(50)]

            before = tops()
            site.post("/events", [click("someone", news_id, now)])
            after = tops()
        assert not any(news_id in top for top in after)
        return sum(one != other for one, other in zip(before, after, strict=True))

    assert lists_changed_by("N999999999") <= lists_changed_by("no-number") < 50 / 3  # any new candidate moves a few


def test_ids_that_are_plain_tokens_are_written_as_given(dnr):
    model = small_model(more_clicks=[click(name, "a0", END - 9) for name in ("-17", "-Nx3_a", "-2+3|cmd", "@sum")])
    dnr("lists", model, "-o", "lists.csv")
    assert {"-17", "-Nx3_a", "'-2+3|cmd", "'@sum"} <= set(pl.read_csv("lists.csv")["user_id"])


def test_logged_lists_never_cost_the_clicks(dnr):
    with RunningService(small_model()) as site:
        for reader in range(200):
            site.post("/events", [*(showing(f"r{reader}", name) for name in ("a1", "a2")), click(f"r{reader}", "a1")])
    options = ("--test-days", 0, "--valid-days", 0)
    dnr("build-dataset", "news.csv", "clicks.csv", "state", *options, "-o", "next")
    following = Dataset.open(Path("next"))
    assert following.is_click_log
    assert following.size("train") == Dataset.open(Path("data")).size("train")
    dnr("build-dataset", "news.csv", "clicks.csv", "state", *options, "--train-on", "lists", "-o", "of-lists")
    assert pl.read_parquet("of-lists/lists.parquet")["labels"].to_list() == [[True, False]] * 200


def test_a_database_of_the_users_own_is_never_written(dnr):
    write_exports()
    Path("mine").mkdir()
    with sqlite3.connect("mine/log.sqlite") as database:
        database.execute("CREATE TABLE clicks (user_id, news_id)")
    before = Path("mine/log.sqlite").read_bytes()
    assert "SQLite" in dnr.error("build-dataset", "news.csv", "mine/log.sqlite", "-o", "next")
    assert "not a log of dnr" in dnr.error("serve", small_model(), "--state", "mine")
    assert Path("mine/log.sqlite").read_bytes() == before
    assert not list(Path("mine").glob("log.sqlite-*"))


@pytest.mark.parametrize("name", ["dnr-plus", "cosine", "tfidf"])
def test_a_replaced_site_is_freed_without_a_collection(name):
    with RunningService(small_model(name, **({} if name == "tfidf" else {"encoder": "words"}))) as site:
        old = weakref.ref(site.service.site.catalogue)
        gc.disable()
        try:
            site.request("DELETE", "/users/u1")
            assert old() is None
        finally:
            gc.enable()


def test_shown_lists_alone_move_the_clock_after_a_gap():
    with RunningService(small_model()) as site:
        for reader in ("ann", "bob"):
            site.post("/events", [showing(reader, name, END + 5 * DAY) for name in ("a1", "a2")])
        assert site.service.site.clock == END + 5 * DAY


def test_an_articles_earlier_address_outlives_a_restart():
    with RunningService(small_model()) as site:
        site.post("/articles", [{"news_id": "a0", "url": url} for url in ("/draft-slug", "/final-slug")])
    with RunningService(None) as site:
        site.post("/events", [click("new", "/draft-slug")])
        assert site.post("/rank", {"news_ids": ["a0"]})["items"][0]["score"] == 2


@pytest.mark.parametrize("logs", [("old", "new"), ("new", "old")])
def test_an_erasure_in_one_log_holds_for_the_others(dnr, logs):
    model = small_model()
    with RunningService(model, "old") as site:
        site.post("/events", [click("private", "a0"), click("stays", "a0")])
    with RunningService(model, "new") as site:
        site.request("DELETE", "/users/private")
    dnr("build-dataset", "news.csv", "clicks.csv", *logs, "--test-days", 0, "--valid-days", 0, "-o", "next")
    assert {"private", "stays"} & set(pl.read_parquet("next/readers.parquet")["user_id"]) == {"stays"}
    assert not pl.read_parquet("next/site-logs.parquet")["record"].str.contains("private").any()


def test_no_file_of_changes_undoes_a_withdrawal_or_an_embargo(dnr):
    model = small_model(more_news=[{"news_id": "out", "title": "Retracted", "time": END - 9, "eligible": False}])
    with RunningService(model) as site:
        site.post("/articles", [{"news_id": "a11", "time": IN_2037}])
    Path("changed.csv").write_text(f"news_id,title,time,eligible\nout,Mended,,\na11,,{END - 9},\na10,,,no\n")
    assert anonymous_list(dnr, model, "--clicks", "state", "--news", "changed.csv") == [
        f"a{n}" for n in range(9, -1, -1)
    ]
    Path("typo.csv").write_text("news_id,title,is_eligible\na9,Story 9,no\n")
    assert "--column eligible=" in dnr.error("lists", model, "--news", "typo.csv", "-o", "lists.csv")


def test_a_fast_clock_ends_no_embargo():
    now = int(time.time())
    with RunningService(small_model()) as site:
        site.post("/articles", [{"news_id": "embargoed", "title": "Budget", "time": now + 200}])
        site.post("/events", [click(reader, "a1", now + 280) for reader in ("fast", "faster")])
        assert site.service.site.clock == now + 280
        assert "embargoed" not in site.ids(top=100)
        assert "embargoed" in site.ids(top=100, at=now + 200)


def test_a_shared_computer_does_not_join_two_accounts():
    with RunningService(small_model()) as site:
        answers = [site.request("POST", "/users/cookie/merge", json={"into": name}) for name in ("u1", "u1", "u11")]
        assert [answer.status_code for answer in answers] == [200, 200, 409]
        assert len(site.ids(user_id="u11", top=100)) == 11


def test_an_event_that_is_sent_again_does_not_bring_an_erased_reader_back():
    with RunningService(small_model()) as site:
        site.post("/events", [click("private", "a0")])
        site.request("DELETE", "/users/private")
        assert site.post("/events", [click("private", "a0")])["new"] == 0
        assert site.post("/events", [click("private", "a1", END + 1)])["new"] == 1
