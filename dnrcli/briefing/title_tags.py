"""The tags that a profile learns from: names and phrases of a title. Summaries hold too much boilerplate."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dnrcli.tags.phrases import Lexicon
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
