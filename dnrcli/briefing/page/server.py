"""The HTTP server of the reading page, which `dnr read` opens.

Its address holds a secret, which keeps out other sites and other users of the machine. A cookie would not: browsers
send it to every port of 127.0.0.1.
"""

import hmac
import secrets
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from dnrcli.briefing.archive import open_archive, reopen_archive
from dnrcli.briefing.page.actions import ACTIONS, BadRequest, Fields
from dnrcli.briefing.page.fetcher import Fetcher
from dnrcli.briefing.page.screens import SCREENS, Answer, Visit
from dnrcli.errors import InputError
from dnrcli.store.files import beside

_BODY_BYTES = 8 * 2**20  # the largest body that a POST may have


class ReadingPage(ThreadingHTTPServer):
    """The server of one profile's page.

    A profile holds one reader's feeds, topics and articles. It is created if it does not exist.
    If today has no edition (the day's list of stories) yet, the feeds are fetched first.
    """

    def __init__(self, profile: Path, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Name another --port.") from None
        self.profile = profile
        self.secret = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.secret}/"
        self.fetcher = Fetcher(profile)
        with open_archive(profile, create=True) as archive:
            if self.fetcher.lacks_today(archive):
                self.fetcher.run()

    def open_in_browser(self) -> None:
        """Open a private file that redirects to the page.

        The page's own address would appear on the browser's command line, where other users could read the secret.
        """
        folder = beside(self.profile.resolve(), "cache")
        folder.mkdir(mode=0o700, exist_ok=True)
        redirect_page = folder / "open.html"
        redirect_page.write_text(f'<meta http-equiv="refresh" content="0; url={self.url}">')
        threading.Thread(target=webbrowser.open, args=(redirect_page.as_uri(),), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: ReadingPage
    timeout = 30  # seconds that a connection may stay silent

    def _route(self) -> str | None:
        """The ROUTE of the path /SECRET/ROUTE, or None if the request is not from the page's owner."""
        path = urlsplit(self.path).path
        secret, slash, route = path.removeprefix("/").partition("/")
        host = self.headers.get("Host", "")
        host_name, _, _ = host.partition(":")
        own_host = host_name in ("127.0.0.1", "localhost")  # another site could point its own name at this machine
        own_origin = f"http://{host}"
        own_page = self.headers.get("Origin", own_origin) == own_origin  # a request without an Origin passes
        knows_secret = bool(slash) and hmac.compare_digest(secret.encode(), self.server.secret.encode())
        return route if own_host and own_page and knows_secret else None

    def do_GET(self) -> None:
        route = self._route()
        if route not in SCREENS:
            self._refuse(route)
            return
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        self._answer(lambda visit: SCREENS[route](visit, parameters))

    def do_POST(self) -> None:
        # Only JSON is accepted, which a form on another site cannot send.
        route = self._route() if self.headers.get_content_type() == "application/json" else None
        length = self.headers.get("Content-Length", "")
        if route not in ACTIONS:
            self._refuse(route)
        elif not length.isdecimal():
            self._send(_message("The request needs a Content-Length that is a number.", HTTPStatus.LENGTH_REQUIRED))
        elif int(length) > _BODY_BYTES:
            self._send(_message(f"It is larger than the limit of {_BODY_BYTES // 2**20} MB.", HTTPStatus.BAD_REQUEST))
        else:
            body = self.rfile.read(int(length))
            action = ACTIONS[route]

            def act(visit: Visit) -> Answer:
                outcome = action(visit, Fields(body))
                return Answer.json(vars(outcome))

            self._answer(act)

    def _refuse(self, route: str | None) -> None:
        if route is None:
            self._send(_message("Open the address that `dnr read` printed.", HTTPStatus.FORBIDDEN))
        else:
            self._send(_message("There is no such page.", HTTPStatus.NOT_FOUND))

    def _answer(self, work: Callable[[Visit], Answer]) -> None:
        try:
            with reopen_archive(self.server.profile) as archive:
                answer = work(Visit(archive, self.server.fetcher))
        except BadRequest:
            answer = _message("The request was not understood.", HTTPStatus.BAD_REQUEST)
        except (InputError, OSError) as error:
            answer = _message(str(error), HTTPStatus.UNPROCESSABLE_ENTITY)
        except Exception as error:
            self._send(_message(f"dnr failed: {error!r}. Its terminal has more.", HTTPStatus.INTERNAL_SERVER_ERROR))
            raise
        self._send(answer)

    def _send(self, answer: Answer) -> None:
        body = answer.text.encode(errors="replace")
        self.send_response(answer.status)
        self.send_header("Content-Type", f"{answer.kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        with suppress(ConnectionError):  # the reader has gone on to another screen
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Silent, because each line would hold the secret."""


def _message(text: str, status: HTTPStatus) -> Answer:
    return Answer(text, "text/plain", status)
