"""How much each article resembles what a reader has liked and skipped."""

import numpy as np
import polars as pl

from dnrcli.briefing.learnt import tag_weights
from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.phrases import quoted
from dnrcli.briefing.relevance import widen
from dnrcli.briefing.terms import Terms
from dnrcli.core.news import TOPIC
from dnrcli.tags.reader import Reader

_ALIKE = 0.15


class Taste:
    """`liking` and `distaste` run from 0 to 1. `liked` and `skipped` are rows of `news`, oldest first."""

    def __init__(
        self,
        news: pl.DataFrame,
        terms: Terms,
        liked: np.ndarray,
        skipped: np.ndarray,
        reader: Reader[str],
        meanings: Meanings | None,
    ) -> None:
        self.news = news
        self.terms = terms
        self.liked = liked
        self.skipped = skipped
        self.meanings = meanings
        self.tags = terms.weights(tag_weights(reader))
        self.topics = news.select(TOPIC).to_series()
        self.liking, self.distaste, self.topic_share = np.zeros((3, news.height))
        if len(skipped):
            self.distaste = self._likeness(skipped).max(axis=1)
        if not len(liked):
            return
        likeness = self._likeness(liked)
        seeds = np.bincount(liked, minlength=news.height).astype(float)
        # Equation 5: lambda weighs the reader's own tags against their neighbours.
        tagged = terms.matrix @ self.tags / max(float(np.linalg.norm(self.tags)), 1e-12)
        linked = np.maximum(widen(terms, seeds)[0], 0)
        adaptive = reader.weight * tagged + (1.1 - reader.weight) * linked
        for column in (self.topics, news["category"]):
            number = column.rank("dense").to_numpy()
            shares = np.bincount(number[liked], minlength=number.max() + 1) / len(liked)
            self.topic_share += shares[number] * (column != "").to_numpy() / 2
        evidence = 3 * likeness.mean(axis=1) + 0.5 * likeness.max(axis=1) + 0.5 * adaptive + 0.3 * self.topic_share
        self.liking = 1 - np.exp(-np.maximum(evidence, 0))

    def _likeness(self, others: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """[rows, others]: the cosine of their words, blended with that of their meanings."""
        words = (self.terms.matrix[rows] @ self.terms.matrix[others].T).toarray()
        if self.meanings is None:
            return words
        vectors = self.meanings.articles
        return np.clip(0.25 * words + 0.75 * self.meanings.likeness(vectors[rows], vectors[others]), 0, 1)

    def reason(self, row: int) -> str:
        """Empty if no like bears on the article."""
        if not len(self.liked):
            return ""
        likeness = self._likeness(self.liked, slice(row, row + 1))[0]
        if likeness.max() > _ALIKE * (1 if self.meanings is None else 2):
            return f"resembles {quoted(self.news['title'][int(self.liked[likeness.argmax()])])}"
        if words := self.terms.strongest(row, self.tags):
            return f"has your tags {words}"
        if self.topic_share[row] > 0:
            return f"is in {self.news['category'][row] or self.topics[row]}, which you have read before"
        return "is loosely related to what you have read" if self.liking[row] > 0 else ""
