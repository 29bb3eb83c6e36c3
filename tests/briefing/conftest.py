import time

import pytest
import trustme

from dnrcli.briefing import local_time
from tests.support.feed_server import FeedSite, running


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def site():
    with running(FeedSite()) as server:
        yield server


@pytest.fixture
def secure_site(tmp_path, monkeypatch):
    """Over https, with a certificate that only this test trusts."""
    authority = trustme.CA()
    with running(FeedSite(authority)) as server:
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        yield server


class Clock:
    def __init__(self):
        self.now = int(time.mktime((2027, 3, 1, 7, 0, 0, 0, 0, -1)))

    def wait(self, days=0, seconds=0):
        self.now += days * 86_400 + seconds


@pytest.fixture
def clock(monkeypatch):
    """It starts on 1 March 2027 at 07:00, and moves only when told to."""
    clock = Clock()
    monkeypatch.setattr(local_time, "now", lambda: clock.now)
    return clock
