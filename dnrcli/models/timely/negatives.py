"""Negatives that are as popular as the click, for a network that will be added to the timely term.

The *timely term* is a score from an article's age, showings and clicks, which is the same for all readers.

Against random candidates, a network mostly learns which articles were popular in its training days. The term
knows that better. Against articles that anyone is as likely to click, only the reader's own taste is left to learn.
"""

from dataclasses import replace

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.events import NOTHING_SHOWN
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import REPLAY
from dnrcli.core.requests import Impressions
from dnrcli.evaluation import scoring
from dnrcli.models.timely.term import TimelyTerm

_RECENT_CLICKS = 200  # on a click log, negatives come from this many of the site's latest clicks
_DRAWS = 20  # negatives for each click; a training step takes a few of them
_SEED = 0  # fixed, so that all processes and all validations get the same lists


def with_popular_negatives(past: Past, term: TimelyTerm) -> Past:
    """An impression log with a list for each click: the click, and then its negatives. These may repeat."""
    if past.is_click_log:
        shown = past.impressions
        lists = _from_recent_clicks(past)
    else:
        shown, lists = _from_shown_lists(past, term)
    impressions = replace(shown, candidates=lists, labels=lists.with_values(lists.places() == 0))
    events = replace(past.events, pool_seconds=None)  # events without `pool_seconds` are those of an impression log
    return replace(past, events=events, impressions=impressions)


def _from_shown_lists(past: Past, term: TimelyTerm) -> tuple[Impressions, Ragged]:
    """Each click's impression and new list. An unclicked candidate is drawn as often as the term expects a click."""
    usable = scoring.measurable_sample(past, most=None)  # the lists with both a click and an unclicked candidate
    session = term.session(past.catalogue, REPLAY)
    if usable is None or session is None:
        return NOTHING_SHOWN, Ragged.empty(0)
    shown = usable.impressions
    is_clicked = shown.labels.values
    logits = shown.candidates.with_values(scoring.score(usable, session, REPLAY).scores)
    clicked = shown.candidates.where(is_clicked)
    list_of_click = clicked.rows()
    unclicked = shown.candidates.where(~is_clicked)
    unclicked_logits = logits.where(~is_clicked)
    rng = np.random.default_rng(_SEED)
    places = _draw_by_softmax(unclicked_logits.values, unclicked.offsets, list_of_click, rng)
    table = np.column_stack([clicked.values, unclicked.values[places]])  # [clicks, 1 + draws]
    lists = Ragged.from_lengths(table.ravel(), np.full(len(table), 1 + _DRAWS))
    return shown.take(list_of_click), lists


@compiled
def _draw_by_softmax(
    logits: np.ndarray, offsets: np.ndarray, list_of_click: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """[clicks, draws]: places in `logits`. Each click draws from its own list. `offsets` say where each list starts."""
    places = np.empty((len(list_of_click), _DRAWS), np.int64)
    for click, own_list in enumerate(list_of_click):
        own_logits = logits[offsets[own_list] : offsets[own_list + 1]].astype(np.float64)
        running_totals = np.exp(own_logits - own_logits.max()).cumsum()
        places[click] = offsets[own_list] + np.searchsorted(running_totals, rng.random(_DRAWS) * running_totals[-1])
    return places


def _from_recent_clicks(past: Past) -> Ragged:
    """For each click of a click log, a list: the click, and then articles that others clicked just before."""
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
    return Ragged(articles, offsets)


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
