"""The options of `dnr recommend` that say what the reader wants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dnrcli.briefing.keywords import UNNAMED, joined, known_name, parse_topics, split_keywords
from dnrcli.briefing.profile import Profile
from dnrcli.core.ages import HOUR
from dnrcli.errors import UsageError

ANY_AGE = math.inf  # This value of `since` removes the profile's limit on the age of articles.


@dataclass(frozen=True)
class ListOptions:
    """The options of one command. An option that is None or empty takes its value from the profile.

    All options except `again` and `digest` are saved in the profile.
    """

    interest: str = ""  # keywords with commas between them; they make up the topic that has no name (UNNAMED)
    topics: Sequence[str] = ()  # each as NAME: WORDS
    exclude: str = ""  # keywords with commas between them; an article that has one is left out
    top: int | None = None  # how many stories are listed
    since: float | None = None  # the greatest age of an article, in seconds
    min_score: float | None = None
    encoder: str | None = None  # the name of a sentence encoder
    again: bool = False  # whether articles that were shown before are candidates too
    digest: int | None = None  # the seconds that a digest looks back; None for an ordinary list

    def check(self) -> None:
        parse_topics(self.topics)  # it raises an error for a topic without keywords
        if self.digest is not None and self.digest < HOUR:
            # The likely mistake is `--digest 1m` for one month.
            raise UsageError("--digest takes an hour or more. m means minutes; a month is 30d.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UsageError(f"--min-score cannot be {self.min_score:g}. Scores run from 0 to 1.")

    @property
    def has_keywords(self) -> bool:
        return bool(self.topics or split_keywords(self.interest))

    def apply(self, profile: Profile) -> None:
        """Change the profile. A given topic replaces the one of the same name. Interests and exclusions are added."""
        topics = dict(profile.topics)
        for name, keywords in parse_topics(self.topics).items():
            topics[known_name(name, topics)] = keywords  # an existing topic keeps the letter case of its name
        # `profile.interests` are the unnamed topic's keywords so far. `joined` adds the new ones, without repeats.
        topics[UNNAMED] = joined(profile.interests, split_keywords(self.interest))
        profile.follow(topics)  # replaces the profile's topics
        profile.exclusions = joined(profile.exclusions, split_keywords(self.exclude))
        if self.top is not None:
            profile.options["top"] = self.top
        if self.min_score is not None:
            profile.options["min_score"] = self.min_score
        if self.encoder is not None:
            profile.options["encoder"] = self.encoder
        if self.since == ANY_AGE:
            profile.options.pop("since", None)
        elif self.since is not None:
            profile.options["since"] = self.since
