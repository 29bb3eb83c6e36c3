"""Copies of one story: articles with the same words in their titles, and at most 12 hours apart."""

import numpy as np

from dnrcli.core.ages import HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.folding import fold_column
from dnrcli.core.ids import UNKNOWN, Ids
from dnrcli.core.pool import Pool
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import distinct_rows

COPY_WITHIN = 12 * HOUR  # so that a daily column is no copy of yesterday's


class Copies:
    def __init__(self, catalogue: Catalogue, pool: Pool) -> None:
        self._catalogue = catalogue
        self._pool = pool
        self._titles = Ids()
        self._title = np.zeros(0, np.int32)  # each article's number in `_titles`
        self._shared = np.zeros(0, bool)  # whether another article has that title too
        self._any = False

    def update(self, articles: np.ndarray) -> None:
        """Call this with the articles that are new in the catalogue, or have changed."""
        titles = fold_column(self._catalogue.news["title"].gather(articles))
        titles = titles.str.replace_all(r"[^\w]+", " ").str.strip_chars().replace("", None)
        self._title = np.pad(self._title, (0, len(self._catalogue) - len(self._title)), constant_values=UNKNOWN)
        self._title[articles] = self._titles.add(titles)
        counts = np.bincount(self._title + 1)
        self._shared = (self._title != UNKNOWN) & (counts[self._title + 1] > 1)
        self._any = bool(self._shared.any())

    def hidden(self, scores: np.ndarray, pool: np.ndarray, read: Ragged) -> Ragged:
        """For each request, the pool's copies of an article that was read, or of a better one that is listed."""
        if not self._any:
            return Ragged.empty(len(read))
        places = np.flatnonzero(self._shared[pool])
        if not len(places):
            return Ragged.empty(len(read))
        places = places[np.argsort(-self._catalogue.precedence[pool[places]])]
        values, offsets = _hidden(
            np.ascontiguousarray(distinct_rows(scores)[:, places]),
            pool[places],
            read.values,
            read.offsets,
            self._title,
            self._catalogue.published,
            self._pool.first_events(),
        )
        return Ragged(values, offsets)


@compiled
def _hidden(
    scores: np.ndarray,
    articles: np.ndarray,
    read: np.ndarray,
    read_offsets: np.ndarray,
    title: np.ndarray,
    published: np.ndarray,
    first_events: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`articles` are in the order of precedence, and `scores` has a column for each."""

    def time_of(article: int) -> int:
        return published[article] if published[article] != NEVER else first_events[article]

    def are_close(one: int, other: int) -> bool:
        return FOREVER in (time_of(one), time_of(other)) or abs(time_of(one) - time_of(other)) <= COPY_WITHIN

    requests = len(read_offsets) - 1
    hidden = np.empty(requests * len(articles), np.int32)
    offsets = np.zeros(requests + 1, np.int64)
    for row in range(requests):
        own = read[read_offsets[row] : read_offsets[row + 1]]
        ranked = articles[np.argsort(-scores[min(row, len(scores) - 1)], kind="mergesort")]
        entries = np.concatenate((own, ranked))  # read articles come first, so they hide their copies
        order = np.argsort(title[entries], kind="mergesort")
        is_kept = np.ones(len(entries), np.bool_)
        count = offsets[row]
        start = 0  # of the run of `order` that has one title
        for place, entry in enumerate(order):
            if title[entries[entry]] != title[entries[order[start]]]:
                start = place
            if entry < len(own):
                continue
            for earlier in order[start:place]:
                if is_kept[earlier] and are_close(entries[entry], entries[earlier]):
                    is_kept[entry] = False
                    hidden[count] = entries[entry]
                    count += 1
                    break
        offsets[row + 1] = count
    return hidden[: offsets[-1]], offsets
