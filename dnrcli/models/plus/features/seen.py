"""What this reader has been shown before."""

import math

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, counted, elapsed

KEPT = 160  # a reader's latest sightings
VISIT = 30 * MINUTE  # sightings this recent belong to the same visit
LONG_AGO = 10**6  # seconds; it stands for never
_NEVER_SEEN = math.log1p(LONG_AGO / MINUTE) - 1e-3
_TIME, _ARTICLE = 0, 1  # of a sighting. The page that the list was on is stored as the complement of its number.


class Seen(FeatureGroup):
    features = (
        Feature("times shown", lambda value: f"shown to this reader {counted(math.expm1(value), 'time')} lately", True),
        Feature("times shown in this visit", lambda value: f"shown {counted(value, 'time')} in this visit"),
        Feature(
            "since shown",
            lambda value: "new to this reader" if value > _NEVER_SEEN else elapsed("last shown {} ago", MINUTE)(value),
            relative=True,
        ),
        Feature("in the last list", lambda value: f"{'in' if value else 'not in'} the reader's last list"),
        Feature("page opened", lambda value: f"the reader {'has' if value else 'has not'} been on its page lately"),
        Feature("new since the last list", lambda value: f"appeared {'after' if value else 'before'} their last list"),
        Feature("since the last list"),
        Feature("share of the list seen"),
    )

    def __init__(self, catalogue: Catalogue, age: Age) -> None:
        super().__init__(catalogue)
        self.age = age
        self.ring = self.table("ring", catalogue.readers, np.uint32, KEPT, 2)
        self.added = self.table("added", catalogue.readers, np.int64)

    def observe(self, events: Events) -> None:
        if len(shown := events.shown):
            lists = shown.candidates
            _observe(self.ring, self.added, shown.user, shown.time, shown.reading, lists.values, lists.offsets)

    def compute(self, query: Query, out: np.ndarray) -> None:
        user = query.requests.user
        time = query.requests.time
        _compute(self.ring, self.added, self.age.first, user, time, query.articles, query.offsets, out)


@compiled
def _observe(
    ring: np.ndarray,
    added: np.ndarray,
    users: np.ndarray,
    times: np.ndarray,
    reading: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for row, user in enumerate(users):
        if user < 0:
            continue
        for place in range(offsets[row], offsets[row + 1] + (reading[row] >= 0)):
            sighting = ring[user, added[user] % KEPT]
            sighting[_TIME], sighting[_ARTICLE] = (
                times[row],
                articles[place] if place < offsets[row + 1] else ~reading[row],
            )
            added[user] += 1


@compiled
def _compute(
    ring: np.ndarray,
    added: np.ndarray,
    first: np.ndarray,
    users: np.ndarray,
    times: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    seen_articles = np.empty(KEPT, np.int32)
    seen_ages = np.empty(KEPT, np.int32)
    for row, user in enumerate(users):
        count = 0 if user < 0 else min(added[user], KEPT)
        last_list = LONG_AGO
        seen = 0
        for entry in range(count):
            seen_articles[entry] = ring[user, entry, _ARTICLE]
            seen_ages[entry] = min(max(times[row] - np.int64(ring[user, entry, _TIME]), 0), LONG_AGO)
            last_list = min(last_list, seen_ages[entry])
        for place in range(offsets[row], offsets[row + 1]):
            article = articles[place]
            shown = 0
            in_visit = 0
            opened = 0
            since = LONG_AGO
            for entry in range(count):
                same = seen_articles[entry] == article
                shown += same
                in_visit += same & (seen_ages[entry] <= VISIT)
                opened += seen_articles[entry] == ~article
                since = min(since, seen_ages[entry] if same else LONG_AGO)
            out[0, place] = math.log1p(shown)
            out[1, place] = in_visit
            out[2, place] = math.log1p(since / MINUTE)
            out[3, place] = shown > 0 and since == last_list
            out[4, place] = opened > 0
            out[5, place] = count == 0 or first[article] > times[row] - last_list
            seen += shown > 0
        out[6, offsets[row] : offsets[row + 1]] = math.log1p(last_list / MINUTE)
        out[7, offsets[row] : offsets[row + 1]] = seen / max(offsets[row + 1] - offsets[row], 1)
