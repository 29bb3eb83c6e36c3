"""Features of the request itself, and of how often an article's page has been viewed lately."""

import numpy as np

from dnrcli.core.ages import HOUR, MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.decay import DecayedCounts
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, decayed_counts, row_of, slice_of

_HALF_LIVES = (30 * MINUTE, 6 * HOUR)
_SMOOTHING = 0.3  # added to a count before its logarithm is taken

# Each half-life has a feature, log(decayed count of views + smoothing). `with_gap_to_best` adds a second feature:
# that value minus the highest value among the request's candidates.
_VIEW_FEATURES = decayed_counts("page view", _HALF_LIVES, with_gap_to_best=True)
_FEATURES = (
    *_VIEW_FEATURES,
    Feature("list length"),  # the logarithm of the number of candidates
    Feature("device"),
    Feature("on an article's page"),  # 1 if the list is shown on an article's page
    Feature("is the page"),  # 1 if the candidate is the article of that page
)
_VIEW_ROWS = slice_of(_VIEW_FEATURES, _FEATURES)
_LIST_LENGTH = row_of("list length", _FEATURES)
_DEVICE = row_of("device", _FEATURES)
_HAS_OPEN_ARTICLE = row_of("on an article's page", _FEATURES)
_IS_OPEN_ARTICLE = row_of("is the page", _FEATURES)


class Context(FeatureGroup):
    """A list may be shown on an article's page. That is the open article, and the list counts as one view of it."""

    features = _FEATURES

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.views = DecayedCounts(catalogue, _HALF_LIVES)
        self.include(views=self.views)  # so that the counts grow and are saved with this group

    def observe(self, events: Events) -> None:
        if len(events.shown):
            open_articles = events.shown.reading  # negative for a list on no article's page, which `add` skips
            self.views.add(open_articles, events.shown.time)

    def compute(self, query: Query, out: np.ndarray) -> None:
        self.views.logs(query.candidates, query.times, _SMOOTHING, out[_VIEW_ROWS])
        _describe_requests(query.candidates, query.offsets, query.requests.device, query.requests.reading, out)


@compiled
def _describe_requests(
    candidates: np.ndarray, offsets: np.ndarray, devices: np.ndarray, open_articles: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out`, which is [features, candidates]. `offsets` says where each request's candidates start.

    `devices` has a code for each request's kind of device. `open_articles` is negative where no article is open.
    """
    for request, open_article in enumerate(open_articles):
        log_length = np.log(offsets[request + 1] - offsets[request])
        for column in range(offsets[request], offsets[request + 1]):
            out[_LIST_LENGTH, column] = log_length
            out[_DEVICE, column] = devices[request]
            out[_HAS_OPEN_ARTICLE, column] = open_article >= 0
            out[_IS_OPEN_ARTICLE, column] = open_article == candidates[column]
