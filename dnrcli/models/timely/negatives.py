"""Negatives that are as popular as the click, for a network that will be added to the timely term.

Against random articles of the pool, a network mostly learns which articles were popular in its training days. The term
knows that better. Against articles that others have just clicked, only the reader's own taste is left to learn.
"""

from dataclasses import replace

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged

_RECENT_CLICKS = 200  # negatives come from this many of the site's latest clicks
_DRAWS = 20  # for each click; those that the reader has read are dropped
_SEED = 0  # fixed, so that all processes and all validations get the same lists


def with_popular_negatives(past: Past) -> Past:
    """A click log as an impression log. Each list is a click, followed by articles that were clicked just before."""
    shown = past.impressions
    clicks = past.events.clicks
    articles, offsets = _draw_lists(
        clicked=shown.candidates.values,  # on a click log, an impression's only candidate is its click
        site_clicks=clicks.news,
        earlier_counts=clicks.known.searchsorted(shown.time),
        read=shown.history.articles,
        read_starts=shown.history.starts,
        read_stops=shown.history.stops,
        rng=np.random.default_rng(_SEED),
    )
    lists = Ragged(articles, offsets)
    impressions = replace(shown, candidates=lists, labels=lists.with_values(lists.places() == 0))
    return replace(past, events=replace(past.events, pool_seconds=None), impressions=impressions)


@compiled
def _draw_lists(
    clicked: np.ndarray,
    site_clicks: np.ndarray,
    earlier_counts: np.ndarray,
    read: np.ndarray,
    read_starts: np.ndarray,
    read_stops: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The values and offsets of a Ragged. An article may be drawn twice, so that each counts by its popularity.

    For each of `clicked`, `earlier_counts` says how many of `site_clicks` came before it.
    """
    articles = np.empty(len(clicked) * (1 + _DRAWS), np.int32)
    offsets = np.zeros(len(clicked) + 1, np.int64)
    end = 0
    for row, earlier_count in enumerate(earlier_counts):
        articles[end] = clicked[row]
        end += 1
        recent = site_clicks[max(0, earlier_count - _RECENT_CLICKS) : earlier_count]
        own_read = read[read_starts[row] : read_stops[row]]
        for _ in range(min(_DRAWS, len(recent))):
            article = recent[int(rng.random() * len(recent))]
            if article != clicked[row] and article not in own_read:
                articles[end] = article
                end += 1
        offsets[row + 1] = end
    return articles[:end], offsets
