"""The briefing as a local page.

Its address holds a secret, which keeps out other sites and other users of the machine. A cookie would not: browsers
send it to every port of 127.0.0.1.
"""

import hmac
import json
import secrets
import threading
import webbrowser
from collections.abc import Callable
from datetime import date
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from dnrcli.briefing.feedback import feedback
from dnrcli.briefing.profile import UNNAMED, Profile, private_folder
from dnrcli.briefing.recommend import ListOptions, parse_topics, recommend, retopic
from dnrcli.briefing.rendering import Briefing, Section, as_item, origin
from dnrcli.briefing.terms import split_keywords
from dnrcli.errors import InputError
from dnrcli.reports.pages import render

_BODY_BYTES = 2**20
_FOUND = 100  # of a search


class ReadingPage(ThreadingHTTPServer):
    """It shows the last list. With subscriptions, a list from an earlier day is first replaced by today's."""

    def __init__(self, profile: Path, port: int) -> None:
        stored = Profile.load(profile)
        self.profile, self.secret = profile, secrets.token_urlsafe(24)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Name another --port.") from None
        self.url = f"http://127.0.0.1:{self.server_port}/{self.secret}/"
        if stored.subscriptions and stored.topics and (stored.last or {}).get("day") != date.today().isoformat():
            self.refresh({})

    def open_in_browser(self) -> None:
        """Through a private file, because anyone can read a browser's command line."""
        door = private_folder(self.profile) / "open.html"
        door.write_text(f'<meta http-equiv="refresh" content="0; url={self.url}">')
        threading.Thread(target=webbrowser.open, args=(door.as_uri(),), daemon=True).start()

    def page(self, query: str) -> str:
        profile = Profile.load(self.profile)
        if query:
            briefing = _search(profile, query)
        elif profile.last:
            briefing = Briefing.from_json(profile.last)
        else:
            briefing = Briefing(date.today().isoformat(), "There is no list yet.", [])
        items = [item for section in briefing.sections for item in section.items + section.next_items]
        return render(
            "reader.html",
            "dnrcli.briefing",
            briefing=briefing,
            origin=origin,
            unfolding=True,
            query=query,
            nonce=secrets.token_urlsafe(16),
            verdicts={item["id"]: profile.verdict(item["id"]) for item in items},
            topics=[f"{name}{': ' if name else ''}{', '.join(words)}" for name, words in profile.topics.items()],
            exclusions=", ".join(profile.exclusions),
            subscribed=bool(profile.subscriptions),
        )

    def verdict(self, body: dict[str, Any]) -> None:
        kind = {"liked": "liked", "skipped": "skipped", "knew": "knew", None: "undo"}[body["verdict"]]
        feedback(self.profile, **{kind: [str(body["id"])]})

    def topics(self, body: dict[str, Any]) -> None:
        """Lines without a name are the unnamed topic."""
        lines = [line for line in body["topics"].splitlines() if line.strip()]
        named = [line for line in lines if {":", "："} & set(line.partition('"')[0])]
        unnamed = split_keywords(",".join(line for line in lines if line not in named))
        retopic(
            self.profile, parse_topics(named) | ({UNNAMED: unnamed} if unnamed else {}), split_keywords(body["exclude"])
        )

    def refresh(self, _: dict[str, Any]) -> None:
        recommend(ListOptions(), profile=self.profile)


def _search(profile: Profile, query: str) -> Briefing:
    words = query.casefold().split()
    found = [
        as_item([item | {"id": key, "feed": f"shown on {item['day']}", "time": None}], 0, "")
        for key, item in reversed(profile.shown.items())
        if all(word in f"{item['title']} {item['abstract']} {item['url']}".casefold() for word in words)
    ]
    sections = [Section("", found[:_FOUND], max(0, len(found) - _FOUND))] if found else []
    return Briefing(date.today().isoformat(), f"{len(found):,} earlier items have {query}", sections)


class _Handler(BaseHTTPRequestHandler):
    server: ReadingPage
    timeout = 30

    def _route(self) -> str | None:
        """What follows the secret; None if the request is not from the page's owner."""
        secret, slash, route = urlsplit(self.path).path.removeprefix("/").partition("/")
        host = self.headers.get("Host", "")
        own_host = host.partition(":")[0] in ("127.0.0.1", "localhost")
        own_page = self.headers.get("Origin", f"http://{host}") == f"http://{host}"
        return (
            route
            if own_host and own_page and slash and hmac.compare_digest(secret.encode(), self.server.secret.encode())
            else None
        )

    def do_GET(self) -> None:
        query = parse_qs(urlsplit(self.path).query).get("q", [""])[0].strip()
        self._answer((lambda: self.server.page(query)) if self._route() == "" else None)

    def do_POST(self) -> None:
        actions = {"verdict": self.server.verdict, "topics": self.server.topics, "refresh": self.server.refresh}
        action, length = actions.get(self._route() or ""), self.headers.get("Content-Length", "")
        if (
            action
            and length.isdecimal()
            and int(length) <= _BODY_BYTES
            and self.headers.get_content_type() == "application/json"
        ):
            self._answer(lambda: action(json.loads(self.rfile.read(int(length)))))
        else:
            self._answer(None)

    def _answer(self, work: Callable[[], str | None] | None) -> None:
        status, kind, text = HTTPStatus.FORBIDDEN, "plain", "Open the address that `dnr read` printed."
        try:
            if work:
                status, kind, text = HTTPStatus.OK, "html", work() or ""
        except (InputError, OSError) as error:
            status, text = HTTPStatus.UNPROCESSABLE_ENTITY, str(error)
        except (ValueError, KeyError, TypeError, AttributeError):
            status, text = HTTPStatus.BAD_REQUEST, "The request was not understood."
        body = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Silent, because each line would hold the secret."""
