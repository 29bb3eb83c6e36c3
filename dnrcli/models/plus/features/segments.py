"""Features that say whether readers of this reader's segments, such as their region, click an article more than others.

The *lift* of an article in a segment is

    log((its clicks in the segment + 1) / (its clicks * the segment's share of all clicks + 1))

with decayed counts. It is 0 if the segment clicks the article as often as everyone does, or if little is known.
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

# Two segments come from a request's own fields. The code of a device is its number.
DEVICE = "device"
PAGE = "kind of page"
_ON_AN_ARTICLE = 1  # the codes of PAGE
_ON_ANOTHER_PAGE = 2
assert UNKNOWN_DEVICE == NO_VALUE

LIFT_HALF_LIVES = (30 * MINUTE, DAY)
_POPULARITY_COLUMNS = tuple(HALF_LIVES.index(half_life) for half_life in LIFT_HALF_LIVES)
_SMOOTHING = 1.0
_ALL_SEGMENTS = "all segments'"

# Each known value takes memory for every article, and a rare one says little.
_MOST_VALUES = 24  # of one segment
_SMALLEST_SHARE = 0.003  # of the clicks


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
        commonest_first = codes[is_common][np.argsort(-counts[is_common], kind="stable")]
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
        is_on_an_article = events.reading is not None and events.reading != UNKNOWN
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
    """Counts each article's clicks in each segment. The known values of all segments are numbered together, from 0.

    If a request does not give a segment's value, the value at the reader's last click is used. That is always so for
    the referrer, because a click's own referrer is not known beforehand.
    """

    def __init__(self, catalogue: Catalogue, popularity: Popularity, segments: SegmentValues) -> None:
        super().__init__(catalogue)
        self.features = lift_features(segments)
        self.all_clicks = popularity.clicks
        self._names = list(segments)
        self._is_known_beforehand = np.array([name != REFERRER for name in segments], bool)
        self._is_remembered = np.array([name != PAGE for name in segments], bool)
        # The codes of the segment `i` are `values[value_offsets[i]:value_offsets[i + 1]]`.
        self._values = np.array([code for codes in segments.values() for code in codes], np.uint32)
        self._value_offsets = np.cumsum([0, *map(len, segments.values())])

        # [readers, segments]: the code at each reader's last click that had a value
        self.last_codes = self.table("last_codes", catalogue.readers, np.uint32, len(segments))
        self.cell_clicks = DecayedCounts(_Cells(catalogue, len(self._values)), LIFT_HALF_LIVES)
        self.value_clicks = DecayedCounts(self._values, LIFT_HALF_LIVES)
        self.include(cells=self.cell_clicks, values=self.value_clicks)  # so that they grow and are saved

    def _value_numbers(self, events: Clicks | Requests, remember: bool) -> np.ndarray:
        """[events, segments]: the number of the value that a request would have, or UNKNOWN."""
        return _value_numbers(
            codes=_codes_of(events, self._names),
            readers=events.user,
            last_codes=self.last_codes,
            is_known_beforehand=self._is_known_beforehand,
            is_remembered=self._is_remembered & remember,
            values=self._values,
            value_offsets=self._value_offsets,
        )

    def observe(self, events: Events) -> None:
        clicks = events.clicks
        if not len(clicks):
            return
        # Each click is counted once for each segment. The counts skip the entries that are UNKNOWN.
        values = self._value_numbers(clicks, remember=True).ravel()
        articles = clicks.news.repeat(len(self._names)).astype(np.int64)
        times = clicks.time.repeat(len(self._names))
        cells = np.where(values == UNKNOWN, UNKNOWN, articles * len(self._values) + values)
        self.cell_clicks.add(cells, times)
        self.value_clicks.add(values, times)

    def compute(self, query: Query, out: np.ndarray) -> None:
        _compute(
            cell_sums=self.cell_clicks.sums,
            value_sums=self.value_clicks.sums,
            segment_landmarks=self.cell_clicks.landmarks,
            article_sums=self.all_clicks.sums,
            total_sums=self.all_clicks.totals,
            article_landmarks=self.all_clicks.landmarks,
            values=self._value_numbers(query.requests, remember=False),
            times=query.requests.time,
            candidates=query.candidates,
            offsets=query.offsets,
            out=out,
        )


@compiled
def _value_numbers(
    codes: np.ndarray,
    readers: np.ndarray,
    last_codes: np.ndarray,
    is_known_beforehand: np.ndarray,
    is_remembered: np.ndarray,
    values: np.ndarray,
    value_offsets: np.ndarray,
) -> np.ndarray:
    """`codes` and the result are [events, segments]. This also updates `last_codes` for the remembered segments."""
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
                if values[number] == code:
                    numbers[event, segment] = number
                    break
    return numbers


@compiled
def _compute(
    cell_sums: np.ndarray,  # [articles * values, lift half-lives]
    value_sums: np.ndarray,  # [values, lift half-lives]
    segment_landmarks: np.ndarray,  # of both those tables
    article_sums: np.ndarray,  # [articles, all half-lives]
    total_sums: np.ndarray,  # [all half-lives]
    article_landmarks: np.ndarray,  # of both those tables
    values: np.ndarray,  # [requests, segments]
    times: np.ndarray,  # [requests]
    candidates: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, which is [features, candidates]. Request `i` has the candidates `offsets[i]:offsets[i + 1]`.

    The sums are those of `DecayedCounts`. A sum is the count at its table's landmark time, so it is decayed from there.
    """
    half_life_count = len(LIFT_HALF_LIVES)
    segment_count = values.shape[1]
    for lift, half_life in enumerate(LIFT_HALF_LIVES):
        popularity = _POPULARITY_COLUMNS[lift]  # the column of the same half-life in the articles' tables
        if total_sums[popularity] == 0:  # there has been no click yet
            continue
        sum_row = segment_count * half_life_count + lift
        for request, now in enumerate(times):
            segment_decay = 0.5 ** ((now - segment_landmarks[lift]) / half_life)
            article_decay = 0.5 ** ((now - article_landmarks[popularity]) / half_life)
            all_clicks = total_sums[popularity] * article_decay
            for segment in range(segment_count):
                value = values[request, segment]
                if value == UNKNOWN or all_clicks == 0:
                    continue
                share = value_sums[value, lift] * segment_decay / all_clicks
                for column in range(offsets[request], offsets[request + 1]):
                    article = candidates[column]
                    clicks = cell_sums[article * len(value_sums) + value, lift] * segment_decay
                    expected_clicks = article_sums[article, popularity] * article_decay * share
                    log_lift = math.log((clicks + _SMOOTHING) / (expected_clicks + _SMOOTHING))
                    out[segment * half_life_count + lift, column] = log_lift
                    out[sum_row, column] += log_lift
