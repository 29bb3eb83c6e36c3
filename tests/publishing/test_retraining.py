"""Retraining, takeover and rollback in one service. The trainer runs in a thread, except in the first test."""

import asyncio
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dnrcli import machine
from dnrcli.publishing.retraining import dataset, retrainer, trainer, verdict
from dnrcli.publishing.retraining.verdict import Verdict
from dnrcli.workflows import train
from dnrcli.workflows.build import build_dataset
from tests.conftest import ROOT
from tests.support.busy_site import train_in_a_thread, visits
from tests.support.in_process import RunningService
from tests.support.small_site import END, HOUR, click, showing, small_model

pytestmark = pytest.mark.usefixtures("dnr")


@pytest.fixture
def in_a_thread(monkeypatch):
    monkeypatch.setattr(trainer, "run_child", train_in_a_thread)


def status(site):
    return site.get("/model").json()


def outcomes(site):
    return [attempt["outcome"] for attempt in status(site)["attempts"]]


def retrain(site):
    answer = site.request("POST", "/model/retrain")
    assert (answer.status_code, answer.json()["retraining"]) == (202, True)
    site.run(site.service.retrainer.finished())
    return status(site)["attempts"][0]


def test_a_model_from_another_process_takes_over_and_stays_until_a_rollback_or_a_new_model(monkeypatch):
    monkeypatch.setattr(machine, "_LOW_PRIORITY", 0)  # other tests would leave the process almost no time
    model = small_model()
    with RunningService(model, retrain="24h") as site:
        named = status(site)
        assert site.request("POST", "/model/rollback").status_code == 409
        site.post("/events", visits())
        shutil.move("data", "elsewhere")
        attempt = retrain(site)
        assert attempt["outcome"] == "took_over", attempt
        retrained = status(site)
        assert retrained["version"] != named["version"]
        assert len(site.ids(user_id="r1", top=3, at=END + 300)) == 3
    shutil.copytree("state", "other-state")
    with RunningService(model, retrain="24h") as site:
        assert status(site) | {"age_seconds": 0} == retrained | {"age_seconds": 0}
        assert site.post("/model/rollback", None)["version"] == named["version"]
    with RunningService(model) as site:
        assert (status(site)["version"], outcomes(site)) == (named["version"], ["rolled_back", "took_over"])
    assert not list(Path("state/retrained-models").iterdir())
    with RunningService(small_model("trending"), "other-state") as site:
        assert (status(site)["model"], status(site)["can_roll_back"]) == ("trending", False)
    with RunningService(model, "other-state") as site:  # naming the first model again undoes that
        assert status(site)["version"] == retrained["version"]
        site.post("/model/rollback", None)
    for named_model in (small_model("trending"), model):  # the rollback holds
        with RunningService(named_model, "other-state") as site:
            assert not status(site)["can_roll_back"]


def test_the_schedule_survives_a_restart_and_waits_after_a_rollback(in_a_thread, monkeypatch):
    def after(hours):
        monkeypatch.setattr(retrainer.time, "time", lambda: started + hours * HOUR)
        site.run(site.service.retrainer.run_once())
        site.run(site.service.retrainer.finished())
        return outcomes(site)

    started = retrainer.time.time()
    with RunningService(small_model(), retrain="24h") as site:
        site.post("/events", visits())
        assert after(23) == []
    with RunningService(None, retrain="24h") as site:
        assert after(25) == ["took_over"]
        after(48)
        site.post("/model/rollback", None)
        assert after(71) == ["rolled_back", "took_over"]
        assert after(73)[0] == "too_few_clicks"  # no click judges twice


def test_the_new_model_learns_neither_from_its_judges_nor_from_erased_readers(in_a_thread, monkeypatch):
    seen = {}

    def spy(stored, past, *arguments):
        seen["readers"] = set(past.catalogue.readers.names)
        seen["last"] = past.events.clicks.time.max()
        seen["article"] = past.catalogue.news.filter(news_id="new").row(0, named=True)
        train.train_again(stored, past, *arguments)

    def backtest(model, recipe, sources, clicks):
        seen["first judge"] = clicks.impressions.time.min()
        return np.ones(len(clicks.impressions))

    monkeypatch.setattr(trainer, "train_again", spy)
    monkeypatch.setattr(trainer, "_backtest", backtest)
    with RunningService(small_model()) as site:
        site.post("/events", visits())
        site.post("/articles", [{"news_id": "new", "title": "New", "time": END, "tags": ["a b", "c"]}])
        site.request("DELETE", "/users/r3")
        site.request("DELETE", "/users/u3")
        assert retrain(site)["outcome"] == "took_over"
    assert seen["readers"] & {"r2", "r3", "u2", "u3"} == {"r2", "u2"}
    assert END < seen["last"] < seen["first judge"]
    assert (seen["article"]["tags"], str(seen["article"]["time"])) == (["a b", "c"], "2024-03-17 22:00:00")


