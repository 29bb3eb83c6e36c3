"""Finds the tags from which a reader's profile learns. They are the names and phrases in an article's title.

Abstracts are not used, because they hold too much boilerplate.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dnrcli.tags.phrases import Lexicon
from dnrcli.text.languages import languages_of
from dnrcli.text.tokens import Tokenizer

_TAGS_PER_ARTICLE = 5
_SAMPLE_SIZE = 1500  # articles of one language. That is enough to learn how its names are spelt.


def title_tags(articles: pl.DataFrame, languages: np.ndarray, rows: Sequence[int]) -> dict[int, list[str]]:
    """The tags of these `rows` of `articles`. A row without tags is left out.

    `languages[row]` is the language of that row. The array may be longer than `articles`; the rest is ignored.
    """
    titles = articles.with_columns(abstract=pl.lit(""), body=pl.lit(""))  # the same table, with no text but titles
    tags_by_row: dict[int, list[str]] = {}
    for language in sorted(set(languages[rows].tolist())):
        wanted = [row for row in rows if languages[row] == language]
        in_language = np.flatnonzero(languages[: articles.height] == language)
        step = len(in_language) // _SAMPLE_SIZE + 1  # so that at most _SAMPLE_SIZE rows are sampled
        sample = np.union1d(in_language[::step], wanted)  # evenly spaced rows, plus the wanted rows
        lexicon = Lexicon.fit(titles[sample], Tokenizer(language))  # learns which words form names and phrases
        most_salient = lexicon.heaviest(titles[wanted], _TAGS_PER_ARTICLE)  # one row for each article and tag
        tags = most_salient.group_by("article").agg("tag")
        # The column `article` holds positions in `wanted`.
        tags_by_row |= {wanted[position]: its_tags for position, its_tags in tags.iter_rows()}
    return tags_by_row


def title_words(titles: Sequence[str]) -> dict[str, list[str]]:
    """The distinct content words of each title, in the title's own language."""
    texts = pl.Series(titles, dtype=pl.String)
    # If a title's language is unclear, it gets the usual language of its group. Here all titles form one group.
    one_group = pl.repeat("", len(texts), eager=True)
    languages = np.array(languages_of(texts, groups=one_group))
    words_by_title: dict[str, list[str]] = {}
    for language in set(languages.tolist()):
        in_language = texts.filter(languages == language)
        words = Tokenizer(language).content_words(in_language).list.unique(maintain_order=True)
        words_by_title |= zip(in_language, words.to_list(), strict=True)
    return words_by_title
