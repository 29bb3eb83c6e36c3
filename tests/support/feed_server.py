"""Feeds over HTTP and HTTPS, and a profile's page, on loopback."""

import hashlib
import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from dnrcli.briefing.page.server import ReadingPage


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def redirect(status, location):
    return Answer(status, headers={"Location": location})


class FeedSite(ThreadingHTTPServer):
    """`answers` has, for each path with its query, a feed's bytes, an `Answer`, or a function of the request.

    Such a function gives one of the first two, or answers by itself. Any other path is 404.
    """

    request_queue_size = 64

    def __init__(self, authority=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = {}
        self.log = []  # of paths and statuses
        self.url = f"http{'s' if authority else ''}://127.0.0.1:{self.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def serve(self, path, answer):
        """Gives its address."""
        self.answers[path] = answer
        return self.url + path

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answers.get(self.path, Answer(404))
        if callable(answer):
            answer = answer(self)
        if answer is None:
            return
        if isinstance(answer, bytes):
            version = hashlib.sha256(answer).hexdigest()
            answer = Answer(304) if self.headers["If-None-Match"] == version else Answer(200, answer, {"ETag": version})
        self.server.log.append((self.path, answer.status))
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def reading(profile):
    """A client of the profile's page. Its `base_url` is the page's address."""
    with (
        running(ReadingPage(Path(profile).resolve(), 0)) as page,
        httpx.Client(base_url=page.url, trust_env=False, verify=False, timeout=120) as client,
    ):
        client.page = page
        yield client
