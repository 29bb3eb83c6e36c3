"""The feature groups of one ranker, joined into one state and one matrix of features.

The matrix has a row for each feature and a column for each candidate. Some features also have a *gap*, which is one
more row: the feature's value minus its highest value among the candidates of the same request.
"""

from collections.abc import Sequence
from typing import TypeVar, cast

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.events import Events
from dnrcli.core.requests import Requests
from dnrcli.models.plus.features.age import Age
from dnrcli.models.plus.features.categories import Categories
from dnrcli.models.plus.features.content import Content
from dnrcli.models.plus.features.context import Context
from dnrcli.models.plus.features.covisits import CoVisits
from dnrcli.models.plus.features.exposure import ClickRate, Exposure
from dnrcli.models.plus.features.group import Feature, FeatureGroup, Query, row_of, rows_of
from dnrcli.models.plus.features.habits import Habits
from dnrcli.models.plus.features.popularity import Popularity
from dnrcli.models.plus.features.seen import Seen
from dnrcli.models.plus.features.serials import Serials
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.visits import Visits
from dnrcli.models.state import State

Group = TypeVar("Group", bound=FeatureGroup)

GROUPS: dict[str, type[FeatureGroup]] = {
    "content": Content,
    "categories": Categories,
    "context": Context,
    "age": Age,
    "exposure": Exposure,
    "seen": Seen,
    "popularity": Popularity,
    "click-rate": ClickRate,
    "habits": Habits,
    "visits": Visits,
    "serials": Serials,
    "trails": CoVisits,
}
"""Each group, by its name in settings, stored models and snapshots."""

_NAME_OF = {group_class: name for name, group_class in GROUPS.items()}
_GAP_SUFFIX = " gap"


def features_of(group_names: Sequence[str]) -> list[Feature]:
    """The rows of the matrix: for each group in turn, its features and then their gaps."""
    features: list[Feature] = []
    for name in group_names:
        group_features = GROUPS[name].features
        features += group_features
        features += [Feature(base.name + _GAP_SUFFIX, base.phrase) for base in group_features if base.with_gap_to_best]
    return features


def base_name(name: str) -> str:
    """For a gap, the name of the feature that it is computed from. Any other name stays as it is."""
    return name.removesuffix(_GAP_SUFFIX)


class FeatureStack(State):
    """The named groups. They observe events together, and each fills its own rows of the matrix."""

    def __init__(self, group_names: Sequence[str], descriptions: Descriptions, history_limit: int) -> None:
        super().__init__()
        self._descriptions = descriptions
        self._history_limit = history_limit
        # Besides the named groups, this holds any group whose state another group reads.
        self._groups: dict[type[FeatureGroup], FeatureGroup] = {}
        self.features = features_of(group_names)
        used_groups = [self.require(GROUPS[name]) for name in group_names]
        self._groups_and_rows = [(group, rows_of(group.features, self.features)) for group in used_groups]
        # A gap's base is the feature that it is computed from.
        base_names = [feature.name for feature in self.features if feature.with_gap_to_best]
        self._base_rows = np.array([row_of(name, self.features) for name in base_names], np.int64)
        self._gap_rows = np.array([row_of(name + _GAP_SUFFIX, self.features) for name in base_names], np.int64)

    def find(self, group_class: type[Group]) -> Group | None:
        """The group of this class, if the stack has one."""
        group = self._groups.get(group_class)
        return group if isinstance(group, group_class) else None

    def require(self, group_class: type[Group]) -> Group:
        """The group of this class. If it is missing, it is created: it then observes events, but adds no features."""
        if group_class not in self._groups:
            name = _NAME_OF[group_class]
            self._groups[group_class] = self._create(name)
            self.include(**{name: self._groups[group_class]})  # so that it grows and is saved with the stack
        return cast(Group, self._groups[group_class])

    def _create(self, name: str) -> FeatureGroup:
        """A new group. Some groups read the state of others."""
        catalogue = self._descriptions.catalogue
        match name:
            case "content":
                return Content(catalogue, self._descriptions, self._history_limit)
            case "seen":
                return Seen(catalogue, self.require(Age))
            case "popularity":
                return Popularity(catalogue, self.require(Age))
            case "habits":
                return Habits(catalogue, self.require(Age))
            case "click-rate":
                return ClickRate(catalogue, self.require(Popularity), self.require(Exposure))
            case "trails":
                return CoVisits(catalogue, self.require(Popularity))
            case _:
                return GROUPS[name](catalogue)

    def observe(self, events: Events) -> None:
        for group in self._groups.values():
            group.observe(events)

    def compute(self, requests: Requests) -> np.ndarray:
        """The matrix of features: float32 [features, candidates]."""
        habits = self.find(Habits)  # it remembers each reader's latest clicks, which a request's history may lack
        candidates = requests.candidates
        query = Query(
            requests=requests,
            history=requests.history if habits is None else habits.completed_histories(requests),
            candidates=candidates.values,
            offsets=candidates.offsets,
            times=requests.time.repeat(candidates.lengths),
        )
        matrix = np.zeros((len(self.features), len(candidates.values)), np.float32)
        for group, rows in self._groups_and_rows:
            group.compute(query, matrix[rows])
        _fill_gaps(self._base_rows, self._gap_rows, candidates.offsets, matrix)
        return matrix


@compiled
def _fill_gaps(base_rows: np.ndarray, gap_rows: np.ndarray, offsets: np.ndarray, matrix: np.ndarray) -> None:
    """Fill each gap row from its base row. The columns of request `i` are `offsets[i]:offsets[i + 1]`."""
    for index, base_row in enumerate(base_rows):
        gap_row = gap_rows[index]
        for request in range(len(offsets) - 1):
            columns = range(offsets[request], offsets[request + 1])
            highest = -np.inf
            for column in columns:
                highest = max(highest, matrix[base_row, column])
            for column in columns:
                matrix[gap_row, column] = matrix[base_row, column] - highest
