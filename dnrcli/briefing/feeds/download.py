"""Downloading feeds side by side, and gently: few requests to a host at once, and none while it asks for a pause."""

import asyncio
import re
import ssl
import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.request import getproxies, proxy_bypass

import httpx

from dnrcli import __version__, limits
from dnrcli.briefing import local_time
from dnrcli.core.ages import DAY
from dnrcli.errors import InputError

_AT_ONCE = 100  # requests
_AT_ONCE_A_HOST = 2  # requests to one host
_ALL_SECONDS = 120  # the time for all feeds together; after it, no further request is begun
_MOST_REDIRECTS = 10
_ATTEMPTS = 3  # for a feed whose host asks for short pauses
_SHORT_PAUSE = 10  # seconds; if a host asks for a longer pause, its feeds are left to a later fetch
_DEFAULT_PAUSE = 1  # seconds, after a 429 that names no pause
_LONGEST_PAUSE = 7 * DAY
_IN_MEMORY_BYTES = 2**20  # a larger body waits on disk until it is read
_PERMANENT = (httpx.codes.MOVED_PERMANENTLY, httpx.codes.PERMANENT_REDIRECT)
_BUSY = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.SERVICE_UNAVAILABLE)
_DECIMAL_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")  # as in "120" or "1.5"
_HEADERS = {"User-Agent": f"dnr/{__version__}", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Request:
    url: str
    etag: str = ""
    last_modified: str = ""


@dataclass
class Download:
    url: str  # where the answer came from, after all redirects
    permanent_url: str  # where to ask next time, after only the permanent redirects
    body: IO[bytes] | None  # None if the feed has not changed
    encoding: str = ""  # Content-Encoding
    charset: str | None = None
    etag: str = ""
    last_modified: str = ""

    def read(self, name: str) -> bytes:
        """The body, unpacked. It can be read once. `name` is the feed's, for messages."""
        assert self.body
        with self.body as body:
            body.seek(0)
            data = body.read()
        if self.encoding not in ("gzip", "x-gzip", "deflate"):
            return data
        try:
            gzip_or_zlib = zlib.MAX_WBITS | 32  # adding 32 tells zlib to accept either header
            most_bytes = limits.FETCH_BYTES + 1  # one byte over the limit is enough to show that the body is too large
            data = zlib.decompressobj(gzip_or_zlib).decompress(data, most_bytes)
        except zlib.error:
            raise InputError(f"{name}: its compressed answer is damaged.") from None
        if len(data) > limits.FETCH_BYTES:
            raise InputError(f"{name}: {_too_large()}.")
        return data


@dataclass(frozen=True)
class Failure:
    cause: str
    gone: bool = False  # the server says that the feed is gone for good
    pause: float = 0  # seconds that the host asked for
    asked: bool = True  # False if there was no time left for the request

    @property
    def is_long_pause(self) -> bool:
        return self.pause > _SHORT_PAUSE


@dataclass
class _Host:
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE_A_HOST))
    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)  # used once the host has asked for a pause
    busy: Failure | None = None  # the last answer in which the host asked for a pause
    resume_at: float = 0  # on the monotonic clock

    def pause_left(self) -> float:
        return max(0, self.resume_at - time.monotonic())


def download_all(requests: Sequence[Request]) -> list[Download | Failure]:
    """Whatever goes wrong with one feed is its own failure, and does not touch the others."""

    async def run() -> list[Download | Failure]:
        async with AsyncExitStack() as open_clients:
            downloader = _Downloader(open_clients)
            return await asyncio.gather(*map(downloader.download, requests))

    return asyncio.run(run())


