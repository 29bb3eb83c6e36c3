"""Features from the serial number in an article's id, such as 1234 in "N1234".

Many sites number their articles in order. Two close numbers then mean that the articles are of about the same age.
"""

import math

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of

_RECENT_CLICKS = 20  # the "nearest" id is looked for among this many of the reader's last clicks
_FEWEST_FOR_OUTLIERS = 10  # in a shorter list, no number is treated as an outlier
_OUTLIER_DISTANCE = 3  # An outlier exceeds the usual range of a list's numbers by this many widths of that range.

# Each feature compares the candidate's serial number with another one, on a logarithmic scale.
_FEATURES = (
    Feature("ids behind the newest"),  # the distance to the highest number among the request's candidates
    Feature("ids from the last"),  # the signed difference from the article that the reader clicked last
    Feature("ids apart from the last"),  # the same without its sign
    Feature("ids apart from the nearest"),  # the distance to the closest number among the reader's recent clicks
)
_BEHIND_NEWEST = row_of("ids behind the newest", _FEATURES)
_FROM_LAST = row_of("ids from the last", _FEATURES)
_APART_FROM_LAST = row_of("ids apart from the last", _FEATURES)
_APART_FROM_NEAREST = row_of("ids apart from the nearest", _FEATURES)


class Serials(FeatureGroup):
    """Only differences between serial numbers are features. A model would overfit to the numbers themselves."""

    features = _FEATURES

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(
            serial_of=self.catalogue.serials,
            histories=query.history.values,
            history_offsets=query.history.offsets,
            candidates=query.candidates,
            offsets=query.offsets,
            out=out,
        )


@compiled
def _replace_outliers(serials: np.ndarray) -> np.ndarray:
    """Replace each number that is far too high by the low end of the usual range, so that it counts as old.

    Left as it is, such a number would look like the newest article, and make all others look old. The usual range
    leaves out the lowest tenth and the highest tenth of the numbers.
    """
    if len(serials) < _FEWEST_FOR_OUTLIERS:
        return serials
    ordered = np.sort(serials)
    tenth = len(serials) // 10
    low = ordered[tenth]
    high = ordered[-1 - tenth]
    highest_allowed = high + _OUTLIER_DISTANCE * (high - low)
    return np.where(serials > highest_allowed, low, serials)


@compiled
def _compute(
    serial_of: np.ndarray,
    histories: np.ndarray,
    history_offsets: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates] and starts as zeros. `serial_of` has each article's serial number.

    `histories` and `candidates` hold the articles of all requests, end to end. Their offsets say where each request's
    articles start.
    """
    for request in range(len(offsets) - 1):
        start = offsets[request]
        stop = offsets[request + 1]
        if start == stop:
            continue
        history = histories[history_offsets[request] : history_offsets[request + 1]]
        recent_serials = serial_of[history[-_RECENT_CLICKS:]]
        candidate_serials = _replace_outliers(serial_of[candidates[start:stop]])
        newest = candidate_serials.max()
        for column in range(start, stop):
            serial = candidate_serials[column - start]
            out[_BEHIND_NEWEST, column] = math.log1p(newest - serial)
            if not len(recent_serials):
                continue
            from_last = serial - recent_serials[-1]
            from_nearest = abs(from_last)
            for other in recent_serials:
                from_nearest = min(from_nearest, abs(serial - other))
            out[_FROM_LAST, column] = math.asinh(from_last)  # like log1p, but it keeps the sign
            out[_APART_FROM_LAST, column] = math.log1p(abs(from_last))
            out[_APART_FROM_NEAREST, column] = math.log1p(from_nearest)
