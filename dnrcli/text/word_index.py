"""Finds the texts that share words with a given one, in a collection that grows and is corrected."""

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.core.ids import Ids, flattened, numbers_of
from dnrcli.core.ragged import Ragged
from dnrcli.text.languages import stem
from dnrcli.text.tfidf import as_matrix, inverse_document_frequency, unit_rows
from dnrcli.text.tokens import Tokenizer

_TEXTS_AT_ONCE = 1000  # Stemming holds Python's global lock. Small batches let a service's other threads run.


class WordIndex:
    """The TF-IDF vectors of numbered texts. A *term* is the stem of a content word.

    The IDF is always that of the present texts. So it does not matter in which order or batches they were given.
    """

    def __init__(self, language: str) -> None:
        self.language = language
        self.has_terms = np.zeros(0, bool)  # [texts]: whether each text has any term
        self._terms = Ids()  # gives each term a number, which is its column
        self._counts = sparse.csr_array((0, 0), dtype=np.float32)  # [texts, terms]: how often a text has a term
        self._vectors = sparse.csr_array((0, 0))  # [texts, terms], with rows of length 1
        self._postings = sparse.csr_array((0, 0))  # [terms, texts]: the same numbers, for looking up a term's texts

    def set_texts(self, numbers: np.ndarray, texts: list[str]) -> None:
        """Replace or add the texts with these distinct numbers. New numbers must continue from the highest so far."""
        new_counts = self._count_terms(texts)
        old_text_count = self._counts.shape[0]
        self._counts.resize((old_text_count, len(self._terms)))  # adds empty columns for the new terms

        # Put the new rows below the old ones. Then pick the old or the new row for each text.
        text_count = max(old_text_count, numbers.max(initial=-1) + 1)
        picks = np.arange(text_count)  # [texts]: each text's row in the stacked matrix
        picks[numbers] = old_text_count + np.arange(len(numbers))
        self._counts = sparse.vstack([self._counts, new_counts], format="csr")[picks]
        self._weigh_terms()

    def cosines(self, number: int) -> np.ndarray:
        """[texts]: each text's cosine with this one. Only the texts that share a term with it are visited."""
        # We read this text's row straight from the CSR arrays.
        entries = slice(self._vectors.indptr[number], self._vectors.indptr[number + 1])
        terms = self._vectors.indices[entries]
        weights = self._vectors.data[entries]
        return weights @ self._postings[terms]

    def _count_terms(self, texts: list[str]) -> sparse.csr_array:
        """[texts, terms]. New terms get the next free columns."""
        batches = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batches.append(self._terms_of(texts[start : start + _TEXTS_AT_ONCE]))
        return as_matrix(Ragged.concatenate(batches), len(self._terms))

    def _terms_of(self, texts: list[str]) -> Ragged:
        """The numbers of each text's terms."""
        word_lists = Tokenizer(self.language).content_words(pl.Series(texts, dtype=pl.String))
        words, lengths = flattened(word_lists)  # all words end to end, and how many each text has
        distinct_words = words.unique(maintain_order=True)  # stemming is slow, so each word is stemmed only once
        term_of_distinct_word = self._terms.add(stem(distinct_words.to_list(), self.language))
        places = numbers_of(words, distinct_words)  # each word's position in `distinct_words`
        terms = term_of_distinct_word[places]
        return Ragged.from_lengths(terms, lengths)

    def _weigh_terms(self) -> None:
        """One new text changes the IDF of every term, so all vectors are made again from the counts."""
        counts = self._counts
        self.has_terms = np.diff(counts.indptr) > 0  # the differences are the numbers of entries in the rows
        texts_per_term = np.bincount(counts.indices, minlength=len(self._terms))
        idf = inverse_document_frequency(texts_per_term, documents=int(self.has_terms.sum()))
        frequencies = counts.astype(np.float64)  # a copy
        frequencies.data = 1 + np.log(frequencies.data)  # sublinear: each repeat of a term says less than the last
        self._vectors = unit_rows(frequencies @ sparse.diags_array(idf))
        self._postings = self._vectors.T.tocsr()
