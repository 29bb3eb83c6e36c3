"""Feeds over HTTP, on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from dnrcli import limits
from tests.support.feeds import rss


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


class Feeds(BaseHTTPRequestHandler):
    def do_GET(self):
        self.path = self.path.partition("?")[0]
        if self.path == "/slow":
            self.server.done.wait(20)
            return
        body = b" " * (limits.FETCH_BYTES + 1) if self.path == "/huge" else rss(*self.server.items)
        version = str(len(self.server.items))
        status = {"/dead": 404, "/file": 302}.get(self.path, 304 if self.headers["If-None-Match"] == version else 200)
        self.server.answers.append((self.path, status))
        self.send_response(status)
        self.send_header("ETag", version)
        self.send_header("Location", "file:///feed")
        self.end_headers()
        self.wfile.write(body if status == 200 else b"")

    def log_message(self, *_):
        pass
