"""The articles and readers that events and requests refer to by number."""

import inspect
import weakref
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from dnrcli.core import clock
from dnrcli.core.compiled import compiled
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids
from dnrcli.core.news import NEWS, TOPIC, as_news
from dnrcli.core.ragged import Ragged

FAVOURITES = 3  # categories in the interest of a reader without a domain
NO_TOPIC = 0
_CHUNKS = 50  # of the news table, before they are joined
_HASH_BITS = 30
_LATEST_TIME = 2**33 - 1  # with the hash, it fits in 63 bits
Table = TypeVar("Table")


@dataclass(frozen=True)
class Domain:
    """The categories that a dataset's readers follow. Without a name there is no domain."""

    name: str | None = None
    categories: tuple[str, ...] = ()

    def holds(self, news: pl.DataFrame) -> np.ndarray:
        return (news["category"].is_in(self.categories) | news["subcategory"].is_in(self.categories)).to_numpy()


class Catalogue:
    """Append-only: an article's number is its row in `news`, and adding one never renumbers the others."""

    def __init__(
        self,
        news: pl.DataFrame | None = None,
        readers: Ids | None = None,
        domain: Domain | None = None,
        entity_vectors: pl.DataFrame | None = None,
        topics: Ids | None = None,
    ) -> None:
        self.news = NEWS.to_frame() if news is None else news.select(NEWS.names())
        self.articles = Ids(self.news["news_id"])
        self.readers = Ids() if readers is None else readers
        self.domain = domain or Domain()
        self.entity_vectors = entity_vectors
        self.topics = topics or Ids([""])  # the names of categories and subcategories
        self.revised: list[int] = []  # articles whose row has changed, in that order
        self.category = np.zeros(0, np.int32)
        self.topic = np.zeros(0, np.int32)
        self.inside = np.zeros(0, bool)  # whether it is in the domain
        self.published, self.serials = (
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
        )  # a serial is the number in an id, or 0
        self._alphabetical = np.zeros(0, np.int64)
        self._id_hashes = np.zeros(0, np.int64)
        self._precedence: np.ndarray | None = None
        self._index(np.arange(self.news.height), self.news)

    def __len__(self) -> int:
        return len(self.topic)

    @property
    def precedence(self) -> np.ndarray:
        """Breaks ties between scores: the later published article wins, and then a hash of the id decides.

        It does not depend on the articles' numbers, which differ from one command to another.
        """
        if self._precedence is None:
            new_ids = self.news["news_id"][len(self._id_hashes) :].cast(pl.Binary).to_list()
            hashes = np.fromiter(map(zlib.crc32, new_ids), np.int64) % 2**_HASH_BITS
            self._id_hashes = np.append(self._id_hashes, hashes)
            self._precedence = self.published.clip(0, _LATEST_TIME) << _HASH_BITS | self._id_hashes
        return self._precedence

    def add(self, news: pl.DataFrame) -> np.ndarray:
        """Take in articles, and give their numbers. A row for a known id replaces the earlier row."""
        known = len(self)
        numbers = self.articles.add(news["news_id"])
        distinct, from_end = np.unique(numbers[::-1], return_index=True)
        rows = news.select(NEWS.names())[len(numbers) - 1 - from_end]
        old = int(distinct.searchsorted(known))
        changed = [place for place in range(old) if rows.row(place) != self.news.row(int(distinct[place]))]
        if changed:
            source = np.arange(known)
            source[distinct[changed]] = known + np.array(changed)
            self.news = pl.concat([self.news, rows])[source]
            self.revised += distinct[changed].tolist()
        self._extend(rows[old:])
        self._index(distinct, rows)
        return numbers

    def numbers(self, ids: pl.Series | Sequence[str | None]) -> np.ndarray:
        """An id without a news row becomes an article without text."""
        numbers = self.articles.add(ids)
        if len(self.articles) > len(self):
            blank = as_news(self.articles.names[len(self) :].to_frame("news_id"))
            self._extend(blank)
            self._index(np.arange(len(self), len(self.articles)), blank)
        return numbers

    def _extend(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self.news = pl.concat([self.news, rows], rechunk=self.news.n_chunks() > _CHUNKS)

    def _index(self, numbers: np.ndarray, rows: pl.DataFrame) -> None:
        """Bring the arrays up to date with these rows."""
        columns = {
            "category": self.topics.add(rows["category"]),
            "topic": self.topics.add(rows.select(TOPIC).to_series()),
            "inside": self.domain.holds(rows),
            "published": clock.seconds(rows["time"]),
            "serials": rows["news_id"]
            .str.extract(r"^\D*(\d{1,15})$")
            .cast(pl.Int64, strict=False)
            .fill_null(0)
            .to_numpy(),
        }
        for name, values in columns.items():
            array = np.pad(getattr(self, name), (0, self.news.height - len(getattr(self, name))))
            array[numbers] = values
            setattr(self, name, array)
        self._precedence = None
        if len(self._alphabetical) < len(self.topics):
            self._alphabetical = self.topics.names.rank("ordinal").to_numpy().astype(np.int64)

    def interests(self, histories: Histories) -> Ragged:
        """Numbers in `topics`: the domain's categories in each history or, without a domain, the most read."""
        counted = self.inside if self.domain.name else np.ones(0, bool)
        most = len(self.topics) if self.domain.name else FAVOURITES
        lists = (histories.articles, histories.starts, histories.stops)
        return Ragged(*_interests(*lists, self.topic, counted, self._alphabetical, most))


@compiled
def _interests(
    articles: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    topic: np.ndarray,
    counted: np.ndarray,
    alphabetical: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `most` commonest topics of each history, in alphabetical order. If `counted` is empty, all articles count."""
    counts = np.zeros(len(alphabetical), np.int64)
    seen = np.empty(len(alphabetical), np.int32)
    offsets = np.zeros(len(starts) + 1, np.int64)
    chosen = [np.int32(0) for _ in range(0)]
    for row in range(len(starts)):
        found = 0
        for article in articles[starts[row] : stops[row]]:
            if topic[article] != NO_TOPIC and (len(counted) == 0 or counted[article]):
                if counts[topic[article]] == 0:
                    seen[found] = topic[article]
                    found += 1
                counts[topic[article]] += 1
        for _ in range(min(found, most)):
            best = seen[0]
            for other in seen[1:found]:
                lead = counts[other] - counts[best]
                if lead > 0 or (lead == 0 and alphabetical[other] < alphabetical[best]):
                    best = other
            counts[best] = 0
            place = len(chosen)
            chosen.append(best)
            while place > offsets[row] and alphabetical[chosen[place - 1]] > alphabetical[best]:
                chosen[place] = chosen[place - 1]
                chosen[place - 1] = best
                place -= 1
        for other in seen[:found]:
            counts[other] = 0
        offsets[row + 1] = len(chosen)
    return np.array(chosen, np.int32), offsets


def _without_owner(method: Callable[[np.ndarray], Table]) -> Callable[[np.ndarray], Table]:
    """A session's method that does not keep the session alive. A replaced site is then freed at once."""
    if not inspect.ismethod(method):
        return method
    owner = weakref.proxy(method.__self__)
    return partial(method.__func__, owner)


class Encodings:
    """Which row of a session's own tables holds each article. An article is encoded when it is first needed."""

    def __init__(self, catalogue: Catalogue, append: Callable[[np.ndarray], None]) -> None:
        """`append` encodes the given articles, and puts them at the end of the tables."""
        self.catalogue = catalogue
        self._append = _without_owner(append)
        self.count = 0  # rows in the tables
        self._row = np.zeros(0, np.int32)
        self._revisions = len(catalogue.revised)

    def rows(self, articles: np.ndarray) -> np.ndarray:
        if len(self._row) < len(self.catalogue):
            self._row = np.pad(self._row, (0, len(self.catalogue) - len(self._row)), constant_values=-1)
        if self._revisions < len(self.catalogue.revised):
            self._row[self.catalogue.revised[self._revisions :]] = -1
            self._revisions = len(self.catalogue.revised)
        rows = self._row.take(articles)
        if len(rows) and rows.min() < 0:
            new = np.unique(articles[rows < 0])
            self._append(new)
            self._row[new] = self.count + np.arange(len(new))
            self.count += len(new)
            rows = self._row.take(articles)
        return rows

    def lists(self, articles: Ragged) -> Ragged:
        return articles.like(self.rows(articles.values))


class PoolRows(Generic[Table]):
    """A pool's rows of a session's table, side by side for matrix products.

    They are gathered again only if one lacks.
    """

    def __init__(self, gather: Callable[[np.ndarray], Table]) -> None:
        self._gather = _without_owner(gather)
        self._place = np.zeros(0, np.int64)
        self._table: Table | None = None

    def of(self, rows: np.ndarray) -> tuple[Table, np.ndarray]:
        """A table that holds these rows, and their places in it."""
        last = int(rows.max(initial=-1))
        if self._table is None or last >= len(self._place) or self._place.take(rows).min(initial=0) < 0:
            self._table = self._gather(rows)
            self._place = np.full(last + 1, -1)
            self._place[rows] = np.arange(len(rows))
        return self._table, self._place.take(rows)
