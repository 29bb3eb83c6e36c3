"""From [requests, pool] scores to lists and ranks.

Of two articles with one score, that with the higher `Catalogue.precedence` comes first.
"""

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.ragged import Ragged

UNLISTED = float(np.finfo(np.float32).min)  # stands for the score of an article that a score file does not list
ABOVE, TIED, OTHERS = 0, 1, 2  # the columns of `rank_clicks`
NOT_OFFERED = -1


def distinct_rows(scores: np.ndarray) -> np.ndarray:
    """A model that ignores the reader may broadcast one row to all requests, and then only that one is read."""
    rows = scores[:1] if scores.strides[0] == 0 else scores
    return rows if rows.flags.carray else rows.copy()  # the compiled loops take one kind of array


def best_of(
    scores: np.ndarray, pool: np.ndarray, skipped: Ragged, count: int, precedence: np.ndarray
) -> tuple[Ragged, np.ndarray]:
    """For each request, the best articles that it does not skip, and their scores."""
    articles, offsets, best = _best_of(distinct_rows(scores), pool, skipped.values, skipped.offsets, count, precedence)
    return Ragged(articles, offsets), best


def rank_clicks(
    scores: np.ndarray,
    pool: np.ndarray,
    skipped: Ragged,
    requests: np.ndarray,
    clicked: np.ndarray,
    precedence: np.ndarray,
) -> np.ndarray:
    """[clicks, 3]: how many other articles of a click's list are above it, are tied with it, and are there in all.

    `requests` gives each click's row of `scores`, and ascends. Only UNLISTED articles are ever tied.
    """
    return _rank_clicks(distinct_rows(scores), pool, skipped.values, skipped.offsets, requests, clicked, precedence)


@compiled
def _offered(pool: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    offered = np.ones(len(pool), np.bool_)
    for article in skipped:
        place = np.searchsorted(pool, article)
        if place < len(pool) and pool[place] == article:
            offered[place] = False
    return offered


@compiled
def _best_of(
    scores: np.ndarray,
    pool: np.ndarray,
    skipped: np.ndarray,
    skipped_offsets: np.ndarray,
    count: int,
    precedence: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    requests = len(skipped_offsets) - 1
    count = min(count, len(pool))
    articles = np.empty(requests * count, np.int32)
    best = np.empty(requests * count, scores.dtype)
    offsets = np.zeros(requests + 1, np.int64)

    def beats(score: float, article: int, slot: int) -> bool:
        return score > best[slot] or (score == best[slot] and precedence[article] > precedence[articles[slot]])

    if not count:
        return articles, offsets, best
    for row in range(requests):
        line = scores[min(row, len(scores) - 1)]
        offered = _offered(pool, skipped[skipped_offsets[row] : skipped_offsets[row + 1]])
        start = end = offsets[row]
        for place in range(len(pool) - 1, -1, -1):  # the newest first: they are usually the best
            full = end - start == count
            if (full and not beats(line[place], pool[place], end - 1)) or not offered[place]:
                continue
            if not full:
                end += 1
            slot = end - 1
            while slot > start and beats(line[place], pool[place], slot - 1):
                articles[slot] = articles[slot - 1]
                best[slot] = best[slot - 1]
                slot -= 1
            articles[slot] = pool[place]
            best[slot] = line[place]
        offsets[row + 1] = end
    return articles[: offsets[-1]], offsets, best[: offsets[-1]]


@compiled
def _rank_clicks(
    scores: np.ndarray,
    pool: np.ndarray,
    skipped: np.ndarray,
    skipped_offsets: np.ndarray,
    requests: np.ndarray,
    clicked: np.ndarray,
    precedence: np.ndarray,
) -> np.ndarray:
    ranks = np.zeros((len(clicked), 3), np.int64)
    offered = np.zeros(0, np.bool_)
    size = 0
    for click, row in enumerate(requests):
        if click == 0 or row != requests[click - 1]:
            offered = _offered(pool, skipped[skipped_offsets[row] : skipped_offsets[row + 1]])
            size = int(np.count_nonzero(offered))
        place = np.searchsorted(pool, clicked[click])
        if place == len(pool) or pool[place] != clicked[click] or not offered[place]:
            ranks[click, ABOVE] = NOT_OFFERED
            ranks[click, OTHERS] = size
            continue
        line = scores[min(row, len(scores) - 1)]
        score = line[place]
        above = tied = 0
        for other in range(len(pool)):
            above += (line[other] > score) & offered[other]
            tied += (line[other] == score) & offered[other]
        tied -= 1  # the click itself
        if tied and score > UNLISTED:
            tied = 0
            for other in range(len(pool)):
                if line[other] == score and offered[other]:
                    above += precedence[pool[other]] > precedence[clicked[click]]
        ranks[click, ABOVE] = above
        ranks[click, TIED] = tied
        ranks[click, OTHERS] = size - 1
    return ranks
