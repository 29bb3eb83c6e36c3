"""The articles at hand as stemmed terms, each in its own language, and the search for keywords in them."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from dnrcli.briefing.keywords import is_literal, literal_pattern
from dnrcli.core.folding import normalise, normalise_column, visible, visible_column, without_accents_column
from dnrcli.text.languages import ENGLISH, languages_of, stem
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import UNSPACED, Tokenizer

STRENGTHS = np.array([1.0, 0.8, 0.6, 0.0])  # of a match in the title, the abstract, the body or tags, and nowhere
_FIELD_END, _CLAUSE_END = "ǁ", "ǀ"  # letters, so that they stay among the words and no phrase runs across them
_PUNCTUATION = r"[\n,;:!?]|(\w{3})\.\s"
_RUN_TOGETHER = rf"{UNSPACED}|\p{{Han}}|\p{{Hangul}}"  # scripts in which a word can stand inside a longer run
_SHORTEST_PART = 4  # of a compound that may also be written apart, as cyberattack is
_AS_WRITTEN = ""  # in place of a language: no stemming


def _stems(words: pl.Series, language: str) -> pl.Series:
    """Stems without accents, for a column of lists of words."""
    distinct = words.explode().drop_nulls().unique()
    stems = without_accents_column(pl.Series(stem(distinct.to_list(), language), dtype=pl.String))
    return words.list.eval(pl.element().replace(distinct, stems))


def _words(texts: pl.Series, language: str) -> pl.Series:
    marked = texts.str.replace_all(_PUNCTUATION, f"$1 {_CLAUSE_END} ").str.replace_all("İ", "I", literal=True)
    return Tokenizer(language).words(marked)


def _strengths(lines: pl.Series, pattern: str) -> np.ndarray:
    """By the field in which each line first has the pattern."""
    strengths = np.zeros(len(lines))
    found = lines.str.contains(pattern)
    before = lines.filter(found).str.replace(f"(?s)(?:{pattern}).*", "")
    strengths[found.to_numpy()] = STRENGTHS[np.minimum(before.str.count_matches(_FIELD_END).to_numpy(), 2)]
    return strengths


class _Language:
    """The articles of one language."""

    def __init__(self, language: str, rows: np.ndarray, texts: pl.Series) -> None:
        self.language = language
        self.rows = rows
        self.words = _words(texts, language)
        self.content = self.words.list.filter(Tokenizer(language).is_content(pl.element()))
        self.terms = _stems(self.content, language)

    @cached_property
    def _lines(self) -> dict[str, pl.Series]:
        """English stems are tried too, in case the language was mistaken."""
        forms = {self.language, ENGLISH} | ({_AS_WRITTEN} if self.language != ENGLISH else set())
        return {form: " " + _stems(self.words, form).list.join(" ") + " " for form in forms}

    def match(self, keyword: str) -> np.ndarray:
        strengths = np.zeros(len(self.rows))
        words = _words(pl.Series([keyword]), self.language)
        for form, lines in self._lines.items():
            if stems := _stems(words, form)[0].to_list():
                whole = "".join(stems)
                cuts = range(_SHORTEST_PART, len(whole) - _SHORTEST_PART + 1) if len(stems) == 1 else ()
                spellings = [" ".join(stems), whole, *(f"{whole[:cut]} {whole[cut:]}" for cut in cuts)]
                pattern = "|".join(f" {pl.escape_regex(spelling)} " for spelling in spellings)
                strengths = np.maximum(strengths, _strengths(lines, pattern))
        return strengths


class Terms:
    """`groups` names each article's feed, which hints at its language."""

    def __init__(self, news: pl.DataFrame, groups: pl.Series) -> None:
        rest = pl.concat_str("body", pl.col("tags").list.join("\n"), separator="\n")
        self._text = news.select(pl.concat_str("title", "abstract", rest, separator=f" {_FIELD_END} ")).to_series()
        self._text = normalise_column(visible_column(self._text))
        self.languages = np.array(languages_of(news["title"] + " " + news["abstract"], groups))
        self._parts = [
            _Language(language, rows := np.flatnonzero(self.languages == language), self._text.gather(rows))
            for language in np.unique(self.languages).tolist()
        ]
        self._order = np.argsort(np.concatenate([part.rows for part in self._parts]))
        self._words = self._in_order(part.content for part in self._parts)
        self._stems = self._in_order(part.terms for part in self._parts)
        self.tfidf = Tfidf.fit(self._stems)
        self.matrix = self.tfidf.transform(self._stems)  # [articles, terms], rows of length 1
        self.present = self.matrix.sign()

    def _in_order(self, parts: Iterable[pl.Series]) -> pl.Series:
        return pl.concat(parts).gather(self._order)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.tfidf.terms)}

    def leading(self, field: int, most: int) -> pl.Series:
        """The first terms of each title (field 0) or abstract (1). Numbers count, because they tell events apart."""

        def of(part: _Language) -> pl.Series:
            words = part.words.list.join(" ").str.split(_FIELD_END).list.get(field).str.extract_all(r"\S+")
            kept = Tokenizer(part.language).is_content(pl.element()) | pl.element().str.contains(r"^\d\d")
            return _stems(words.list.filter(kept).list.head(most), part.language)

        return self._in_order(map(of, self._parts))

    def terms_of(self, words: Iterable[str]) -> list[list[str]]:
        """For each word or phrase, its terms in any of the articles' languages."""
        texts = pl.Series(list(words), dtype=pl.String)
        found = [_stems(_words(texts, part.language), part.language).to_list() for part in self._parts]
        return [sorted({term for terms in forms for term in terms}) for forms in zip(*found, strict=True)]

    def match(self, keyword: str) -> np.ndarray:
        """For each article, one of STRENGTHS. A keyword's words must follow each other.

        A quoted phrase, or an acronym in capitals, must occur as written; only its small letters match capitals too.
        """
        bare = normalise(visible(keyword.strip('"')))
        if pl.Series([bare]).str.contains(_RUN_TOGETHER).item():
            return _strengths(self._text, f"(?i){pl.escape_regex(bare)}")
        if is_literal(keyword):
            return _strengths(self._text, rf"\b{{start-half}}{literal_pattern(bare)}\b{{end-half}}")
        return np.concatenate([part.match(bare) for part in self._parts])[self._order]

    def weights(self, by_word: Mapping[str, float]) -> np.ndarray:
        """A weight for each term, from those of words."""
        weights = np.zeros(len(self.numbers))
        for terms, weight in zip(self.terms_of(by_word), by_word.values(), strict=True):
            weights[[self.numbers[term] for term in terms if term in self.numbers]] += weight
        return weights

    def _spelt(self, row: int) -> dict[int, str]:
        return {self.numbers[term]: word for term, word in zip(self._stems[row], self._words[row], strict=True)}

    def strongest(self, row: int, weights: np.ndarray) -> str:
        """The two words of an article that have the highest weights above 0."""
        words = self._spelt(row)
        best = sorted(words, key=lambda term: -weights[term])[:2]
        return ", ".join(words[term] for term in best if weights[term] > 0)
