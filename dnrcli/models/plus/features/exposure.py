"""Features that say how much an article has been shown lately, and how often that led to a click.

An article's expected clicks are the clicks that an average article would have got in the same lists. For example, a
list of 10 articles with one click gives each of them 0.1 expected clicks.
"""

import numpy as np

from dnrcli.core.ages import written_age
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Impressions
from dnrcli.models.plus.features.decay import DecayedCounts
from dnrcli.models.plus.features.group import (
    Feature,
    FeatureGroup,
    Query,
    decayed_counts,
    row_of,
    slice_of,
)
from dnrcli.models.plus.features.popularity import HALF_LIVES, Popularity

# Expected clicks and click rates use all of HALF_LIVES except the last, which is the shortest (2 minutes).
_RATE_HALF_LIVES = HALF_LIVES[:-1]

# These are added to a count before its logarithm is taken.
_SHOWING_SMOOTHING = 1.0
_EXPECTED_SMOOTHING = 0.03
_RATE_SMOOTHING = 1.0

# `decayed_counts` makes a feature for each half-life, such as "showings 30m". With `with_gap_to_best`, the ranker also
# gets each value minus the highest value among the request's candidates.
_SHOWING_FEATURES = decayed_counts("showing", HALF_LIVES, with_gap_to_best=True)
_EXPECTED_FEATURES = decayed_counts("expected click", _RATE_HALF_LIVES, with_gap_to_best=True)
_FEATURES = (
    *_SHOWING_FEATURES,
    *_EXPECTED_FEATURES,
    Feature("showing trend"),
    Feature("list length of its showings"),
)
# Where these features lie in the matrix `out` of `Exposure.compute`.
_SHOWING_ROWS = slice_of(_SHOWING_FEATURES, _FEATURES)
_EXPECTED_ROWS = slice_of(_EXPECTED_FEATURES, _FEATURES)
_SHOWINGS_30M = row_of("showings 30m", _FEATURES)
_SHOWINGS_3H = row_of("showings 3h", _FEATURES)
_EXPECTED_3H = row_of("expected clicks 3h", _FEATURES)
_TREND = row_of("showing trend", _FEATURES)
_LIST_LENGTH = row_of("list length of its showings", _FEATURES)


class Exposure(FeatureGroup):
    """Counts each article's showings and expected clicks. The counts decay with time, at several half-lives."""

    features = _FEATURES

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.showings = DecayedCounts(catalogue, HALF_LIVES)
        self.expected_clicks = DecayedCounts(catalogue, _RATE_HALF_LIVES)
        self.include(shown=self.showings, expected=self.expected_clicks)  # so they grow and are saved with this state

    def observe(self, events: Events) -> None:
        shown = events.shown  # the lists that readers were shown
        if not len(shown):
            return
        self.showings.add(shown.candidates.values, shown.time.repeat(shown.candidates.lengths))
        if events.delayed:  # clicks may arrive later than their lists
            # On a live site, a click may be reported with its list or later. The counts must be the same either way.
            # So the labels are dropped, and each list then counts as having one click.
            shown = shown.unlabelled()
        articles, amounts = _expected_clicks(shown)
        self.expected_clicks.add(articles.values, shown.time.repeat(articles.lengths), amounts)

    def compute(self, query: Query, out: np.ndarray) -> None:
        # `out` is [features, candidates]. `logs` fills a row for each half-life with log(count + smoothing).
        self.showings.logs(query.candidates, query.times, _SHOWING_SMOOTHING, out[_SHOWING_ROWS])
        self.expected_clicks.logs(query.candidates, query.times, _EXPECTED_SMOOTHING, out[_EXPECTED_ROWS])
        # The rows hold logarithms, so each difference stands for a ratio.
        np.subtract(out[_SHOWINGS_30M], out[_SHOWINGS_3H], out=out[_TREND])
        # A showing adds about 1 / (its list's length) expected clicks. So showings / expected clicks is that length.
        np.subtract(out[_SHOWINGS_3H], out[_EXPECTED_3H], out=out[_LIST_LENGTH])


def _expected_clicks(shown: Impressions) -> tuple[Ragged, np.ndarray]:
    """The articles of each list, and the amount to add to the expected clicks of each of those articles.

    A list's clicks are divided equally among its articles. A list without a click counts as having one.

    A live site may report a list in parts, as the reader scrolls. Suppose that 4 articles were shown, and got 1/4 each.
    If 6 more follow, these get 1/10 each, and the first 4 get the correction 1/10 - 1/4.
    """
    new = shown.candidates  # a row for each list: the articles that are reported now
    earlier = shown.already_shown  # a row for each list: the articles of its earlier parts
    clicks = np.maximum(shown.labels.sums(), 1)  # [lists]
    if earlier is None or not len(earlier.values):
        shares = clicks / np.maximum(new.lengths, 1)
        return new, shares.repeat(new.lengths)
    shares = clicks / np.maximum(earlier.lengths + new.lengths, 1)
    earlier_shares = 1 / np.maximum(earlier.lengths, 1)  # the earlier parts counted as having one click in all
    corrections = shares - earlier_shares
    earlier_amounts = earlier.with_values(corrections.repeat(earlier.lengths))
    new_amounts = new.with_values(shares.repeat(new.lengths))
    articles = earlier.followed_by(new)  # joins the two rows of each list
    amounts = earlier_amounts.followed_by(new_amounts)
    return articles, amounts.values


class ClickRate(FeatureGroup):
    """An article's clicks compared with its expected clicks, at each half-life.

    The value is log((clicks + 1) / (expected clicks + 1)). So a rarely shown article counts as average.
    """

    features = tuple(
        Feature(f"click rate {written_age(half_life)}", with_gap_to_best=True) for half_life in _RATE_HALF_LIVES
    )

    def __init__(self, catalogue: Catalogue, popularity: Popularity, exposure: Exposure) -> None:
        super().__init__(catalogue)
        self.clicks = popularity.clicks
        self.expected_clicks = exposure.expected_clicks

    def compute(self, query: Query, out: np.ndarray) -> None:
        log_expected_clicks = np.empty_like(out)
        self.expected_clicks.logs(query.candidates, query.times, _RATE_SMOOTHING, log_expected_clicks)
        # `self.clicks` has a count for each of HALF_LIVES, but `out` has one row fewer. `logs` then leaves out the last
        # half-life, so the rows are those of _RATE_HALF_LIVES.
        self.clicks.logs(query.candidates, query.times, _RATE_SMOOTHING, out)
        out -= log_expected_clicks
