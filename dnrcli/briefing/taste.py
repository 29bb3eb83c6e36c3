"""How much each article resembles what a reader has liked and skipped outside their topics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from dnrcli.briefing.association import spread
from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.phrases import quoted
from dnrcli.briefing.terms import Terms
from dnrcli.core.news import TOPIC
from dnrcli.tags.reader import Reader

# The evidence that the reader will like an article is a sum of four parts, with these weights. See `Taste.liking`.
_MEAN_LIKENESS_WEIGHT = 3
_BEST_LIKENESS_WEIGHT = 0.5
_TAGS_WEIGHT = 0.5
_CATEGORY_WEIGHT = 0.3

_SUM_OF_TAG_WEIGHTS = 1.1  # equation 5 of the Adaptive Tags paper has two weights: lambda, and 1.1 - lambda
# With a sentence encoder, this share of two articles' likeness comes from their meanings, and the rest from words.
_MEANING_SHARE = 0.75

# A reason says "resembles" and names a liked article only if their likeness is above this threshold.
_RESEMBLES_BY_WORDS = 0.15  # without an encoder
_RESEMBLES_WITH_MEANING = 0.3  # with an encoder


@dataclass(frozen=True)
class Taste:
    """A reader's likes and skips, and what they say of each article of `news`."""

    news: pl.DataFrame
    terms: Terms  # `terms.matrix` is [articles, terms], with rows of length 1
    meanings: Meanings | None  # the articles' sentence vectors; None without an encoder
    liked: np.ndarray  # rows of `news`, in the order in which the reader liked them
    skipped: np.ndarray  # rows of `news`
    tag_model: Reader[str]  # holds the weighted tags that the Adaptive Tags algorithm has learnt from this feedback

    @cached_property
    def liking(self) -> np.ndarray:
        """[articles]: how much the reader is expected to like each article, from 0 to 1."""
        if not len(self.liked):
            return np.zeros(self.news.height)
        likeness = self._likeness(self.liked)  # [articles, liked articles]
        evidence = (
            _MEAN_LIKENESS_WEIGHT * likeness.mean(axis=1)
            + _BEST_LIKENESS_WEIGHT * likeness.max(axis=1)
            + _TAGS_WEIGHT * self._by_tags()
            + _CATEGORY_WEIGHT * self._category_share
        )
        return 1 - np.exp(-np.maximum(evidence, 0))  # no evidence gives 0, and much evidence approaches 1

    @cached_property
    def distaste(self) -> np.ndarray:
        """[articles]: the likeness with the nearest skipped article, from 0 to 1."""
        if not len(self.skipped):
            return np.zeros(self.news.height)
        return self._likeness(self.skipped).max(axis=1)

    @cached_property
    def _tag_weights(self) -> np.ndarray:
        """[terms]: the weight of the reader's tags that have this term."""
        return self.terms.weights(self.tag_model.tag_weights())

    def _by_tags(self) -> np.ndarray:
        """[articles]: the score of equation 5. It has two parts, and the reader's learnt lambda weighs them.

        One is the match with the reader's own tags. The other is the match with the terms that occur with their likes.
        """
        length = max(float(np.linalg.norm(self._tag_weights)), 1e-12)  # the floor prevents a division by zero
        own_tags = (self.terms.matrix @ self._tag_weights) / length  # [articles]: a cosine
        is_liked = np.bincount(self.liked, minlength=self.news.height).astype(float)  # [articles]: 1 or 0
        # [articles]: above 0 if an article's terms occur with the liked articles more often than by chance.
        association, _ = spread(self.terms.present, seeds=is_liked)
        lambda_ = self.tag_model.lambda_
        return lambda_ * own_tags + (_SUM_OF_TAG_WEIGHTS - lambda_) * np.maximum(association, 0)

    @cached_property
    def _subcategories(self) -> pl.Series:
        """Each article's subcategory, or its category if it has no subcategory."""
        return self.news.select(TOPIC).to_series()

    @cached_property
    def _category_share(self) -> np.ndarray:
        """[articles]: the mean of two shares of the likes: those in the article's subcategory, and in its category."""
        return (self._share_of_likes(self._subcategories) + self._share_of_likes(self.news["category"])) / 2

    def _share_of_likes(self, names: pl.Series) -> np.ndarray:
        """[articles]: the share of the likes that are in the article's category; 0 if it has no category.

        `names` has each article's category, or each article's subcategory.
        """
        numbers = names.rank("dense").to_numpy()  # equal names get equal numbers
        shares = np.bincount(numbers[self.liked], minlength=numbers.max() + 1) / len(self.liked)
        return np.where((names != "").to_numpy(), shares[numbers], 0)

    def _likeness(self, others: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """[rows, others]: the cosine of two articles' words, blended with the likeness of their meanings.

        Both arguments select rows of `news`. By default, every article is compared with the `others`.
        """
        by_words = (self.terms.matrix[rows] @ self.terms.matrix[others].T).toarray()
        if self.meanings is None:
            return by_words
        by_meaning = self.meanings.likeness(self.meanings.articles[rows], self.meanings.articles[others])
        return np.clip((1 - _MEANING_SHARE) * by_words + _MEANING_SHARE * by_meaning, 0, 1)

    def reason(self, row: int) -> str:
        """Why the article in this row suits the reader. It is empty if nothing links the article to their likes."""
        if not len(self.liked):
            return ""
        (likeness,) = self._likeness(self.liked, rows=slice(row, row + 1))
        threshold = _RESEMBLES_BY_WORDS if self.meanings is None else _RESEMBLES_WITH_MEANING
        if likeness.max() > threshold:
            nearest = int(self.liked[likeness.argmax()])
            return f"resembles {quoted(self.news['title'][nearest])}"
        words = self.terms.strongest(row, self._tag_weights)  # its words with the heaviest tags, joined by commas
        if words:
            return f"has your tags {words}"
        if self._category_share[row] > 0:
            return f"is in {self.news['category'][row] or self._subcategories[row]}, which you have read before"
        return "is loosely related to what you have read" if self.liking[row] > 0 else ""
