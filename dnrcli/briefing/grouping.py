"""Articles about one event. Grouping only arranges them: it hides nothing."""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.terms import Terms
from dnrcli.core.folding import fold_column
from dnrcli.core.ids import numbered
from dnrcli.text.tfidf import as_matrix, inverse_document_frequency, unit_rows
from dnrcli.text.vectors import unit

BLOCK = 2000  # articles that are compared with each other, so that time grows linearly
_ABSTRACT_WEIGHT = 0.6
_ABSTRACT_TERMS = 20
_MEANING_WEIGHT = 0.85
# Three thresholds of likeness: the mean between two groups that tell one story; and what ties two articles together,
# if they share two terms and if they do not. They were chosen on a sample of the UCI News Aggregator's stories.
_BY_WORDS = np.array([0.065, 0.2, 0.33])
_WITH_MEANING = np.array([0.31, 0.33, 0.42])
# Abstracts make all reports of one field alike, so they raise the thresholds. Chosen on three days of real feeds.
_ABSTRACTS_BY_WORDS = 0.06
_ABSTRACTS_WITH_MEANING = 0.1
_FEW, _MOST_RAISED = 400, 0.3  # among fewer articles every word looks rare, which raises them by up to this
_UPDATE = 0.05  # more than a tie, with an earlier article, makes a story an update
_DISCOUNT = 0.4  # of the keywords' weight. Not all of it, because a keyword may be the event itself.
_NEIGHBOUR = 0.5  # the likeness from which articles lend each other their meaning
_APART = 1.3  # articles of one story score alike, so each unit between their scores takes this share of their likeness
_ECHO_BY_WORDS, _ECHO_WITH_MEANING = -0.1, -0.03  # beside a tie: what makes a story wait until others have a place
_PIECE = 4  # letters


