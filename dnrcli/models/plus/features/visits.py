"""What readers open first when they arrive, and what they go on to within a visit."""

import math

import numpy as np

from dnrcli.core.ages import HOUR, MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.decay import Decayed
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, decayed_counts
from dnrcli.models.plus.features.seen import VISIT

QUICK = 2 * MINUTE  # a click this soon after the last was chosen from the same page, or on it
_HALF_LIVES = (20 * MINUTE, 4 * HOUR)
_KINDS = ("opening click", "later click", "quick click")
_WIDTH = len(_HALF_LIVES)


class Visits(FeatureGroup):
    features = (
        *(feature for kind in _KINDS for feature in decayed_counts(kind, _HALF_LIVES, 0.1, relative=False)),
        Feature(
            "clicks like this one",
            lambda value: f"about {math.exp(value):,.0f} clicks lately at this point of a visit",
            True,
        ),
        Feature(
            "share of opening clicks", lambda value: f"{'often' if value > 0 else 'seldom'} the first click of a visit"
        ),
    )

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.latest = self.table("latest", catalogue.readers, np.int64, fill=NEVER)
        self.counts = [Decayed(catalogue, _HALF_LIVES) for _ in _KINDS]
        self.include(**dict(zip(_KINDS, self.counts, strict=True)))

    def observe(self, events: Events) -> None:
        if len(clicks := events.clicks):
            by_kind = _by_kind(self.latest, clicks.user, clicks.news, clicks.time)
            for kind, counts in enumerate(self.counts):
                counts.add(by_kind[kind], clicks.time)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        self.latest[reader] = times.max(initial=NEVER)

    def compute(self, query: Query, out: np.ndarray) -> None:
        for kind, counts in enumerate(self.counts):
            counts.logs(query.articles, query.now, 0.1, out[kind * _WIDTH : (kind + 1) * _WIDTH])
        _compute(self.latest, query.requests.user, query.requests.time, query.offsets, out)


@compiled
def _kind(latest: np.ndarray, user: int, time: int) -> int:
    return 0 if user < 0 or time - latest[user] > VISIT else 1 if time - latest[user] > QUICK else 2


@compiled
def _by_kind(latest: np.ndarray, users: np.ndarray, news: np.ndarray, times: np.ndarray) -> np.ndarray:
    """[kinds, clicks]: each click's article in the row of its kind, and -1 in the others."""
    by_kind = np.full((3, len(users)), -1, np.int32)
    for row, user in enumerate(users):
        by_kind[_kind(latest, user, times[row]), row] = news[row]
        if user >= 0:
            latest[user] = max(latest[user], times[row])
    return by_kind


@compiled
def _compute(latest: np.ndarray, users: np.ndarray, times: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for row, user in enumerate(users):
        kind = _kind(latest, user, times[row])
        for place in range(offsets[row], offsets[row + 1]):
            out[-2, place] = out[kind * _WIDTH, place]
            out[-1, place] = out[1, place] - max(out[_WIDTH + 1, place], out[2 * _WIDTH + 1, place])
