"""The tags that a profile learns from: names and phrases of a title. Summaries hold too much boilerplate."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dnrcli.tags.phrases import Lexicon
from dnrcli.text.languages import languages_of
from dnrcli.text.tokens import Tokenizer

_MOST = 5
_LEARNT_FROM = 1500  # articles of a language, about


def title_tags(articles: pl.DataFrame, languages: np.ndarray, rows: Sequence[int]) -> dict[int, list[str]]:
    """For each of these rows that has any. The other articles show how names are spelt."""
    titles = articles.with_columns(abstract=pl.lit(""), body=pl.lit(""))
    found: dict[int, list[str]] = {}
    for language in sorted(set(languages[rows].tolist())):
        alike = np.flatnonzero(languages[: articles.height] == language)
        own = [row for row in rows if languages[row] == language]
        lexicon = Lexicon.fit(titles[np.union1d(alike[:: len(alike) // _LEARNT_FROM + 1], own)], Tokenizer(language))
        tags = lexicon.heaviest(titles[own], _MOST).group_by("article").agg("tag")
        found |= {own[place]: listed for place, listed in tags.iter_rows()}
    return found


def title_words(titles: Sequence[str]) -> dict[str, list[str]]:
    """The distinct content words of each title, in its own language."""
    texts = pl.Series(titles, dtype=pl.String)
    languages = np.array(languages_of(texts, pl.repeat("", len(texts), eager=True)))
    found: dict[str, list[str]] = {}
    for language in set(languages.tolist()):
        own = texts.filter(languages == language)
        words = Tokenizer(language).content_words(own).list.unique(maintain_order=True)
        found |= zip(own, words.to_list(), strict=True)
    return found