class _Downloader:
    def __init__(self, open_clients: AsyncExitStack) -> None:
        self.open_clients = open_clients
        self.clients: dict[str | None, httpx.AsyncClient] = {}  # by proxy
        self.slots = asyncio.Semaphore(_AT_ONCE)
        self.hosts: dict[tuple[str, int | None], _Host] = defaultdict(_Host)  # by host name and port
        self.deadline = time.monotonic() + _ALL_SECONDS

    async def download(self, request: Request) -> Download | Failure:
        try:
            url = httpx.URL(request.url)
            host = self.hosts[url.host, url.port]
            async with host.slots:
                return await self._patiently(request, host)
        except Exception as error:  # the network's libraries let many kinds through, such as ssl's and OverflowError
            return Failure(_cause(error))

    async def _patiently(self, request: Request, host: _Host) -> Download | Failure:
        """Download a feed, and wait out short pauses.

        Once the host has asked for a pause, its feeds go one by one. Each makes all its attempts in its turn.
        """
        if not host.busy:
            result = await self._attempt(request, host)
            if not _asks_for_a_pause(result):
                return result
        async with host.one_at_a_time:
            for _ in range(_ATTEMPTS):
                if host.busy and host.pause_left() > _SHORT_PAUSE:  # too long to wait, so this feed fails too
                    return host.busy
                await asyncio.sleep(host.pause_left())
                result = await self._attempt(request, host)
                if not _asks_for_a_pause(result):
                    break
        return result

    async def _attempt(self, request: Request, host: _Host) -> Download | Failure:
        if time.monotonic() > self.deadline:  # with `asked=False`, the caller puts this feed first in the next fetch
            return Failure(f"other feeds took all of {_ALL_SECONDS} s. It comes first next time", asked=False)
        async with self.slots, asyncio.timeout(limits.FETCH_SECONDS):
            result = await self._following_redirects(request)
        if isinstance(result, Failure) and result.pause:
            host.busy = result
            host.resume_at = max(host.resume_at, time.monotonic() + result.pause)
        return result

    async def _following_redirects(self, wanted: Request) -> Download | Failure:
        """Download a feed, and follow its redirects.

        We follow them ourselves to learn which are permanent, and because httpx would read their bodies without limit.
        """
        conditions = {"If-None-Match": wanted.etag, "If-Modified-Since": wanted.last_modified}
        conditions = {name: value for name, value in conditions.items() if value}
        request = httpx.Request("GET", wanted.url, headers=_HEADERS | conditions)
        permanent_url = wanted.url
        all_permanent = True
        for _ in range(_MOST_REDIRECTS + 1):
            client = await self._client(request.url)
            async with aclosing(await client.send(request, stream=True)) as answer:
                if answer.status_code == httpx.codes.NOT_MODIFIED and conditions:
                    return Download(str(request.url), permanent_url, body=None)
                if answer.next_request is None:  # it is no redirect
                    return await _downloaded(answer, permanent_url) if answer.is_success else _refusal(answer)
            target = answer.next_request.url
            # A redirect from https to http is followed, but never remembered, so the next fetch tries https again.
            loses_tls = request.url.scheme == "https" and target.scheme == "http"
            all_permanent &= answer.status_code in _PERMANENT and not loses_tls
            if all_permanent:
                permanent_url = _with_password(target, httpx.URL(permanent_url))
            request = answer.next_request
        return Failure(f"it redirects more than {_MOST_REDIRECTS} times")

    async def _client(self, url: httpx.URL) -> httpx.AsyncClient:
        """The client for this address. There is one for each proxy, and one for direct requests.

        The standard library reads the proxy variables, because httpx refuses some values, such as `[::1]` in no_proxy.
        """
        proxies = getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        host_and_port = url.netloc.decode()
        if proxy and (proxy_bypass(url.host) or proxy_bypass(host_and_port)):  # no_proxy names the host or host:port
            proxy = None
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        if proxy not in self.clients:
            try:
                client = httpx.AsyncClient(proxy=proxy, verify=self._tls, trust_env=False, timeout=None)
            except ValueError:
                raise InputError("the proxy must be an http, https or socks5 address") from None
            self.clients[proxy] = client
            self.open_clients.push_async_callback(client.aclose)
        return self.clients[proxy]

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """It honours SSL_CERT_FILE and SSL_CERT_DIR."""
        return httpx.create_ssl_context()


def _asks_for_a_pause(result: Download | Failure) -> bool:
    return isinstance(result, Failure) and result.pause > 0


def _with_password(target: httpx.URL, origin: httpx.URL) -> str:
    """The redirect's target. It gets the user and password of `origin`, but only if the host is the same."""
    if origin.userinfo and target.host == origin.host:
        target = target.copy_with(userinfo=origin.userinfo)
    return str(target)


async def _downloaded(answer: httpx.Response, permanent_url: str) -> Download:
    encoding = answer.headers.get("content-encoding", "").strip().lower()
    if "," in encoding:  # as in "gzip, gzip"
        raise InputError("it is compressed several times over")
    body = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - `Download.read` closes it
    async for chunk in answer.aiter_raw():
        body.write(chunk)
        if body.tell() > limits.FETCH_BYTES:
            raise InputError(_too_large())
    return Download(
        url=str(answer.url),
        permanent_url=permanent_url,
        body=body,
        encoding=encoding,
        charset=answer.charset_encoding,
        etag=_validator(answer, "etag"),
        last_modified=_validator(answer, "last-modified"),
    )


def _validator(answer: httpx.Response, header: str) -> str:
    """The value of ETag or Last-Modified. It is empty if it could not be sent back in a request's header."""
    value = answer.headers.get(header, "")
    return value if value.isascii() and value.isprintable() else ""


def _too_large() -> str:
    return f"it is larger than the limit of {limits.FETCH_BYTES // 2**20} MB"


def _refusal(answer: httpx.Response) -> Failure:
    cause = f"the server answered {answer.status_code} {httpx.codes.get_reason_phrase(answer.status_code)}".strip()
    if answer.status_code == httpx.codes.GONE:
        return Failure(
            f"{cause}, so it is no longer fetched. Remove it, or subscribe again to try once more", gone=True
        )
    if answer.status_code not in _BUSY:
        return Failure(cause)
    pause = _retry_after(answer.headers.get("retry-after", ""))
    if answer.status_code == httpx.codes.TOO_MANY_REQUESTS:
        pause = pause or _DEFAULT_PAUSE
    if pause > _SHORT_PAUSE:
        cause += f", and asked to wait until {local_time.local_text(local_time.now() + round(pause))}"
    return Failure(cause, pause=pause)


def _retry_after(header: str) -> float:
    """The pause in seconds that a Retry-After header asks for, as a number or as a date. It is 0 if there is none."""
    seconds = 0.0
    if _DECIMAL_NUMBER.fullmatch(header.strip()):
        seconds = float(header)
    else:
        with suppress(ValueError, OverflowError):
            seconds = local_time.seconds_of(parsedate_to_datetime(header)) - local_time.now()
    return min(max(seconds, 0), _LONGEST_PAUSE)


def _cause(error: Exception) -> str:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"no answer within {limits.FETCH_SECONDS:g} s"
    if isinstance(error, httpx.ConnectError | OverflowError):  # a port number that is too large overflows
        return f"could not connect ({error})"
    if isinstance(error, httpx.InvalidURL):  # its message may repeat a part of the password
        return "the address is not valid. In a password, write / as %2F, ? as %3F and # as %23"
    return str(error) or "the connection broke"
