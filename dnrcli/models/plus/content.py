"""What an article is about, and how near it is to a reader's history."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.data.schema import numbers_of
from dnrcli.ragged import Ragged, spans
from dnrcli.text.sentences import SentenceEncoder, article_texts
from dnrcli.text.tfidf import as_matrix
from dnrcli.text.vectors import unit

FEATURES = ("mean", "nearest", "last", "projected mean", "projected nearest", "projected last", "length")
_TOPIC_WEIGHT = 0.3  # of a category beside a sentence vector of length 1
_SHRINKAGE = 5.0  # added to the covariance, in units of its mean eigenvalue
_SHARPNESS = (20, 10)  # of the soft maximum over the history: plain, and projected


@dataclass(frozen=True)
class Space:
    """An article's description is its centred sentence vector, followed by a mark for each of its categories."""

    centre: np.ndarray  # [encoder width]
    topics: pl.Series

    def describe(self, news: pl.DataFrame, vectors: np.ndarray) -> np.ndarray:
        marks = np.zeros((news.height, len(self.topics) + 1), np.float32)  # the last is for unknown categories
        for column in ("category", "subcategory"):
            marks[np.arange(news.height), numbers_of(news[column], self.topics)] = _TOPIC_WEIGHT
        return np.hstack([unit(vectors - self.centre), marks[:, :-1]])


def learn_projection(described: np.ndarray, histories: Ragged, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which one click best predicts a reader's other clicks: an origin and a matrix.

    This is canonical correlation between a click and its history's other clicks, so it has a closed form and
    takes one pass. A history of n clicks weighs the square root of n.
    """
    histories = histories.take(np.flatnonzero(histories.lengths > 1))
    size, lengths = described.shape[1], histories.lengths
    if not len(histories):
        return np.zeros(size, np.float32), np.zeros((size, min(width, size)), np.float32)
    each, pair = lengths**-0.5 / np.sqrt(lengths).sum(), lengths**-0.5 / np.sqrt(lengths).sum() / (lengths - 1)
    alone, paired = (np.bincount(histories.values, w.repeat(lengths), len(described)) for w in (each, pair))
    origin = (alone @ described).astype(np.float32)
    centred = described - origin

    def moment(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scaled = rows * np.sqrt(weights, dtype=np.float32)[:, None]
        return (scaled.T @ scaled).astype(np.float64)

    total, shared = moment(centred, alone), -moment(centred, paired)
    for span in spans(lengths, 500_000):
        shared += moment(as_matrix(histories.take(span), len(described)) @ centred, pair[span])
    values, axes = np.linalg.eigh(total)
    whiten = axes / np.sqrt(np.maximum(values, 0) + _SHRINKAGE * values.mean() + 1e-12)
    values, axes = np.linalg.eigh(whiten.T @ shared @ whiten)
    return origin, (whiten @ axes * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :width].astype(np.float32)


class Content:
    """The vectors of one news table. An article is encoded when it is first needed."""

    def __init__(
        self, news: pl.DataFrame, encoder: SentenceEncoder, space: Space, origin: np.ndarray, projection: np.ndarray
    ) -> None:
        self.news, self.encoder, self.space, self.origin, self.projection = news, encoder, space, origin, projection
        self.ready = np.zeros(news.height, bool)
        self.described = np.zeros((news.height, len(origin)), np.float32)
        self.projected = np.zeros((news.height, projection.shape[1]), np.float32)

    def need(self, *lists: np.ndarray) -> None:
        rows = np.unique(np.concatenate([articles[~self.ready[articles]] for articles in lists]))
        if len(rows):
            self.fill(rows, self.space.describe(self.news[rows], self.encoder.encode(article_texts(self.news[rows]))))

    def fill(self, rows: np.ndarray, described: np.ndarray) -> None:
        self.described[rows], self.ready[rows] = described, True
        self.projected[rows] = unit((described - self.origin) @ self.projection)

    def features(self, history: Ragged, candidates: Ragged) -> np.ndarray:
        """[candidates, FEATURES]: cosines with the history's mean, its nearest clicks and its last one."""
        self.need(history.values, candidates.values)
        found = np.zeros((len(FEATURES), len(candidates.values)), np.float32)
        tables = (self.described[:, : len(self.space.centre)], self.projected)
        for row in np.flatnonzero(history.lengths).tolist():
            read, shown, out = history[row], candidates[row], found[:, slice(*candidates.offsets[row : row + 2])]
            for place, table, sharpness in zip((0, 3), tables, _SHARPNESS, strict=True):
                vectors = table[read]
                cosines, total = vectors @ table[shown].T, vectors.sum(0)
                out[place] = cosines.sum(0) / max(np.sqrt(total @ total), 1e-6)
                out[place + 1] = np.log(np.exp(sharpness * cosines).sum(0) / len(read)) / sharpness
                out[place + 2] = cosines[-1]
        found[-1] = np.log1p(history.lengths).repeat(candidates.lengths)
        return found.T
