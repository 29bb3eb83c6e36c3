"""Features that say how much this reader reads in an article's category and subcategory."""

import math

import numpy as np

from dnrcli.core.catalogue import NO_TOPIC
from dnrcli.core.compiled import compiled
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of, slice_of

_RECENT_CLICKS = 10


def _features_for(level: str) -> tuple[Feature, ...]:
    """The features of "category" or "subcategory".

    - share: the part of the reader's clicks that are in the candidate's category.
    - recent share: the same, among the reader's last `_RECENT_CLICKS` clicks.
    - last: 1 if the open article, or else the last clicked one, is in the candidate's category, and otherwise 0.

    A share is stored as its square root, which suits a linear model better.
    """
    return (
        # `with_gap_to_best` adds another feature: the value minus the highest value among the request's candidates.
        Feature(f"{level} share", with_gap_to_best=True),
        Feature(f"recent {level} share"),
        Feature(f"last {level}"),
    )


_CATEGORY_FEATURES = _features_for("category")
_SUBCATEGORY_FEATURES = _features_for("subcategory")
_FEATURES = (*_CATEGORY_FEATURES, *_SUBCATEGORY_FEATURES)
_CATEGORY_ROWS = slice_of(_CATEGORY_FEATURES, _FEATURES)
_SUBCATEGORY_ROWS = slice_of(_SUBCATEGORY_FEATURES, _FEATURES)

# Rows among the three features of one level. They are the same for both levels.
_SHARE = row_of("category share", _CATEGORY_FEATURES)
_RECENT_SHARE = row_of("recent category share", _CATEGORY_FEATURES)
_SAME_AS_LAST = row_of("last category", _CATEGORY_FEATURES)


class Categories(FeatureGroup):
    features = _FEATURES

    def compute(self, query: Query, out: np.ndarray) -> None:
        categories = self.catalogue.category
        subcategories = self.catalogue.topic  # an article without a subcategory has its category here
        for category_of, rows in ((categories, _CATEGORY_ROWS), (subcategories, _SUBCATEGORY_ROWS)):
            _compute_level(
                category_of=category_of,
                category_count=len(self.catalogue.topics),  # categories and subcategories are numbered together
                histories=query.history.values,
                history_offsets=query.history.offsets,
                open_articles=query.requests.reading,
                candidates=query.candidates,
                offsets=query.offsets,
                out=out[rows],
            )


@compiled
def _compute_level(
    category_of: np.ndarray,
    category_count: int,
    histories: np.ndarray,
    history_offsets: np.ndarray,
    open_articles: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [3 features, candidates]. `category_of` has each article's category or its subcategory.

    `open_articles` has the article on whose page each request was made, or a negative number.
    `history_offsets` and `offsets` say where each request's history and candidates start.
    """
    clicks = np.zeros(category_count, np.int32)
    recent_clicks = np.zeros(category_count, np.int32)
    for request in range(len(open_articles)):
        history = histories[history_offsets[request] : history_offsets[request + 1]]
        recent = history[max(len(history) - _RECENT_CLICKS, 0) :]
        for article in history:
            clicks[category_of[article]] += 1
        for article in recent:
            recent_clicks[category_of[article]] += 1

        last_article = open_articles[request]
        if last_article < 0 and len(history):
            last_article = history[-1]

        for column in range(offsets[request], offsets[request + 1]):
            category = category_of[candidates[column]]
            if category != NO_TOPIC:  # a candidate without a category keeps the zeros that `out` starts with
                out[_SHARE, column] = math.sqrt(clicks[category] / max(len(history), 1))
                out[_RECENT_SHARE, column] = math.sqrt(recent_clicks[category] / max(len(recent), 1))
                out[_SAME_AS_LAST, column] = last_article >= 0 and category_of[last_article] == category

        for article in history:  # clear the counts for the next request
            clicks[category_of[article]] = 0
            recent_clicks[category_of[article]] = 0
