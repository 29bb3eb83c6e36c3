"""A click log shows no lists, so its candidates are the pool: the articles that anyone clicked shortly before."""

import numpy as np

from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.histories import group
from dnrcli.core.ragged import Ragged

_TRIES = 2000  # for each negative, before concluding that the reader has read the whole pool


class Pool:
    """The pool as it moves with the clicks."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self.latest = np.zeros(0, np.int64)  # each article's newest click

    def touch(self, articles: np.ndarray, times: np.ndarray, catalogue_size: int) -> None:
        if len(self.latest) < catalogue_size:
            self.latest = np.pad(self.latest, (0, catalogue_size - len(self.latest)), constant_values=NEVER)
        _note_clicks(self.latest, articles, times)

    def at(self, time: int) -> np.ndarray:
        """Article numbers, ascending."""
        return _clicked_since(self.latest, time - self.seconds)


class LivePool(Pool):
    """A site must list something after a silence that outlasts the pool, so such a silence does not count as time."""

    def touch(self, articles: np.ndarray, times: np.ndarray, catalogue_size: int) -> None:
        newest = np.maximum.accumulate(np.append(self.latest.max(initial=NEVER), times))
        start = 0
        for row in np.flatnonzero(np.diff(newest) > self.seconds).tolist():
            super().touch(articles[start:row], times[start:row], catalogue_size)
            self.latest[self.latest > NEVER] += newest[row + 1] - newest[row]
            start = row
        super().touch(articles[start:], times[start:], catalogue_size)

    def at(self, time: int) -> np.ndarray:
        pool = super().at(time)
        return pool if len(pool) else super().at(int(self.latest.max(initial=0)) + 1)


@compiled
def _note_clicks(latest: np.ndarray, news: np.ndarray, time: np.ndarray) -> None:
    for row in range(len(news)):
        latest[news[row]] = max(latest[news[row]], time[row])


@compiled
def _clicked_since(latest: np.ndarray, time: int) -> np.ndarray:
    found, count = np.empty(len(latest) + 1, np.int32), 0
    for article in range(len(latest)):
        found[count] = article
        count += latest[article] >= time
    return found[:count]


class Stays:
    """Each unbroken stay of an article in the pool, so that training can draw from the pool of any moment."""

    def __init__(self, clicks: Clicks, seconds: int, articles: int) -> None:
        order, _ = group(clicks.news, articles)
        news, time = clicks.news[order], clicks.time[order]
        begins = np.ones(len(news), bool)
        begins[1:] = (news[1:] != news[:-1]) | (time[1:] - time[:-1] > seconds)
        by_start = np.argsort(time[begins], kind="stable")
        self.article, self.first_click = news[begins][by_start], time[begins][by_start]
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


def best_of(scores: np.ndarray, pool: np.ndarray, read: Ragged, count: int) -> tuple[Ragged, np.ndarray]:
    """For each row of [requests, pool] scores, its best unread articles and their scores. The newer wins a tie."""
    articles, offsets, best = _best_of(
        np.require(scores, requirements=["C", "W"]), pool, read.values, read.offsets, count
    )
    return Ragged(articles, offsets), best


@compiled
def _best_of(
    scores: np.ndarray, pool: np.ndarray, read: np.ndarray, read_offsets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = min(count, len(pool))
    articles, best = np.empty(len(scores) * count, np.int32), np.empty(len(scores) * count, scores.dtype)
    offsets = np.zeros(len(scores) + 1, np.int64)
    for row in range(len(scores)):
        unread = _unread(pool, read[read_offsets[row] : read_offsets[row + 1]])
        start = end = offsets[row]
        for place in range(len(pool) - 1, -1, -1):
            full = end - start == count
            if (full and scores[row, place] <= best[end - 1]) or not unread[place]:
                continue
            end += not full
            slot = end - 1
            while slot > start and best[slot - 1] < scores[row, place]:
                articles[slot], best[slot] = articles[slot - 1], best[slot - 1]
                slot -= 1
            articles[slot], best[slot] = pool[place], scores[row, place]
        offsets[row + 1] = end
    return articles[: offsets[-1]], offsets, best[: offsets[-1]]


@compiled
def _unread(pool: np.ndarray, read: np.ndarray) -> np.ndarray:
    unread = np.ones(len(pool), np.bool_)
    for article in read:
        place = np.searchsorted(pool, article)
        if place < len(pool) and pool[place] == article:
            unread[place] = False
    return unread


def distinct_rows(scores: np.ndarray) -> np.ndarray:
    """A model that ignores the reader may broadcast one row to all requests, and then only that one is read."""
    return np.ascontiguousarray(scores[:1] if scores.strides[0] == 0 else scores)


def rank_clicks(scores: np.ndarray, pool: np.ndarray, clicked: np.ndarray, read: Ragged, at_once: Ragged) -> np.ndarray:
    """[requests, 3]: how many rivals score above each click, how many the same, and how many there are.

    Its rivals are the pool without what the reader had read or clicked `at_once`, in the same second. A click that is
    not in the pool has -1 above it.
    """
    return _rank_clicks(
        distinct_rows(scores), pool, clicked, read.values, read.offsets, at_once.values, at_once.offsets
    )


@compiled
def _rank_clicks(
    scores: np.ndarray,
    pool: np.ndarray,
    clicked: np.ndarray,
    read: np.ndarray,
    read_offsets: np.ndarray,
    at_once: np.ndarray,
    at_once_offsets: np.ndarray,
) -> np.ndarray:
    ranks = np.zeros((len(clicked), 3), np.int64)
    for row in range(len(clicked)):
        line, place = scores[min(row, len(scores) - 1)], np.searchsorted(pool, clicked[row])
        offered = place < len(pool) and pool[place] == clicked[row]
        score, above, tied, size = line[place] if offered else np.inf, 0, 0, len(pool)
        for other in range(len(pool)):
            above += line[other] > score
            tied += line[other] == score
        own = (
            read[read_offsets[row] : read_offsets[row + 1]],
            at_once[at_once_offsets[row] : at_once_offsets[row + 1]],
        )
        for article in np.unique(np.concatenate(own)):
            place = np.searchsorted(pool, article)
            if place < len(pool) and pool[place] == article:
                above, tied, size = above - (line[place] > score), tied - (line[place] == score), size - 1
        ranks[row, 0], ranks[row, 1], ranks[row, 2] = above if offered else -1, tied, size
    return ranks
