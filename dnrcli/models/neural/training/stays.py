"""Negatives for a click log: articles that others clicked shortly before."""

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.histories import group
from dnrcli.core.ragged import Ragged

_TRIES = 2000  # for each negative, before concluding that the reader has read the whole pool


class Stays:
    """Each unbroken stay of an article in the pool, so that training can draw from the pool of any moment."""

    def __init__(self, clicks: Clicks, seconds: int, articles: int) -> None:
        order, _ = group(clicks.news, articles)
        news = clicks.news[order]
        time = clicks.time[order]
        begins = np.ones(len(news), bool)
        begins[1:] = (news[1:] != news[:-1]) | (time[1:] - time[:-1] > seconds)
        by_start = np.argsort(time[begins], kind="stable")
        self.article = news[begins][by_start]
        self.first_click = time[begins][by_start]
        self.last_moment = time[np.roll(begins, -1)][by_start] + seconds

    def draw(self, time: np.ndarray, barred: Ragged, count: int, rng: np.random.Generator) -> np.ndarray:
        """[times, count] articles, drawn evenly from each moment's pool without its `barred`; -1 if it has none."""
        begun = self.first_click.searchsorted(time)
        return _draw(self.article, self.last_moment, begun, time, barred.values, barred.offsets, count, rng)


@compiled
def _draw(
    article: np.ndarray,
    last_moment: np.ndarray,
    begun: np.ndarray,
    time: np.ndarray,
    barred: np.ndarray,
    offsets: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    drawn = np.full((len(time), count), -1, np.int32)
    for row in range(len(time)):
        found = 0
        for _ in range(_TRIES * count if begun[row] else 0):
            stay = int(rng.random() * begun[row])
            if last_moment[stay] >= time[row] and not (barred[offsets[row] : offsets[row + 1]] == article[stay]).any():
                drawn[row, found] = article[stay]
                found += 1
                if found == count:
                    break
    return drawn
