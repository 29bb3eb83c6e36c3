"""`dnr serve` and redis-server as processes on loopback."""

import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import redis

from tests.conftest import DNR

DURABLE = "--appendonly yes --appendfsync always"


@contextmanager
def serving(*arguments, program=DNR, **options):
    """Runs `dnr serve` with these arguments. Yields its process and a client. `options` go to `Popen`."""
    command = [*program, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            with httpx.Client(base_url=_announced_address(process), timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.terminate()


def _announced_address(process):
    output = ""
    for line in process.stderr:
        if address := re.search(r"http://\S+", line):
            return address[0]
        output += line
    raise AssertionError(f"The service ended before it listened:\n{output}")


class RedisServer:
    """A server on a free port, with its files in `folder`. A test that needs one fails if it is not installed."""

    def __init__(self, folder, durable=True, options=""):
        if not shutil.which("redis-server"):
            pytest.fail("This test needs redis-server. Install it, as with: apt install redis-server", pytrace=False)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.options = f"{DURABLE if durable else ''} {options}"

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} {self.options}"
        self.process = subprocess.Popen(
            ["redis-server", "--save", "", "--logfile", "redis.log", *options.split()], cwd=self.folder
        )
        eventually(self._answers)

    def _answers(self):
        with suppress(redis.RedisError), redis.Redis(port=self.port, host="127.0.0.1", retry=None) as client:
            return client.ping()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.communicate()


def files_with(text, folder):
    """The files under `folder` that contain this text."""
    return [path for path in Path(folder).rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def eventually(condition, seconds=15):
    """Wait until `condition()` is true, and fail if that takes too long."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
