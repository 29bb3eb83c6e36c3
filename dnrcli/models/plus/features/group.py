"""The interface of a group of features, and helpers that put a feature's value into words."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.state import State

Phrase = Callable[[float], str]
"""Puts a feature's value into words, such as "first seen 3 hours ago". It is shown as the reason for an article."""


@dataclass(frozen=True)
class Feature:
    name: str  # stored models refer to the feature by this name
    # None if all candidates of a request have the same value. Such a feature cannot explain why an article was chosen.
    phrase: Phrase | None = None
    # Whether to add the feature "NAME gap": the value minus the highest value among the request's candidates.
    with_gap_to_best: bool = False


@dataclass(frozen=True)
class Query:
    """A batch of requests, with the arrays that several groups need."""

    requests: Requests
    history: Ragged  # each request's history, followed by the reader's observed clicks that are missing from it
    candidates: np.ndarray  # the article numbers of all requests, end to end
    offsets: np.ndarray  # request `i` has `candidates[offsets[i]:offsets[i + 1]]`
    times: np.ndarray  # for each candidate, the time of its request


class FeatureGroup(State):
    """Some related features, and the state that they are computed from."""

    features: ClassVar[tuple[Feature, ...]]
    # Whether the phrases speak of the reader's history. If so, they are not shown to a reader who has read nothing.
    describes_history: ClassVar[bool] = False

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


def rows_of(wanted: Sequence[Feature], features: Sequence[Feature]) -> slice:
    """The rows of several features that follow each other in `features`."""
    first = row_of(wanted[0].name, features)
    return slice(first, first + len(wanted))


def counted(amount: float, noun: str) -> str:
    """A rounded amount with its noun, such as "1 click" or "1,200 clicks"."""
    count = round(max(amount, 0))
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    """A length of time, in the largest unit that fits twice: "90 minutes", but "2 hours"."""
    for unit, name in ((ages.DAY, "day"), (ages.HOUR, "hour"), (ages.MINUTE, "minute")):
        if seconds >= 2 * unit:
            return counted(seconds / unit, name)
    return counted(seconds, "second")


def duration_phrase(template: str, unit: float) -> Phrase:
    """The phrase of a feature whose value is log(1 + seconds / unit). The duration replaces the template's `{}`."""

    def phrase(value: float) -> str:
        seconds = unit * math.expm1(value)
        return template.format(duration(seconds))

    return phrase


def either(if_above: str, otherwise: str, threshold: float = 0.0) -> Phrase:
    """A phrase that says only whether the value is above the threshold."""
    return lambda value: if_above if value > threshold else otherwise


def trend_phrase(subject: str, short_half_life: int, long_half_life: int) -> Phrase:
    """The phrase of log(count with the short half-life / count with the long one).

    If events come at a steady rate, the ratio of the counts equals the ratio of the half-lives.
    """
    steady = math.log(short_half_life / long_half_life)
    return either(f"{subject} are rising", f"{subject} are not rising", threshold=steady)


def decayed_counts(
    noun: str, half_lives: Sequence[int], smoothing: float, *, with_gap_to_best: bool
) -> tuple[Feature, ...]:
    """A feature for each half-life, with a name such as "clicks 30m". Its value is log(decayed count + smoothing)."""

    def feature(half_life: int) -> Feature:
        mean_lifetime = half_life / math.log(2)  # at a steady rate, the count equals the events of this many seconds

        def phrase(value: float) -> str:
            count = math.exp(value) - smoothing
            return f"about {counted(count, noun)} in the last {duration(mean_lifetime)}"

        return Feature(f"{noun}s {ages.written_age(half_life)}", phrase, with_gap_to_best=with_gap_to_best)

    return tuple(feature(half_life) for half_life in half_lives)
