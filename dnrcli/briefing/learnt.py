"""What a profile has learnt from its reader's verdicts on articles.

A verdict is "liked", "skipped" or "knew" (the reader already knew the news).
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dnrcli.briefing.article import Article
from dnrcli.tags.adaptive.rules import Rules
from dnrcli.tags.reader import Reader


@dataclass(frozen=True)
class Learnt:
    liked: list[Article]  # the oldest verdict first
    skipped: list[Article]  # the oldest verdict first
    tag_model: Reader[str]  # the Adaptive Tags algorithm's model of the reader: their tags, with weights

    @classmethod
    def of(cls, rated: Sequence[Article]) -> "Learnt":
        """Learn anew from all verdicts as they stand now, in their order. So a changed verdict leaves no trace."""
        lessons = [article for article in rated if article.verdict != "knew"]  # "knew" says nothing about taste
        tag_model: Reader[str] = Reader(Rules())  # blank, with the default rules of learning
        for article, tags in zip(lessons, _tags_of(lessons), strict=True):
            if article.verdict == "liked":
                tag_model.like(tags)
            else:
                tag_model.skip(tags)
        liked = [article for article in lessons if article.verdict == "liked"]
        skipped = [article for article in lessons if article.verdict == "skipped"]
        return cls(liked, skipped, tag_model)

    @property
    def tags(self) -> list[str]:
        """The reader's tags, the heaviest first."""
        weights = self.tag_model.tag_weights()
        return sorted(weights, key=lambda tag: -weights[tag])


def _tags_of(articles: Sequence[Article]) -> list[list[str]]:
    """The tags of each article.

    A title is tagged when its article gets a place in a reading list. Any other article gets its title's words instead.
    """
    untagged_titles = [article.title for article in articles if article.title_tags is None]
    words = {}  # by title
    if untagged_titles:
        from dnrcli.briefing.title_tags import title_words  # imported late, because it loads polars

        words = title_words(untagged_titles)
    return [words[article.title] if article.title_tags is None else article.title_tags for article in articles]
