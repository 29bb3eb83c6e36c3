"""How much an article has been shown lately, and how often that led to a click."""

import math

import numpy as np

from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.requests import Impressions
from dnrcli.models.plus.features.decay import Decayed
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, decayed_counts
from dnrcli.models.plus.features.popularity import HALF_LIVES, Popularity, trend

_RATE_HALF_LIVES = HALF_LIVES[:4]
_SHOWN = len(HALF_LIVES)
_EXPECTED = len(_RATE_HALF_LIVES)


def fair_shares(shown: Impressions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Articles, times and amounts: the clicks that an average article would get in each place.

    A list counts for at least one click. Where a list grows by a later part, its earlier places give some back.
    """
    lists = shown.candidates
    clicks = np.maximum(shown.labels.sums(), 1)
    if shown.already_shown is None or not len(shown.already_shown.values):
        shares = clicks / np.maximum(lists.lengths, 1)
        return lists.values, shown.time.repeat(lists.lengths), shares.repeat(lists.lengths)
    earlier = shown.already_shown
    shares = clicks / np.maximum(earlier.lengths + lists.lengths, 1)
    changes = shares - 1 / np.maximum(earlier.lengths, 1)
    amounts = earlier.like(changes.repeat(earlier.lengths)).followed_by(lists.like(shares.repeat(lists.lengths)))
    return earlier.followed_by(lists).values, shown.time.repeat(amounts.lengths), amounts.values


class Exposure(FeatureGroup):
    features = (
        *decayed_counts("showing", HALF_LIVES, 1),
        *decayed_counts("expected click", _RATE_HALF_LIVES, 0.03),
        Feature("showing trend", lambda value: trend(value, math.log(1 / 6), "its showings")),
        Feature("list length of its showings", lambda value: f"shown in lists of about {math.exp(value):.0f}"),
    )

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.shown = Decayed(catalogue, HALF_LIVES)
        self.expected = Decayed(catalogue, _RATE_HALF_LIVES)
        self.include(shown=self.shown, expected=self.expected)

    def observe(self, events: Events) -> None:
        if len(events.shown):
            lists = events.shown.candidates
            times = events.shown.time.repeat(lists.lengths)
            self.shown.add(lists.values, times)
            # Where clicks may come later, a list's labels would make its shares depend on how it was logged.
            self.expected.add(*fair_shares(events.shown.unlabelled() if events.delayed else events.shown))

    def compute(self, query: Query, out: np.ndarray) -> None:
        self.shown.logs(query.articles, query.now, 1.0, out[:_SHOWN])
        self.expected.logs(query.articles, query.now, 0.03, out[_SHOWN : _SHOWN + _EXPECTED])
        np.subtract(out[0], out[1], out=out[-2])
        np.subtract(out[1], out[_SHOWN + 1], out=out[-1])


class ClickRate(FeatureGroup):
    """Clicks over expected clicks, with one of each added so that a rarely shown article counts as average."""

    features = tuple(
        Feature(
            f"click rate {ages.written_age(half_life)}",
            lambda value: f"clicked {math.exp(value):.1f} times as often as its showings would suggest",
            relative=True,
        )
        for half_life in _RATE_HALF_LIVES
    )

    def __init__(self, catalogue: Catalogue, popularity: Popularity, exposure: Exposure) -> None:
        super().__init__(catalogue)
        self.clicks = popularity.clicks
        self.expected = exposure.expected

    def compute(self, query: Query, out: np.ndarray) -> None:
        expected = np.empty_like(out)
        self.clicks.logs(query.articles, query.now, 1.0, out)
        self.expected.logs(query.articles, query.now, 1.0, expected)
        out -= expected
