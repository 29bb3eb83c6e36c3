"""The feature groups of one ranker, as one state and one matrix."""

from collections.abc import Sequence

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.categories import CategoryTaste
from dnrcli.models.plus.features.content import Content
from dnrcli.models.plus.features.context import Context
from dnrcli.models.plus.features.exposure import ClickRate, Exposure
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query
from dnrcli.models.plus.features.habits import Habits
from dnrcli.models.plus.features.popularity import Popularity
from dnrcli.models.plus.features.seen import Seen
from dnrcli.models.plus.features.serials import Serials
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.trails import Trails
from dnrcli.models.plus.features.visits import Visits
from dnrcli.models.state import State

GROUPS: dict[str, tuple[type[FeatureGroup], tuple[str, ...]]] = {
    "content": (Content, ()),
    "categories": (CategoryTaste, ()),
    "context": (Context, ()),
    "age": (Age, ()),
    "exposure": (Exposure, ()),
    "seen": (Seen, ("age",)),
    "popularity": (Popularity, ("age",)),
    "click-rate": (ClickRate, ("popularity", "exposure")),
    "habits": (Habits, ("age",)),
    "visits": (Visits, ()),
    "serials": (Serials, ()),
    "trails": (Trails, ("popularity",)),
}
"""Each group's class, and the groups whose state it reads."""

_GAP = " gap"


def features_of(group: str) -> list[Feature]:
    """A group's own features, and then the gap of each relative one to the highest value of its list."""
    own = GROUPS[group][0].features
    return [*own, *(Feature(feature.name + _GAP, feature.phrase) for feature in own if feature.relative)]


def source_of(name: str) -> str:
    """The feature whose value the phrase of `name` states."""
    return name.removesuffix(_GAP)


class FeatureStack(State):
    def __init__(self, catalogue: Catalogue, groups: Sequence[str], descriptions: Descriptions, history: int) -> None:
        super().__init__()
        self.groups: dict[str, FeatureGroup] = {}
        self._catalogue = catalogue
        self._content = (descriptions, history)
        self.features = [feature for group in groups for feature in features_of(group)]
        self.names = [feature.name for feature in self.features]
        self._rows = [(self.group(name), self.names.index(GROUPS[name][0].features[0].name)) for name in groups]
        gaps = [(row, self.names.index(source_of(name))) for row, name in enumerate(self.names) if name.endswith(_GAP)]
        self._gaps = np.array(gaps, np.int64).reshape(-1, 2)

    def group(self, name: str) -> FeatureGroup:
        """A group, which from now on takes in events, also if its features are not used."""
        if name not in self.groups:
            kind, needs = GROUPS[name]
            arguments = self._content if kind is Content else [self.group(other) for other in needs]
            self.groups[name] = kind(self._catalogue, *arguments)
            self.include(**{name: self.groups[name]})
        return self.groups[name]

    def observe(self, events: Events) -> None:
        for group in self.groups.values():
            group.observe(events)

    def compute(self, requests: Requests) -> np.ndarray:
        """float32 [features, candidates]"""
        habits = self.groups.get("habits")
        lists = requests.candidates
        history = habits.history(requests) if isinstance(habits, Habits) else requests.history
        query = Query(requests, history, lists.values, lists.offsets, requests.time.repeat(lists.lengths))
        out = np.zeros((len(self.names), len(lists.values)), np.float32)
        for group, row in self._rows:
            group.compute(query, out[row : row + len(group.features)])
        _gaps(self._gaps, lists.offsets, out)
        return out


@compiled
def _gaps(pairs: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for target, source in pairs:
        for row in range(len(offsets) - 1):
            highest = -np.inf
            for place in range(offsets[row], offsets[row + 1]):
                highest = max(highest, out[source, place])
            for place in range(offsets[row], offsets[row + 1]):
                out[target, place] = out[source, place] - highest
