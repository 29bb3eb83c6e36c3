"""The server around the routes. A slow or large request holds its memory only for a short time."""

import asyncio
import gc
import os
import socket
import sys

import uvicorn
from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dnrcli import limits, progress
from dnrcli.errors import InputError, UsageError
from dnrcli.publishing.guard import is_loopback

TOKEN_VARIABLE = "DNR_TOKEN"
_SWITCH_SECONDS = 0.0002  # for which a helping thread may keep Python's lock from the one that answers


class Bodies:
    """Reads the bodies of all requests, within one budget."""

    def __init__(self) -> None:
        self._held = 0

    async def read(self, request: Request) -> bytes:
        too_large = HTTPException(413, f"A body may have at most {limits.BODY_BYTES // 2**20} MB. Send it in parts.")
        if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(limits.REQUEST_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > limits.BODY_BYTES:
                        raise too_large
                    if self._held > limits.ALL_BODIES_BYTES and len(body) > limits.SMALL_BODY_BYTES:
                        raise HTTPException(503, "Too many large requests are under way. Send it again.")
        except (TimeoutError, ClientDisconnect):
            message = f"The body did not come within {limits.REQUEST_SECONDS:g} seconds."
            raise HTTPException(408, message, {"Connection": "close"}) from None
        finally:
            self._held -= len(body)
        return bytes(body)


class _Connection(HttpToolsProtocol):
    """It closes if a request's headers take too long or are too large. uvicorn itself would wait for ever."""

    _deadline: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._await_headers()

    def _await_headers(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(limits.REQUEST_SECONDS, self.transport.abort)
            self._header_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._deadline is not None:
            self._header_bytes += len(data)
            if self._header_bytes > limits.HEADER_BYTES:
                self.transport.abort()

    def on_headers_complete(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
        super().on_headers_complete()


def required_token(host: str) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token is None and not is_loopback(host):
        raise UsageError(
            f"--host {host} lets other machines in, so it needs a token. Put a long secret in {TOKEN_VARIABLE}."
        )
    return token


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. Name another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_of(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(app, http=_Connection, log_level="warning", access_log=False, timeout_graceful_shutdown=10)
    return uvicorn.Server(config)


def run(app: FastAPI, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    progress.note(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}")
    gc.freeze()  # a collection that looks at all of it would stop every answer for a third of a second
    sys.setswitchinterval(_SWITCH_SECONDS)
    server_of(app).run([listener])
