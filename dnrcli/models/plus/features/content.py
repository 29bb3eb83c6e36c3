"""How near an article is to what the reader has read."""

import math

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import vectorised
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query
from dnrcli.models.plus.features.space import Descriptions

_TEXT_SHARPNESS, _TASTE_SHARPNESS = 20.0, 10.0  # of the soft maximum over the history
_BLOCK = 4  # candidates that share one pass over a history's vector


def _cosines(prefix: str, kind: str) -> tuple[Feature, ...]:
    return (
        Feature(f"{prefix}mean", lambda value: f"{value:.2f} similar in {kind} to their reading as a whole", True),
        Feature(f"{prefix}nearest", lambda value: f"{value:.2f} similar in {kind} to their closest articles", True),
        Feature(f"{prefix}last", lambda value: f"{value:.2f} similar in {kind} to their last article"),
    )


class Content(FeatureGroup):
    """Cosines with the history's mean, its nearest clicks and its last one: of the text, and after the projection."""

    features = (*_cosines("", "text"), *_cosines("projected ", "audience"), Feature("history length"))

    def __init__(self, catalogue: Catalogue, descriptions: Descriptions, history: int) -> None:
        super().__init__(catalogue)
        self.descriptions = descriptions
        self.history = history

    def compute(self, query: Query, out: np.ndarray) -> None:
        known = self.descriptions
        history = query.history
        if len(history.values) > self.history:
            history = history.take(slice(None), self.history)
        out[-1] = np.log1p(history.lengths).repeat(query.requests.candidates.lengths)
        if len(known.space.origin):
            asked = (
                known.encodings.rows(history.values),
                history.offsets,
                known.encodings.rows(query.articles),
                query.offsets,
            )
            nearness(known.described, len(known.space.centre), _TEXT_SHARPNESS, *asked, out[:3])
            nearness(known.projected, known.projected.shape[1], _TASTE_SHARPNESS, *asked, out[3:6])


@vectorised
def nearness(
    table: np.ndarray,
    width: int,
    sharpness: float,
    history: np.ndarray,
    history_offsets: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the three cosines, from the first `width` columns of `table`, whose rows have length 1 there."""
    total = np.empty(width, np.float32)
    for row in range(len(offsets) - 1):
        read = history[history_offsets[row] : history_offsets[row + 1]]
        if not len(read):
            continue
        total[:] = 0
        for article in read:
            vector = table[article]
            for column in range(width):
                total[column] += vector[column]
        norm = max(math.sqrt((total * total).sum()), 1e-6)
        cosines = np.empty((_BLOCK, len(read)), np.float32)
        last = offsets[row + 1] - 1
        for start in range(offsets[row], offsets[row + 1], _BLOCK):
            a = table[articles[start]]
            b = table[articles[min(start + 1, last)]]
            c = table[articles[min(start + 2, last)]]
            d = table[articles[min(start + 3, last)]]
            for entry, article in enumerate(read):
                vector = table[article]
                with_a = with_b = with_c = with_d = np.float32(0)
                for column in range(width):
                    with_a += vector[column] * a[column]
                    with_b += vector[column] * b[column]
                    with_c += vector[column] * c[column]
                    with_d += vector[column] * d[column]
                cosines[0, entry] = with_a
                cosines[1, entry] = with_b
                cosines[2, entry] = with_c
                cosines[3, entry] = with_d
            for place in range(start, min(start + _BLOCK, last + 1)):
                line = cosines[place - start]
                soft = np.float32(0)
                for cosine in line:
                    soft += math.exp(np.float32(sharpness) * cosine)
                out[0, place], out[1, place], out[2, place] = (
                    line.sum() / norm,
                    math.log(soft / len(read)) / sharpness,
                    line[-1],
                )
