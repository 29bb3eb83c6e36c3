"""A site asks a model two questions, and one log can teach both.

- What should this reader get from the pool, which is all recent articles? The examples are clicks.
- In which order should this given list be? The examples are shown lists, with their clicks.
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
    is_counted = record.add(clicks.user, clicks.news, clicks.time)  # False for a reload
    if not is_counted.all():
        clicks = clicks.take(is_counted)

    if past.impressions.history.times is None:  # the source gave histories, which the clicks do not hold
        impressions = _one_for_each_click(past.impressions)
    elif past.is_click_log and past.catalogue.domain.name:  # only these clicks are by the domain's readers
        impressions = past.impressions
    else:
        impressions = _as_impressions(_on_the_days_of(past.impressions, clicks), record)
    events = Events(past.events.shown.unlabelled(), clicks, past.pool_seconds, delayed=True)
    return Past(past.catalogue, events, impressions, past.pool_seconds)


def as_impression_log(past: Past) -> Past:
    """The same days, with the shown lists as impressions. A click log may have none."""
    if not past.is_click_log:
        return past
    lists = past.lists_beside_clicks.between(*_period_of(past.impressions))
    return Past(past.catalogue, replace(past.events, pool_seconds=None), lists, past.pool_seconds)


def _period_of(impressions: Impressions) -> tuple[int, int]:
    """The time of the first impression, and the second after the last one."""
    if not len(impressions):
        return 0, 0
    return int(impressions.time[0]), int(impressions.time[-1]) + 1


def _on_the_days_of(impressions: Impressions, clicks: Clicks) -> Clicks:
    start, stop = _period_of(impressions)
    is_in_period = (clicks.time >= start) & (clicks.time < stop)
    is_in_domain = clicks.origin != Origin.BACKGROUND
    return clicks.take(np.flatnonzero(is_in_period & is_in_domain))


def _as_impressions(clicks: Clicks, record: ReadingRecord) -> Impressions:
    ids = np.arange(1, len(clicks) + 1)
    histories = record.histories(clicks.user).before(clicks.time)
    return clicks.as_impressions(ids, histories)


def _one_for_each_click(shown: Impressions) -> Impressions:
    """Each list is repeated for each of its clicks, with that click as its only candidate."""
    clicked = shown.candidates.where(shown.labels.values)
    one_each = Ragged(clicked.values, offsets=np.arange(len(clicked.values) + 1))
    labels = one_each.with_values(np.ones(len(one_each), bool))
    without_lists = replace(shown, candidates=Ragged.empty(len(shown)), labels=Ragged.empty(len(shown)))
    return replace(without_lists.take(clicked.rows()), candidates=one_each, labels=labels)
