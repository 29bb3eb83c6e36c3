"""Words of English, Chinese and other text."""

import math
import re
from collections.abc import Mapping
from importlib.resources import files

import polars as pl

STOPWORDS = tuple(files("dnrcli.text").joinpath("stopwords.txt").read_text(encoding="utf-8").split())
_WORD = r"(?:[a-z]\.){2,}|\p{Han}+|[\p{L}\p{M}\p{N}--\p{Han}]+(?:'[a-z]+)?"


def normalise(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase().str.replace_all("’", "'", literal=True)


def is_chinese(texts: pl.Series) -> pl.Series:
    return texts.str.contains(r"\p{Han}")


def tokenize(texts: pl.Series) -> pl.Series:
    """Each text's lower-case words, without punctuation and possessives."""
    texts = normalise(texts).str.replace_all(r"'s\b", "")
    chinese = is_chinese(texts).arg_true()
    if chinese.len():
        import rjieba  # loading its dictionary takes time that English need not pay

        def segment(run: re.Match[str]) -> str:
            return " ".join(rjieba.cut(run[0]))

        texts = texts.scatter(chinese, [re.sub(r"[\u3400-\u9fff]+", segment, text) for text in texts.gather(chinese)])
    return texts.str.extract_all(_WORD)


def is_content(word: pl.Expr) -> pl.Expr:
    """Whether a word can carry a topic: no stop word, number or single character."""
    return ~word.is_in(STOPWORDS) & (word.str.len_chars() > 1) & word.str.contains(r"\p{L}")


def content_words(texts: pl.Series) -> pl.Series:
    return tokenize(texts).list.filter(is_content(pl.element()))


def full_text(news: pl.DataFrame) -> pl.Series:
    return news.select(pl.concat_str("title", "abstract", "body", separator="\n")).to_series()


def category_words(names: pl.Series, counts: Mapping[str, int]) -> pl.Series:
    """The words of each category name. MIND runs them together: `newspolitics` is `news politics`."""
    distinct = names.unique()
    words = [[part for word in name for part in _split(word, counts)] for name in tokenize(distinct).to_list()]
    return names.replace_strict(distinct, pl.Series(words, dtype=pl.List(pl.String)), return_dtype=pl.List(pl.String))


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
