"""A site remembers a window of time. What is older leaves it, so that its memory is bounded."""

from dataclasses import replace

import numpy as np

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids
from dnrcli.core.past import Past

KEEP_DAYS = 60
_STEPS = 4  # in which the window moves by its own length


def days_of(events: Events) -> set[int]:
    return {*np.unique(events.shown.time // clock.DAY).tolist(), *np.unique(events.clicks.known // clock.DAY).tolist()}


def window_start(days: set[int], keep: int) -> int:
    """Only days with events count, so a pause costs a site nothing. All replicas have the same days, and so agree."""
    step = max(keep // _STEPS, 1)
    dropped = (len(days) - keep) // step * step
    return sorted(days)[dropped] * clock.DAY if dropped > 0 else clock.NEVER


def last_time(events: Events) -> int:
    return int(max(events.shown.time.max(initial=clock.NEVER), events.clicks.known.max(initial=clock.NEVER)))


def since(past: Past, start: int) -> Past:
    """The events from `start` on, over a catalogue without the readers and articles that only earlier events name."""
    old, kept = past.events.between(clock.NEVER, start), past.events.between(start, clock.FOREVER)
    if not len(old):
        return past
    catalogue, shown, clicks = past.catalogue, kept.shown, kept.clicks
    articles, readers = np.full(len(catalogue) + 1, len(kept) > 0), np.zeros(len(catalogue.readers) + 1, bool)
    articles[:-1][_named(old, len(catalogue))] = False  # those with no event at all may be about to come out
    articles[:-1] |= _named(kept, len(catalogue))
    readers[shown.user] = readers[clicks.user] = True
    article, reader = (
        np.append(marks[:-1].cumsum() - 1, -1).astype(np.int32) for marks in (articles, readers)
    )  # -1 stays
    read = shown.history.lists()
    shown = replace(
        shown,
        user=reader[shown.user],
        reading=article[shown.reading],
        history=Histories.of(read.like(article[read.values])),
        candidates=shown.candidates.like(article[shown.candidates.values]),
    )
    events = Events(shown, replace(clicks, user=reader[clicks.user], news=article[clicks.news]), kept.pool_seconds)
    names = Ids(catalogue.readers.names.filter(readers[:-1]))
    return Past(Catalogue(catalogue.news.filter(articles[:-1]), names, catalogue.domain), events, past.impressions)


def _named(events: Events, articles: int) -> np.ndarray:
    named, shown = np.zeros(articles, bool), events.shown
    shown.history.mark(named)
    named[shown.candidates.values] = named[shown.reading[shown.reading >= 0]] = named[events.clicks.news] = True
    return named
