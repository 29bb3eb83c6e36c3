"""`dnr serve` and redis-server as processes on loopback."""

import re
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

from tests.conftest import DNR


@contextmanager
def serving(*arguments, **options):
    """Gives the process and a client of it."""
    command = [*DNR, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = ""
            while not (address := re.search(r"http://\S+", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.terminate()


class RedisServer:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.url = folder, f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always"
        self.process = subprocess.Popen(
            ["redis-server", *options.split()], cwd=self.folder, stdout=subprocess.PIPE, text=True
        )
        next(line for line in self.process.stdout if "Ready to accept" in line)

    def kill(self):
        self.process.kill()
        self.process.communicate()


def eventually(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
