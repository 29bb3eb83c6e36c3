"""The articles at hand as stemmed terms, and the search for keywords and phrases in them."""

import re
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl
import Stemmer

from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import full_text, is_chinese, is_content, normalise, tokenize


def stems(words: pl.Series) -> pl.Series:
    """English stems for a column of lists of words. Other scripts pass unchanged."""
    distinct = words.explode().drop_nulls().unique()
    stemmed = pl.Series(Stemmer.Stemmer("english").stemWords(distinct.to_list()), dtype=pl.String)
    return words.list.eval(pl.element().replace(distinct, stemmed))


def split_keywords(text: str) -> list[str]:
    """Keywords are separated by commas. One in double quotes is a phrase, and keeps its quotes."""
    parts = re.findall(r'"[^"]+"|[^,，、;；"\n]+', re.sub("[“”„]", '"', text))
    return list(dict.fromkeys(" ".join(part.split()) for part in parts if re.search(r"\w", part)))


class Terms:
    def __init__(self, news: pl.DataFrame) -> None:
        self._text = full_text(news.with_columns(pl.col("body").str.head(5000))) + "\n" + news["tags"].list.join("\n")
        self._titles = news["title"]
        self._words = tokenize(self._text).list.filter(is_content(pl.element()))
        self._stems = stems(self._words)
        self.tfidf = Tfidf.fit(self._stems)
        self.matrix = self.tfidf.transform(self._stems)  # [articles, terms], rows of length 1
        self.present = self.matrix.sign()

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.tfidf.terms)}

    @cached_property
    def _lines(self) -> tuple[pl.Series, pl.Series]:
        return _spaced(self._titles), _spaced(self._text)

    def match(self, keyword: str) -> np.ndarray:
        """For each article: 1 if its title has the keyword, 0.8 if its other text has, else 0.

        The words of an unquoted keyword may also stand apart. Having only some of them counts for little.
        """
        (phrase,) = _spaced(pl.Series([keyword]))
        if not phrase.strip():
            return np.zeros(len(self._titles))
        if is_chinese(pl.Series([keyword])).item():  # the segmenter cuts a keyword differently in each context
            bare = normalise(pl.Series([keyword.strip('"')])).item()
            found = [normalise(text).str.contains(bare, literal=True) for text in (self._titles, self._text)]
        else:
            found = [lines.str.contains(phrase, literal=True) for lines in self._lines]
        strength = np.maximum(found[0].to_numpy(), 0.8 * found[1].to_numpy())
        (words,) = stems(tokenize(pl.Series([keyword])).list.filter(is_content(pl.element())))
        if len(words) > 1 and not keyword.startswith('"'):
            share = np.mean([self._lines[1].str.contains(f" {word} ", literal=True).to_numpy() for word in words], 0)
            strength = np.maximum(strength, np.where(share == 1, 0.8, 0.5 * share))
        return strength

    def weights(self, by_word: Mapping[str, float]) -> np.ndarray:
        """A weight for each term, from those of words."""
        weights = np.zeros(len(self.numbers))
        for term, weight in zip(Stemmer.Stemmer("english").stemWords(list(by_word)), by_word.values(), strict=True):
            if term in self.numbers:
                weights[self.numbers[term]] += weight
        return weights

    def _spelt(self, row: int) -> dict[int, str]:
        return {self.numbers[term]: word for term, word in zip(self._stems[row], self._words[row], strict=True)}

    def strongest(self, row: int, weights: np.ndarray) -> str:
        """The three words of an article that have the highest weights above 0."""
        words = self._spelt(row)
        return ", ".join(
            words[term] for term in sorted(words, key=lambda term: -weights[term])[:3] if weights[term] > 0
        )

    def tags(self, row: int, most: int = 8) -> list[str]:
        """An article's most distinctive words, in its own order."""
        start, stop = self.matrix.indptr[row : row + 2]
        weights = dict(zip(self.matrix.indices[start:stop].tolist(), self.matrix.data[start:stop], strict=True))
        words = self._spelt(row)
        kept = set(sorted(words, key=lambda number: -weights[number])[:most])
        return [word for number, word in words.items() if number in kept]


def _spaced(texts: pl.Series) -> pl.Series:
    return " " + stems(tokenize(texts)).list.join(" ") + " "
