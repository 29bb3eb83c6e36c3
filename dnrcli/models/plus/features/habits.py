"""Features from this reader's latest clicks: what they read, when they last came, and how fresh they like their news.

An article "appeared" when it was first shown or clicked, by any reader. Its age is counted from then.
"""

import math

import numpy as np

from dnrcli.core.ages import MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.age import AGE_UNIT, Age
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of
from dnrcli.models.plus.features.seen import LONG_AGO, VISIT_SECONDS

CLICKS_PER_READER = 50  # older clicks are forgotten
_SECONDS_ON_THE_PAGE = MINUTE  # If a request comes from an article's page, we assume a click on it this long ago.

# The two fields of a remembered click.
_TIME = 0
_ARTICLE = 1

# The "last article" is the one that the reader clicked last. Times, ages and counts are on a logarithmic scale.
_FEATURES = (
    Feature("since the last click"),  # the time from the reader's last click until now
    Feature("apart from the last click"),  # the time between the appearances of the candidate and the last article
    Feature("read before"),  # 1 if the candidate is in the history, and otherwise 0
    Feature("clicks in this visit"),  # the reader's clicks in the last VISIT_SECONDS
    Feature("age at the last click"),  # the candidate's age at that moment; negative if it appeared later
    Feature("usual age"),  # the mean age of the reader's articles when they clicked them
    Feature("age against the usual"),  # the candidate's age now, minus the usual age
    Feature("last article's age"),  # its age when the reader clicked it
    Feature("newer than the last"),  # how much later the candidate appeared than the last article; may be negative
)
_SINCE_LAST_CLICK = row_of("since the last click", _FEATURES)
_APART_FROM_LAST = row_of("apart from the last click", _FEATURES)
_READ_BEFORE = row_of("read before", _FEATURES)
_CLICKS_IN_VISIT = row_of("clicks in this visit", _FEATURES)
_AGE_AT_LAST_CLICK = row_of("age at the last click", _FEATURES)
_USUAL_AGE = row_of("usual age", _FEATURES)
_AGE_AGAINST_USUAL = row_of("age against the usual", _FEATURES)
_LAST_ARTICLE_AGE = row_of("last article's age", _FEATURES)
_NEWER_THAN_LAST = row_of("newer than the last", _FEATURES)


