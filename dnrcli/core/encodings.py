"""Caches for the vectors of a session's articles. A session is a trained model in use."""

import inspect
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from dnrcli.core.ragged import Ragged, grown

if TYPE_CHECKING:
    from dnrcli.core.catalogue import Catalogue

_MISSING = -1  # in place of a row's number: the article or row is not in the cache
Table = TypeVar("Table")


def _weakly_bound(method: Callable[[np.ndarray], Table]) -> Callable[[np.ndarray], Table]:
    """The same method, with only a weak reference to its session.

    A session holds its caches, and they hold its methods. That cycle would keep a replaced session in memory.
    """
    if not inspect.ismethod(method):
        return method
    session = weakref.proxy(method.__self__)
    return partial(method.__func__, session)


class Encodings:
    """An index from articles to the rows of a session's tables of vectors.

    An article is encoded when it is first needed.
    """

    def __init__(self, catalogue: "Catalogue", append: Callable[[np.ndarray], None]) -> None:
        """`append` encodes the given articles, and puts them at the end of the session's tables."""
        self.catalogue = catalogue
        self.count = 0  # rows in the tables
        self._append = _weakly_bound(append)
        self._row_of_article = np.zeros(0, np.int32)  # it has spare entries at its end
        self._revisions_seen = len(catalogue.revised)  # `revised` gets an article's number whenever it is edited

    def rows(self, articles: np.ndarray) -> np.ndarray:
        """The row of each article. New and revised articles are encoded first."""
        # The catalogue may have new articles. `grown` lengthens the array if need be, and fills it up with _MISSING.
        self._row_of_article = grown(self._row_of_article, len(self.catalogue), _MISSING)
        row_of_article = self._row_of_article[: len(self.catalogue)]
        newly_revised = self.catalogue.revised[self._revisions_seen :]
        if newly_revised:
            row_of_article[newly_revised] = _MISSING  # they get new rows; their old rows stay in the tables, unused
            self._revisions_seen += len(newly_revised)
        rows = row_of_article.take(articles)
        if len(rows) and rows.min() == _MISSING:  # _MISSING is below every real row
            missing = np.unique(articles[rows == _MISSING])
            self._append(missing)
            row_of_article[missing] = self.count + np.arange(len(missing))
            self.count += len(missing)
            rows = row_of_article.take(articles)
        return rows

    def lists(self, articles: Ragged) -> Ragged:
        """The same lists, with each article replaced by its row."""
        return articles.with_values(self.rows(articles.values))


class PoolRows(Generic[Table]):
    """A copy of the pool's rows of a session's table, next to each other for fast matrix products.

    The pool is the set of recent articles from which lists are chosen.
    The copy is cached. It is rebuilt when a requested row is missing.
    """

    def __init__(self, gather: Callable[[np.ndarray], Table]) -> None:
        """`gather` copies the given rows out of the session's table."""
        self._gather = _weakly_bound(gather)
        self._copy: Table | None = None
        self._place_in_copy = np.zeros(0, np.int64)  # indexed by the row in the session's table; may be _MISSING

    def of(self, rows: np.ndarray) -> tuple[Table, np.ndarray]:
        """A copy that holds these rows, and their places in it."""
        size = int(rows.max(initial=-1)) + 1  # the length that `_place_in_copy` needs; 0 if there are no rows
        has_all_rows = size <= len(self._place_in_copy) and _MISSING not in self._place_in_copy.take(rows)
        if self._copy is None or not has_all_rows:
            self._copy = self._gather(rows)
            self._place_in_copy = np.full(size, _MISSING)
            self._place_in_copy[rows] = np.arange(len(rows))
        return self._copy, self._place_in_copy.take(rows)
