"""Features that say at which point of a visit readers click an article.

There are three kinds of click, by the time since the same reader's previous click:

- an opening click starts a visit: it comes after more than 30 minutes, or there was no previous click;
- a later click comes after 2 to 30 minutes;
- a quick click comes within 2 minutes, so it was probably chosen from the same page.
"""

import numpy as np

from dnrcli.core.ages import HOUR, MINUTE
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.ids import UNKNOWN
from dnrcli.models.plus.features.decay import DecayedCounts
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, decayed_counts, row_of, slice_of
from dnrcli.models.plus.features.seen import VISIT_SECONDS

_QUICK_SECONDS = 2 * MINUTE
_HALF_LIVES = (20 * MINUTE, 4 * HOUR)
_SMOOTHING = 0.1  # added to a count before its logarithm is taken

_KINDS = ("opening click", "later click", "quick click")
_OPENING = _KINDS.index("opening click")
_LATER = _KINDS.index("later click")
_QUICK = _KINDS.index("quick click")

# For each kind, a feature for each half-life: log(the candidate's decayed count of such clicks + smoothing).
_COUNTS_BY_KIND = [decayed_counts(kind, _HALF_LIVES, with_gap_to_best=False) for kind in _KINDS]
_FEATURES = (
    *_COUNTS_BY_KIND[_OPENING],
    *_COUNTS_BY_KIND[_LATER],
    *_COUNTS_BY_KIND[_QUICK],
    # A copy of one of the 20-minute features above: that of the kind of click that the reader would make now.
    # `with_gap_to_best` adds a second feature: the value minus the highest value among the request's candidates.
    Feature("clicks like this one", with_gap_to_best=True),
    # Despite its name, this is a log ratio: opening clicks over the commoner of the other two kinds, at 4 hours.
    Feature("share of opening clicks"),
)
_SLICE_BY_KIND = [slice_of(counts, _FEATURES) for counts in _COUNTS_BY_KIND]
# `decayed_counts` names each feature by its kind and its half-life, as in "later clicks 20m".
_ROW_20M_BY_KIND = tuple(row_of(f"{kind}s 20m", _FEATURES) for kind in _KINDS)
_OPENING_4H = row_of("opening clicks 4h", _FEATURES)
_LATER_4H = row_of("later clicks 4h", _FEATURES)
_QUICK_4H = row_of("quick clicks 4h", _FEATURES)
_CLICKS_OF_SAME_KIND = row_of("clicks like this one", _FEATURES)
_OPENING_SHARE = row_of("share of opening clicks", _FEATURES)


class Visits(FeatureGroup):
    features = _FEATURES

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.latest = self.table("latest", catalogue.readers, np.int64, fill=NEVER)  # when each reader last clicked
        self.counts_by_kind = [DecayedCounts(catalogue, _HALF_LIVES) for _ in _KINDS]
        counts_by_name = dict(zip(_KINDS, self.counts_by_kind, strict=True))
        self.include(**counts_by_name)  # so that they grow and are saved with this state

    def observe(self, events: Events) -> None:
        clicks = events.clicks
        if len(clicks):
            articles_by_kind = _classify_clicks(self.latest, clicks.user, clicks.news, clicks.time)
            for kind, counts in enumerate(self.counts_by_kind):
                counts.add(articles_by_kind[kind], clicks.time)  # it skips the entries that are UNKNOWN

    def replace_history(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        """Replace what is known of the reader by the clicks on `articles` at `times`. Only the last time matters."""
        self.latest[reader] = times.max(initial=NEVER)

    def compute(self, query: Query, out: np.ndarray) -> None:
        for counts, rows in zip(self.counts_by_kind, _SLICE_BY_KIND, strict=True):
            counts.logs(query.candidates, query.times, _SMOOTHING, out=out[rows])  # log(count + smoothing)
        _compare_kinds(self.latest, query.requests.user, query.requests.time, query.just_opened, query.offsets, out)


@compiled
def _kind_of_click(last_click_times: np.ndarray, reader: int, time: int) -> int:
    if reader < 0:  # anonymous
        return _OPENING
    pause = time - last_click_times[reader]
    if pause > VISIT_SECONDS:
        return _OPENING
    if pause > _QUICK_SECONDS:
        return _LATER
    return _QUICK


@compiled
def _classify_clicks(
    last_click_times: np.ndarray, readers: np.ndarray, articles: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """[kinds, clicks]: each click's article in the row of its kind, and UNKNOWN in the other rows.

    It also updates `last_click_times`, because each click decides the kind of the reader's next one.
    """
    articles_by_kind = np.full((len(_KINDS), len(readers)), UNKNOWN, np.int32)
    for click, reader in enumerate(readers):
        kind = _kind_of_click(last_click_times, reader, times[click])
        articles_by_kind[kind, click] = articles[click]
        if reader >= 0:
            last_click_times[reader] = max(last_click_times[reader], times[click])
    return articles_by_kind


@compiled
def _compare_kinds(
    last_click_times: np.ndarray,
    readers: np.ndarray,
    times: np.ndarray,
    just_opened: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` is [features, candidates]. It already holds the logarithms of the counts of each kind.

    `readers`, `times` and `just_opened` have an entry for each request. Request `i` has the columns
    `offsets[i]:offsets[i + 1]`.
    """
    for request, reader in enumerate(readers):
        kind_if_clicked_now = _kind_of_click(last_click_times, reader, times[request])
        # `just_opened` has an article that the reader has opened a moment ago, whose click is not yet observed.
        if just_opened[request] != UNKNOWN:
            kind_if_clicked_now = _QUICK
        row_of_same_kind = _ROW_20M_BY_KIND[kind_if_clicked_now]
        for column in range(offsets[request], offsets[request + 1]):
            out[_CLICKS_OF_SAME_KIND, column] = out[row_of_same_kind, column]
            highest_other_kind = max(out[_LATER_4H, column], out[_QUICK_4H, column])
            out[_OPENING_SHARE, column] = out[_OPENING_4H, column] - highest_other_kind  # the log of a ratio
