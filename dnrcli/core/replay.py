"""Puts a dataset's impressions and events in order: for scoring shown lists, for validation and for feature logging."""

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
from dnrcli.core.requests import Impressions, Requests
from dnrcli.core.session import Session
from dnrcli.errors import UsageError

PROTOCOLS = ("frozen", "exposures", "replay")
_SCORES_AT_ONCE = 2**21  # in one call of a session


@dataclass(frozen=True)
class Protocol:
    """What a model knows when it is asked."""

    name: str
    refresh: int = 0  # seconds; if set, it knows the events and histories as of the last multiple of this

    @classmethod
    def parse(cls, name: str | None, refresh: str | None, pooled: bool) -> "Protocol":
        """Without a name: replay for a click log or with a refresh, and otherwise frozen."""
        name = name or ("replay" if pooled or refresh else "frozen")
        if name not in PROTOCOLS:
            raise UsageError(f"There is no protocol {name!r}. Use one of: {', '.join(PROTOCOLS)}.")
        if refresh and name != "replay":
            raise UsageError(f"--refresh needs the protocol replay, not {name}.")
        return cls(name, ages.parse_age(refresh, "--refresh") if refresh else 0)

    @property
    def kind(self) -> str:
        """The name, or `refresh`: a model may have a ranker for each kind."""
        return "refresh" if self.refresh else self.name

    def facts(self) -> dict[str, str]:
        return {"protocol": self.name} | ({"refresh": ages.written_age(self.refresh)} if self.refresh else {})


FROZEN, EXPOSURES, REPLAY = map(Protocol, PROTOCOLS)
HOURLY = Protocol("replay", ages.HOUR)


@dataclass(frozen=True)
class Question:
    rows: slice  # of the past's impressions, which hold their ids and labels
    requests: Requests
    pool: np.ndarray | None  # the candidates of them all, on a click log


def replay(past: Past, session: Session, protocol: Protocol, trained_until: int | None = None) -> Iterator[Question]:
    """Each impression as a request, in time order, after `session` has observed what the protocol lets it know.

    Take a click at 9:00, and impressions at 9:00 and 9:05. Under replay the first is asked before the click is
    observed, and the second after it. With a refresh of one hour both are asked as of 9:00, before the click. Under
    exposures the click stays hidden, and under frozen the first impression does too.

    The requests of one question share their second, because a later request's history may hold an earlier one's label.
    Only where no request can reveal another, and a rowwise session observes nothing, are many seconds asked at once.
    """
    if not len(past.impressions):
        return
    hidden_from = min(int(past.impressions.time[0]), clock.FOREVER if trained_until is None else trained_until + 1)
    asked = _as_asked(past, protocol, hidden_from)
    events = _as_known(past.events, protocol, hidden_from)
    observing = session.adapts and protocol.name != "frozen"
    pool = None if past.events.pool_seconds is None else Pool(past.catalogue, past.events.pool_seconds)
    if session.rowwise and not observing and not past.revealing:
        firsts = np.zeros(1, np.int64)
    else:
        firsts = np.flatnonzero(np.diff(asked.time, prepend=clock.NEVER))
    moments = asked.time[firsts]

    def steps(times: np.ndarray) -> Iterator[slice]:
        """For each moment, the entries of `times` that are earlier than it and not earlier than the one before."""
        return (slice(*pair) for pair in pairwise([0, *times.searchsorted(moments).tolist()]))

    timeline = zip(
        moments.tolist(),
        pairwise([*firsts.tolist(), len(asked)]),
        steps(events.shown.time),
        steps(events.clicks.known),
        steps(past.events.clicks.known),
        strict=True,
    )
    session.expect(past.named_articles(session.history))
    with progress.task("Replaying" if observing else "Scoring", len(asked)) as advance:
        for moment, (first, last), shown, clicks, pool_clicks in timeline:
            if observing:
                for part in events.take(shown, clicks).parts():
                    session.observe(part)
            articles = None
            if pool:
                pool.advance(past.events.clicks.known[pool_clicks])
                pool.touch(past.events.clicks.news[pool_clicks], past.events.clicks.time[pool_clicks])
                articles = pool.at(moment)
            for rows in _calls(asked, first, last, 0 if articles is None else len(articles)):
                yield Question(rows, asked.requests(rows), articles)
                advance(rows.stop - rows.start)


def _as_asked(past: Past, protocol: Protocol, hidden_from: int) -> Impressions:
    asked = past.impressions
    if past.pooled:  # the one candidate is the answer
        asked = replace(asked, candidates=Ragged.empty(len(asked)))
    elif protocol.name != "replay":
        asked = replace(asked, history=asked.history.before(np.minimum(asked.time, hidden_from)))
    if protocol.refresh:
        time = asked.time // protocol.refresh * protocol.refresh
        device = np.zeros_like(asked.device)
        reading = np.full_like(asked.reading, UNKNOWN)
        asked = replace(asked, time=time, history=asked.history.before(time), device=device, reading=reading)
    return asked


def _as_known(events: Events, protocol: Protocol, hidden_from: int) -> Events:
    if protocol.name != "exposures":
        return events
    labels = events.shown.labels.values.copy()
    labels[events.shown.labels.offsets[events.shown.time.searchsorted(hidden_from)] :] = False
    shown = replace(events.shown, labels=events.shown.labels.like(labels))
    return replace(events, shown=shown, clicks=events.between(clock.NEVER, hidden_from).clicks)


def _calls(asked: Impressions, first: int, last: int, pool_size: int) -> Iterator[slice]:
    if last - first == 1:
        yield slice(first, last)
        return
    rows = slice(first, last)
    costs = asked.candidates.lengths[rows] + asked.history.take(rows).lengths + pool_size
    for span in spans(costs, _SCORES_AT_ONCE):
        yield slice(first + span.start, first + span.stop)
