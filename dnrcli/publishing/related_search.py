"""Finds related articles for the service, in a thread of its own, so that other answers go on.

Nothing is done until the first request. That one indexes the words of the site's whole archive, and starts to encode
the archive in the background. A request does not wait for that: it has its own few candidates encoded first.
"""

import asyncio
from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER
from dnrcli.core.ragged import Ragged
from dnrcli.publishing.live_site import LiveSite
from dnrcli.publishing.threads import Worker
from dnrcli.site import related
from dnrcli.site.archive import Archive
from dnrcli.site.lists import Listing
from dnrcli.site.rows import Rows
from dnrcli.text.sentences import SentenceEncoder

_BACKGROUND_BATCH_SIZE = 8  # articles. A request that needs the encoder waits for at most one such batch.


@dataclass(frozen=True)
class RelatedList:
    catalogue: Catalogue  # only the listed articles, because the site's catalogue may lack them
    listing: Listing  # one list, with the numbers of that catalogue


@dataclass(frozen=True)
class _Shortlist:
    archive: Archive
    article: int  # the one that the list is for
    listing: Listing
    ids: list[str]  # of that article, and of its candidates


class RelatedSearch:
    """Owns the archive. Only the methods in the second half touch it, and they run in the search's thread."""

    def __init__(self, live_site: LiveSite, encoder: SentenceEncoder | None) -> None:
        self._live_site = live_site
        self._encoder = encoder
        self._thread = Worker()
        self._archive: Archive | None = None
        self._background_encoding: asyncio.Task[None] | None = None

    async def find(self, news_id: str, now: int, count: int) -> RelatedList | None:
        """The best `count` related articles. None if this article has no text to compare."""
        site = self._live_site.follower.site
        # The search's thread gets copies, because the site takes in new events meanwhile.
        rows = site.rows.copy()
        withdrawn = frozenset(site.withdrawn)
        published_by = site.pool.published_by(now)
        shortlist = await self._thread.run(self._shortlist, rows, withdrawn, news_id, published_by, count)
        if shortlist is None:
            return None
        await self._live_site.encoding.for_articles(site, shortlist.ids)  # fills the encoder's cache
        if self._encoder is not None and self._background_encoding is None:
            self._background_encoding = asyncio.create_task(self._encode_archive(shortlist.archive))
        return await self._thread.run(self._best, shortlist, count)

    async def _encode_archive(self, archive: Archive) -> None:
        """Fill the encoder's cache, so that later requests need not wait for the encoder."""
        ids = await self._thread.run(self._ids_newest_first, archive)
        for start in range(0, len(ids), _BACKGROUND_BATCH_SIZE):
            batch = ids[start : start + _BACKGROUND_BATCH_SIZE]
            await self._live_site.encoding.for_articles(self._live_site.follower.site, batch)
            await asyncio.sleep(0)  # lets requests run, even if the batch needed no encoding

    def stop(self) -> None:
        if self._background_encoding is not None:
            self._background_encoding.cancel()
        self._thread.stop()

    # In the search's thread

    def _shortlist(
        self, rows: Rows, withdrawn: Set[str], news_id: str, published_by: int, count: int
    ) -> _Shortlist | None:
        archive = self._updated_archive(rows, withdrawn)
        if not archive.has_text(news_id):
            return None
        article = archive.catalogue.articles.number(news_id)
        listing = related.shortlist(archive, article, archive.listable(published_by), count)
        candidate_ids = archive.catalogue.articles.names_of(listing.articles.values).to_list()
        return _Shortlist(archive, article, listing, ids=[news_id, *candidate_ids])

    def _updated_archive(self, rows: Rows, withdrawn: Set[str]) -> Archive:
        archive = self._archive
        self._archive = None  # If the update fails halfway, the next request starts afresh.
        if archive is None:
            archive = Archive(rows, withdrawn)
        else:
            archive.update(rows, withdrawn)
        self._archive = archive
        return archive

    def _best(self, shortlist: _Shortlist, count: int) -> RelatedList:
        archive = shortlist.archive

        def cached_vectors(articles: np.ndarray) -> np.ndarray:
            assert self._encoder
            return self._encoder.encode(archive.texts(articles))

        vectors_of = None if self._encoder is None else cached_vectors
        listing = related.best(archive, shortlist.article, shortlist.listing, vectors_of, count)
        listed = Catalogue(archive.catalogue.news[listing.articles.values])
        all_in_order = Ragged.from_lists([range(len(listed))])
        return RelatedList(listed, Listing(all_in_order, listing.scores))

    def _ids_newest_first(self, archive: Archive) -> list[str]:
        articles = np.flatnonzero(archive.listable(published_by=FOREVER))
        newest_first = articles[np.argsort(-archive.catalogue.published[articles])]
        return archive.catalogue.articles.names_of(newest_first).to_list()
