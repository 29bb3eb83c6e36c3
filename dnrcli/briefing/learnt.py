"""What a profile's verdicts have taught it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dnrcli.briefing.article import Article
from dnrcli.tags.reader import Reader, Rules

TEXT_SOURCE = 0  # the source of a reading list's tags


@dataclass(frozen=True)
class Learnt:
    liked: list[Article]  # the oldest verdict first
    skipped: list[Article]
    reader: Reader[str]

    @classmethod
    def of(cls, rated: Sequence[Article]) -> "Learnt":
        """The verdicts are replayed in their order, so one that was changed leaves no trace."""
        lessons = [article for article in rated if article.verdict != "knew"]
        rules = Rules()
        reader: Reader[str] = Reader.new(rules)
        for article, tags in zip(lessons, _tags_of(lessons), strict=True):
            weights = tag_weights(reader)
            best = max((tag for tag in tags if tag in weights), key=weights.__getitem__, default=None)
            source = None if best is None else TEXT_SOURCE
            if article.verdict == "liked":
                reader.add(((tag, TEXT_SOURCE, -math.log(len(tags))) for tag in tags), rules.size)
                reader.hit(best, source, rules.delta)
            else:
                reader.miss(best, source, rules.delta)
        liked = [article for article in lessons if article.verdict == "liked"]
        skipped = [article for article in lessons if article.verdict == "skipped"]
        return cls(liked, skipped, reader)

    @property
    def tags(self) -> list[str]:
        """The heaviest first."""
        weights = tag_weights(self.reader)
        return sorted(weights, key=lambda tag: -weights[tag])


def tag_weights(reader: Reader[str]) -> dict[str, float]:
    """Equation 1 for each of the reader's tags, with its sign turned as in equation 5."""
    return {tag: -total for tag, total in zip(reader.interests, reader.log_shares(Rules().alpha1), strict=True)}


def _tags_of(articles: Sequence[Article]) -> list[list[str]]:
    """An article that never had a place has no tags. The words of its title stand in for them."""
    untagged = [article.title for article in articles if article.title_tags is None]
    words = {}
    if untagged:
        from dnrcli.briefing.title_tags import title_words

        words = title_words(untagged)
    return [words[article.title] if article.title_tags is None else article.title_tags for article in articles]
