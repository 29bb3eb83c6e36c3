"""Runs a model's sentence encoder in a thread of its own. The session then finds the vectors in the cache."""

import asyncio
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from dnrcli.machine import yield_the_processor
from dnrcli.site.events import Article, Click, Event, Fields, Shown
from dnrcli.site.rows import Rows
from dnrcli.site.site import Site
from dnrcli.text.sentences import SentenceEncoder, article_texts

_AT_ONCE = 64  # articles. Between two parts, another request's articles get their turn.


class EncodingAhead:
    def __init__(self, encoder: SentenceEncoder | None) -> None:
        self._encoder = encoder
        self._thread = ThreadPoolExecutor(1, initializer=lambda: yield_the_processor(threading.get_native_id()))
        self.done: set[str] = set()  # ids whose present text is in the cache
        if encoder:
            encoder.load()

    async def for_events(self, site: Site, events: Sequence[Event]) -> None:
        """Encode the texts that these events bring, and the old articles that they bring back."""
        if self._encoder is None:
            return
        coming: dict[str, Fields] = {}
        named: list[str] = []
        for event in events:
            match event:
                case Article(news_id, fields):
                    coming[news_id] = coming.get(news_id, {}) | fields
                case Click():
                    named.append(event.news_id)
                case Shown():
                    named += event.news_ids
        await self._encode(site.rows, list(coming), coming)
        await self.for_articles(site, named)

    async def for_articles(self, site: Site, ids: Iterable[str]) -> None:
        if self._encoder:
            new = [name for name in dict.fromkeys(ids) if name not in self.done and name in site.rows]
            await self._encode(site.rows, new, {})

    async def _encode(self, rows: Rows, ids: list[str], coming: dict[str, Fields]) -> None:
        for start in range(0, len(ids), _AT_ONCE):
            part = ids[start : start + _AT_ONCE]
            await asyncio.wrap_future(self._thread.submit(self._fill_cache, rows, part, coming))
            self.done.update(part)

    def _fill_cache(self, rows: Rows, ids: list[str], coming: dict[str, Fields]) -> None:
        assert self._encoder
        self._encoder.encode(article_texts(rows.news(ids, coming)))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
