"""The part of a dataset up to some time."""

from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.events import NOTHING_SHOWN, Events
from dnrcli.core.histories import LONGEST
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.pool import DEFAULT_SECONDS
from dnrcli.core.requests import Impressions


@dataclass(frozen=True)
class Past:
    """The impressions of some days, and every event up to their end. This is all that a model's `fit` receives.

    Later events are not read from disk, so a model cannot see them. The catalogue does hold the text of all articles.
    """

    catalogue: Catalogue
    events: Events
    impressions: Impressions
    pool_seconds: int = DEFAULT_SECONDS  # how long an article stays among the site's candidates
    lists_beside_clicks: Impressions = NOTHING_SHOWN  # on a click log: the lists of `events.shown`, with their labels

    @property
    def is_click_log(self) -> bool:
        """Whether this is a click log, which has no shown lists. Its clicks are ranked in a pool of recent articles."""
        return self.events.pool_seconds is not None

    @property
    def revealing(self) -> bool:
        """Whether a later request can reveal an earlier request's label.

        The clicked article may appear in the later request's history, or as the page on which its list is shown.
        """
        histories_grow = self.impressions.history.times is not None  # only histories made from clicks have times
        has_page = self.impressions.reading != UNKNOWN  # `reading` is the article on whose page the list was shown
        return histories_grow or bool(has_page.any())

    def before(self, time: int) -> "Past":
        return replace(
            self,
            events=self.events.between(NEVER, time),
            impressions=self.impressions.between(NEVER, time),
            lists_beside_clicks=self._lists_before(time),
        )

    def _lists_before(self, time: int) -> Impressions:
        """The earlier of `lists_beside_clicks`, without the labels of clicks that came from this time on."""
        lists = self.lists_beside_clicks.between(NEVER, time)
        if not len(lists):
            return lists
        is_clicked_later = self.events.between(time, FOREVER).clicks.made_in(lists)
        return replace(lists, labels=lists.labels.with_values(lists.labels.values & ~is_clicked_later))

    def since(self, time: int) -> "Past":
        """The same events, with only the later impressions to learn from or to score."""
        return replace(self, impressions=self.impressions.between(time, FOREVER))

    def sample(self, most: int | None) -> "Past":
        """The same events, with a fixed sample of at most `most` impressions."""
        return replace(self, impressions=self.impressions.sample(most))

    def named_articles(self, newest: int = LONGEST) -> np.ndarray:
        """The numbers of all articles that scoring the impressions will need.

        These are the candidates, the articles being read, the `newest` of each history, and a click log's pool.
        """
        impressions = self.impressions
        is_needed = np.zeros(len(self.catalogue), bool)
        impressions.history.mark(is_needed, newest)  # sets their articles to True
        is_needed[impressions.candidates.values] = True
        being_read = impressions.reading[impressions.reading != UNKNOWN]
        is_needed[being_read] = True
        if self.events.pool_seconds is not None and len(impressions):  # a click log
            pool_start = impressions.time[0] - self.events.pool_seconds
            published = self.catalogue.published
            clicked_lately = self.events.between(pool_start, FOREVER).clicks.news
            is_needed[clicked_lately] = True
            is_published_lately = (published >= pool_start) & (published <= impressions.time[-1])
            is_needed[is_published_lately] = True
        return np.flatnonzero(is_needed).astype(np.int32)
