"""This reader's own clicks: what they have read, when they last came, and how fresh and popular they like it."""

import math

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.age import AGE_UNIT, Age
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, elapsed
from dnrcli.models.plus.features.seen import LONG_AGO, VISIT

KEPT = 50  # a reader's latest clicks
_TIME = 0
_ARTICLE = 1


class Habits(FeatureGroup):
    features = (
        Feature("since the last click"),
        Feature("apart from the last click", elapsed("appeared within {} of their last article", AGE_UNIT)),
        Feature("read before", lambda value: "the reader has read it" if value else "the reader has not read it"),
        Feature("clicks in this visit"),
        Feature(
            "age at the last click", lambda value: f"appeared {'before' if value > 0 else 'after'} their last click"
        ),
        Feature("usual age"),
        Feature("age against the usual", lambda value: f"{'older' if value > 0 else 'fresher'} than they usually read"),
        Feature("last article's age"),
        Feature(
            "newer than the last", lambda value: f"{'newer' if value > 0 else 'not newer'} than their last article"
        ),
    )

    def __init__(self, catalogue: Catalogue, age: Age) -> None:
        super().__init__(catalogue)
        self.age = age
        self.ring = self.table("ring", catalogue.readers, np.uint32, KEPT, 2)
        self.added = self.table("added", catalogue.readers, np.int64)

    def observe(self, events: Events) -> None:
        if len(clicks := events.clicks):
            _observe(self.ring, self.added, clicks.user, clicks.news, clicks.time)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        self.added[reader] = 0
        _observe(self.ring, self.added, np.full(len(articles), reader, np.int32), articles, times)

    def history(self, requests: Requests) -> Ragged:
        """Each history, followed by the reader's observed clicks that it lacks."""
        return Ragged(
            *_complete(self.ring, self.added, requests.user, requests.history.values, requests.history.offsets)
        )

    def compute(self, query: Query, out: np.ndarray) -> None:
        requests = query.requests
        history = query.history
        state = (self.ring, self.added, self.age.first)
        _compute(
            *state, requests.user, requests.time, history.values, history.offsets, query.articles, query.offsets, out
        )


@compiled
def _observe(ring: np.ndarray, added: np.ndarray, users: np.ndarray, news: np.ndarray, times: np.ndarray) -> None:
    for row, user in enumerate(users):
        if user < 0:
            continue
        own = ring[user]
        place = added[user]
        oldest = max(0, place - KEPT + 1)  # of the clicks that stay
        if place >= KEPT and own[place % KEPT, _TIME] > times[row]:
            continue  # it is older than all that are kept
        while place > oldest and own[(place - 1) % KEPT, _TIME] > times[row]:  # a late click goes by its own time
            own[place % KEPT] = own[(place - 1) % KEPT]
            place -= 1
        own[place % KEPT, _TIME] = times[row]
        own[place % KEPT, _ARTICLE] = news[row]
        added[user] += 1


@compiled
def _holds(articles: np.ndarray, wanted: np.int32) -> bool:
    matches = 0
    for place in range(len(articles)):  # no early exit, so that the loop is vectorised
        matches += articles[place] == wanted
    return matches > 0


@compiled
def _complete(
    ring: np.ndarray, added: np.ndarray, users: np.ndarray, given: np.ndarray, given_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty(len(given) + KEPT * len(users), np.int32)
    offsets = np.zeros(len(users) + 1, np.int64)
    for row, user in enumerate(users):
        start = offsets[row]
        end = start + given_offsets[row + 1] - given_offsets[row]
        values[start:end] = given[given_offsets[row] : given_offsets[row + 1]]
        total = 0 if user < 0 else added[user]
        for click in range(max(0, total - KEPT), total):
            article = np.int32(ring[user, click % KEPT, _ARTICLE])
            if not _holds(values[start:end], article):
                values[end] = article
                end += 1
        offsets[row + 1] = end
    return values[: offsets[-1]], offsets


@compiled
def _compute(
    ring: np.ndarray,
    added: np.ndarray,
    first: np.ndarray,
    users: np.ndarray,
    times: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    for row, user in enumerate(users):
        now = times[row]
        total = 0 if user < 0 else added[user]
        last_time = 0
        last_born = 0
        last_age = 0.0
        in_visit = 0
        usual_age = 0.0
        for click in range(max(0, total - KEPT), total):
            last_time = int(np.int64(ring[user, click % KEPT, _TIME]))
            last_born = first[ring[user, click % KEPT, _ARTICLE]]
            last_age = math.log1p(max(last_time - last_born, 0) / AGE_UNIT)
            in_visit += now - last_time <= VISIT
            usual_age += last_age / min(total, KEPT)
        since = math.log1p(min(max(now - last_time, 0), LONG_AGO) / MINUTE)
        for place in range(offsets[row], offsets[row + 1]):
            born = min(first[articles[place]], now)
            out[0, place] = since
            out[1, place] = math.log1p(min(abs(born - last_born), LONG_AGO) / AGE_UNIT)
            out[2, place] = _holds(history[history_offsets[row] : history_offsets[row + 1]], articles[place])
            if total:
                out[3, place] = math.log1p(in_visit)
                out[4, place] = math.asinh((last_time - born) / AGE_UNIT)
                out[5, place] = usual_age
                out[6, place] = math.log1p((now - born) / AGE_UNIT) - usual_age
                out[7, place] = last_age
                out[8, place] = math.asinh((born - last_born) / MINUTE)
