"""Features that say whether readers like this one, such as those of the same region, click an article more than others.

A *segment* is a kind of fact, such as the region. It has *values*, such as north and south. An event gives its value as
a *code*. The values that a model knows also have *numbers*, from 0 across all segments, and these index the counts.

The *lift* of an article for a value, such as north, is

    log((its clicks from the north + 1) / (its clicks * the north's share of all clicks + 1))

with decayed counts. It is 0 if the north clicks the article as often as everyone does, or if little is known.
"""

import math

import numpy as np

from dnrcli.core.ages import DAY, MINUTE, written_age
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks, Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.requests import UNKNOWN_DEVICE, Requests
from dnrcli.core.segments import NO_VALUE, REFERRER
from dnrcli.models.plus.features.decay import DecayedCounts
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query
from dnrcli.models.plus.features.popularity import HALF_LIVES, Popularity

SegmentValues = dict[str, list[int]]
"""For the name of each segment that a model uses, the codes of the values that it knows."""

# Two segments come from a request's own fields. The code of a device is its place in `DEVICES`.
DEVICE = "device"
PAGE = "kind of page"
_ON_AN_ARTICLE = 1  # the codes of PAGE
_ON_ANOTHER_PAGE = 2
assert UNKNOWN_DEVICE == NO_VALUE  # so `events.device` can serve as codes without translation

LIFT_HALF_LIVES = (30 * MINUTE, DAY)
# `Popularity` counts each article's clicks for each of HALF_LIVES. These are its columns for LIFT_HALF_LIVES.
_POPULARITY_COLUMNS = tuple(HALF_LIVES.index(half_life) for half_life in LIFT_HALF_LIVES)
_SMOOTHING = 1.0  # the "+ 1" in the formula of the lift
_ALL_SEGMENTS = "all segments'"  # as in the feature's name "all segments' lift 30m"

# Each known value takes memory for every article, and a rare one says little.
_MOST_VALUES = 24  # a model knows at most this many values of one segment
_SMALLEST_SHARE = 0.003  # a known value has at least this share of the clicks


def lift_name(segment: str, half_life: int) -> str:
    return f"{segment} lift {written_age(half_life)}"


def lift_features(segments: SegmentValues) -> tuple[Feature, ...]:
    """A lift for each segment and half-life. Then, for each half-life, the sum of all segments' lifts."""
    names = [*segments, _ALL_SEGMENTS]
    return tuple(Feature(lift_name(name, half_life)) for name in names for half_life in LIFT_HALF_LIVES)


def common_values(clicks: Clicks) -> SegmentValues:
    """The segments that divide these clicks into at least two sizeable groups, with the values of those groups."""
    named_segments = clicks.segments.names if clicks.segments is not None else ()
    segments = {}
    for name in (DEVICE, PAGE, *named_segments):
        codes, counts = np.unique(_codes_of(clicks, [name]), return_counts=True)
        is_common = (codes != NO_VALUE) & (counts >= _SMALLEST_SHARE * len(clicks))
        common_codes = codes[is_common]
        commonest_first = common_codes[np.argsort(-counts[is_common], kind="stable")]
        if len(commonest_first) > 1:
            segments[name] = commonest_first[:_MOST_VALUES].tolist()
    return segments


def _codes_of(events: Clicks | Requests, names: list[str]) -> np.ndarray:
    """uint32 [events, names]: the code of each event's value in each segment, or NO_VALUE."""
    if events.segments is None:
        codes = np.full((len(events), len(names)), NO_VALUE, np.uint32)
    else:
        codes = events.segments.select(names).codes.copy()
    if DEVICE in names and events.device is not None:
        codes[:, names.index(DEVICE)] = events.device
    if PAGE in names:
        # `reading` has the article that was open at each event. If it is None, a single False stands for all events.
        is_on_an_article = False if events.reading is None else events.reading != UNKNOWN
        codes[:, names.index(PAGE)] = np.where(is_on_an_article, _ON_AN_ARTICLE, _ON_ANOTHER_PAGE)
    return codes


class _Cells:
    """The cells of a table [articles, values], as items to count. Their number grows with the catalogue."""

    def __init__(self, catalogue: Catalogue, value_count: int) -> None:
        self._catalogue = catalogue
        self._value_count = value_count

    def __len__(self) -> int:
        return len(self._catalogue) * self._value_count


