"""How much each article resembles what a reader has liked and skipped."""

import numpy as np
import polars as pl

from dnrcli.core.news import TOPIC
from dnrcli.reading.profile import tag_weights
from dnrcli.reading.relevance import widen
from dnrcli.reading.terms import Terms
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
        vectors: np.ndarray | None,
    ) -> None:
        self.news, self.terms, self.liked, self.skipped, self.vectors = news, terms, liked, skipped, vectors
        self.tags = terms.weights(tag_weights(reader))
        self.topics = news.select(TOPIC).to_series()
        self.liking, self.distaste, self.topic_share = np.zeros((3, news.height))
        if len(skipped):
            self.distaste = self._likeness(skipped).max(axis=1)
        if not len(liked):
            return
        likeness, seeds = self._likeness(liked), np.bincount(liked, minlength=news.height).astype(float)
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
        if self.vectors is None:
            return words
        return np.maximum(0.25 * words + 0.75 * self.vectors[rows] @ self.vectors[others].T, 0)

    def reasons(self, row: int) -> list[str]:
        found = []
        for others, template in ((self.liked, "resembles “{}”"), (self.skipped, "lowered for resembling “{}”")):
            likeness = self._likeness(others, slice(row, row + 1))[0]
            if len(others) and likeness.max() > _ALIKE * (1 if self.vectors is None else 2):
                found.append(template.format(self.news["title"][int(others[likeness.argmax()])]))
        if words := self.terms.strongest(row, self.tags):
            found.insert(0, f"has your tags {words}")
        if not found and self.topic_share[row] > 0:
            found.append(f"is in {self.news['category'][row] or self.topics[row]}, which you have read before")
        return found or ["is loosely related to what you have read"] * bool(self.liking[row] > 0)
