"""A site asks a model two questions, and one log can teach both.

- What should this reader get from the pool, which is all recent articles? The examples are clicks.
- In which order should this given list be? The examples are shown lists, with their clicks.

This module turns a `Past` of either kind into the other. A `Past` has the examples of some days, which it calls
`impressions`, and all `events` up to their end. A domain is a set of categories to which a dataset may be limited.
"""

from dataclasses import replace

import numpy as np

from dnrcli.core.events import Clicks, Events, Origin
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.reading import ReadingRecord
from dnrcli.core.requests import Impressions


def as_click_log(past: Past) -> Past:
    """The same days as a live site sees them. Each click is an impression, which is ranked in the pool.

    That includes a reader's first click, anonymous clicks, and the first click on a new article.
    """
    record = ReadingRecord()
    record.make_room(len(past.catalogue.readers))
    clicks = past.events.clicks
    is_counted = record.add(clicks.user, clicks.news, clicks.time)  # False for a click that only reloads a page
    if not is_counted.all():
        clicks = clicks.take(is_counted)

    if past.impressions.history.times is None:
        # Histories without times came with the lists, and cannot be rebuilt from the clicks. So we use the lists.
        impressions = _one_for_each_click(past.impressions)
    else:
        examples = _examples_among(clicks, past)
        times = examples.times_of_request(past.events.shown.ids, past.events.shown.time)
        ids = np.arange(1, len(examples) + 1)
        impressions = examples.as_impressions(ids, times, record.histories(examples.user))
    # A live site sees a list before its clicks. So the lists lose their labels, and the clicks arrive `delayed`.
    events = Events(past.events.shown.unlabelled(), clicks, past.pool_seconds, delayed=True)
    return Past(past.catalogue, events, impressions, past.pool_seconds)


def as_impression_log(past: Past) -> Past:
    """The same days, with the shown lists as impressions. A click log without shown lists gives no impressions."""
    if not past.is_click_log:
        return past
    lists = past.lists_beside_clicks.between(*_period_of(past.impressions))
    events = replace(past.events, pool_seconds=None)  # only the events of a click log have `pool_seconds`
    return Past(past.catalogue, events, lists, past.pool_seconds)


def _period_of(impressions: Impressions) -> tuple[int, int]:
    """The time of the first impression, and the second after the last one."""
    if not len(impressions):
        return 0, 0
    return int(impressions.time[0]), int(impressions.time[-1]) + 1


def _examples_among(clicks: Clicks, past: Past) -> Clicks:
    """The clicks from the first of `past.impressions` to the last. With a domain, only those of its readers."""
    start, stop = _period_of(past.impressions)
    is_in_period = (clicks.time >= start) & (clicks.time < stop)
    if past.is_click_log and past.catalogue.domain.name:
        is_wanted = clicks.origin == Origin.LABEL  # the dataset made an impression of it
    else:
        is_wanted = clicks.origin != Origin.BACKGROUND  # a background click is outside the domain, or from a history
    return clicks.take(np.flatnonzero(is_in_period & is_wanted))


def _one_for_each_click(shown: Impressions) -> Impressions:
    """Each list is repeated for each of its clicks, with that click as its only candidate."""
    clicked = shown.candidates.where(shown.labels.values)  # for each list, its clicked articles
    one_each = Ragged(clicked.values, offsets=np.arange(len(clicked.values) + 1))  # for each click, a list of one
    labels = one_each.with_values(np.ones(len(one_each), bool))
    # The old candidates are dropped first, so that `take` does not copy them for every click.
    without_candidates = replace(shown, candidates=Ragged.empty(len(shown)), labels=Ragged.empty(len(shown)))
    list_of_each_click = clicked.rows()
    return replace(without_candidates.take(list_of_each_click), candidates=one_each, labels=labels)
