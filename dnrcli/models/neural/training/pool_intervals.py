"""Negatives for a click log, which has no shown lists. They come from the *pool*: the recently clicked articles."""

from dataclasses import dataclass

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.histories import group
from dnrcli.core.ragged import Ragged

NO_ARTICLE = -1
_TRIES = 2000  # for each negative, before concluding that the reader has read the whole pool


@dataclass(frozen=True)
class PoolIntervals:
    """Each unbroken interval that an article spent in the pool, in the order of their starts.

    A click puts an article into the pool for a fixed time. It leaves if no other click follows within that time.
    """

    # Each array has one entry for each interval.
    article: np.ndarray
    start: np.ndarray  # the time of the first click; the article is in the pool from the next second
    end: np.ndarray  # the last second in which the article is in the pool

    @classmethod
    def of(cls, clicks: Clicks, pool_seconds: int, articles: int) -> "PoolIntervals":
        """`articles` is the number of articles in the catalogue."""
        # `group` gives the order that sorts the clicks by article. Within an article, they stay in time order.
        by_article, _ = group(clicks.news, articles)
        news = clicks.news[by_article]
        time = clicks.time[by_article]
        is_other_article = np.diff(news) != 0
        is_after_gap = np.diff(time) > pool_seconds
        is_first = np.ones(len(news), bool)  # whether each click begins an interval
        is_first[1:] = is_other_article | is_after_gap
        # A click ends an interval if the next click begins one. The roll gives the very last click `is_first[0]`, True.
        is_last = np.roll(is_first, -1)
        by_start = np.argsort(time[is_first], kind="stable")
        return cls(
            article=news[is_first][by_start],
            start=time[is_first][by_start],
            end=time[is_last][by_start] + pool_seconds,
        )

    def draw(self, time: np.ndarray, excluded: Ragged, count: int, rng: np.random.Generator) -> np.ndarray:
        """[times, count] articles, drawn uniformly from the pool at each time.

        For each time, `excluded` has the articles that must not be drawn, such as those that the reader has read. If
        no other article is found in the pool, the result is NO_ARTICLE. An article may be drawn more than once.
        """
        return _draw(
            article=self.article,
            end=self.end,
            started=self.start.searchsorted(time),
            time=time,
            excluded=excluded.values,
            excluded_offsets=excluded.offsets,
            count=count,
            rng=rng,
        )


@compiled
def _draw(
    article: np.ndarray,
    end: np.ndarray,
    started: np.ndarray,  # for each time, how many intervals began before it
    time: np.ndarray,
    excluded: np.ndarray,
    excluded_offsets: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Rejection sampling: draw any interval that has begun, and keep it if it has not ended."""
    drawn = np.full((len(time), count), NO_ARTICLE, np.int32)
    for row in range(len(time)):
        if started[row] == 0:
            continue
        excluded_here = excluded[excluded_offsets[row] : excluded_offsets[row + 1]]
        filled = 0
        for _ in range(_TRIES * count):
            interval = int(rng.random() * started[row])
            is_in_pool = end[interval] >= time[row]
            if is_in_pool and not (excluded_here == article[interval]).any():
                drawn[row, filled] = article[interval]
                filled += 1
                if filled == count:
                    break
    return drawn
