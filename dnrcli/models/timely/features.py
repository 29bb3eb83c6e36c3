"""The timely features that a network can read itself: each candidate's age, clicks and showings at that moment.

They are those features of dnr-plus that depend neither on the reader nor on the request's other candidates.
"""

from dataclasses import replace

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import NOTHING_SHOWN, Events
from dnrcli.core.requests import Requests
from dnrcli.models.plus.feature_session import FeatureSession
from dnrcli.models.plus.ranker import Inputs
from dnrcli.models.timely.term import without_text

_GROUPS = ["age", "popularity", "exposure", "click-rate"]
_HALF_LIVES = ("8m", "30m", "3h", "1d")
TIMELY_FEATURES = (
    "age",  # the time since the article was first shown or clicked
    "published",  # the time since its publication
    "idle",  # the time since its last click
    *(f"clicks {half_life}" for half_life in _HALF_LIVES),
    *(f"showings {half_life}" for half_life in _HALF_LIVES),
    *(f"click rate {half_life}" for half_life in _HALF_LIVES),
)
"""The names of the columns of `Batch.timely`. All are on logarithmic scales. Stored networks depend on this order."""


class TimelyFeatures(FeatureSession):
    """Observes events, and gives the features of candidates."""

    def __init__(self, catalogue: Catalogue, adapts: bool, counts_showings: bool) -> None:
        """`adapts` says whether it learns from the events that it is given.

        A network that saw no showings in its training must see none later, so `counts_showings` is then False.
        """
        # With `retrieved=0`, features are computed for all given candidates, and not for a shortlist of a pool.
        inputs = Inputs(_GROUPS, retrieved=0, sees="events" if adapts else "nothing")
        super().__init__(without_text(catalogue), [inputs], history_limit=0)
        self._counts_showings = counts_showings
        self._rows = [inputs.names.index(name) for name in TIMELY_FEATURES]

    def observe(self, events: Events) -> None:
        super().observe(events if self._counts_showings else replace(events, shown=NOTHING_SHOWN))

    def of(self, requests: Requests) -> np.ndarray:
        """float32 [candidates, TIMELY_FEATURES]"""
        self.grow_state()
        (source,) = self.sources  # there is one for each `Inputs`, and it computes their features
        histories = source.read_so_far(requests)  # a required argument, although these features do not read it
        features = source.features(requests, histories)  # [all features, candidates]
        return np.ascontiguousarray(features[self._rows].T)
