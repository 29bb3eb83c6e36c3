"""Which language a text is in, and that language's stems and stop words."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

ENGLISH = "en"
# Our own list for English and Chinese. Published ones hold words that matter in news, such as fire, bill and system.
STOPWORDS = tuple(files("dnrcli.text").joinpath("stopwords.txt").read_text(encoding="utf-8").split())
_SAMPLE = 300  # titles that tell a corpus's language
_CHARACTERS = 300  # of a text, that tell its language
_DOUBT = 12.0  # a headline is in its neighbours' language unless another has this much more log-likelihood
_BORROWED_STEMMERS = {"nb": "no", "nn": "no", "hr": "sr", "bs": "sr", "uk": "ru", "be": "ru", "bg": "ru", "mk": "ru"}


@cache
def detector() -> Future[Any]:
    """Its model takes a third of a second to unpack. Ask early, and that happens beside other work."""

    def load() -> Any:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        return LanguageIdentifier.from_model_file(MODEL_FILE)

    return ThreadPoolExecutor(1).submit(load)


def main_language(titles: "pl.Series") -> str:
    """The ISO 639-1 code of the language that most of these are in."""
    titles = titles.filter(titles != "")
    sample = titles.gather_every(len(titles) // _SAMPLE + 1).str.to_lowercase().str.join("\n").item()
    return detector().result().classify(sample)[0] if sample else ENGLISH


def languages_of(texts: "pl.Series", groups: "pl.Series") -> list[str]:
    """Each text's language. One headline says little, so it leans towards the commonest in its group."""
    identifier = detector().result()
    lowered = texts.str.head(_CHARACTERS).str.to_lowercase().to_list()
    found = [identifier.classify(text) for text in lowered]
    votes: dict[str, Counter[str]] = {}
    for group, (language, _) in zip(groups, found, strict=True):
        votes.setdefault(group, Counter({ENGLISH: 0}))[language] += 1
    usual = {group: counts.most_common(1)[0][0] for group, counts in votes.items()}

    def choose(text: str, group: str, language: str, likelihood: float) -> str:
        if language != usual[group] and likelihood - dict(identifier.rank(text))[usual[group]] < _DOUBT:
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