class Likeness:
    """How alike articles are as reports of an event.

    Sharing a typed keyword is no sign of that, so it counts less.
    """

    def __init__(self, terms: Terms, meanings: Meanings | None, keywords: list[str]) -> None:
        typed = [term for terms_of_one in terms.terms_of(keywords) for term in terms_of_one]
        titles, abstracts = (terms.leading(field, _ABSTRACT_TERMS) for field in (0, 1))
        vocabulary = pl.concat([titles, abstracts]).explode().drop_nulls().unique().sort()
        title_counts, abstract_counts = (
            as_matrix(numbered(part, vocabulary), len(vocabulary)) for part in (titles, abstracts)
        )
        kept = sparse.diags_array(1 - _DISCOUNT * vocabulary.is_in(typed).to_numpy())
        counts = (title_counts + _ABSTRACT_WEIGHT * abstract_counts.sign()) @ kept @ _pieces(vocabulary)
        idf = inverse_document_frequency(counts.sign().sum(axis=0), len(titles))
        self.words = unit_rows(counts @ sparse.diags_array(idf)).astype(np.float32)
        self.meanings = meanings
        self.vectors = None if meanings is None else _without_keywords(meanings)
        few = np.clip(_BY_WORDS[0] * (np.sqrt(_FEW / len(titles)) - 1), 0, _MOST_RAISED)
        summarised = np.mean(abstracts.list.len().to_numpy() > 0)
        if meanings is None:
            self.cut, *self.ties = _BY_WORDS + max(few, summarised * _ABSTRACTS_BY_WORDS)
        else:
            self.cut, *self.ties = _WITH_MEANING + max(few / 2, summarised * _ABSTRACTS_WITH_MEANING)
        self.echo = _ECHO_BY_WORDS if meanings is None else _ECHO_WITH_MEANING
        self.terms = (title_counts + abstract_counts).sign()

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.meanings is None or self.vectors is None:
            return self._by_words(first, second)
        meaning = self.meanings.likeness(self.vectors[first], self.vectors[second])
        return _blended(self._by_words(first, second), meaning)

    def within(self, rows: np.ndarray) -> np.ndarray:
        """Of each row with each. A terse headline is first drawn towards the fuller ones that resemble it."""
        if self.meanings is None or self.vectors is None:
            return self._by_words(rows, rows)
        vectors = self.vectors[rows]
        near = self.meanings.likeness(vectors, vectors)
        near *= (near >= _NEIGHBOUR + self.cut - _WITH_MEANING[0]) & ~np.eye(len(rows), dtype=bool)
        drawn = vectors + near @ vectors / np.maximum(near.sum(axis=1, keepdims=True), 1)
        drawn = unit(drawn) * np.linalg.norm(vectors, axis=1, keepdims=True)
        return _blended(self._by_words(rows, rows), self.meanings.likeness(drawn, drawn))

    def _by_words(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (self.words[first] @ self.words[second].T).toarray()

    def tied(self, first: np.ndarray, second: np.ndarray, alike: np.ndarray) -> np.ndarray:
        """One shared word is too often chance, however rare it is."""
        shared = (self.terms[first] @ self.terms[second].T).toarray()
        return alike >= np.where(shared >= 2, *self.ties)

    def echoes(self, stories: list[np.ndarray]) -> np.ndarray:
        """Marks each story that nearly belongs to an earlier one which is no echo itself. Each is a few rows."""
        rows = np.concatenate(stories)
        starts = np.cumsum([0, *map(len, stories[:-1])])
        near = self.between(rows, rows[starts]) >= self.ties[0] + self.echo
        near = np.logical_or.reduceat(near, starts)
        marks = np.zeros(len(stories), bool)
        for place in range(len(stories)):
            marks[place] = near[:place, place][~marks[:place]].any()
        return marks

    def follows(self, rows: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """For each row, the earlier article whose story it continues, or -1."""
        found = np.full(len(rows), -1)
        for start in range(0, len(rows) if len(earlier) else 0, BLOCK):
            block = slice(start, start + BLOCK)
            alike = self.between(rows[block], earlier)
            alike *= self.tied(rows[block], earlier, alike - _UPDATE)
            found[block] = np.where(alike.any(axis=1), earlier[alike.argmax(axis=1)], -1)
        return found


def _blended(by_words: np.ndarray, by_meaning: np.ndarray) -> np.ndarray:
    return (1 - _MEANING_WEIGHT) * by_words + _MEANING_WEIGHT * by_meaning


def _pieces(vocabulary: pl.Series) -> sparse.csr_array:
    """[terms, pieces]: each term, and its runs of a few letters, which survive other spellings and endings."""
    padded = [f" {term} " for term in vocabulary]
    runs = ([term, *(term[start : start + _PIECE] for start in range(len(term) - _PIECE + 1))] for term in padded)
    pieces = pl.Series(["\n".join(own) for own in runs], dtype=pl.String).str.split("\n")
    known = pieces.explode().drop_nulls().unique().sort()
    rows = numbered(pieces, known)
    return as_matrix(rows, len(known), (rows.lengths.astype(np.float32) ** -0.5).repeat(rows.lengths))


def _without_keywords(meanings: Meanings) -> np.ndarray:
    """Vectors with less of what sets the keywords apart from the articles at large. They are shorter for it."""
    if not meanings.keywords:
        return meanings.articles
    common = meanings.articles.mean(axis=0)
    common /= np.linalg.norm(common)
    typed = np.stack(list(meanings.keywords.values()))
    basis = np.linalg.qr((typed - np.outer(typed @ common, common)).T)[0]
    return meanings.articles - _DISCOUNT * meanings.articles @ basis @ basis.T


def story_numbers(titles: pl.Series, rows: np.ndarray, likeness: Likeness, scores: np.ndarray) -> np.ndarray:
    """A number for each of `rows`, equal within a story: average linkage, in blocks of neighbouring rows.

    Its cut is low, for the sake of large stories, so a cluster is split again where no close pair ties it together.

    Order the rows so that one story's articles are near each other. The same title joins rows at any distance.
    """
    if not len(rows):
        return rows
    clusters = np.arange(len(rows))
    for start in range(0, len(rows) - 1, BLOCK):
        block = rows[start : start + BLOCK]
        own = scores[block].astype(np.float32)
        alike = likeness.within(block) * (1 - _APART * np.abs(own[:, None] - own))
        tree = linkage(squareform(np.maximum(1 - alike, 0), checks=False), "average")
        loose = fcluster(tree, 1 - likeness.cut, "distance")
        ties = sparse.csr_array(likeness.tied(block, block, alike) & (loose[:, None] == loose))
        clusters[start : start + BLOCK] = start + connected_components(ties, directed=False)[1]
    names = pl.DataFrame({"cluster": clusters, "title": fold_column(titles.gather(rows))})
    firsts = names.with_row_index().select(pl.col("index").first().over(name).alias(name) for name in names.columns)
    own = np.tile(np.arange(len(rows)), names.width)
    other = firsts.to_numpy().T.ravel()
    return connected_components(sparse.coo_array((np.ones(len(own)), (own, other)), shape=(len(rows),) * 2), False)[1]
