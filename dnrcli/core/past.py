"""A dataset cut at a time."""

from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.events import Events
from dnrcli.core.histories import LONGEST
from dnrcli.core.requests import Impressions


@dataclass(frozen=True)
class Past:
    """The impressions of some days, and every event up to their end. It is all that `fit` receives.

    Later events are never read from disk, so no path leads to them. The catalogue does hold the text of all articles.
    """

    catalogue: Catalogue
    events: Events
    impressions: Impressions

    @property
    def pooled(self) -> bool:
        """Whether this is a click log, whose clicks are ranked against a pool."""
        return self.events.pool_seconds is not None

    @property
    def revealing(self) -> bool:
        """Whether a request can give away an earlier one's label, in its history or as the article being read."""
        return self.impressions.history.times is not None or bool((self.impressions.reading >= 0).any())

    def before(self, time: int) -> "Past":
        return Past(self.catalogue, self.events.between(NEVER, time), self.impressions.between(NEVER, time))

    def since(self, time: int) -> "Past":
        """The same events, with only the later impressions to learn from or to score."""
        return replace(self, impressions=self.impressions.between(time, FOREVER))

    def sample(self, most: int | None) -> "Past":
        return replace(self, impressions=self.impressions.sample(most))

    def named_articles(self, newest: int = LONGEST) -> np.ndarray:
        """The articles that the impressions name as candidates or as context, or among their newest clicks."""
        shown = self.impressions
        named = np.zeros(len(self.catalogue), bool)
        shown.history.mark(named, newest)
        named[shown.candidates.values] = named[shown.reading[shown.reading >= 0]] = True
        if self.events.pool_seconds is not None and len(shown):
            start = shown.time[0] - self.events.pool_seconds
            named[self.events.between(start, FOREVER).clicks.news] = True
            named[(self.catalogue.published >= start) & (self.catalogue.published <= shown.time[-1])] = True
        return np.flatnonzero(named).astype(np.int32)
