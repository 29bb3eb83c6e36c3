"""The routes of `dnr serve`."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from dnrcli.core import clock
from dnrcli.core.addresses import Addresses
from dnrcli.machine import peak_megabytes
from dnrcli.publishing import bodies
from dnrcli.publishing.guard import Guard, Timings
from dnrcli.publishing.health import Problem
from dnrcli.publishing.server import Bodies
from dnrcli.publishing.service import Service
from dnrcli.site import lists
from dnrcli.site.events import Merge, last_merged
from dnrcli.site.logs.base import LogError
from dnrcli.site.site import Site

Parsed = TypeVar("Parsed")
Item = dict[str, Any]
_LARGE_BODY = 2**14  # bytes. A larger one is parsed in another thread.
_NO_ARTICLE = dict.fromkeys(("title", "url", "category", "time")) | {"score": None, "reason": "unknown article"}


def _items(site: Site, listing: lists.Listing, usual_reason: str) -> list[Item]:
    catalogue = site.catalogue
    ids, titles, urls, categories = (catalogue.news[name] for name in ("news_id", "title", "url", "category"))
    articles = listing.articles.values.tolist()
    reasons = listing.reasons or [""] * len(articles)
    return [
        {
            "news_id": ids[article],
            "score": score,
            "reason": reason or usual_reason,
            "title": titles[article] or None,
            "url": urls[article] or None,
            "category": categories[article] or None,
            "time": _written(int(catalogue.published[article])),
        }
        for article, score, reason in zip(articles, listing.scores.tolist(), reasons, strict=True)
    ]


def _written(published: int) -> str | None:
    return None if published == clock.NEVER else clock.written(published).replace(" ", "T") + "Z"


def _now(at: Any) -> int:
    """By default the second after this one, because a request knows only what came before its own."""
    return int(time.time()) + 1 if at is None else at


def _query(request: Request) -> dict[str, Any]:
    query: dict[str, Any] = dict(request.query_params)
    if "exclude" in query:
        query["exclude"] = [name for name in request.query_params.getlist("exclude") if name]
    return query


def _refuse_a_query(request: Request) -> None:
    if request.query_params:
        name = next(iter(request.query_params))
        raise HTTPException(422, f"{name[:100]!r} is not known: this route takes no parameter. Nothing was taken.")


def _refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        place = ", ".join(f"row {part + 1}" if isinstance(part, int) else part for part in first["loc"])
        cause = first["msg"].removeprefix("Value error, ").rstrip(".")
        return JSONResponse({"error": f"{place or 'request'}: {cause}. Nothing was taken."}, 422)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": f"{error} Send it again; an id counts once."}, 503)


class Routes:
    def __init__(self, service: Service, timings: Timings) -> None:
        self.service = service
        self.timings = timings
        self._bodies = Bodies()
        self._model = service.setup.model_name
        self._usual_reason = f"ranked by {self._model} from what this reader has read"

    @property
    def _addresses(self) -> Addresses:
        return self.service.follower.addresses

    async def _body(self, request: Request) -> bytes:
        _refuse_a_query(request)
        return await self._bodies.read(request)

    async def _parse(self, request: Request, parse: Callable[[bytes, Addresses], Parsed]) -> Parsed:
        body = await self._body(request)
        if len(body) > _LARGE_BODY:
            return await asyncio.to_thread(parse, body, self._addresses)
        return parse(body, self._addresses)

    def _answer(self, items: list[Item]) -> JSONResponse:
        return JSONResponse({"items": items, "list_id": secrets.token_hex(12), "model": self._model, "arm": "model"})

    async def _site_with(self, ids: list[str]) -> Site:
        """The site, with those of these articles that had left its window."""
        await self.service.encoding.for_articles(await self.service.current(), ids)
        site = self.service.site
        site.admit_articles(name for name in ids if name in site.rows)
        return site

    async def health(self) -> JSONResponse:
        health = self.service.health
        return JSONResponse({"status": health.status}, 200 if health.takes_events else 503)

    async def recommend(self, request: Request) -> JSONResponse:
        asked = bodies.Recommending.model_validate(_query(request))
        site = await self.service.current()
        now = _now(asked.at)
        users = np.array([site.reader(asked.user_id)], np.int32)
        requests = lists.requests_of(site, users, now, asked.context(self._addresses))
        exclude = [self._addresses.resolve(name) for name in asked.exclude]
        pool = lists.candidates(site, now, asked.category)
        listing = lists.recommend(site, requests, pool, asked.top, exclude, reasons=True)
        return self._answer(_items(site, listing, self._usual_reason))

    async def rank(self, request: Request) -> JSONResponse:
        asked = bodies.Ranking.model_validate_json(await self._body(request))
        ids = list(dict.fromkeys(map(self._addresses.resolve, asked.news_ids)))
        site = await self._site_with(ids)
        now = _now(asked.at)
        articles = site.catalogue.articles.numbers([name for name in ids if site.is_article(name)])
        users = np.array([site.reader(asked.user_id)], np.int32)
        requests = lists.requests_of(site, users, now, asked.context(self._addresses))
        listing = lists.rank(site, requests, articles[lists.may_be_shown(site, articles, now)])
        unknown = [name for name in ids if not site.is_article(name) and name not in site.withdrawn]
        items = _items(site, listing, self._usual_reason)
        return self._answer(items + [{"news_id": name} | _NO_ARTICLE for name in unknown])

    async def related(self, request: Request) -> JSONResponse:
        asked = bodies.Relating.model_validate(_query(request))
        news_id = self._addresses.resolve(asked.news_id)
        site = await self._site_with([news_id])
        if not site.is_article(news_id):
            raise HTTPException(404, "There is no such article. Post it to /articles first.")
        now = _now(asked.at)
        article = site.catalogue.articles.numbers([news_id])
        listing = lists.related(site, article, now, lists.candidates(site, now), asked.top)
        return self._answer(_items(site, listing, f"ranked by {self._model} for a reader of that article"))

    async def events(self, request: Request) -> JSONResponse:
        posted = await self._parse(request, bodies.posted_events)
        was_erased = self.service.follower.was_erased
        kept = [row for row in posted if not (row.has_own_time and was_erased(row.event.user_id, row.event.time))]
        new = await self.service.append([row.event for row in kept], [row.key for row in kept])
        return JSONResponse({"count": len(posted), "new": sum(new)})

    async def articles(self, request: Request) -> JSONResponse:
        events, count = await self._parse(request, bodies.posted_articles)
        await self.service.append(events, [""] * len(events))
        return JSONResponse({"count": count})

    async def merge(self, request: Request, user_id: str) -> JSONResponse:
        into = bodies.Merging.model_validate_json(await self._body(request)).into
        merge = Merge(bodies.READER.validate_python(user_id), into)
        merged = (await self.service.current()).merged
        if merge.user_id in merged and last_merged(merged, merge.user_id) != last_merged(merged, into):
            raise HTTPException(
                409, "This id was merged into another reader before, as on a shared computer. Give it a new id."
            )
        await self.service.append([merge], [""])
        return JSONResponse({"count": 1})

    async def erase(self, request: Request, user_id: str) -> JSONResponse:
        _refuse_a_query(request)
        return JSONResponse({"count": int(await self.service.erase(user_id.strip()))})

    async def metrics(self) -> PlainTextResponse:
        site = self.service.site
        problems = self.service.health.problems
        gauges = {
            "articles": len(site.catalogue),
            "readers": int(site.has_events.sum()),
            "pool_articles": len(lists.candidates(site, _now(None))),
            "waiting_clicks": len(site.waiting),
            "newest_event_timestamp_seconds": max(site.clock, 0),
            "log_reachable": int(Problem.READING not in problems),
            "problems": len(problems),
            "peak_memory_bytes": int(peak_megabytes() * 2**20),
        }
        lines = [line for name, value in gauges.items() for line in (f"# TYPE dnr_{name} gauge", f"dnr_{name} {value}")]
        lines += ["# TYPE dnr_log_entries_total counter", f"dnr_log_entries_total {self.service.entries_taken}"]
        return PlainTextResponse("\n".join([*lines, *self.timings.lines(), ""]), media_type="text/plain; version=0.0.4")


def create_app(service: Service, token: str | None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(service.keep_following()), asyncio.create_task(service.keep_maintaining())]
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        service.stop()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    routes = Routes(service, Timings())
    app.add_middleware(Guard, token=token, timings=routes.timings)
    for kind in (ValidationError, HTTPException, LogError):
        app.add_exception_handler(kind, _refuse)
    app.get("/recommend")(routes.recommend)
    app.post("/events")(routes.events)
    app.post("/rank")(routes.rank)
    app.get("/related")(routes.related)
    app.post("/articles")(routes.articles)
    app.post("/users/{user_id:path}/merge")(routes.merge)
    app.delete("/users/{user_id:path}")(routes.erase)
    app.get("/health")(routes.health)
    app.get("/metrics")(routes.metrics)
    return app
