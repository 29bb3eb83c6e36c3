"""Splits text into words, in any language."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dnrcli.core.folding import fold_column
from dnrcli.old_formats.tokenizers import upgraded_tokenizer
from dnrcli.text.languages import ENGLISH, main_language, stopwords

_LETTER = r"\p{L}"
_CHINESE_CHARACTER = r"\p{Han}"
_WORD_CHARACTERS = r"\p{L}\p{M}\p{N}"  # letters, accents and digits, for use inside brackets
_NON_CHINESE_CHARACTER = f"[{_WORD_CHARACTERS}--{_CHINESE_CHARACTER}]"  # `--` subtracts one set from another
_APOSTROPHE_ENDING = r"(?:'[a-z]+)"  # the 't of don't
_ABBREVIATION = r"(?:[a-z]\.){2,}"  # u.s.
_CHINESE_WORD = f"{_CHINESE_CHARACTER}+"
_OTHER_WORD = f"{_NON_CHINESE_CHARACTER}+{_APOSTROPHE_ENDING}?"  # flood, 2019, don't
_WORD = f"{_ABBREVIATION}|{_CHINESE_WORD}|{_OTHER_WORD}"
_MIXED_SCRIPT_WORD = f"[{_WORD_CHARACTERS}]+"  # one Japanese word may have both Chinese characters and kana
_POSSESSIVE = r"'s\b"  # the 's of london's
_CHINESE_RUN = r"[\u3400-\u9fff]+"  # Chinese characters in a row, for Python's `re`, which has no \p{Han}
# Scripts without spaces between words, which the ICU library splits. Chinese has a splitter of its own, jieba.
UNSPACED = r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LANGUAGES_WITH_ELISION = ("fr", "it", "ca")
# A short word that has lost its last vowel to an apostrophe. The group is the word without the apostrophe.
_ELIDED_WORD = r"""(?ix)
    \b(
        [cdjlmnst]      # l'Ukraine, d'abord
        | qu | un       # qu'il, un'altra
        | [a-z]{1,3}ll  # dell'Italia, all'estero
    )'
"""
_FILE = "tokenizer.json"

# For splitting a category name such as `newspolitics`:
_LONGEST_COMPOUND = 40  # letters
_SHORTEST_PIECE = 2
_SHORTEST_MEAN_PIECE = 3  # a split into shorter pieces, on average, is probably an accident
_LOG_CORPUS_SIZE = 14  # the natural log of about a million. A word's probability is its count over that many words.


def is_chinese(texts: pl.Series) -> pl.Series:
    return texts.str.contains(_CHINESE_CHARACTER)


def full_text(news: pl.DataFrame) -> pl.Series:
    """Each article's title, abstract and body."""
    return news.select(pl.concat_str("title", "abstract", "body", separator="\n")).to_series()


