"""The rankers of a dnr-plus model of format 1.

Such a model has no `rankers.json`, because it always had the same two rankers. `OF_FORMAT_1` is what that file would
hold. The "frozen" ranker learns nothing while it is in use, and the "replay" ranker observes all events. Each has:

- `groups`: the groups of features that are computed for it ("trails" are co-visits);
- `retrieved`: how many candidates a first stage passes to it, where 0 means all;
- `sees`: what it observes while it is in use;
- `features`: the names of its features, in the order of the stored weights.
"""

# Most of these are a candidate's similarity to the reader's history: to its mean, its nearest or its last article.
# The first three compare texts. The "projected" ones use a space where articles are close if the same readers click.
_CONTENT_FEATURES = [
    "mean",
    "nearest",
    "last",
    "projected mean",
    "projected nearest",
    "projected last",
    "history length",
]
_COUNT_FEATURES = [  # "showings 30m", "showings 3h", "showings 1d", "expected clicks 30m", and so on
    f"{quantity} {half_life}"
    for quantity in ("showings", "expected clicks", "clicks", "click rate")
    for half_life in ("30m", "3h", "1d")
]
_OTHER_FEATURES = [
    "age",  # of the candidate
    "idle",  # the time since anyone clicked the candidate
    "next",  # how often others clicked the candidate right after this reader's last article
    "together",  # how often others clicked both the candidate and this reader's recent articles
    "since the last click",  # the time since this reader's last click
    "apart from the last click",  # how far apart in time the candidate and this reader's last article appeared
]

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
