"""A site as 0.2.0 stored it: a click log, its models, a service's folder, and the same log as a Redis stream.

The log has two posted articles that 29 readers clicked, three anonymous clicks on the first, a withdrawal of the
second, two shown lists, and the erasures of R0 and U1.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import redis

from dnrcli.core.dataset import Dataset
from tests.conftest import ROOT
from tests.support.in_process import RunningService
from tests.support.servers import RedisServer

HITS = {"next-click": 0.355, "dnr-plus": 0.355}  # hit@5 of the stored score files, as 0.2.0 gave it
LAST_CLICK = 1_709_595_575  # of the dataset


@pytest.fixture(autouse=True)
def stored(dnr):
    shutil.copytree(ROOT / "tests/fixtures/format-2/site", ".", dirs_exist_ok=True)


@pytest.fixture(params=["sqlite", "redis"])
def address(request, tmp_path):
    if request.param == "sqlite":
        yield None
        return
    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        for line in Path("redis-commands.jsonl").read_text().splitlines():
            client.execute_command(*json.loads(line))
        yield server.url


def test_a_stored_log_opens_whole(dnr, address):
    with RunningService(Path("most-read"), "live", log=address) as site:
        (first,) = site.items(top=1, at=LAST_CLICK + 100)
        assert (first["news_id"], first["title"], first["score"]) == ("posted", "Harbour bridge opens", 32)
        assert "withdrawn" not in site.ids(top=100)
        assert site.items(user_id="U1") == site.items(user_id="R0") == site.items() != site.items(user_id="R2")
        again = [
            {"user_id": None, "news_id": "posted", "id": "click 0"},
            {"user_id": "R3", "news_id": "posted", "time": LAST_CLICK + 13},
        ]
        assert site.post("/events", again)["new"] == 0
        assert site.get("/health").json() == {"status": "ok"}
    options = ("--train-on", "lists", "--test-days", 0, "--valid-days", 0)
    dnr("build-dataset", "news.csv", "clicks.csv", address or "live", *options, "-o", "next")
    assert pl.read_parquet("next/lists.parquet")["labels"].to_list() == [[False, True, False], [False]]
    assert "U1" not in Dataset.open(Path("next")).catalogue().readers.names


@pytest.mark.parametrize("name", ["next-click", "dnr-plus"])
def test_a_stored_model_and_its_stored_scores_are_evaluated_together(dnr, name):
    stored, now = dnr.json("evaluate", f"{name}.parquet", name, "--metrics", "hit@5")
    assert stored["impressions"] == now["impressions"] == 31
    assert stored["clicks"] == "impressions"
    assert stored["hit@5"] == pytest.approx(HITS[name], abs=0.01)
    assert now["hit@5"] > 0.25  # chance is about 5 in 28
    with RunningService(Path(name), "live") as site:
        assert len(site.ids(user_id="U2", top=5)) == 5
