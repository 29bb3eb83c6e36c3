"""Two vectors for each article: a description of what it is about, and a projection that says who reads it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.encodings import Encodings
from dnrcli.core.ids import numbers_of
from dnrcli.core.ragged import Ragged, appended, spans
from dnrcli.text.tfidf import as_matrix
from dnrcli.text.vectors import unit

Encode = Callable[[pl.DataFrame], np.ndarray]
"""For each row of a news table, returns the text's vector, followed by the vector of each signal."""

_MOST_TOPICS = 400
_TOPIC_WEIGHT = 0.3  # the value of a topic's column; for comparison, the text vector has length 1
_SHRINKAGE = (
    5.0  # regularises the whitening: this many times the covariance's mean eigenvalue is added to each eigenvalue
)
_TINY = 1e-12  # avoids a division by zero
_ARTICLES_AT_ONCE = 8192
_CLICKS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Space:
    """What is learnt in training to turn an article into its two vectors.

    The description is the text vector, centred and scaled to length 1, followed by the vector of each signal, such
    as the pictures, and by a column for each topic. A topic is a category or a subcategory.

    The projected vector is `(description - origin) @ projection`, scaled to length 1.
    """

    centre: np.ndarray  # [text width]: the mean text vector
    topics: pl.Series  # the names of the most common topics
    origin: np.ndarray  # [description width]: the mean description of the clicked articles
    projection: np.ndarray  # [description width, projected width]
    signal_widths: dict[str, int] = field(default_factory=dict)  # by name, in the order of their columns

    @classmethod
    def fit(
        cls,
        news: pl.DataFrame,
        vectors: np.ndarray,
        histories: Ragged,
        projected_width: int,
        signal_widths: dict[str, int] | None = None,
    ) -> "Space":
        """`vectors` has a row for each row of `news`, and `histories` hold those row numbers."""
        names = pl.concat([news["category"], news["subcategory"]]).alias("name")
        counts = names.filter(names != "").value_counts()
        commonest_first = counts.sort("count", "name", descending=[True, False])
        topics = commonest_first["name"].head(_MOST_TOPICS)
        signal_widths = signal_widths or {}
        text_width = vectors.shape[1] - sum(signal_widths.values())
        centre = vectors[:, :text_width].mean(axis=0)
        descriptions = np.empty((news.height, vectors.shape[1] + len(topics)), np.float32)
        for rows in _batches_of(news.height):
            descriptions[rows] = _describe(news[rows], vectors[rows], centre, topics)
        origin, projection = _learn_projection(descriptions, histories, projected_width)
        return cls(centre=centre, topics=topics, origin=origin, projection=projection, signal_widths=signal_widths)

    @property
    def text_width(self) -> int:
        return len(self.centre)

    @property
    def description_width(self) -> int:
        return len(self.origin)

    @property
    def projected_width(self) -> int:
        return self.projection.shape[1]

    def first_column_of(self, signal: str) -> int:
        """Where a signal's vector starts in a description."""
        names = list(self.signal_widths)
        return self.text_width + sum(self.signal_widths[name] for name in names[: names.index(signal)])

    def describe(self, news: pl.DataFrame, vectors: np.ndarray) -> np.ndarray:
        return _describe(news, vectors, self.centre, self.topics)

    def project(self, descriptions: np.ndarray) -> np.ndarray:
        # In float32, an article's result would depend a little on the other articles of the batch.
        projected = np.matmul(descriptions - self.origin, self.projection, dtype=np.float64)
        return unit(projected.astype(np.float32))


def encode_in_batches(encode: Encode, news: pl.DataFrame) -> np.ndarray:
    """The same as `encode(news)`, which would need several times the memory of its result."""
    return np.concatenate([encode(news[rows]) for rows in _batches_of(news.height)])


def _batches_of(article_count: int) -> list[slice]:
    """Without articles, there is one empty batch."""
    return [slice(start, start + _ARTICLES_AT_ONCE) for start in range(0, article_count or 1, _ARTICLES_AT_ONCE)]


def _describe(news: pl.DataFrame, vectors: np.ndarray, centre: np.ndarray, topics: pl.Series) -> np.ndarray:
    # An unknown topic has the number -1. It lands in an extra last column, which is then dropped.
    topic_columns = np.zeros((news.height, len(topics) + 1), np.float32)
    for level in ("category", "subcategory"):
        topic_numbers = numbers_of(news[level], topics)
        topic_columns[np.arange(news.height), topic_numbers] = _TOPIC_WEIGHT
    text_vectors, signal_vectors = np.hsplit(vectors, [len(centre)])
    return np.hstack([unit(text_vectors - centre), signal_vectors, topic_columns[:, :-1]])


