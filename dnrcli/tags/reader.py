"""The adaptive tags of a single reader, such as the owner of a profile.

The rules are shared with the model for many readers, which compiles them with numba. Here they run on plain lists.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from dnrcli.tags.adaptive.rules import (
    ARTICLES_READ,
    HIT,
    INTEREST_COLUMNS,
    LAMBDA,
    MISS,
    NONE,
    TAG,
    WEIGHT_COLUMNS,
    ArticleTags,
    Feedback,
    InterestSet,
    Rules,
    apply_feedback,
    reader_term,
    set_start_weights,
)

Tag = TypeVar("Tag", bound=Hashable)
TEXT_SOURCE = 0  # all of this reader's tags come from the text


class Reader(Generic[Tag]):
    """One reader's interest set: the tags that they are interested in, each with a strength.

    The adaptive-tags paper calls a good recommendation a hit, and a bad one a miss. Here a like is a hit, and a skip is
    a miss. All tags of an article have the same weight in that article.

    >>> reader = Reader(Rules())
    >>> reader.like(["flood", "river"])
    >>> reader.skip(["flood", "insurance"])
    >>> list(reader.tag_weights())
    ['river']
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        # The interest set, the newest tag first. An interest is one row; TAG and ARTICLES_READ are two of its columns.
        self._rows = [[0] * INTEREST_COLUMNS for _ in range(rules.size)]
        self._count = 0  # how many of the rows are in use
        # A factor "beta" for each source of tags (text, pictures, editors), and then "lambda" at the index LAMBDA.
        self._betas_and_lambda = [0.0] * WEIGHT_COLUMNS
        set_start_weights(self._betas_and_lambda, rules.start_beta, rules.start_lambda)

        # The rules work on numbered tags. `_numbers` has each tag's number, which is its index in the four lists below.
        self._numbers: dict[Tag, int] = {}
        self._tags: list[Tag] = []
        self._articles_read: list[int] = []  # how many liked articles have the tag
        self._log_weight_sums: list[float] = []  # the sum of the logs of the tag's weight in those articles
        self._marks: list[int] = []  # scratch space for the rules

    @property
    def lambda_(self) -> float:
        """How much the reader's own tags count, compared with their neighbours in the tag graph."""
        return self._betas_and_lambda[LAMBDA]

    @property
    def betas(self) -> list[float]:
        """How much each source of tags counts."""
        return self._betas_and_lambda[:LAMBDA]

    def like(self, tags: Sequence[Tag]) -> None:
        """Learn from a liked article with these tags."""
        feedback = self._feedback(HIT, tags)  # first, because the counts below change which interest is the strongest
        numbers = [self._number_of(tag) for tag in tags]
        for number in numbers:
            self._articles_read[number] += 1
            self._log_weight_sums[number] -= math.log(len(tags))  # the tag's weight here is 1 / len(tags)
        self._apply(feedback, numbers)

    def skip(self, tags: Sequence[Tag]) -> None:
        """Learn from a skipped article with these tags."""
        self._apply(self._feedback(MISS, tags), read_tags=[])

    def tag_weights(self) -> dict[Tag, float]:
        """The strength of each interest, by its tag, the oldest tag first."""
        interests = self._rows[: self._count]
        return {self._tag_of(interest): self._strength_of(interest) for interest in reversed(interests)}

    def _tag_of(self, interest: list[int]) -> Tag:
        return self._tags[interest[TAG]]

    def _strength_of(self, interest: list[int]) -> float:
        """How strong the interest is. Each liked article with the tag adds to it, and it fades with age by `alpha1`.

        `reader_term` is the paper's equation 1. It sums log(beta * the tag's weight in the article) over those
        articles. Both factors are at most 1, so the sum is never positive, and we flip its sign.
        """
        log_weight_sum = self._log_weight_sums[interest[TAG]]
        return -reader_term(self._rules.alpha1, interest, log_weight_sum, self._betas_and_lambda)

    def _feedback(self, verdict: int, tags: Sequence[Tag]) -> Feedback:
        """The verdict, HIT or MISS, goes to the strongest of the article's tags that are in the interest set."""
        interests = {self._tag_of(interest): interest for interest in self._rows[: self._count]}
        shared = [interests[tag] for tag in tags if tag in interests]
        if not shared:
            return Feedback(verdict, tag=NONE, source=NONE)
        strongest = max(shared, key=self._strength_of)
        return Feedback(verdict, tag=strongest[TAG], source=TEXT_SOURCE)

    def _apply(self, feedback: Feedback, read_tags: list[int]) -> None:
        """Update the interests, betas and lambda. `read_tags` are a liked article's tag numbers; a skip has none."""
        # The rules take a table of articles, in which article `n` has `tags[starts[n] : stops[n]]`.
        one_article = ArticleTags(
            starts=[0], stops=[len(read_tags)], tags=read_tags, sources=[TEXT_SOURCE] * len(read_tags)
        )
        self._count = apply_feedback(
            interests=InterestSet(self._rows, self._marks),
            count=self._count,
            weights=self._betas_and_lambda,
            feedback=feedback,
            clicked=[0],  # the number of that one article
            article_tags=one_article,
            delta=self._rules.delta,  # the step by which feedback moves lambda
        )
        # The rules leave the column ARTICLES_READ for their caller to update.
        for interest in self._rows[: self._count]:
            interest[ARTICLES_READ] = self._articles_read[interest[TAG]]

    def _number_of(self, tag: Tag) -> int:
        """A new tag gets the next number."""
        if tag not in self._numbers:
            self._numbers[tag] = len(self._tags)
            self._tags.append(tag)
            self._articles_read.append(0)
            self._log_weight_sums.append(0.0)
            self._marks.append(0)
        return self._numbers[tag]
