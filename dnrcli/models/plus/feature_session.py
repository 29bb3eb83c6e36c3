"""A session that observes events and computes features from them. Training and scoring both use it.

A *session* is the state that a model keeps while it is in use. A ranker either orders a given list of candidates, or
chooses from a *pool*, which is all recent articles. A ranker's `Inputs` say which features it reads.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.events import NOTHING_SHOWN, Events
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.exposure import Exposure
from dnrcli.models.plus.features.popularity import HALF_LIVES, Popularity
from dnrcli.models.plus.features.seen import Seen
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.stack import FeatureStack, ReadSoFar
from dnrcli.models.plus.ranker import Inputs
from dnrcli.models.plus.retrieval import Retrieved, Retriever
from dnrcli.models.stateful import StatefulSession

# Counts of clicks and of showings decay, and have a column for each half-life. This column stands for "lately".
_LATELY = HALF_LIVES.index(8 * MINUTE)


class FeatureSource:
    """Computes one ranker's features from the state of a session."""

    def __init__(self, inputs: Inputs, stack: FeatureStack, descriptions: Descriptions) -> None:
        self.inputs = inputs
        self._stack = stack
        self._layout = stack.layout(inputs.groups, inputs.own_groups)
        # `inputs.retrieved` is the number of articles to retrieve from a pool. It is 0 in a ranker for given lists.
        self._retriever = Retriever(inputs, stack, descriptions) if inputs.retrieved else None

    def read_so_far(self, requests: Requests) -> ReadSoFar:
        """The articles that each request's reader has read.

        A list from a pool says what to read next. So a ranker for pools counts the open article as the last one read.
        """
        return self._stack.read_so_far(requests, with_open_article=self._retriever is not None)

    def retrieve(self, requests: Requests, read: ReadSoFar, pool: np.ndarray) -> Retrieved:
        """The few articles of the pool that the ranker will score. Only a ranker for pools retrieves."""
        assert self._retriever is not None
        return self._retriever.retrieve(requests, read, pool)

    def features(self, requests: Requests, read: ReadSoFar) -> np.ndarray:
        """float32 [features, candidates]"""
        return self._stack.compute(requests, read, self._layout)


class FeatureSession(StatefulSession):
    """Keeps one state for the features of several rankers. It has no trained ranker, so it cannot score.

    Call `grow_state` before one of `sources` is used.
    """

    def __init__(self, descriptions: Descriptions, all_inputs: Sequence[Inputs], history_limit: int) -> None:
        """`all_inputs` has one entry for each ranker. All rankers must be allowed to observe the same events."""
        # For each segment that some ranker uses, such as the reader's region: the codes of its known values.
        segments = {name: codes for inputs in all_inputs for name, codes in inputs.segments.items()}
        self.stack = FeatureStack(descriptions, history_limit, segments)
        self.sources = [FeatureSource(inputs, self.stack, descriptions) for inputs in all_inputs]
        self._sees = all_inputs[0].sees  # "nothing", "lists" (without their clicks) or "events" (lists and clicks)
        super().__init__(descriptions.catalogue, self.stack, adapts=self._sees != "nothing")
        self.descriptions = descriptions
        self.history = history_limit  # how many of a history's newest articles are encoded
        # An article's age counts from its first showing or click. If all rankers are for pools and learnt from clicks
        # alone, shown lists would make the ages differ from those in training. So the lists are then ignored.
        self._ignores_lists = all(inputs.retrieved and not inputs.counts_showings for inputs in all_inputs)

    def expect(self, articles: np.ndarray) -> None:
        """These articles will be needed soon. Encode their text now, in one batch."""
        self.descriptions.encodings.rows(articles)

    def limit_to_readers(self, readers: np.ndarray) -> None:
        seen = self.stack.find(Seen)  # it has by far the largest table
        if seen is not None:
            seen.limit_to(readers)

    def article_vectors(self, articles: np.ndarray) -> np.ndarray:
        rows = self.descriptions.encodings.rows(articles)  # first, because it may replace `vectors`
        return self.descriptions.vectors[rows]

    def observe(self, events: Events) -> None:
        self.grow_state()
        if self._sees == "lists":  # the rankers may know what was shown, but not what was clicked
            no_clicks = events.clicks.take(slice(0, 0))
            events = Events(events.shown.unlabelled(), no_clicks)
        elif self._ignores_lists and len(events.shown):
            events = replace(events, shown=NOTHING_SHOWN)
        self.stack.observe(events)

    def showings_are_reported(self, now: int) -> bool:
        """False if the site has lately reported more clicks than showings. Its counts of showings then mean little."""
        exposure = self.stack.find(Exposure)
        popularity = self.stack.find(Popularity)
        if exposure is None or popularity is None:
            return True  # one of the two counts is not kept, so there is nothing to compare
        return exposure.showings.total(now, _LATELY) >= popularity.clicks.total(now, _LATELY)

    def score(self, requests: Requests) -> np.ndarray:
        raise NotImplementedError("A FeatureSession has no ranker.")
