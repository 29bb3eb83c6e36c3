"""The rankers of a dnr-plus model of format 1.

Such a model has no `rankers.json`, because it always had the same two rankers. `OF_FORMAT_1` is what that file would
hold. For each ranker, `retrieved: 0` means that it ranks a whole pool, and `sees` is what it observes while it is in
use. The features are in the order of the stored weights.
"""

_CONTENT_FEATURES = [
    "mean",
    "nearest",
    "last",
    "projected mean",
    "projected nearest",
    "projected last",
    "history length",
]
_COUNT_FEATURES = [
    f"{count} {half_life}"
    for count in ("showings", "expected clicks", "clicks", "click rate")
    for half_life in ("30m", "3h", "1d")
]
_OTHER_FEATURES = ["age", "idle", "next", "together", "since the last click", "apart from the last click"]

OF_FORMAT_1 = {
    "frozen": {
        "groups": ["content"],
        "retrieved": 0,
        "sees": "nothing",
        "features": _CONTENT_FEATURES,
    },
    "replay": {
        "groups": ["content", "age", "exposure", "popularity", "click-rate", "habits", "trails"],
        "retrieved": 0,
        "sees": "events",
        "features": [*_CONTENT_FEATURES, *_COUNT_FEATURES, *_OTHER_FEATURES],
    },
}
