"""A reader's adaptive tags, and the paper's rules for feedback."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from dnrcli.settings import setting

Tag = TypeVar("Tag", bound=Hashable)
BETA_FLOOR = 0.05  # as printed, a run of misses takes beta to 0, whose logarithm is not finite


@dataclass(frozen=True)
class Rules:
    size: int = setting(27, "tags in a reader's interest set", 1)
    start_lambda: float = setting(0.99, "first weight of equations 1-3 against the graph", 0, 1)
    delta: float = setting(0.035, "change of lambda on a hit or a miss", 0, 1)
    alpha1: float = setting(0.95, "decay of the history term", 0, 1)
    alpha2: float = setting(0.9, "decay of the hot term", 0, 1)
    alpha3: float = setting(0.9, "decay of the future term", 0, 1)
    start_beta: float = setting(0.99, "first weight of each source of tags", BETA_FLOOR, 1)


@dataclass
class Reader(Generic[Tag]):
    weight: float  # lambda
    betas: list[float]  # by source
    interests: dict[Tag, tuple[int, int, int]] = field(default_factory=dict)  # A, oldest first: source, r, r~
    read: dict[Tag, tuple[int, float]] = field(default_factory=dict)  # articles read with a tag; sum of log weight
    missed: bool = False  # whether the last feedback was a miss

    @classmethod
    def new(cls, rules: Rules) -> "Reader[Tag]":
        return cls(rules.start_lambda, [rules.start_beta] * 3)

    def add(self, tags: Iterable[tuple[Tag, int, float]], size: int) -> None:
        """Take in the tags of articles that were read: tag, source, and the log of its weight there."""
        interests = self.interests
        read = self.read
        added = set()
        for tag, source, log_weight in tags:
            count, total = read.get(tag, (0, 0.0))
            read[tag] = (count + 1, total + log_weight)
            interests.pop(tag, None)
            interests[tag] = (source, 0, 0)
            added.add(tag)
        self.interests = interests = dict(list(interests.items())[-size:])
        for position, (tag, (source, _, _)) in enumerate(interests.items(), 1):
            if tag in added:
                interests[tag] = (source, len(interests) - position, position)

    def hit(self, tag: Tag | None, source: int | None, delta: float) -> None:
        """The reader clicked what `tag`, from `source`, had offered."""
        self.weight = min(1.0, self.weight + delta)
        self.missed = False
        if source is not None:
            self.betas[source] = math.sqrt(self.betas[source])
        if tag in self.interests:
            self.interests[tag] = (self.interests[tag][0], 0, 0)

    def miss(self, tag: Tag | None, source: int | None, delta: float) -> None:
        self.weight = max(0.0, self.weight - delta)
        self.missed = True
        if source is not None:
            self.betas[source] = max(BETA_FLOOR, self.betas[source] ** 2)
        self.interests = {a: (j, r + 1, future + 1) for a, (j, r, future) in self.interests.items() if a != tag}

    def log_shares(self, alpha: float) -> list[float]:
        """For each tag of A: alpha^r times its sum of log shares over the articles read. Equations 1 and 2."""
        logs = [math.log(beta) for beta in self.betas]
        read = self.read
        return [alpha**r * (read[a][1] + read[a][0] * logs[j]) for a, (j, r, _) in self.interests.items()]
