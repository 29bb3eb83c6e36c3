"""Replays a dataset in time order: a model observes the events, and is asked about the impressions.

Evaluation, validation and the logging of features all use this.

An impression log has the lists that readers were shown. A click log has only clicks. There, each click is an
impression, and its candidates are the pool: the articles that were recent at its time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from dnrcli import progress
from dnrcli.core import ages, clock
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.past import Past
from dnrcli.core.pool import Pool
from dnrcli.core.ragged import Ragged, spans
from dnrcli.core.requests import UNKNOWN_DEVICE, Impressions, Requests
from dnrcli.core.session import Session
from dnrcli.errors import UsageError

PROTOCOLS = ("frozen", "exposures", "replay")
_SCORES_AT_ONCE = 2**21  # about this many scores are asked for in one call of a session (a model in use)


@dataclass(frozen=True)
class Protocol:
    """What a model knows when it is asked.

    - frozen: nothing after its training.
    - exposures: also what earlier impressions showed, but not what was clicked.
    - replay: all earlier impressions and clicks.
    """

    name: str
    refresh: int = 0  # seconds. With 3600, the model knows the events and histories as of the last full hour.

    @classmethod
    def parse(cls, name: str | None, refresh: str | None, on_a_pool: bool) -> "Protocol":
        """The protocol that the command-line options ask for.

        `on_a_pool` says that all recent articles are ranked, as on a click log, and not the lists that were shown.
        The default is replay on a pool or with `--refresh`, and otherwise frozen.
        """
        if not name:
            name = "replay" if (on_a_pool or refresh) else "frozen"
        if name not in PROTOCOLS:
            raise UsageError(f"There is no protocol {name!r}. Use one of: {', '.join(PROTOCOLS)}.")
        if refresh and name != "replay":
            raise UsageError(f"--refresh needs the protocol replay, not {name}.")
        return cls(name, ages.parse_age(refresh, "--refresh") if refresh else 0)

    @property
    def kind(self) -> str:
        """The word "refresh" if `refresh` is set, and otherwise the name. A model may train a ranker for each kind."""
        return "refresh" if self.refresh else self.name

    def facts(self) -> dict[str, str]:
        """The protocol as it is written in results."""
        facts = {"protocol": self.name}
        if self.refresh:
            facts["refresh"] = ages.written_age(self.refresh)
        return facts


FROZEN = Protocol("frozen")
EXPOSURES = Protocol("exposures")
REPLAY = Protocol("replay")
HOURLY = Protocol("replay", ages.HOUR)


@dataclass(frozen=True)
class Question:
    """The requests for one call of a session."""

    rows: slice  # their rows in `past.impressions`, which holds their ids and labels
    requests: Requests
    pool: np.ndarray | None  # on a click log, the candidates of all these requests


def replay(past: Past, session: Session, protocol: Protocol, trained_until: int | None = None) -> Iterator[Question]:
    """Each impression as a request, in time order, after `session` has observed what the protocol lets it know.

    For example, there is a click at 9:00, and there are impressions at 9:00 and 9:05:
    - Under replay, the session observes the click between the two impressions.
    - With a refresh of one hour, both impressions are asked as of 9:00, before the click is observed.
    - Under exposures, the session observes the list of 9:00 before it is asked at 9:05. It never observes the click.
    - Under frozen, it observes nothing.

    The requests of one question have the same time, because a later request's history may reveal an earlier label.
    Many seconds are asked at once only if all of this holds: the session scores each request by itself (`rowwise`),
    it observes nothing, and no request can reveal another's label (`revealing`).
    """
    if not len(past.impressions):
        return
    hidden_from = int(past.impressions.time[0])  # frozen and exposures hide the clicks from this time on
    if trained_until is not None:
        hidden_from = min(hidden_from, trained_until + 1)
    asked = _impressions_as_asked(past, protocol, hidden_from)
    visible = _visible_events(past.events, protocol, hidden_from)
    is_observing = session.adapts and protocol.name != "frozen"  # a session that `adapts` learns from events

    # A moment is a group of impressions that are asked together.
    if session.rowwise and not is_observing and not past.revealing:
        first_rows = np.zeros(1, np.int64)  # all impressions form one moment
    else:
        first_rows = np.flatnonzero(np.diff(asked.time, prepend=clock.NEVER))  # the rows at which the time changes
    moments = asked.time[first_rows]
    row_ranges = pairwise([*first_rows.tolist(), len(asked)])
    lists_by_moment = _new_rows_before_each(moments, visible.shown.time)
    clicks_by_moment = _new_rows_before_each(moments, visible.clicks.known)  # `known` is when a click became known
    pools = _pools_at(moments, past)
    timeline = zip(row_ranges, lists_by_moment, clicks_by_moment, pools, strict=True)

    needed_articles = past.named_articles(newest=session.history)  # `history` is how many articles of a history it uses
    session.expect(needed_articles)  # so that it can encode them all at once
    with progress.task("Replaying" if is_observing else "Scoring", len(asked)) as advance:
        for (start, stop), new_lists, new_clicks, pool in timeline:
            if is_observing:
                for part in visible.take(new_lists, new_clicks).parts():
                    session.observe(part)
            pool_size = 0 if pool is None else len(pool)
            for rows in _batches(asked, start, stop, pool_size):
                yield Question(rows, asked.requests(rows), pool)
                advance(rows.stop - rows.start)


def _pools_at(moments: np.ndarray, past: Past) -> Iterator[np.ndarray | None]:
    """For each moment, the recent articles of a click log, or None on an impression log.

    The pool is built from all clicks and lists, even those that the protocol hides from the model.
    """
    if past.events.pool_seconds is None:
        yield from [None] * len(moments)
        return
    pool = Pool(past.catalogue, past.events.pool_seconds)
    clicks = past.events.clicks
    shown = past.events.shown
    clicks_by_moment = _new_rows_before_each(moments, clicks.known)
    lists_by_moment = _new_rows_before_each(moments, shown.time)
    for moment, new_clicks, new_lists in zip(moments.tolist(), clicks_by_moment, lists_by_moment, strict=True):
        known_times = clicks.known[new_clicks]  # when each new event became known
        pool.touch(clicks.news[new_clicks], clicks.time[new_clicks])  # an event keeps its article in the pool
        if new_lists.stop > new_lists.start:
            articles = shown.candidates.take(new_lists)
            pool.touch(articles.values, shown.time[new_lists].repeat(articles.lengths))
            known_times = np.union1d(known_times, shown.time[new_lists])
        pool.advance(known_times)  # moves the pool's clock; it needs every time, to notice long gaps between events
        yield pool.at(moment)


def _new_rows_before_each(moments: np.ndarray, times: np.ndarray) -> Iterator[slice]:
    """For each moment, the rows with `previous moment <= time < moment`. Both arrays ascend."""
    stops = times.searchsorted(moments).tolist()
    return (slice(start, stop) for start, stop in pairwise([0, *stops]))


def _impressions_as_asked(past: Past, protocol: Protocol, hidden_from: int) -> Impressions:
    """The impressions without what the protocol hides.

    On a click log, a history keeps the reader's earlier clicks under every protocol. Only a refresh shortens it.
    """
    asked = past.impressions
    if past.is_click_log:  # the only candidate is the clicked article, which would give the answer away
        asked = replace(asked, candidates=Ragged.empty(len(asked)))
    elif protocol.name != "replay":  # an impression log's histories must not give away the hidden clicks
        asked = replace(asked, history=asked.history.before(np.minimum(asked.time, hidden_from)))
    if protocol.refresh:  # lists are made in advance, so the device, the page and the segments are not known
        last_refresh = asked.time - asked.time % protocol.refresh
        asked = replace(
            asked,
            time=last_refresh,
            history=asked.history.before(last_refresh),
            device=np.full_like(asked.device, UNKNOWN_DEVICE),
            reading=np.full_like(asked.reading, UNKNOWN),
            segments=None,
        )
    return asked


def _visible_events(events: Events, protocol: Protocol, hidden_from: int) -> Events:
    """Under exposures, the events without the labels and clicks from `hidden_from` on. Otherwise all events.

    Under frozen, nothing needs to be removed, because the session is never given any event.
    """
    if protocol.name != "exposures":
        return events
    labels = events.shown.labels
    first_hidden_list = events.shown.time.searchsorted(hidden_from)
    first_hidden_label = labels.offsets[first_hidden_list]
    visible_labels = labels.values.copy()
    visible_labels[first_hidden_label:] = False
    shown = replace(events.shown, labels=labels.with_values(visible_labels))
    return replace(events, shown=shown, clicks=events.between(clock.NEVER, hidden_from).clicks)


def _batches(asked: Impressions, start: int, stop: int, pool_size: int) -> Iterator[slice]:
    """Cut the rows `start:stop` into batches that are small enough for one call of a session."""
    rows = slice(start, stop)
    if stop - start == 1:  # a shortcut for the commonest case
        yield rows
        return
    # A request's cost is the number of articles that it involves.
    costs = asked.candidates.lengths[rows] + asked.history.take(rows).lengths + pool_size
    for span in spans(costs, _SCORES_AT_ONCE):
        yield slice(start + span.start, start + span.stop)
