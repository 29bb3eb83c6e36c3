"""How much this reader likes an article's category."""

import math

import numpy as np

from dnrcli.core import ages
from dnrcli.core.catalogue import NO_TOPIC
from dnrcli.core.compiled import compiled
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query

RECENT = 10  # clicks
_KINDS = ("category", "subcategory")


def _taste(kind: str) -> tuple[Feature, ...]:
    return (
        Feature(f"{kind} share", lambda value: f"{value**2:.0%} of their reading is in its {kind}", relative=True),
        Feature(f"recent {kind} share", lambda value: f"{value**2:.0%} of their latest reading is in its {kind}"),
        Feature(f"last {kind}", lambda value: f"{'in' if value else 'not in'} the {kind} of their last article"),
    )


class CategoryTaste(FeatureGroup):
    """Shares are square roots, which a linear model reads better."""

    features = tuple(feature for kind in _KINDS for feature in _taste(kind))

    def compute(self, query: Query, out: np.ndarray) -> None:
        asked = (query.history.values, query.history.offsets, query.requests.reading, query.articles, query.offsets)
        _shares(self.catalogue.category, len(self.catalogue.topics), *asked, out[:3])
        _shares(self.catalogue.topic, len(self.catalogue.topics), *asked, out[3:])


@compiled
def _shares(
    topic: np.ndarray,
    topics: int,
    history: np.ndarray,
    history_offsets: np.ndarray,
    reading: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    counts = np.zeros((topics, 2), np.int32)
    for row in range(len(reading)):
        read = history[history_offsets[row] : history_offsets[row + 1]]
        for place, article in enumerate(read):
            counts[topic[article], 0] += 1
            counts[topic[article], 1] += place >= len(read) - RECENT
        last = reading[row] if reading[row] >= 0 or not len(read) else read[-1]
        for place in range(offsets[row], offsets[row + 1]):
            own = topic[articles[place]]
            if own != NO_TOPIC:
                out[0, place] = math.sqrt(counts[own, 0] / max(len(read), 1))
                out[1, place] = math.sqrt(counts[own, 1] / max(min(len(read), RECENT), 1))
                out[2, place] = last >= 0 and topic[last] == own
        for article in read:
            counts[topic[article], 0] = counts[topic[article], 1] = 0


def _rate(half_life: int) -> Feature:
    return Feature(
        f"subcategory click rate {ages.written_age(half_life)}",
        lambda value: f"its subcategory is clicked {math.exp(value):.1f} times as often as it is offered",
    )
