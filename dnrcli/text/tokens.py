"""Words, in any language."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import polars as pl

from dnrcli.core.folding import fold_column
from dnrcli.text.languages import ENGLISH, main_language, stopwords

_WORD = r"(?:[a-z]\.){2,}|\p{Han}+|[\p{L}\p{M}\p{N}--\p{Han}]+(?:'[a-z]+)?"
_JAPANESE_WORD = r"[\p{L}\p{M}\p{N}]+"
UNSPACED = r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"  # ICU's dictionaries divide these
_ELIDING = ("fr", "it", "ca")
_ELIDED = r"(?i)\b([cdjlmnst]|qu|un|[a-z]{1,3}ll)'"  # l'Ukraine, dell'Italia
_FILE = "tokenizer.json"


def is_chinese(texts: pl.Series) -> pl.Series:
    return texts.str.contains(r"\p{Han}")


@dataclass(frozen=True)
class Tokenizer:
    """What is stored keeps the tokenizer that made it. Format 1's has no language, and knows English and Chinese."""

    language: str | None = None

    @classmethod
    def of(cls, news: pl.DataFrame) -> "Tokenizer":
        return cls(main_language(news["title"]))

    def words(self, texts: pl.Series) -> pl.Series:
        """Each text's lower-case words, without punctuation and possessives."""
        texts = fold_column(texts).str.replace_all(r"'s\b", "")
        unspaced = self._is_unspaced(texts)
        texts = self.spaced(texts)
        words = texts.str.extract_all(_WORD)
        return words.zip_with(~unspaced, texts.str.extract_all(_JAPANESE_WORD)) if unspaced.any() else words

    def spaced(self, texts: pl.Series) -> pl.Series:
        """With a space between words wherever the language writes none."""
        if self.language in _ELIDING:
            texts = texts.str.replace_all(_ELIDED, "$1 ")
        unspaced = self._is_unspaced(texts)
        if (rows := unspaced.arg_true()).len():
            from icu4py.breakers import WordBreaker

            texts = texts.clone().scatter(rows, [" ".join(WordBreaker(text, "und")) for text in texts.gather(rows)])
        if (chinese := (is_chinese(texts) & ~unspaced).arg_true()).len():
            texts = texts.clone().scatter(chinese, [_spaced_chinese(text) for text in texts.gather(chinese)])
        return texts

    def _is_unspaced(self, texts: pl.Series) -> pl.Series:
        return texts.str.contains(UNSPACED) & bool(self.language)

    def is_content(self, word: pl.Expr) -> pl.Expr:
        """Whether a word can carry a topic: no stop word, number or single character."""
        stopped = word.is_in(stopwords(self.language or ENGLISH))
        return ~stopped & (word.str.len_chars() > 1) & word.str.contains(r"\p{L}")

    def content_words(self, texts: pl.Series) -> pl.Series:
        return self.words(texts).list.filter(self.is_content(pl.element()))

    def category_words(self, names: pl.Series, counts: Mapping[str, int]) -> pl.Series:
        """The words of each category name. MIND runs them together: `newspolitics` is `news politics`."""
        distinct = names.unique()
        lists = pl.List(pl.String)
        words = [[part for word in name for part in _split(word, counts)] for name in self.words(distinct).to_list()]
        return names.replace_strict(distinct, pl.Series(words, dtype=lists), return_dtype=lists)

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        return cls(**json.loads((folder / _FILE).read_bytes())) if (folder / _FILE).exists() else cls()


def _spaced_chinese(text: str) -> str:
    import rjieba  # loading its dictionary takes time that English need not pay

    return re.sub(r"[\u3400-\u9fff]+", lambda run: " ".join(rjieba.cut(run[0])), text)


def full_text(news: pl.DataFrame) -> pl.Series:
    return news.select(pl.concat_str("title", "abstract", "body", separator="\n")).to_series()


def _split(word: str, counts: Mapping[str, int]) -> list[str]:
    """The likeliest reading of `word` as a few known words."""
    if word in counts or len(word) > 40:
        return [word]
    best: list[tuple[float, list[str]]] = [(0.0, [])]
    for end in range(1, len(word) + 1):
        options = (
            (best[start][0] + 14 - math.log(counts[piece]), [*best[start][1], piece])
            for start in range(end - 1)
            if (piece := word[start:end]) in counts
        )
        best.append(min(options, default=(math.inf, [])))
    cost, pieces = best[-1]
    return pieces if cost < math.inf and len(word) >= 3 * len(pieces) else [word]