def test_too_few_clicks_a_failure_a_worse_model_and_a_kill_each_leave_the_old_model(in_a_thread, monkeypatch):
    def fail(*_):
        raise MemoryError("Out of memory")

    async def never_end(*_):
        await asyncio.Event().wait()

    def train_a_random_model(_stored, *arguments):
        train.train_again(train.load_model(Path("random")).artifact, *arguments)

    small_model("random")
    site = RunningService(small_model("next-click"))
    version = status(site)["version"]
    site.post("/events", visits(readers=30, name="early"))
    assert "too few new clicks" in retrain(site)["message"]
    site.post("/events", visits(END + 200))
    monkeypatch.setattr(trainer, "train_again", fail)
    assert "Out of memory" in retrain(site)["message"]
    monkeypatch.setattr(trainer, "train_again", train_a_random_model)
    assert "was worse" in retrain(site)["message"]
    monkeypatch.setattr(trainer, "run_child", never_end)
    assert len(site.request("POST", "/model/retrain").json()["attempts"]) == 3
    site.kill()
    with RunningService(None) as site:
        assert outcomes(site) == ["interrupted", "refused", "failed", "too_few_clicks"]
        assert (status(site)["version"], status(site)["retraining"]) == (version, False)


def test_a_rollback_during_a_retraining_is_not_undone_by_it(in_a_thread, monkeypatch):
    with RunningService(small_model()) as site:
        named = status(site)["version"]
        site.post("/events", visits())
        retrain(site)
        site.post("/events", visits(END + 300, name="later"))
        train_in_child = trainer.train_in_child

        async def with_a_rollback(job):
            result = await train_in_child(job)
            await site.service.retrainer.roll_back()
            return result

        monkeypatch.setattr(trainer, "train_in_child", with_a_rollback)
        assert "changed during" in retrain(site)["message"]
        assert status(site)["version"] == named


def test_a_rollback_that_is_sent_twice_goes_back_one_model(in_a_thread):
    with RunningService(small_model()) as site:
        versions = []
        for start, name in ((END, "early"), (END + 300, "later")):
            site.post("/events", visits(start, name=name))
            assert retrain(site)["outcome"] == "took_over"
            versions.append(status(site)["version"])
        answers = [site.request("POST", "/model/rollback", params={"version": versions[1]}) for _ in range(2)]
        assert [answer.status_code for answer in answers] == [200, 409]
        assert status(site)["version"] == versions[0]


def test_a_damaged_retrained_model_is_reported_and_the_one_before_it_is_served(in_a_thread):
    with RunningService(small_model()) as site:
        named = status(site)["version"]
        site.post("/events", visits())
        retrain(site)
    shutil.rmtree("state/retrained-models")
    with RunningService(None) as site:
        assert status(site)["version"] == named
        assert "model cannot be served" in site.get("/health").json()["status"]
        site.post("/model/rollback", None)
        assert site.get("/health").json()["status"] == "ok"


def test_a_state_of_format_2_is_retrained(in_a_thread):
    shutil.copytree(ROOT / "tests/fixtures/format-2/site", ".", dirs_exist_ok=True)
    with RunningService(Path("next-click"), "live") as site:
        articles = site.ids(top=12)
        start = site.service.site.clock + 1
        site.post("/events", [row | {"news_id": articles[int(row["news_id"][1:])]} for row in visits(start)])
        attempt = retrain(site)
        assert attempt["outcome"] in ("took_over", "refused"), attempt


def test_a_model_of_shown_lists_is_retrained_on_lists(in_a_thread, dnr):
    def lists(start, count):
        for n in range(count):
            context = {"list_id": f"{start}-{n}", "segment": {"region": "ns"[n % 2]}}
            yield from (showing(f"r{n % 50}", f"a{(n + k) % 12}", start + n, **context) for k in range(3))
            yield click(f"r{n % 50}", f"a{n % 12}", start + n + 1, **context)

    with RunningService(small_model()) as site:
        site.post("/events", list(lists(END, 100)))
    options = ("--train-on", "lists", "--test-days", 0, "--valid-days", 0)
    dnr("build-dataset", "news.csv", "clicks.csv", "state", *options, "-o", "lists")
    dnr("train", "lists", "--model", "trending", "-o", "model")
    with RunningService(Path("model"), "second") as site:
        site.post("/events", visits(END + 200))
        assert "learns from shown lists" in retrain(site)["message"]
        site.post("/events", list(lists(END + 500, 500)))
        attempt = retrain(site)
        assert attempt["outcome"] in ("took_over", "refused"), attempt


def test_a_retraining_keeps_the_datasets_domain_share(in_a_thread, dnr, monkeypatch):
    given = {}

    def spy(*arguments, **options):
        given.update(options)
        return build_dataset(*arguments, **options)

    monkeypatch.setattr(dataset, "build_dataset", spy)
    small_model()
    category = pl.read_csv("news.csv")["category"][0]
    options = ("--domain", category, "--domain-share", 0.1, "--test-days", 0, "--valid-days", 0)
    dnr("build-dataset", "news.csv", "clicks.csv", *options, "-o", "domain")
    dnr("train", "domain", "--model", "trending", "-o", "of-domain")
    with RunningService(Path("of-domain")) as site:
        site.post("/events", visits())
        retrain(site)
    assert (given["domain"], given["domain_share"]) == (category, 0.1)


def test_a_model_that_is_worse_by_the_largest_loss_seldom_takes_over():
    """Readers are unequal, and each likes one model more. So the clicks are far from independent."""
    random = np.random.default_rng(0)
    readers = np.repeat(np.arange(60), random.geometric(0.1, 60))
    served = np.full(len(readers), 0.4)
    takeovers = 0
    for _ in range(400):
        gains = random.normal(-0.4 * verdict._LARGEST_LOSS, 0.2, 60)[readers]
        takeovers += Verdict.of(served + gains, served, readers).is_no_worse
    assert takeovers < 400 * 0.1
    assert Verdict.of(served, served, readers).is_no_worse
    assert not Verdict.of(served - 0.001, served, readers).is_no_worse
