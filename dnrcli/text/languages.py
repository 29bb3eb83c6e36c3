"""Which language a text is in, and that language's stems and stop words. Languages are ISO 639-1 codes."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl
    from py3langid.langid import LanguageIdentifier

ENGLISH = "en"
_CHINESE = "zh"
# Our own stop words for English and Chinese. Published lists would drop words that matter in news, such as "fire".
STOPWORDS = tuple(files("dnrcli.text").joinpath("stopwords.txt").read_text(encoding="utf-8").split())
_SAMPLE_TITLES = 300  # enough to tell a corpus's language
_SAMPLE_CHARACTERS = 300  # enough to tell one text's language
_CLEAR_LEAD = 12.0  # To overrule a group's usual language, another language needs this lead in log-likelihood.
_NORWEGIAN = {"nb": "no", "nn": "no"}  # Norwegian has two written forms, and the libraries have one code for both.
# Snowball has no stemmer for these languages, so each uses that of a close relative.
_RELATED_STEMMERS = {**_NORWEGIAN, "hr": "sr", "bs": "sr", "uk": "ru", "be": "ru", "bg": "ru", "mk": "ru"}


@cache
def detector() -> "Future[LanguageIdentifier]":
    """Starts to load the language model in a thread. That takes a third of a second, so call it early."""
    return ThreadPoolExecutor(max_workers=1).submit(_load_identifier)


def _load_identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def main_language(titles: "pl.Series") -> str:
    """The language that most of these titles are in. It is English if they are all empty."""
    titles = titles.filter(titles != "")
    step = len(titles) // _SAMPLE_TITLES + 1
    sample = titles.gather_every(step).str.to_lowercase().str.join("\n").item()  # as one text
    if not sample:
        return ENGLISH
    language, _ = detector().result().classify(sample)
    return language


def languages_of(texts: "pl.Series", groups: "pl.Series") -> list[str]:
    """Each text's language. `groups` has each text's group, such as its feed.

    One headline is too short to identify reliably. So a text gets its group's usual language, unless another language
    is clearly more likely.
    """
    identifier = detector().result()
    samples = texts.str.head(_SAMPLE_CHARACTERS).str.to_lowercase().to_list()
    guesses = [identifier.classify(sample) for sample in samples]  # each is a language and its log-likelihood
    usual_language_of = _usual_languages(groups, [language for language, _ in guesses])
    languages = []
    for sample, group, (language, log_likelihood) in zip(samples, groups, guesses, strict=True):
        usual_language = usual_language_of[group]
        if language != usual_language:
            log_likelihood_of = dict(identifier.rank(sample))
            if log_likelihood - log_likelihood_of[usual_language] < _CLEAR_LEAD:
                language = usual_language
        languages.append(language)
    return languages


def _usual_languages(groups: "pl.Series", languages: list[str]) -> dict[str, str]:
    """The commonest language of each group."""
    votes: dict[str, Counter[str]] = {}
    for group, language in zip(groups, languages, strict=True):
        if group not in votes:
            votes[group] = Counter({ENGLISH: 0})  # English is listed first, so it wins a tie
        votes[group][language] += 1
    usual_language_of = {}
    for group, counts in votes.items():
        commonest, _count = counts.most_common(1)[0]
        usual_language_of[group] = commonest
    return usual_language_of


def stem(words: Sequence[str], language: str) -> list[str]:
    """Each word's stem, by Snowball. In a language without a stemmer, the words stay as they are."""
    import Stemmer

    try:
        stemmer = Stemmer.Stemmer(_RELATED_STEMMERS.get(language, language), maxCacheSize=0)
    except KeyError:
        return list(words)
    return stemmer.stemWords(words)


@cache
def stopwords(language: str) -> tuple[str, ...]:
    """The language's own stop words, and always the English and Chinese ones."""
    if language in (ENGLISH, _CHINESE):
        return STOPWORDS
    import stopwordsiso

    published = stopwordsiso.stopwords(_NORWEGIAN.get(language, language))
    return (*STOPWORDS, *sorted(published))
