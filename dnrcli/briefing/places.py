"""The contest for a list's few places.

Each topic's best story gets one first. Each further place goes to the story with the most *merit*. That starts from the
story's strength and its coverage. It shrinks as places go to stories of the same topic, of the same publisher, or on
nearly the same event. It never shrinks to nothing, so a far stronger story still beats a weak one that adds variety.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dnrcli.briefing.phrases import counted, quoted

# Each of these is the share of its merit that a story keeps.
_AFTER_A_FAIR_SHARE = 0.7  # once its topic has had an equal share of the places; after two shares it is the square
_AFTER_ALL_PLACES = 0.1  # if its only publisher had all the places; after half of them it is the square root
_AS_AN_ECHO = 0.3  # if it nearly repeats a story that has a place

# Strengths near 1 hardly differ, so coverage must tell the day's main story from a side issue.
_COVERAGE_POWER = 0.15  # merit is multiplied by the number of publishers to this power: 1.4 for ten
_PUBLISHERS_OF_NO_ECHO = 5  # a story that this many publishers report is news by itself
_NEW_KEYWORD_FACTOR = 1.5  # multiplies the merit of a story whose headline has a keyword that no place has yet
_MOST_CONTESTED = 300  # in a longer list, the further places go by the merit that the stories have by then


@dataclass(frozen=True)
class Contestant:
    """A story that is on one of the reader's topics."""

    title: str
    strength: float  # from 0 to 1
    topic: str
    publishers: frozenset[str]
    keywords: frozenset[str]  # those of its topic that its headline has

    @property
    def only_publisher(self) -> str | None:
        return next(iter(self.publishers)) if len(self.publishers) == 1 else None


@dataclass(frozen=True)
class Claim:
    position: int  # among the contestants
    rules: list[str]  # a sentence for each rule that acted on it


EchoFinder = Callable[[int], np.ndarray]
"""For one contestant's position, [contestants]: True for those that nearly repeat it."""


def claims(contestants: Sequence[Contestant], places: int, echoes: EchoFinder) -> list[Claim]:
    """A claim for each contestant, in the order in which they get places. Among equals, the earlier one wins."""
    contest = _Contest(contestants, places, echoes)
    winners = [contest.give_next_place() for _ in range(min(places, len(contestants), _MOST_CONTESTED))]
    return winners + contest.remaining_claims()


class _Contest:
    def __init__(self, contestants: Sequence[Contestant], places: int, echoes: EchoFinder) -> None:
        self.contestants = contestants
        self.places = places
        self.echoes = echoes
        self.topics = np.array([story.topic for story in contestants], object)
        self.publishers = np.array([story.only_publisher for story in contestants], object)
        publisher_counts = np.array([len(story.publishers) for story in contestants], int)
        self.first_merits = np.array([story.strength for story in contestants]) * publisher_counts**_COVERAGE_POWER
        self.may_be_echo = publisher_counts < _PUBLISHERS_OF_NO_ECHO
        self.has_several_topics = len(set(self.topics)) > 1
        self.has_several_publishers = len(set(self.publishers)) > 1
        self.fair_share = places / max(len(set(self.topics)), 1)
        # The state of the contest. Each array has an entry for each contestant.
        self.is_waiting = np.ones(len(contestants), bool)
        self.topic_places = np.zeros(len(contestants), int)
        self.publisher_places = np.zeros(len(contestants), int)
        self.echoed = np.full(len(contestants), None, object)  # the first story with a place that it nearly repeats
        self.is_echo = np.zeros(len(contestants), bool)
        self.served_keywords: set[str] = set()
        self.has_new_keyword = self._with_new_keyword()

    def give_next_place(self) -> Claim:
        winner = int(self._order()[0])
        claim = Claim(winner, self._rules(winner, has_won=True))
        story = self.contestants[winner]
        self.is_waiting[winner] = False
        self.topic_places += self.topics == story.topic
        if story.only_publisher is not None and self.has_several_publishers:
            self.publisher_places += self.publishers == story.only_publisher
        new_echoes = self.echoes(winner) & self.may_be_echo & ~self.is_echo
        self.echoed[new_echoes] = story.title
        self.is_echo |= new_echoes
        if not story.keywords <= self.served_keywords:
            self.served_keywords |= story.keywords
            self.has_new_keyword = self._with_new_keyword()
        return claim

    def remaining_claims(self) -> list[Claim]:
        return [Claim(position, self._rules(position, has_won=False)) for position in self._order().tolist()]

    def _with_new_keyword(self) -> np.ndarray:
        return np.array([not story.keywords <= self.served_keywords for story in self.contestants], bool)

    def _order(self) -> np.ndarray:
        """The positions of the waiting stories, the one with the best claim to the next place first."""
        merits = (
            self.first_merits
            * _AFTER_A_FAIR_SHARE ** (self.topic_places / self.fair_share)
            * _AFTER_ALL_PLACES ** (self.publisher_places / self.places)
            * np.where(self.is_echo, _AS_AN_ECHO, 1)
            * np.where(self.has_new_keyword, _NEW_KEYWORD_FACTOR, 1)
        )
        topic_has_a_place = self.topic_places > 0
        order = np.lexsort((-merits, topic_has_a_place))  # it goes by the last key first, and puts False before True
        return order[self.is_waiting[order]]

    def _rules(self, position: int, has_won: bool) -> list[str]:
        story = self.contestants[position]
        rules = []
        if len(story.publishers) > 1:
            rules.append("It moved up, because several publishers report it.")
        topic_places = self.topic_places[position]
        if self.has_several_topics and topic_places:
            rules.append(f"It moved down, because its topic had {counted(topic_places, 'place')} already.")
        elif self.has_several_topics and has_won:
            rules.append("It is its topic's best story, and each topic gets a place first.")
        publisher_places = self.publisher_places[position]
        if publisher_places:
            publisher = story.only_publisher or "its source"
            rules.append(f"It moved down, because {publisher} had {counted(publisher_places, 'place')} already.")
        if self.is_echo[position]:
            rules.append(f"It moved down, because it nearly repeats {quoted(self.echoed[position])}.")
        if self.has_new_keyword[position] and topic_places:
            keywords = ", ".join(sorted(story.keywords - self.served_keywords))
            rules.append(f"It moved up, because no story before it had {keywords} in its headline.")
        return rules
