"""What stands before every route: who may ask, how much they may send, and the count of what they asked."""

import hmac
import ipaddress
import time
from bisect import bisect_left
from collections import Counter
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1.0, float("inf"))  # seconds


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _host_of(address: str) -> str | None:
    try:
        return urlsplit(address).hostname
    except ValueError:
        return None


class Timings:
    """In Prometheus's text format."""

    def __init__(self) -> None:
        self.answers: Counter[tuple[str, int]] = Counter()
        self.buckets: Counter[tuple[str, int]] = Counter()
        self.seconds: dict[str, float] = {}

    def add(self, route: str, status: int, seconds: float) -> None:
        self.answers[route, status] += 1
        self.buckets[route, bisect_left(_BUCKETS, seconds)] += 1
        self.seconds[route] = self.seconds.get(route, 0) + seconds

    def lines(self) -> list[str]:
        lines = ["# TYPE dnr_requests_total counter"]
        lines += [
            f'dnr_requests_total{{route="{route}",status="{status}"}} {n}'
            for (route, status), n in self.answers.items()
        ]
        lines.append("# TYPE dnr_request_seconds histogram")
        for route, seconds in self.seconds.items():
            count = 0
            for bucket, limit in enumerate(_BUCKETS):
                count += self.buckets[route, bucket]
                lines.append(
                    f'dnr_request_seconds_bucket{{route="{route}",le="{str(limit).replace("inf", "+Inf")}"}} {count}'
                )
            lines += [
                f'dnr_request_seconds_sum{{route="{route}"}} {seconds}',
                f'dnr_request_seconds_count{{route="{route}"}} {count}',
            ]
        return lines


class Guard:
    """With a token, every route but /health needs it.

    Without one the server is on loopback, where any web page could reach it through its visitor's browser. So a request
    must name a loopback host, and must not come from a page.
    """

    def __init__(self, app: ASGIApp, token: str | None, timings: Timings) -> None:
        self.app = app
        self.timings = timings
        self.authorization = f"Bearer {token}".encode() if token else None

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if scope["path"] == "/health":
            return None
        if self.authorization:
            if hmac.compare_digest(headers.get(b"authorization", b""), self.authorization):
                return None
            return JSONResponse(
                {"error": "Send the token as: Authorization: Bearer TOKEN."}, 401, {"WWW-Authenticate": "Bearer"}
            )
        if b"origin" in headers or not is_loopback(_host_of("//" + headers.get(b"host", b"").decode("latin-1"))):
            return JSONResponse({"error": "Without DNR_TOKEN, only programs on this machine are answered."}, 403)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = time.perf_counter()
        status = 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self.app)(scope, receive, watch)
        finally:
            self.timings.add(getattr(scope.get("route"), "path", "other"), status, time.perf_counter() - started)
