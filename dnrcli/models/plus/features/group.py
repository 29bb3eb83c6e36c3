"""The interface of a group of features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.state import State


@dataclass(frozen=True)
class Feature:
    name: str
    phrase: Callable[[float], str] | None = None  # states a value in words; None if it is the same for a whole list
    relative: bool = False  # whether its distance from the highest value of its list is a feature too


@dataclass(frozen=True)
class Query:
    """Requests, with what several groups need of them."""

    requests: Requests
    history: Ragged  # each request's history, followed by the reader's observed clicks that it lacks
    articles: np.ndarray  # the candidates, end to end
    offsets: np.ndarray  # where each request's candidates start
    now: np.ndarray  # the time of each candidate's request


class FeatureGroup(State):
    features: ClassVar[tuple[Feature, ...]]

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self.catalogue = catalogue

    def observe(self, events: Events) -> None:
        """Lists and clicks must change separate state, or state for which their order does not matter."""

    def compute(self, query: Query, out: np.ndarray) -> None:
        """Fill `out`, which is float32 [features, candidates] and starts as zeros."""
        raise NotImplementedError


def duration(seconds: float) -> str:
    for unit, name in ((ages.DAY, "day"), (ages.HOUR, "hour"), (ages.MINUTE, "minute"), (1, "second")):
        if seconds >= 2 * unit or unit == 1:
            return counted(seconds / unit, name)
    raise AssertionError


def counted(amount: float, noun: str) -> str:
    count = round(max(amount, 0))
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def elapsed(template: str, unit: float) -> Callable[[float], str]:
    """The phrase of a feature that is log(seconds / unit + 1)."""
    return lambda value: template.format(duration(unit * math.expm1(value)))


def decayed_counts(noun: str, half_lives: tuple[int, ...], offset: float, relative: bool = True) -> tuple[Feature, ...]:
    """The features that `Decayed.logs` writes."""

    def feature(half_life: int) -> Feature:
        def phrase(value: float) -> str:
            return f"about {counted(math.exp(value) - offset, noun)} in the last {duration(half_life / math.log(2))}"

        return Feature(f"{noun}s {ages.written_age(half_life)}", phrase, relative)

    return tuple(map(feature, half_lives))
