"""The interface of a group of features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.state import State


@dataclass(frozen=True)
class Feature:
    name: str  # stored models refer to the feature by this name
    # Whether to add the feature "NAME gap": the value minus the highest value among the request's candidates.
    with_gap_to_best: bool = False


@dataclass(frozen=True)
class Query:
    """A batch of requests, with the arrays that several groups need."""

    requests: Requests
    history: Ragged  # each request's history, followed by the reader's observed clicks that are missing from it
    # A request may come from an article's page before the click on that article has been observed. For such a request
    # this has the article's number, and `history` ends with the article too. For any other request it has UNKNOWN.
    just_opened: np.ndarray
    candidates: np.ndarray  # the article numbers of all requests, end to end
    offsets: np.ndarray  # request `i` has `candidates[offsets[i]:offsets[i + 1]]`
    times: np.ndarray  # for each candidate, the time of its request


class FeatureGroup(State):
    """Some related features, and the state that they are computed from."""

    features: tuple[Feature, ...] = ()

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.catalogue = catalogue

    def observe(self, events: Events) -> None:
        """Update the state from shown lists and clicks. The result must not depend on which are processed first."""

    def compute(self, query: Query, out: np.ndarray) -> None:
        """Fill `out`, which has a row for each feature and a column for each candidate. It starts as float32 zeros."""
        raise NotImplementedError


def row_of(name: str, features: Sequence[Feature]) -> int:
    """The row of the named feature, in a matrix that has a row for each of `features`."""
    return [feature.name for feature in features].index(name)


def slice_of(wanted: Sequence[Feature], features: Sequence[Feature]) -> slice:
    """The rows of several features that follow each other in `features`."""
    first = row_of(wanted[0].name, features)
    return slice(first, first + len(wanted))


def decayed_counts(noun: str, half_lives: Sequence[int], *, with_gap_to_best: bool) -> tuple[Feature, ...]:
    """A feature for each half-life, with a name such as "clicks 30m". Its value is log(decayed count + smoothing)."""
    names = [f"{noun}s {ages.written_age(half_life)}" for half_life in half_lives]
    return tuple(Feature(name, with_gap_to_best) for name in names)
