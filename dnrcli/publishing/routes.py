"""The routes of `dnr serve`."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from dnrcli import limits, progress
from dnrcli.datasets.event_log import LogError
from dnrcli.errors import InputError, UsageError
from dnrcli.machine import peak_megabytes
from dnrcli.publishing import bodies
from dnrcli.publishing.guard import Guard, Timings, is_loopback
from dnrcli.publishing.service import Service
from dnrcli.site.site import Listing, Site

TOKEN_VARIABLE = "DNR_TOKEN"


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"A body may have at most {limits.BODY_BYTES // 2**20} MB. Send it in parts.")
    if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.BODY_BYTES:
            raise too_large
    return bytes(body)


def _items(site: Site, listing: Listing, otherwise: str) -> list[dict[str, Any]]:
    names, articles = site.catalogue.articles.names, listing.articles.values.tolist()
    reasons = listing.reasons or [""] * len(articles)
    return [
        {"news_id": names[article], "score": score, "reason": reason or otherwise}
        for article, score, reason in zip(articles, listing.scores.tolist(), reasons, strict=True)
    ]


def _moment(at: Any, site: Site) -> int:
    """By default the second after this one, because a request knows only what came before its own.

    It is never before the newest event, which the state cannot unlearn.
    """
    return max(int(time.time()) + 1 if at is None else at, site.newest)


def _refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        place = ", ".join(f"row {part + 1}" if isinstance(part, int) else part for part in first["loc"])
        return JSONResponse({"error": f"{place or 'body'}: {first['msg']}. Nothing was taken."}, 422)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": f"{error} Send it again; an id counts once."}, 503)


def create_app(service: Service, token: str | None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        housekeeping = asyncio.create_task(service.keep_house())
        yield
        housekeeping.cancel()
        service.stop()

    app, timings = FastAPI(lifespan=lifespan, openapi_url=None), Timings()
    app.add_middleware(Guard, token=token, timings=timings)
    for kind in (ValidationError, HTTPException, LogError):
        app.add_exception_handler(kind, _refuse)
    by_model = f"ranked by {service.name} from what this reader has read"

    @app.get("/health")
    async def health() -> JSONResponse:
        return JSONResponse({"status": "ok" if service.log_reachable else "the log cannot be reached"})

    @app.get("/recommend")
    async def recommend(request: Request) -> JSONResponse:
        asked, site = bodies.Recommending.model_validate(dict(request.query_params)), service.current()
        now, user = _moment(asked.at, site), np.array([site.catalogue.readers.number(asked.user_id)], np.int32)
        listing = site.recommend(
            site.requests(user, now), site.candidates(now, asked.category), asked.top, reasons=True
        )
        return JSONResponse({"items": _items(site, listing, by_model)})

    @app.post("/events")
    async def events(request: Request) -> JSONResponse:
        given = bodies.EVENTS.validate_json(await _body(request))
        entries = bodies.event_entries(given)
        stored = await service.append(entries)
        new = sum(len(entry.record["news_ids"]) for entry, is_new in zip(entries, stored, strict=True) if is_new)
        return JSONResponse({"count": len(given), "new": new})

    @app.post("/articles")
    async def articles(request: Request) -> JSONResponse:
        entries = bodies.article_entries(bodies.ARTICLES.validate_json(await _body(request)))
        return JSONResponse({"count": len(await service.append(entries))})

    @app.post("/rank")
    async def rank(request: Request) -> JSONResponse:
        asked = bodies.Ranking.model_validate_json(await _body(request))
        site, ids = service.current(), list(dict.fromkeys(asked.news_ids))
        numbers, items = site.catalogue.articles.numbers(ids), []
        if (numbers >= 0).any():
            listing = site.rank(
                site.catalogue.readers.number(asked.user_id), _moment(asked.at, site), numbers[numbers >= 0]
            )
            items = _items(site, listing, by_model)
        unknown = [name for name, number in zip(ids, numbers, strict=True) if number < 0]
        return JSONResponse(
            {"items": items + [{"news_id": name, "score": None, "reason": "unknown article"} for name in unknown]}
        )

    @app.get("/related")
    async def related(request: Request) -> JSONResponse:
        asked, site = bodies.Relating.model_validate(dict(request.query_params)), service.current()
        article, now = site.catalogue.articles.numbers([asked.news_id]), _moment(asked.at, site)
        if article[0] < 0:
            raise HTTPException(404, "There is no such article. Post it to /articles first.")
        listing = site.related(article, now, site.candidates(now), asked.top)
        return JSONResponse({"items": _items(site, listing, f"ranked by {service.name} for a reader of that article")})

    @app.delete("/users/{user_id:path}")
    async def forget(user_id: str) -> JSONResponse:
        known = service.current().catalogue.readers.number(user_id.strip()) >= 0
        await service.forget(user_id.strip())
        return JSONResponse({"count": int(known)})

    @app.get("/metrics")
    async def metrics() -> PlainTextResponse:
        site = service.site
        gauges = {
            "articles": len(site.catalogue),
            "readers": len(site.catalogue.readers),
            "pool_articles": len(site.candidates(_moment(None, site))),
            "newest_event_timestamp_seconds": max(site.newest, 0),
            "log_reachable": int(service.log_reachable),
            "peak_memory_bytes": int(peak_megabytes() * 2**20),
        }
        lines = [line for name, value in gauges.items() for line in (f"# TYPE dnr_{name} gauge", f"dnr_{name} {value}")]
        lines += ["# TYPE dnr_log_entries_total counter", f"dnr_log_entries_total {service.entries_taken}"]
        return PlainTextResponse("\n".join([*lines, *timings.lines(), ""]), media_type="text/plain; version=0.0.4")

    return app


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


def run(app: FastAPI, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    progress.note(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=10)).run(
        [listener]
    )
