"""The service says what is wrong behind it, goes on answering, and recovers."""

import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
import redis
from fastapi.testclient import TestClient

from dnrcli import limits
from dnrcli.errors import InputError
from dnrcli.publishing import follower, housekeeping, server, service
from dnrcli.publishing.routes import create_app
from dnrcli.site.events import Click
from dnrcli.site.logs import open_redis
from dnrcli.site.logs.base import Entry, LogError
from dnrcli.site.records import Logged
from dnrcli.text.sentences import SentenceEncoder
from tests.conftest import ENCODER
from tests.support.in_process import RunningService
from tests.support.servers import RedisServer, eventually, files_with
from tests.support.small_site import END, click, small_model

pytestmark = pytest.mark.usefixtures("dnr")


@pytest.fixture
def stream(tmp_path):
    (tmp_path / "redis").mkdir()
    with RedisServer(tmp_path / "redis", options="--rdbcompression no") as running:
        yield running


def status(site):
    return site.get("/health").json()["status"]


def test_the_folder_holds_all_that_a_restart_needs(dnr):
    model = small_model("next-click")
    with RunningService(model) as site:
        site.post("/events", [click("u1", "a0")])
        before = [site.items(user_id=f"u{n}") for n in range(12)]
    small_model(more_clicks=[click("first in the alphabet", "a3", END - 9)])  # which builds the dataset again
    for gone, given in (("state/snapshot", model), (model, model), ("data", None)):
        shutil.rmtree(gone)
        with RunningService(given) as site:
            assert [site.items(user_id=f"u{n}") for n in range(12)] == before
    assert "does not exist" in dnr.error("serve", "mistyped", "--state", "state")
    assert "MODEL is missing" in dnr.error("serve", "--state", "new", status=2)


