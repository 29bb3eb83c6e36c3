"""What the service has acknowledged survives kills, a Redis restart and a full disk."""

import itertools
import os
import random
import resource
import threading
import time
from pathlib import Path

import httpx
import pytest

from dnrcli.core.dataset import Dataset
from dnrcli.workflows.train import train
from tests.support.servers import RedisServer, eventually, serving

KILLS = int(os.environ.get("DNR_TEST_KILLS", 6))


@pytest.fixture(scope="module")
def counter(click_log):
    """A model whose score is the number of clicks."""
    return train(click_log.path, click_log.path.parent / "most-read", "most-read").path


def end_of(click_log):
    _, end = click_log.spans["test"]
    return end


def click(number, now):
    return {"user_id": f"R{number}", "news_id": "N0", "time": now, "id": f"event {number}"}


def clicks_on_probe(client, now):
    return client.post("/rank", json={"news_ids": ["N0"], "at": now}).json()["items"][0]["score"]


def test_kills_under_load_lose_nothing_and_count_nothing_twice(counter, click_log, tmp_path):
    now = end_of(click_log)
    rng = random.Random(0)
    numbers = itertools.count()
    sent = set()
    acknowledged = set()

    def post(address):
        with httpx.Client(base_url=address, trust_env=False) as client:
            for _ in range(2000):
                batch = [next(numbers) for _ in range(3)]
                sent.update(batch)
                try:
                    client.post("/events", json=[click(number, now) for number in batch]).raise_for_status()
                except httpx.TransportError:
                    return
                acknowledged.update(batch)

    for round_ in range(KILLS + 1):
        with serving(counter, "--state", tmp_path / "state") as (process, client):
            assert len(acknowledged) <= clicks_on_probe(client, now) <= len(sent)
            sent_again = (sent - acknowledged) | set(list(sent)[:20])
            client.post("/events", json=[click(number, now) for number in sent_again])
            acknowledged |= sent
            assert clicks_on_probe(client, now) == len(sent)
            threads = [threading.Thread(target=post, args=(client.base_url,)) for _ in range(3)]
            for thread in threads:
                thread.start()
            time.sleep(rng.uniform(0.05, 0.4))
            if round_ % 2:  # it begins a snapshot, which the kill may cut off
                process.terminate()
                time.sleep(rng.uniform(0, 0.4))
            process.kill()
            for thread in threads:
                thread.join()
    assert len(acknowledged) > 10 * KILLS


def test_a_full_disk_gives_an_error_and_no_acknowledgement(counter, click_log, tmp_path):
    now = end_of(click_log)
    acknowledged = 0
    with serving(counter, "--state", tmp_path / "state") as (process, client):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        for start in range(0, 10_000, 50):
            answer = client.post("/events", json=[click(start + n, now) for n in range(50)])
            if answer.status_code != 200:
                break
            acknowledged += 50
        assert (answer.status_code, "cannot be used" in answer.json()["error"]) == (503, True)
        assert clicks_on_probe(client, now) == acknowledged > 0
        health = client.get("/health")
        assert (health.status_code, health.json()) == (503, {"status": "the log cannot be written"})
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        eventually(lambda: client.get("/health").json() == {"status": "ok"})
    with serving(counter, "--state", tmp_path / "state") as (_, client):
        assert clicks_on_probe(client, now) == acknowledged


def test_two_replicas_follow_one_stream_through_its_restart(dnr, click_log, tmp_path):
    redis = RedisServer(tmp_path)
    model = train(click_log.path, tmp_path / "model", "next-click").path
    now = end_of(click_log)
    numbers = itertools.count()

    def post(client):
        events = [
            {"user_id": f"U{n % 9}", "news_id": f"N{150 + n % 29}", "time": now, "id": n}
            for n in itertools.islice(numbers, 20)
        ]
        return client.post("/events", json=events)

    def lists(client):
        return [client.get("/recommend", params={"user_id": f"U{n}", "at": now + 1}).json()["items"] for n in range(9)]

    redis.start()
    try:
        with (
            serving(model, "--state", "one", "--log", redis.url) as (_, one),
            serving(model, "--state", "two", "--log", redis.url) as (_, two),
        ):
            start = lists(one)
            assert [post(client).json()["new"] for client in (one, two)] == [20, 20]
            assert two.post("/events", json=[{"user_id": "U0", "news_id": "N1", "id": 0}]).json()["new"] == 0
            before = lists(one)
            assert start != before == lists(two)
            redis.kill()
            assert post(one).status_code == 503
            assert lists(two) == before
            eventually(lambda: two.get("/health").status_code == 503)
            redis.start()
            assert [post(client).json()["new"] for client in (two, one)] == [20, 20]
            eventually(lambda: before != lists(one) == lists(two))
            one.delete("/users/U3")
            eventually(lambda: lists(two)[3] == two.get("/recommend", params={"at": now + 1}).json()["items"])
        dnr("build-dataset", redis.url, "--test-days", 0, "--valid-days", 0, "-o", "next")
        assert Dataset.open(Path("next")).catalogue().readers.names.to_list() == [f"U{n}" for n in range(9) if n != 3]
    finally:
        redis.kill()
