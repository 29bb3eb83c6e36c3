"""Downloading feeds side by side. The last copy of each is kept, so that an unchanged one costs a 304."""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import httpx

from dnrcli import __version__, limits
from dnrcli.errors import InputError
from dnrcli.store.cache import key_of
from dnrcli.store.files import replacing

_AT_ONCE = 100
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


def without_secrets(source: str) -> str:
    """An address as it may be shown: no password, and no query, where private feeds keep their key."""
    return re.sub(r"(?<=://)[^/@]*@", "", source).partition("?")[0] if "://" in source else source


def fetch_all(urls: Sequence[str], folder: Path) -> list[bytes | InputError]:
    async def run() -> list[bytes | InputError]:
        places = asyncio.Semaphore(_AT_ONCE)
        headers = {"User-Agent": f"dnr/{__version__}", "Accept-Encoding": "gzip"}
        async with httpx.AsyncClient(headers=headers, follow_redirects=True, timeout=None) as client:
            return await asyncio.gather(*(_fetch(client, places, url, folder) for url in urls))

    return asyncio.run(run())


def copy_of(url: str, folder: Path) -> Path:
    """One line of JSON, with the headers that make a request conditional, and then the feed."""
    return folder / f"{key_of(url)}.feed"


async def _fetch(client: httpx.AsyncClient, places: asyncio.Semaphore, url: str, folder: Path) -> bytes | InputError:
    try:
        async with places, asyncio.timeout(limits.FETCH_SECONDS):
            return await _download(client, url, copy_of(url, folder))
    except TimeoutError:
        cause = f"no answer within {limits.FETCH_SECONDS:g} s"
    except httpx.ConnectError as error:
        cause = f"could not connect ({error})"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, InputError) as error:
        cause = str(error) or "the connection broke"
    return InputError(f"{without_secrets(url)}: {cause.rstrip('.')}.")


async def _download(client: httpx.AsyncClient, url: str, copy: Path) -> bytes:
    conditions, kept = {}, b""
    with suppress(OSError, ValueError):
        line, _, kept = copy.read_bytes().partition(b"\n")
        conditions = json.loads(line)
    async with client.stream("GET", url, headers=conditions) as answer:
        if answer.status_code == httpx.codes.NOT_MODIFIED and conditions:
            return kept
        if not answer.is_success:
            raise InputError(f"the server answered {answer.status_code} {answer.reason_phrase}")
        if "," in answer.headers.get("content-encoding", ""):  # one chunk of it could unpack to gigabytes
            raise InputError("it is compressed several times over")
        body = bytearray()
        async for chunk in answer.aiter_bytes():
            body += chunk
            if len(body) > limits.FETCH_BYTES:
                raise InputError(f"it is larger than the limit of {limits.FETCH_BYTES // 2**20} MB")
    validators = {ours: answer.headers.get(theirs, "") for theirs, ours in _VALIDATORS.items()}
    with replacing(copy) as draft:
        usable = {name: value for name, value in validators.items() if value and value.isascii()}
        draft.write_bytes(json.dumps(usable).encode() + b"\n" + body)
    return bytes(body)
