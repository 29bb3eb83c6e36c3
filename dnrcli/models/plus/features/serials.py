"""Where ids are serial numbers, they tell which articles were written at about the same time."""

import math

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query

RECENT = 20  # clicks
_LONG_LIST = 10  # in a shorter one, no id can be told to be wild
_FENCE = 3  # an id is wild if it is this many times the usual ids' range above them


class Serials(FeatureGroup):
    """Only differences between ids are features. The ids themselves would overfit."""

    features = (
        Feature(
            "ids behind the newest",
            lambda value: (
                f"its id is {math.expm1(value):,.0f} below the newest" if value else "it has the newest id of these"
            ),
        ),
        Feature("ids from the last", lambda value: f"its id is {math.sinh(value):+,.0f} from their last article's"),
        Feature(
            "ids apart from the last",
            lambda value: f"its id is within {math.expm1(value):,.0f} of their last article's",
        ),
        Feature(
            "ids apart from the nearest",
            lambda value: f"its id is within {math.expm1(value):,.0f} of one that they read",
        ),
    )

    def compute(self, query: Query, out: np.ndarray) -> None:
        history = query.history
        _compute(self.catalogue.serials, history.values, history.offsets, query.articles, query.offsets, out)


@compiled
def _tamed(serials: np.ndarray) -> np.ndarray:
    """A wild id would pass for the newest, and make all others look old. It counts as the oldest usual one."""
    if len(serials) < _LONG_LIST:
        return serials
    ordered = np.sort(serials)
    tenth = len(serials) // _LONG_LIST
    low = ordered[tenth]
    high = ordered[-1 - tenth]
    return np.where(serials > high + _FENCE * (high - low), low, serials)


@compiled
def _compute(
    serials: np.ndarray,
    history: np.ndarray,
    history_offsets: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        read = serials[history[max(history_offsets[row], history_offsets[row + 1] - RECENT) : history_offsets[row + 1]]]
        listed = _tamed(serials[articles[offsets[row] : offsets[row + 1]]])
        highest = listed.max() if len(listed) else 0
        for place, own in enumerate(listed, offsets[row]):
            out[0, place] = math.log1p(highest - own)
            if len(read):
                nearest = abs(own - read[-1])
                out[1, place] = math.asinh(own - read[-1])
                out[2, place] = math.log1p(nearest)
                for other in read:
                    nearest = min(nearest, abs(own - other))
                out[3, place] = math.log1p(nearest)