@dataclass(frozen=True)
class Tokenizer:
    """Splits text by one language's rules. A model stores it, so that new text is split like its training text."""

    language: str | None = None  # an ISO 639-1 code. With None, only the rules for English and Chinese apply.

    @classmethod
    def of(cls, news: pl.DataFrame) -> "Tokenizer":
        """The tokenizer for the language of most titles."""
        return cls(main_language(news["title"]))

    def words(self, texts: pl.Series) -> pl.Series:
        """Each text's lower-case words, without punctuation and possessives."""
        folded = fold_column(texts).str.replace_all(_POSSESSIVE, "")  # folding normalises, and makes lower case
        spaced = self.spaced(folded)
        words = spaced.str.extract_all(_WORD)
        needs_icu = self._needs_icu(folded)
        if not needs_icu.any():
            return words
        mixed_script_words = spaced.str.extract_all(_MIXED_SCRIPT_WORD)
        return words.zip_with(~needs_icu, mixed_script_words)  # `mixed_script_words` where ICU was needed

    def spaced(self, texts: pl.Series) -> pl.Series:
        """The texts with a space between words, wherever their language writes none."""
        if self.language in _LANGUAGES_WITH_ELISION:
            texts = texts.str.replace_all(_ELIDED_WORD, "$1 ")
        needs_icu = self._needs_icu(texts)
        needs_jieba = is_chinese(texts) & ~needs_icu
        texts = _apply_where(needs_icu, _spaced_by_icu, texts)
        return _apply_where(needs_jieba, _spaced_by_jieba, texts)

    def _needs_icu(self, texts: pl.Series) -> pl.Series:
        """Whether each text has a script that ICU must split. A tokenizer without a language never uses ICU."""
        if not self.language:
            return pl.repeat(False, len(texts), eager=True)
        return texts.str.contains(UNSPACED)

    def is_content(self, word: pl.Expr) -> pl.Expr:
        """Whether a word can tell what a text is about. Stop words, numbers and single characters cannot."""
        is_stop_word = word.is_in(stopwords(self.language or ENGLISH))
        has_letter = word.str.contains(_LETTER)
        return ~is_stop_word & has_letter & (word.str.len_chars() > 1)

    def content_words(self, texts: pl.Series) -> pl.Series:
        return self.words(texts).list.filter(self.is_content(pl.element()))

    def category_words(self, names: pl.Series, counts: Mapping[str, int]) -> pl.Series:
        """The words of each category name. MIND joins them, so `newspolitics` is split into `news politics`.

        `counts` has the known words, and how often each is in the corpus.
        """
        distinct_names = names.unique()
        split_names = []
        for words in self.words(distinct_names).to_list():
            pieces = []
            for word in words:
                pieces += _split_compound(word, counts)
            split_names.append(pieces)
        word_list = pl.List(pl.String)
        return names.replace_strict(distinct_names, pl.Series(split_names, dtype=word_list), return_dtype=word_list)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        path = folder / _FILE
        stored = json.loads(path.read_bytes()) if path.exists() else None
        return cls(**upgraded_tokenizer(stored))  # this fills in what older releases did not store


def _apply_where(is_chosen: pl.Series, change: Callable[[str], str], texts: pl.Series) -> pl.Series:
    """The texts, with `change` applied to the chosen ones."""
    rows = is_chosen.arg_true()
    if rows.is_empty():
        return texts
    return texts.clone().scatter(rows, [change(text) for text in texts.gather(rows)])


def _spaced_by_icu(text: str) -> str:
    from icu4py.breakers import WordBreaker

    return " ".join(WordBreaker(text, "und"))  # the locale "und" means any language


def _spaced_by_jieba(text: str) -> str:
    import rjieba  # its dictionary is slow to load, and English does not need it

    def with_spaces(run: re.Match[str]) -> str:
        return " ".join(rjieba.cut(run.group()))

    return re.sub(_CHINESE_RUN, with_spaces, text)


class _Split(NamedTuple):
    cost: float  # minus the log of the probability of these words
    pieces: list[str]


def _split_compound(word: str, counts: Mapping[str, int]) -> list[str]:
    """The most likely way to read `word` as a few known words. If there is no good one, the word stays whole."""
    if word in counts or len(word) > _LONGEST_COMPOUND:
        return [word]
    best = {0: _Split(0.0, [])}  # best[n] is the best split of the first n letters, if they have one
    for end in range(1, len(word) + 1):
        splits = []
        for start, before in best.items():
            piece = word[start:end]
            if len(piece) >= _SHORTEST_PIECE and piece in counts:
                cost = before.cost + _LOG_CORPUS_SIZE - math.log(counts[piece])
                splits.append(_Split(cost, [*before.pieces, piece]))
        if splits:
            best[end] = min(splits)  # the lowest cost
    whole = best.get(len(word))
    if whole is None:
        return [word]
    pieces_are_too_short = len(word) < _SHORTEST_MEAN_PIECE * len(whole.pieces)
    return [word] if pieces_are_too_short else whole.pieces
