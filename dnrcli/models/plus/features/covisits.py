"""Co-visit features: what other readers clicked after, or together with, this reader's last articles.

In settings and in stored models, this group is named `trails`.
"""

import math

import numpy as np

from dnrcli.core.ages import HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of
from dnrcli.models.plus.features.pairs import COUNT, SHARE, ArticlePairs
from dnrcli.models.plus.features.popularity import HALF_LIVES, Popularity
from dnrcli.models.plus.features.recent import LAST, SECOND_LAST, RecentClicks, ending_with, one_column

# An article keeps only this many of its newest pairs.
NEXT_PAIRS_PER_ARTICLE = 128
TOGETHER_PAIRS_PER_ARTICLE = 512
# Click counts have a column for each half-life. The lift features take an article's popularity from this column.
_POPULARITY_COLUMN = HALF_LIVES.index(3 * HOUR)

# These are added to a count or a share before its logarithm is taken.
COUNT_SMOOTHING = 0.03
_SHARE_SMOOTHING = 0.001

# Each kind of pair has two features: log(count + smoothing) and log(share + smoothing). The count is that of the pairs
# from a source article to the candidate. The share is their part of all the source's pairs.
# `with_gap_to_best` adds another feature: the value minus the highest value among the request's candidates.
_FEATURES = (
    Feature("next"),  # the candidate was clicked straight after the reader's last article
    Feature("next share", with_gap_to_best=True),
    Feature("together"),  # it was clicked shortly before or after any of the reader's last few articles
    Feature("together share", with_gap_to_best=True),
    Feature("with the last"),  # it was clicked shortly before or after the reader's last article
    Feature("with the last share", with_gap_to_best=True),
    Feature("next but one"),  # it was clicked straight after the reader's second last article
    Feature("next but one share"),
    Feature("next lift"),  # log(the "next" share / the candidate's share of all clicks)
    Feature("together lift"),  # the same for the "together" share
    Feature("last article's pairs"),  # log(1 + all "next" pairs from the last article): the evidence behind "next"
)
_AFTER_LAST = row_of("next", _FEATURES)
_AFTER_LAST_SHARE = row_of("next share", _FEATURES)
_WITH_RECENT = row_of("together", _FEATURES)
_WITH_RECENT_SHARE = row_of("together share", _FEATURES)
_WITH_LAST = row_of("with the last", _FEATURES)
_WITH_LAST_SHARE = row_of("with the last share", _FEATURES)
_AFTER_SECOND_LAST = row_of("next but one", _FEATURES)
_AFTER_SECOND_LAST_SHARE = row_of("next but one share", _FEATURES)
_AFTER_LAST_LIFT = row_of("next lift", _FEATURES)
_WITH_RECENT_LIFT = row_of("together lift", _FEATURES)
_PAIRS_OF_LAST = row_of("last article's pairs", _FEATURES)


class CoVisits(FeatureGroup):
    """Counts two kinds of pairs of articles.

    Suppose that a reader clicks A, B and C. Then `next` gets the pairs A to B, and B to C. `together` gets each pair of
    these three articles, in both directions.
    """

    features = _FEATURES

    def __init__(self, catalogue: Catalogue, popularity: Popularity) -> None:
        super().__init__(catalogue)
        self.clicks = popularity.clicks  # each article's decayed click counts, which `popularity` keeps up to date
        self.recent = RecentClicks(catalogue)
        self.next = ArticlePairs(catalogue, NEXT_PAIRS_PER_ARTICLE)
        self.together = ArticlePairs(catalogue, TOGETHER_PAIRS_PER_ARTICLE)
        # These parts grow and are saved with this group.
        self.include(recent=self.recent, next=self.next, together=self.together)

    def observe(self, events: Events) -> None:
        clicks = events.clicks
        if len(clicks):
            clicked_before = self.recent.push(clicks)  # for each click, a row of its reader's previous articles
            if clicks.reading is not None:  # the page on which a click was made counts as the article before it
                clicked_before = ending_with(clicked_before, clicks.reading)
            self.next.add(one_column(clicked_before, LAST), clicks.news, clicks.time)
            self.together.add(clicked_before, clicks.news, clicks.time, both_ways=True)

    def last_articles(self, readers: np.ndarray, just_opened: np.ndarray) -> np.ndarray:
        """For each request, a row of its reader's last few articles. It ends with the open one, if that is known."""
        return ending_with(self.recent.windows_of(readers), just_opened)

    def compute(self, query: Query, out: np.ndarray) -> None:
        def strengths(pairs: ArticlePairs, sources: np.ndarray) -> np.ndarray:
            """For each candidate, the COUNT and SHARE of the pairs that lead to it from its request's `sources`."""
            return pairs.strengths(sources, query.requests.time, query.candidates, query.offsets)

        recent = self.last_articles(query.requests.user, query.just_opened)
        last = one_column(recent, LAST)
        second_last = one_column(recent, SECOND_LAST)
        _compute(
            after_last=strengths(self.next, last),
            after_second_last=strengths(self.next, second_last),
            with_last=strengths(self.together, last),
            with_recent=strengths(self.together, recent),
            click_shares=self.clicks.shares(query.candidates, _POPULARITY_COLUMN),
            recent=recent,
            next_pair_counts=self.next.added,
            offsets=query.offsets,
            out=out,
        )


@compiled
def _write_logs(strengths: np.ndarray, count_row: np.ndarray, share_row: np.ndarray) -> None:
    for candidate in range(len(strengths)):
        count_row[candidate] = math.log(strengths[candidate, COUNT] + COUNT_SMOOTHING)
        share_row[candidate] = math.log(strengths[candidate, SHARE] + _SHARE_SMOOTHING)


@compiled
def _compute(
    after_last: np.ndarray,
    after_second_last: np.ndarray,
    with_last: np.ndarray,
    with_recent: np.ndarray,
    click_shares: np.ndarray,  # each candidate's share of all clicks
    recent: np.ndarray,  # [requests, recent clicks]: each reader's last articles
    next_pair_counts: np.ndarray,  # for each article, how many `next` pairs have started from it
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates]. The first four arguments hold each candidate's COUNT and SHARE.

    A lift is log(the candidate's share of the pairs / its share of all clicks). It is high for an article that goes
    with this reader's articles more often than its popularity explains.
    """
    _write_logs(after_last, out[_AFTER_LAST], out[_AFTER_LAST_SHARE])
    _write_logs(after_second_last, out[_AFTER_SECOND_LAST], out[_AFTER_SECOND_LAST_SHARE])
    _write_logs(with_last, out[_WITH_LAST], out[_WITH_LAST_SHARE])
    _write_logs(with_recent, out[_WITH_RECENT], out[_WITH_RECENT_SHARE])
    for request in range(len(recent)):
        recent_count = (recent[request] >= 0).sum()  # a reader with few clicks has negative numbers in the other cells
        if recent_count == 0:  # the remaining features keep their initial value, 0
            continue
        last_article = recent[request, LAST]
        for column in range(offsets[request], offsets[request + 1]):
            log_click_share = math.log(click_shares[column] + _SHARE_SMOOTHING)
            mean_share = with_recent[column, SHARE] / recent_count  # SHARE is a sum over the recent articles
            out[_AFTER_LAST_LIFT, column] = out[_AFTER_LAST_SHARE, column] - log_click_share
            out[_WITH_RECENT_LIFT, column] = math.log(mean_share + _SHARE_SMOOTHING) - log_click_share
            out[_PAIRS_OF_LAST, column] = math.log1p(next_pair_counts[last_article])