def test_housekeeping_recovers_from_any_failure_and_says_so(monkeypatch):
    def full_disk(*_):
        raise pl.exceptions.ComputeError("No space left on device")

    notes = []
    monkeypatch.setattr(service, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr("dnrcli.progress.note", notes.append)
    with RunningService(small_model()) as site:
        with monkeypatch.context() as patched:
            patched.setattr(follower, "save_site", full_disk)
            assert not site.maintain()
            assert site.request("DELETE", "/users/u11").status_code == 503
            assert (status(site), len(site.ids())) == ("housekeeping fails", 10)
        assert sum("No space left" in note for note in notes) == 1
        assert site.maintain()
        assert (status(site), site.items(top=1)[0]["score"]) == ("ok", 11)
        assert Path("state/snapshot").exists()


def test_a_large_site_is_rebuilt_by_another_process(monkeypatch):
    monkeypatch.setattr(housekeeping, "SMALL_SITE", 0)
    with RunningService(small_model()) as site:
        monkeypatch.delattr(follower.Follower, "build")
        assert site.request("DELETE", "/users/u11").json() == {"count": 1}
        assert site.items(top=1)[0]["score"] == 11


def test_answers_and_withdrawals_go_on_while_articles_are_encoded(monkeypatch):
    began = threading.Event()
    may_end = threading.Event()
    batches = SentenceEncoder._batches

    def held_up(*arguments):
        began.set()
        assert may_end.wait(30)
        return batches(*arguments)

    with (
        service.open_service(small_model("cosine", encoder=ENCODER), Path("state")) as running,
        TestClient(create_app(running, None), base_url="http://127.0.0.1") as client,
        ThreadPoolExecutor(1) as other_client,
    ):

        def listed():
            return {item["news_id"] for item in client.get("/recommend?user_id=u11&top=100").json()["items"]}

        monkeypatch.setattr(SentenceEncoder, "_batches", held_up)
        posting = other_client.submit(client.post, "/articles", json=[{"news_id": "new", "title": "Never encoded"}])
        assert began.wait(30)
        client.post("/articles", json=[{"news_id": "a1", "eligible": False}])
        assert listed() == {f"a{n}" for n in (0, *range(2, 11))}
        assert not posting.done()
        may_end.set()
        assert posting.result().status_code == 200
        assert "new" in listed()


def test_a_slow_client_is_cut_off(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 0.3)
    with service.open_service(small_model(), Path("state")) as running, server.listen("127.0.0.1", 0) as listener:
        web = server.server_of(create_app(running, None))
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        try:
            head = b"POST /events HTTP/1.1\r\nHost: localhost\r\n"
            for sent, answer in ((head + b"Content-Length: 9\r\n\r\n[", b"HTTP/1.1 408"), (head, b""), (b"", b"")):
                with socket.create_connection(listener.getsockname(), timeout=20) as connection:
                    connection.sendall(sent)
                    assert connection.recv(12) == answer
        finally:
            web.should_exit = True
            thread.join()


@pytest.mark.parametrize("while_running", [True, False])
@pytest.mark.parametrize("loss", ["rollback", "wipe"])
def test_a_stream_that_loses_events_is_noticed(stream, tmp_path, loss, while_running):
    model = small_model()
    site = RunningService(model, log=stream.url)
    site.post("/events", [click("kept", "a0")])
    shutil.copytree(stream.folder, "backup")
    site.post("/articles", [{"news_id": "a11", "eligible": False}])
    site.post("/articles", [{"news_id": "a9", "time": 2_127_000_000}])
    site.request("DELETE", "/users/u10")
    site.post("/events", [click(f"lost{n}", "a0") for n in range(50)])
    if not while_running:
        site.stop()
    stream.kill()
    stream.folder = Path("backup") if loss == "rollback" else tmp_path
    stream.start()
    with site if while_running else RunningService(model, log=stream.url) as site:
        assert site.maintain()
        assert status(site) == "the log has lost events"
        with RunningService(model, "other", log=stream.url) as other:
            assert site.items(top=100) == other.items(top=100)
        scores = {item["news_id"]: item["score"] for item in site.items(top=100)}
        assert (scores["a0"], scores["a10"], scores.get("a11")) == (1 + (loss == "rollback"), 10, None)
        assert "a9" not in scores
        Path("state/lost-events.txt").unlink()
        assert site.maintain()
        assert status(site) == "ok"


def test_a_server_that_may_evict_the_log_is_refused(stream):
    with redis.Redis.from_url(stream.url) as client:
        client.config_set("maxmemory", "100mb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(InputError, match="noeviction"):
        RunningService(small_model(), log=stream.url)


def test_a_stalled_server_stores_an_event_once(stream, monkeypatch):
    monkeypatch.setattr("dnrcli.site.logs.redis._TIMEOUT_SECONDS", 0.5)
    log = open_redis(stream.url, writable=True)
    log.identity()
    stream.process.send_signal(signal.SIGSTOP)
    threading.Timer(0.7, stream.process.send_signal, [signal.SIGCONT]).start()
    with suppress(LogError):
        log.append([Entry.of(Logged(Click(None, "a1", END)))])
    time.sleep(0.3)
    assert len(log.read("0")) == 1


def test_answers_go_on_while_redis_is_frozen(stream, monkeypatch):
    monkeypatch.setattr("dnrcli.site.logs.redis._TIMEOUT_SECONDS", 600)  # an answer that waited would never come
    with RunningService(small_model(), log=stream.url) as site:
        before = site.ids()
        stream.process.send_signal(signal.SIGSTOP)
        try:
            assert [site.ids() for _ in range(3)] == [before] * 3
        finally:
            stream.process.send_signal(signal.SIGCONT)
        assert site.maintain()


def test_an_erased_reader_leaves_redis_files_and_every_replica(stream):
    model = small_model()
    with RunningService(model, log=stream.url) as site, RunningService(model, "other", log=stream.url) as other:
        site.post("/events", [click(name, "a0") for name in ("stays", "private cookie", "private login")])
        site.post("/users/private cookie/merge", {"into": "private login"})
        with redis.Redis.from_url(stream.url) as client:
            eventually(lambda: client.save())
        assert len(files_with("private cookie", stream.folder)) == 2
        assert site.request("DELETE", "/users/private login").json() == {"count": 1}
        assert other.maintain()
        assert not files_with("private", ".")
        assert files_with("stays", stream.folder)
        assert status(other) == "ok"
        assert other.items(top=100) == site.items(top=100)


def test_a_log_file_from_a_backup_is_noticed_and_its_snapshot_is_not_trusted():
    with RunningService(small_model()) as site:
        site.post("/events", [click("kept", "a0")])
    shutil.copy("state/log.sqlite", "backup.sqlite")
    with RunningService(None) as site:
        site.post("/events", [click("lost", "a0")])
        site.post("/articles", [{"news_id": name, "eligible": False} for name in ("a10", "a11")])
    shutil.copy("backup.sqlite", "state/log.sqlite")
    site = RunningService(None)
    site.post("/events", [click(name, "a1") for name in ("one", "two")])
    site.kill()
    with RunningService(None) as site:
        assert status(site) == "the log has lost events"
        scores = {item["news_id"]: item["score"] for item in site.items(top=100)}
        assert (scores["a0"], scores["a1"], scores.get("a10")) == (2, 4, None)


def test_a_folder_keeps_to_its_log_and_can_move_it_to_redis(dnr, stream):
    with RunningService(small_model()) as site:
        site.post("/articles", [{"news_id": "a11", "eligible": False}])
        site.post("/events", [click(None, "a0", id="once")])
        site.request("DELETE", "/users/u10")
        before = site.items(top=100)
    shutil.copytree("state", "second")
    Path("state").rename("moved")
    with RunningService(None, "moved", log=stream.url) as site:
        assert (site.items(top=100), status(site)) == (before, "ok")
        assert site.post("/events", [click(None, "a0", id="once")])["new"] == 0
    assert "Give it with --log" in dnr.error("serve", "--state", "moved")
    assert "follows the log" in dnr.error("serve", "--state", "moved", "--log", stream.url[:-1] + "1")
    assert "hold events" in dnr.error("serve", "--state", "second", "--log", stream.url)
    assert "redis:// address" in dnr.error("lists", "most-read", "--clicks", "moved", "-o", "lists.csv")
    Path("second/log.sqlite").unlink()
    with RunningService(None, "second") as site:
        assert site.maintain()
        assert status(site) == "the log has lost events"
        assert [item["score"] for item in site.items(top=2)] == [10, 10]