class Habits(FeatureGroup):
    features = _FEATURES

    def __init__(self, catalogue: Catalogue, age: Age) -> None:
        super().__init__(catalogue)
        self.age = age  # `age.first` has the time at which each article appeared
        # A ring buffer for each reader: [readers, clicks, 2 fields]. A new click overwrites the oldest.
        self.ring = self.table("ring", catalogue.readers, np.uint32, CLICKS_PER_READER, 2)
        self.added = self.table("added", catalogue.readers, np.int64)  # how many clicks each buffer has ever taken

    def observe(self, events: Events) -> None:
        clicks = events.clicks
        if len(clicks):
            _remember_clicks(self.ring, self.added, clicks.user, clicks.news, clicks.time)

    def replace_history(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        """Replace the reader's remembered clicks by the clicks on `articles` at `times`."""
        self.added[reader] = 0
        readers = np.full(len(articles), reader, np.int32)
        _remember_clicks(self.ring, self.added, readers, articles, times)

    def completed_histories(self, requests: Requests) -> Ragged:
        """Each request's history, followed by the reader's remembered clicks that are missing from it."""
        given = requests.history
        articles, offsets = _complete_histories(self.ring, self.added, requests.user, given.values, given.offsets)
        return Ragged(articles, offsets)

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(
            rings=self.ring,
            added=self.added,
            first_seen=self.age.first,
            readers=query.requests.user,
            times=query.requests.time,
            just_opened=query.just_opened,
            histories=query.history.values,
            history_offsets=query.history.offsets,
            candidates=query.candidates,
            offsets=query.offsets,
            out=out,
        )


@compiled
def _slot(number: int) -> int:
    """Where a reader's click is in their ring buffer. Each reader's clicks are numbered from 0, in time order."""
    return number % CLICKS_PER_READER


@compiled
def _remembered_click_numbers(added: np.ndarray, reader: int) -> range:
    """The numbers of the clicks that are still in the reader's buffer. An anonymous reader (-1) has none."""
    total = 0 if reader < 0 else added[reader]
    return range(max(0, total - CLICKS_PER_READER), total)


@compiled
def _remember_clicks(
    rings: np.ndarray, added: np.ndarray, readers: np.ndarray, articles: np.ndarray, times: np.ndarray
) -> None:
    """Insert each click into its reader's buffer. A click that is reported late goes before the newer ones."""
    for index, reader in enumerate(readers):
        if reader < 0:  # anonymous
            continue
        buffer = rings[reader]
        time = times[index]
        number = added[reader]
        is_full = number >= CLICKS_PER_READER
        if is_full and time < buffer[_slot(number), _TIME]:  # it is older than the click that it would overwrite
            continue
        # As in an insertion sort, each newer click moves one slot on, until `number` is the place for this click.
        lowest_number = max(0, number + 1 - CLICKS_PER_READER)  # the oldest click that stays in the buffer
        while number > lowest_number and time < buffer[_slot(number - 1), _TIME]:
            buffer[_slot(number)] = buffer[_slot(number - 1)]
            number -= 1
        buffer[_slot(number), _TIME] = time
        buffer[_slot(number), _ARTICLE] = articles[index]
        added[reader] += 1


@compiled
def _contains(articles: np.ndarray, wanted: np.int32) -> bool:
    matches = 0
    for index in range(len(articles)):  # without an early exit, the processor can compare many articles at once
        matches += articles[index] == wanted
    return matches > 0


@compiled
def _complete_histories(
    rings: np.ndarray, added: np.ndarray, readers: np.ndarray, given: np.ndarray, given_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The articles of all completed histories, end to end, and the offsets at which each history starts."""
    articles = np.empty(len(given) + CLICKS_PER_READER * len(readers), np.int32)
    offsets = np.zeros(len(readers) + 1, np.int64)
    for request, reader in enumerate(readers):
        history = given[given_offsets[request] : given_offsets[request + 1]]
        start = offsets[request]
        stop = start + len(history)
        articles[start:stop] = history
        for number in _remembered_click_numbers(added, reader):
            article = np.int32(rings[reader, _slot(number), _ARTICLE])
            if not _contains(articles[start:stop], article):
                articles[stop] = article
                stop += 1
        offsets[request + 1] = stop
    return articles[: offsets[-1]], offsets


@compiled
def _compute(
    rings: np.ndarray,
    added: np.ndarray,
    first_seen: np.ndarray,
    readers: np.ndarray,
    times: np.ndarray,
    just_opened: np.ndarray,
    histories: np.ndarray,
    history_offsets: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates]. `readers`, `times` and `just_opened` are by request.

    Request `i` has the candidates `offsets[i]:offsets[i + 1]`. `first_seen` has the time when each article appeared.
    `just_opened` has the article whose page the reader is on, or UNKNOWN. AGE_UNIT and LONG_AGO are in seconds.
    Durations are compressed by log1p. A duration that may be negative uses asinh, which is similar and keeps the sign.
    """
    for request, reader in enumerate(readers):
        now = times[request]
        click_numbers = _remembered_click_numbers(added, reader)

        # The loop ends at the reader's last click, so the `last_` variables then describe that click.
        # For a reader without clicks the two times stay 0. A duration since then is huge, and is capped at LONG_AGO.
        last_click_time = 0
        last_appeared = 0  # when the clicked article appeared
        last_log_age = 0.0  # the compressed age of the article, when it was clicked
        usual_log_age = 0.0  # the mean of that value over all remembered clicks
        clicks_in_visit = 0
        for number in click_numbers:
            slot = _slot(number)
            last_click_time = int(np.int64(rings[reader, slot, _TIME]))  # signed, for the differences below
            last_article = rings[reader, slot, _ARTICLE]
            last_appeared = first_seen[last_article]
            age_seconds = max(last_click_time - last_appeared, 0)
            last_log_age = math.log1p(age_seconds / AGE_UNIT)
            usual_log_age += last_log_age / len(click_numbers)
            if now - last_click_time <= VISIT_SECONDS:
                clicks_in_visit += 1
        has_clicked = len(click_numbers) > 0
        if just_opened[request] != UNKNOWN:  # an article's page is open, which counts as a click a moment ago
            last_click_time = now - _SECONDS_ON_THE_PAGE
            last_appeared = min(first_seen[just_opened[request]], last_click_time)
            last_log_age = math.log1p((last_click_time - last_appeared) / AGE_UNIT)
            clicks_in_visit += 1
            if not has_clicked:
                usual_log_age = last_log_age
            has_clicked = True
        idle_seconds = min(max(now - last_click_time, 0), LONG_AGO)
        since_last_click = math.log1p(idle_seconds / MINUTE)

        history = histories[history_offsets[request] : history_offsets[request + 1]]
        for column in range(offsets[request], offsets[request + 1]):
            article = candidates[column]
            appeared = min(first_seen[article], now)  # an article that nobody has seen yet appears now
            seconds_apart = min(abs(appeared - last_appeared), LONG_AGO)
            out[_SINCE_LAST_CLICK, column] = since_last_click
            out[_APART_FROM_LAST, column] = math.log1p(seconds_apart / AGE_UNIT)
            out[_READ_BEFORE, column] = _contains(history, article)
            if has_clicked:  # for a reader without clicks, these features keep their initial value, 0
                out[_CLICKS_IN_VISIT, column] = math.log1p(clicks_in_visit)
                out[_AGE_AT_LAST_CLICK, column] = math.asinh((last_click_time - appeared) / AGE_UNIT)
                out[_USUAL_AGE, column] = usual_log_age
                out[_AGE_AGAINST_USUAL, column] = math.log1p((now - appeared) / AGE_UNIT) - usual_log_age
                out[_LAST_ARTICLE_AGE, column] = last_log_age
                out[_NEWER_THAN_LAST, column] = math.asinh((appeared - last_appeared) / MINUTE)