def _learn_projection(descriptions: np.ndarray, histories: Ragged, width: int) -> tuple[np.ndarray, np.ndarray]:
    """An origin, and the `width` directions in which one click best predicts the same reader's other clicks.

    This is canonical correlation analysis between a click and the other clicks of its history. It has a closed form,
    so it needs only one pass over the histories. To save memory, this overwrites `descriptions`.
    """
    makes_pairs = histories.lengths > 1
    clicks_in_pairs = histories.values[makes_pairs.repeat(histories.lengths)]  # `take` would need more memory
    histories = Ragged.from_lengths(clicks_in_pairs, histories.lengths[makes_pairs])
    article_count, description_width = descriptions.shape
    if not len(histories) or not description_width:  # nothing can be learnt
        origin = np.zeros(description_width, np.float32)
        return origin, np.zeros((description_width, min(width, description_width)), np.float32)

    # A history of n clicks has the weight sqrt(n), so that heavy readers do not dominate. Each of its clicks then has
    # the weight 1 / sqrt(n). The weights are scaled so that those of all clicks add up to 1.
    lengths = histories.lengths
    weight_of_a_click = (lengths**-0.5) / np.sqrt(lengths).sum()  # [histories]
    weight_of_a_pair = weight_of_a_click / (lengths - 1)  # a click makes a pair with each other click of its history

    def summed_by_article(history_weights: np.ndarray) -> np.ndarray:
        """[articles]: each click adds the weight of its history to its article."""
        click_weights = history_weights.repeat(lengths)
        return np.bincount(histories.values, weights=click_weights, minlength=article_count)

    article_weights = summed_by_article(weight_of_a_click)
    origin = np.einsum("i,ij->j", article_weights, descriptions).astype(np.float32)  # `@` would copy them as float64
    centred = np.subtract(descriptions, origin, out=descriptions)
    covariance = _sum_of_outer_products(centred, article_weights)

    # The outer product of a history's sum covers all pairs of its clicks. That includes each click paired with itself,
    # so those pairs are subtracted.
    self_pairs = _sum_of_outer_products(centred, summed_by_article(weight_of_a_pair))
    cross_covariance = -self_pairs
    for batch in spans(lengths, budget=_CLICKS_AT_ONCE):  # a slice of the histories
        click_counts = as_matrix(histories.take(batch), article_count)  # sparse [histories, articles]
        history_sums = click_counts @ centred  # [histories, description width]
        cross_covariance += _sum_of_outer_products(history_sums, weight_of_a_pair[batch])

    # Whiten the descriptions. Rounding can make an eigenvalue slightly negative.
    variances, axes = np.linalg.eigh(covariance)
    regularised_variances = np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + _TINY
    whitening = axes / np.sqrt(regularised_variances)

    # After whitening, the cross-covariance's eigenvectors are the wanted directions, one in each column.
    correlations, whitened_directions = np.linalg.eigh(whitening.T @ cross_covariance @ whitening)
    directions = whitening @ whitened_directions  # these apply to descriptions that are not whitened
    strengths = np.sqrt(np.maximum(correlations, 0))  # a direction counts more if it predicts better
    weakest_first = directions * strengths  # `eigh` sorts in ascending order
    strongest_first = np.flip(weakest_first, axis=1)
    return origin, strongest_first[:, :width].astype(np.float32, order="C")


def _sum_of_outer_products(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of `weight * outer(vector, vector)` over the rows."""
    width = vectors.shape[1]
    total = np.zeros((width, width))
    for rows in _batches_of(len(vectors)):
        scaled = vectors[rows] * np.sqrt(weights[rows], dtype=np.float32)[:, np.newaxis]
        total += scaled.T @ scaled
    return total


class Descriptions:
    """A cache of the descriptions and the projected vectors of one catalogue's articles.

    `encodings.rows(articles)` returns the articles' rows in `vectors` and `projected`. It first computes any that the
    cache does not have yet.
    """

    def __init__(self, catalogue: Catalogue, encode: Encode, space: Space) -> None:
        self.catalogue = catalogue
        self.encode = encode
        self.space = space
        # Despite its name, `encodings` holds no vectors, only each article's row. It calls `_append` for new articles.
        self.encodings = Encodings(catalogue, self._append)
        self.vectors = np.zeros((0, space.description_width), np.float32)  # the descriptions
        self.projected = np.zeros((0, space.projected_width), np.float32)

    def _append(self, articles: np.ndarray) -> None:
        rows_before = self.encodings.count
        room = rows_before + len(articles)
        # For most of the catalogue, reserve all of it. Growing copies every row, and unwritten rows take no memory.
        is_most_of_catalogue = room > len(self.catalogue) / 2
        if is_most_of_catalogue:
            room = max(room, len(self.catalogue))
        for rows in _batches_of(len(articles)):
            news = self.catalogue.news[articles[rows]]
            vectors = self.space.describe(news, self.encode(news))
            rows_used = rows_before + rows.start
            # `appended` writes after the used rows. If the array is too short, it first grows to `room` rows or more.
            self.vectors = appended(self.vectors, rows_used, vectors, room=room)
            self.projected = appended(self.projected, rows_used, self.space.project(vectors), room=room)
