"""Which language a text is in, and that language's stems and stop words."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import polars as pl

ENGLISH = "en"
# Our own list for English and Chinese. Published ones hold words that matter in news, such as fire, bill and system.
STOPWORDS = tuple(files("dnrcli.text").joinpath("stopwords.txt").read_text(encoding="utf-8").split())
_SAMPLE = 300  # titles that tell a corpus's language
_CHARACTERS = 300  # of a text, that tell its language
_DOUBT = 12.0  # a headline is in its neighbours' language unless another has this much more log-likelihood
_BORROWED_STEMMERS = {"nb": "no", "nn": "no", "hr": "sr", "bs": "sr", "uk": "ru", "be": "ru", "bg": "ru", "mk": "ru"}


def main_language(titles: pl.Series) -> str:
    """The ISO 639-1 code of the language that most of these are in."""
    import py3langid

    titles = titles.filter(titles != "")
    sample = titles.gather_every(len(titles) // _SAMPLE + 1).str.to_lowercase().str.join("\n").item()
    return py3langid.classify(sample)[0] if sample else ENGLISH


def languages_of(texts: pl.Series, groups: pl.Series) -> list[str]:
    """Each text's language. One headline says little, so it leans towards the commonest in its group."""
    import py3langid

    lowered = texts.str.head(_CHARACTERS).str.to_lowercase().to_list()
    found = [py3langid.classify(text) for text in lowered]
    votes: dict[str, Counter[str]] = {}
    for group, (language, _) in zip(groups, found, strict=True):
        votes.setdefault(group, Counter({ENGLISH: 0}))[language] += 1
    usual = {group: counts.most_common(1)[0][0] for group, counts in votes.items()}

    def choose(text: str, group: str, language: str, likelihood: float) -> str:
        if language != usual[group] and likelihood - dict(py3langid.rank(text))[usual[group]] < _DOUBT:
            return usual[group]
        return language

    return [choose(text, group, *best) for text, group, best in zip(lowered, groups, found, strict=True)]


def stem(words: Sequence[str], language: str) -> list[str]:
    """Snowball's stems. A language that it lacks keeps its words."""
    import Stemmer

    try:
        return Stemmer.Stemmer(_BORROWED_STEMMERS.get(language, language), 0).stemWords(words)
    except KeyError:
        return list(words)


@cache
def stopwords(language: str) -> tuple[str, ...]:
    if language in (ENGLISH, "zh"):
        return STOPWORDS
    import stopwordsiso

    return (*STOPWORDS, *sorted(stopwordsiso.stopwords("no" if language in ("nb", "nn") else language)))
