"""One story under several ids."""

from collections import defaultdict

import numpy as np
import polars as pl

from dnrcli.reading.articles import address
from dnrcli.reading.terms import stems
from dnrcli.text.tokens import STOPWORDS, tokenize

_NEGATIONS = frozenset(word for word in STOPWORDS if word in ("no", "not", "never") or word.endswith("n't"))
_IGNORED = sorted(set(STOPWORDS) - _NEGATIONS - {"up", "down", "one", "two", "three", "before", "after", "against"})
_OUTLET = r"\s+[-|–—]\s+(?:\p{Lu}\S*\s?){1,4}$"


def story_numbers(news: pl.DataFrame) -> np.ndarray:
    """A number for each row, equal for rows that tell one story.

    Two headlines do if their words are the same, or if one only adds an outlet's name or, to five
    words or more, one word that is no negation. A changed word may be another place or score, so it
    makes another story, unless the two also share their link or their whole summary.
    """
    words, short = (_word_sets(titles) for titles in (news["title"], news["title"].str.replace(_OUTLET, "")))
    leader = list(range(news.height))

    def find(row: int) -> int:
        while leader[row] != row:
            leader[row] = leader[leader[row]]
            row = leader[row]
        return row

    first: dict[object, int] = {}
    for row, (own, title) in enumerate(zip(words, news["title"], strict=True)):
        leader[row] = first.setdefault(own or title, row)
    trimmed: dict[frozenset[str], int] = {}
    claimed: set[int] = set()
    for row, (own, cut) in enumerate(zip(words, short, strict=True)):
        if cut != own and len(cut) >= 4:
            leader[find(row)] = find(first.get(cut, trimmed.setdefault(cut, row)))
        for word in sorted(own - _NEGATIONS) if 5 < len(own) < 40 and first[own] == row else ():
            # "A in X" and "A in Y" both extend "A", and must not meet through it.
            if (base := first.get(own - {word})) is not None and base not in claimed:
                claimed.add(base)
                leader[find(row)] = find(base)
    sharing: dict[str, list[int]] = defaultdict(list)
    for row, (url, abstract) in enumerate(news.select("url", "abstract").iter_rows()):
        for key in filter(None, (address(url), abstract if len(abstract) > 80 else "")):
            for other in sharing[key][:5]:
                if 2 * len(words[row] & words[other]) >= len(words[row] | words[other]) > 0:
                    leader[find(row)] = find(other)
            sharing[key].append(row)
    return np.array([find(row) for row in range(news.height)], np.int64)


def _word_sets(titles: pl.Series) -> list[frozenset[str]]:
    return list(map(frozenset, stems(tokenize(titles).list.filter(~pl.element().is_in(_IGNORED))).to_list()))
