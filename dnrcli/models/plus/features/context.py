"""The request itself, and the pages that earlier requests came from."""

import numpy as np

from dnrcli.core.ages import HOUR, MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.decay import Decayed
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, decayed_counts

_HALF_LIVES = (30 * MINUTE, 6 * HOUR)
_VIEWS = len(_HALF_LIVES)


class Context(FeatureGroup):
    features = (
        *decayed_counts("page view", _HALF_LIVES, 0.3),
        Feature("list length"),
        Feature("device"),
        Feature("on an article's page"),
        Feature("is the page", lambda value: "it is the open article" if value else "it is not the open article"),
    )

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.views = Decayed(catalogue, _HALF_LIVES)  # lists that were shown on the article's own page
        self.include(views=self.views)

    def observe(self, events: Events) -> None:
        if len(events.shown):
            self.views.add(events.shown.reading, events.shown.time)

    def compute(self, query: Query, out: np.ndarray) -> None:
        self.views.logs(query.articles, query.now, 0.3, out[:_VIEWS])
        _compute(query.articles, query.offsets, query.requests.device, query.requests.reading, out[_VIEWS:])


@compiled
def _compute(
    articles: np.ndarray, offsets: np.ndarray, device: np.ndarray, reading: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(device)):
        length = np.log(offsets[row + 1] - offsets[row])
        for place in range(offsets[row], offsets[row + 1]):
            out[0, place], out[1, place] = length, device[row]
            out[2, place], out[3, place] = reading[row] >= 0, reading[row] == articles[place]
