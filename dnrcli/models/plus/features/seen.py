"""Features that say whether an article has been shown to this reader before."""

import math

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of

SIGHTINGS_PER_READER = 160  # a sighting is one article that a reader saw at one time; older ones are forgotten
VISIT_SECONDS = 30 * MINUTE  # what a reader did within this time belongs to the current visit
LONG_AGO = 10**6  # seconds; it stands for "never", and longer durations are capped at it

# The two fields of a sighting.
_TIME = 0
_ARTICLE = 1  # an article's number, or its `_page_code`

# `with_gap_to_best` adds a second feature: the value minus the highest value among the request's candidates.
# "The last list" is the latest list that this reader was shown.
_FEATURES = (
    Feature("times shown", with_gap_to_best=True),  # log(1 + count)
    Feature("times shown in this visit"),  # a plain count
    Feature("since shown", with_gap_to_best=True),  # log(1 + minutes)
    Feature("in the last list"),  # 0 or 1
    Feature("page opened"),  # 1 if the reader has had the candidate's page open
    Feature("new since the last list"),  # 1 if nobody had seen the candidate at the time of the last list
    Feature("since the last list"),  # log(1 + minutes)
    Feature("share of the list seen"),  # the share of this request's candidates that the reader was shown before
)
_TIMES_SHOWN = row_of("times shown", _FEATURES)
_TIMES_SHOWN_IN_VISIT = row_of("times shown in this visit", _FEATURES)
_SINCE_SHOWN = row_of("since shown", _FEATURES)
_IN_LAST_LIST = row_of("in the last list", _FEATURES)
_PAGE_OPENED = row_of("page opened", _FEATURES)
_NEW_SINCE_LAST_LIST = row_of("new since the last list", _FEATURES)
_SINCE_LAST_LIST = row_of("since the last list", _FEATURES)
_SHARE_SEEN = row_of("share of the list seen", _FEATURES)


class Seen(FeatureGroup):
    """Remembers each reader's latest sightings.

    A sighting is a time and an article. Either the reader saw the article in a list, or they had the article's page
    open when they saw a list.
    """

    features = _FEATURES

    def __init__(self, catalogue: Catalogue, age: Age) -> None:
        super().__init__(catalogue)
        self.age = age  # `age.first` has the time at which each article was first shown or clicked
        # A ring buffer for each reader: [readers, sightings, 2 fields]. A new sighting overwrites the oldest.
        # It is unsigned for the times' sake. A negative page code wraps around, and `_compute` reads it back as int32.
        self.ring = self.table("ring", catalogue.readers, np.uint32, SIGHTINGS_PER_READER, 2)
        self.added = self.table("added", catalogue.readers, np.int64)  # how many sightings each reader has ever had
        self._row_of_reader: np.ndarray | None = None  # None if a reader's row is their own number

    def limit_to(self, readers: np.ndarray) -> None:
        """Remember only these readers, in the tables' first rows. Rows that are never written take no memory."""
        distinct = np.unique(readers[readers != UNKNOWN])
        # UNKNOWN is -1, so as an index it picks the extra last entry, and stays UNKNOWN.
        self._row_of_reader = np.full(len(self.catalogue.readers) + 1, UNKNOWN, np.int32)
        self._row_of_reader[distinct] = np.arange(len(distinct))

    def _rows(self, readers: np.ndarray) -> np.ndarray:
        return readers if self._row_of_reader is None else self._row_of_reader[readers]

    def observe(self, events: Events) -> None:
        shown = events.shown
        if len(shown):
            _remember_lists(
                sightings=self.ring,
                added=self.added,
                readers=self._rows(shown.user),
                times=shown.time,
                open_articles=shown.reading,
                articles=shown.candidates.values,
                offsets=shown.candidates.offsets,
            )

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(
            sightings=self.ring,
            added=self.added,
            first_seen=self.age.first,
            readers=self._rows(query.requests.user),
            times=query.requests.time,
            candidates=query.candidates,
            offsets=query.offsets,
            out=out,
        )


@compiled
def _page_code(article: int) -> int:
    """What a sighting holds for an article's page. It is negative, so it differs from every article number."""
    return ~article  # equals -article - 1, so article 0 gets -1


@compiled
def _remember_lists(
    sightings: np.ndarray,
    added: np.ndarray,
    readers: np.ndarray,
    times: np.ndarray,
    open_articles: np.ndarray,
    articles: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Add the sightings of some lists. `readers`, `times` and `open_articles` have an entry for each list."""

    def remember(reader: int, time: int, article: int) -> None:
        slot = added[reader] % SIGHTINGS_PER_READER
        sightings[reader, slot, _TIME] = time
        sightings[reader, slot, _ARTICLE] = article
        added[reader] += 1

    for index, reader in enumerate(readers):
        if reader < 0:  # anonymous
            continue
        for article in articles[offsets[index] : offsets[index + 1]]:
            remember(reader, times[index], article)
        if open_articles[index] >= 0:  # the list was on an article's page
            remember(reader, times[index], _page_code(open_articles[index]))


@compiled
def _compute(
    sightings: np.ndarray,
    added: np.ndarray,
    first_seen: np.ndarray,
    readers: np.ndarray,
    times: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates]. `readers` and `times` have an entry for each request."""
    # The current reader's sightings are copied into two flat arrays, which are faster to scan.
    seen_articles = np.empty(SIGHTINGS_PER_READER, np.int32)
    seconds_ago = np.empty(SIGHTINGS_PER_READER, np.int32)
    for request, reader in enumerate(readers):
        now = times[request]
        sighting_count = 0 if reader < 0 else min(added[reader], SIGHTINGS_PER_READER)
        since_last_list = LONG_AGO  # seconds; the newest sighting has the time of the reader's last list
        for slot in range(sighting_count):
            seen_articles[slot] = sightings[reader, slot, _ARTICLE]  # as int32, a page code is negative again
            elapsed = now - np.int64(sightings[reader, slot, _TIME])
            seconds_ago[slot] = min(max(elapsed, 0), LONG_AGO)
            since_last_list = min(since_last_list, seconds_ago[slot])

        start = offsets[request]
        stop = offsets[request + 1]
        candidates_seen = 0
        for column in range(start, stop):
            article = candidates[column]
            page = _page_code(article)
            showings = 0
            showings_in_visit = 0
            page_views = 0
            since_shown = LONG_AGO
            for slot in range(sighting_count):  # True adds 1; without branches, many slots are tested at once
                matches = seen_articles[slot] == article
                showings += matches
                showings_in_visit += matches & (seconds_ago[slot] <= VISIT_SECONDS)
                page_views += seen_articles[slot] == page
                since_this_showing = seconds_ago[slot] if matches else LONG_AGO
                since_shown = min(since_shown, since_this_showing)
            out[_TIMES_SHOWN, column] = math.log1p(showings)
            out[_TIMES_SHOWN_IN_VISIT, column] = showings_in_visit
            out[_SINCE_SHOWN, column] = math.log1p(since_shown / MINUTE)
            out[_IN_LAST_LIST, column] = showings > 0 and since_shown == since_last_list
            out[_PAGE_OPENED, column] = page_views > 0
            last_list_time = now - since_last_list
            out[_NEW_SINCE_LAST_LIST, column] = sighting_count == 0 or first_seen[article] > last_list_time
            if showings > 0:
                candidates_seen += 1
        out[_SINCE_LAST_LIST, start:stop] = math.log1p(since_last_list / MINUTE)
        out[_SHARE_SEEN, start:stop] = candidates_seen / max(stop - start, 1)