class SegmentLifts(FeatureGroup):
    """Counts each article's clicks for each known value of each segment.

    If a request does not give a segment's value, the value at the reader's last click is used. That is always so for
    the referrer, because a click's own referrer is not known beforehand.
    """

    def __init__(self, catalogue: Catalogue, popularity: Popularity, segments: SegmentValues) -> None:
        super().__init__(catalogue)
        self.features = lift_features(segments)
        self.all_clicks = popularity.clicks
        self._names = list(segments)
        self._is_known_beforehand = np.array([name != REFERRER for name in segments], bool)
        # Every request tells its kind of page, so that segment need not be remembered from the reader's last click.
        self._is_remembered = np.array([name != PAGE for name in segments], bool)
        # A value's number indexes `_known_codes`. Segment `i` has the numbers from `_value_offsets[i]` to the next.
        self._known_codes = np.array([code for codes in segments.values() for code in codes], np.uint32)
        self._value_offsets = np.cumsum([0, *map(len, segments.values())])

        # [readers, segments]: the code at each reader's last click that had a value. It starts as 0, which is NO_VALUE.
        self.last_codes = self.table("last_codes", catalogue.readers, np.uint32, len(segments))
        self.cell_clicks = DecayedCounts(_Cells(catalogue, len(self._known_codes)), LIFT_HALF_LIVES)
        self.value_clicks = DecayedCounts(self._known_codes, LIFT_HALF_LIVES)
        self.include(cells=self.cell_clicks, values=self.value_clicks)  # so that they grow and are saved

    def _value_numbers(self, events: Clicks | Requests, remember: bool) -> np.ndarray:
        """[events, segments]: the number of each event's value, or UNKNOWN.

        A click gets the value that a request just before it would have had, so that counting and scoring agree.
        With `remember`, the events' own codes are stored in `last_codes`.
        """
        return _look_up_numbers(
            codes=_codes_of(events, self._names),
            readers=events.user,
            last_codes=self.last_codes,
            is_known_beforehand=self._is_known_beforehand,
            is_remembered=self._is_remembered & remember,
            known_codes=self._known_codes,
            value_offsets=self._value_offsets,
        )

    def observe(self, events: Events) -> None:
        clicks = events.clicks
        if not len(clicks):
            return
        # Each click is counted once for each segment. The counts skip the entries that are UNKNOWN.
        numbers = self._value_numbers(clicks, remember=True).ravel()
        articles = clicks.news.repeat(len(self._names)).astype(np.int64)
        times = clicks.time.repeat(len(self._names))
        # A cell is a flat index into a table of [articles, values].
        cells = np.where(numbers == UNKNOWN, UNKNOWN, articles * len(self._known_codes) + numbers)
        self.cell_clicks.add(cells, times)
        self.value_clicks.add(numbers, times)

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(
            cell_sums=self.cell_clicks.sums,
            value_sums=self.value_clicks.sums,
            segment_landmarks=self.cell_clicks.landmarks,
            article_sums=self.all_clicks.sums,
            total_sums=self.all_clicks.totals,
            article_landmarks=self.all_clicks.landmarks,
            value_numbers=self._value_numbers(query.requests, remember=False),
            times=query.requests.time,
            candidates=query.candidates,
            offsets=query.offsets,
            out=out,
        )


@compiled
def _look_up_numbers(
    codes: np.ndarray,
    readers: np.ndarray,
    last_codes: np.ndarray,
    is_known_beforehand: np.ndarray,
    is_remembered: np.ndarray,
    known_codes: np.ndarray,
    value_offsets: np.ndarray,
) -> np.ndarray:
    """Turn codes into the numbers of their values. `codes` and the result are [events, segments].

    `known_codes[number]` is the code of that value. This also updates `last_codes` for the remembered segments.
    """
    numbers = np.full(codes.shape, UNKNOWN, np.int64)
    for event, reader in enumerate(readers):
        for segment in range(codes.shape[1]):
            own_code = codes[event, segment]
            code = own_code if is_known_beforehand[segment] else NO_VALUE
            if reader != UNKNOWN:
                if code == NO_VALUE:
                    code = last_codes[reader, segment]
                if is_remembered[segment] and own_code != NO_VALUE:
                    last_codes[reader, segment] = own_code
            for number in range(value_offsets[segment], value_offsets[segment + 1]):
                if known_codes[number] == code:
                    numbers[event, segment] = number
                    break
    return numbers


@compiled
def _compute(
    cell_sums: np.ndarray,  # [articles * values, lift half-lives]
    value_sums: np.ndarray,  # [values, lift half-lives]
    segment_landmarks: np.ndarray,  # [lift half-lives]: the times for `cell_sums` and `value_sums`
    article_sums: np.ndarray,  # [articles, all half-lives]
    total_sums: np.ndarray,  # [all half-lives]
    article_landmarks: np.ndarray,  # [all half-lives]: the times for `article_sums` and `total_sums`
    value_numbers: np.ndarray,  # [requests, segments]
    times: np.ndarray,  # [requests]
    candidates: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates] and starts as zeros. A lift that is skipped stays 0.

    Request `i` has the candidates `offsets[i]:offsets[i + 1]`.
    The sums are those of `DecayedCounts`. A sum is the count at its table's landmark time, so it is decayed from there.
    """
    half_life_count = len(LIFT_HALF_LIVES)
    segment_count = value_numbers.shape[1]
    for lift_index, half_life in enumerate(LIFT_HALF_LIVES):
        popularity_index = _POPULARITY_COLUMNS[lift_index]  # the index of the same half-life among all half-lives
        if total_sums[popularity_index] == 0:  # there has been no click yet
            continue
        sum_row = segment_count * half_life_count + lift_index  # the row of the sum of all segments' lifts
        for request, now in enumerate(times):
            segment_decay = 0.5 ** ((now - segment_landmarks[lift_index]) / half_life)
            article_decay = 0.5 ** ((now - article_landmarks[popularity_index]) / half_life)
            all_clicks = total_sums[popularity_index] * article_decay
            for segment in range(segment_count):
                value_number = value_numbers[request, segment]
                if value_number == UNKNOWN or all_clicks == 0:
                    continue
                share = value_sums[value_number, lift_index] * segment_decay / all_clicks
                for column in range(offsets[request], offsets[request + 1]):
                    article = candidates[column]
                    cell = article * len(value_sums) + value_number
                    clicks = cell_sums[cell, lift_index] * segment_decay
                    expected_clicks = article_sums[article, popularity_index] * article_decay * share
                    log_lift = math.log((clicks + _SMOOTHING) / (expected_clicks + _SMOOTHING))
                    out[segment * half_life_count + lift_index, column] = log_lift
                    out[sum_row, column] += log_lift
