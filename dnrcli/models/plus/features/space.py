"""What an article is about: its description, and the projection of it that readers' histories teach."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue, Encodings
from dnrcli.core.ids import numbers_of
from dnrcli.core.ragged import Ragged, appended, spans
from dnrcli.text.tfidf import as_matrix
from dnrcli.text.vectors import unit

Encode = Callable[[pl.DataFrame], np.ndarray]
"""Gives a vector for each row of a news table."""

_TOPICS = 400  # the commonest categories and subcategories
_TOPIC_WEIGHT = 0.3  # of a category beside a text's vector of length 1
_SHRINKAGE = 5.0  # added to the covariance, in units of its mean eigenvalue
_AT_ONCE = 8192  # articles


@dataclass(frozen=True)
class Space:
    """An article's description is its centred text vector, followed by a mark for each of its categories."""

    centre: np.ndarray  # [encoder width]
    topics: pl.Series
    origin: np.ndarray  # [description width]
    projection: np.ndarray  # [description width, projected width]

    @classmethod
    def fit(cls, news: pl.DataFrame, vectors: np.ndarray, histories: Ragged, width: int) -> "Space":
        """`histories` hold rows of `news`."""
        names = pl.concat([news["category"], news["subcategory"]]).alias("name")
        common = names.filter(names != "").value_counts().sort("count", "name", descending=[True, False])
        centre = vectors.mean(axis=0)
        topics = common["name"].head(_TOPICS)
        return cls(centre, topics, *learn_projection(_describe(news, vectors, centre, topics), histories, width))

    def describe(self, news: pl.DataFrame, vectors: np.ndarray) -> np.ndarray:
        return _describe(news, vectors, self.centre, self.topics)


def _describe(news: pl.DataFrame, vectors: np.ndarray, centre: np.ndarray, topics: pl.Series) -> np.ndarray:
    marks = np.zeros((news.height, len(topics) + 1), np.float32)  # the last is for unknown categories
    for column in ("category", "subcategory"):
        marks[np.arange(news.height), numbers_of(news[column], topics)] = _TOPIC_WEIGHT
    return np.hstack([unit(vectors - centre), marks[:, :-1]])


def learn_projection(described: np.ndarray, histories: Ragged, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which one click best predicts a reader's other clicks: an origin and a matrix.

    This is canonical correlation between a click and its history's other clicks, so it has a closed form and
    takes one pass. A history of n clicks weighs the square root of n.
    """
    histories = histories.take(np.flatnonzero(histories.lengths > 1))
    size = described.shape[1]
    lengths = histories.lengths
    if not len(histories) or not size:
        return np.zeros(size, np.float32), np.zeros((size, min(width, size)), np.float32)
    each = lengths**-0.5 / np.sqrt(lengths).sum()
    pair = lengths**-0.5 / np.sqrt(lengths).sum() / (lengths - 1)
    alone, paired = (np.bincount(histories.values, w.repeat(lengths), len(described)) for w in (each, pair))
    origin = (alone @ described).astype(np.float32)
    centred = described - origin

    def moment(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scaled = rows * np.sqrt(weights, dtype=np.float32)[:, None]
        return (scaled.T @ scaled).astype(np.float64)

    total = moment(centred, alone)
    shared = -moment(centred, paired)
    for span in spans(lengths, 500_000):
        shared += moment(as_matrix(histories.take(span), len(described)) @ centred, pair[span])
    values, axes = np.linalg.eigh(total)
    whiten = axes / np.sqrt(np.maximum(values, 0) + _SHRINKAGE * values.mean() + 1e-12)
    values, axes = np.linalg.eigh(whiten.T @ shared @ whiten)
    return origin, (whiten @ axes * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :width].astype(np.float32, order="C")


class Descriptions:
    """The descriptions of one catalogue's articles, and their projections."""

    def __init__(self, catalogue: Catalogue, encode: Encode, space: Space) -> None:
        self.catalogue = catalogue
        self.encode = encode
        self.space = space
        self.encodings = Encodings(catalogue, self._append)
        self.described = np.zeros((0, len(space.origin)), np.float32)
        self.projected = np.zeros((0, space.projection.shape[1]), np.float32)

    def _append(self, articles: np.ndarray) -> None:
        count = self.encodings.count
        for start in range(0, len(articles), _AT_ONCE):
            news = self.catalogue.news[articles[start : start + _AT_ONCE]]
            total = count + len(articles)
            described = self.space.describe(news, self.encode(news))
            exact = np.matmul(described - self.space.origin, self.space.projection, dtype=np.float64)  # in any batch
            projected = unit(exact.astype(np.float32))
            self.described = appended(self.described, count + start, described, total)
            self.projected = appended(self.projected, count + start, projected, total)
