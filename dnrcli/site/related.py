"""Related articles: those of a site's whole archive that are about the same story or subject as a given one.

There are two steps. `shortlist` finds the articles with the most similar words. `best` orders those few with the help
of a sentence encoder, if there is one. So a list needs the sentence vectors of its shortlist only.

Articles are numbers of the archive's catalogue here. Each `Listing` holds a single list.
The weights were chosen with tests/benchmarks/related.py's data: `stories`, and the first third of `roundups`.
"""

from collections.abc import Callable

import numpy as np

from dnrcli.core.ages import DAY
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of
from dnrcli.site.archive import Archive
from dnrcli.site.lists import Listing

VectorsOf = Callable[[np.ndarray], np.ndarray]
"""Takes articles, and gives their sentence vectors: [articles, width], with rows of length 1."""

_SHORTLIST_LENGTH = 50  # Twice as many found no more of a story's articles.
_LOWEST_WORD_COSINE = 0.05  # Below this, two texts share no more than a common word.
_ENCODER_WEIGHT = 0.6  # The words have the rest.
# An article that is far away in time loses this share of its score. It is small, so that old ones are still found.
_TIME_WEIGHT = 0.2
_TIME_HALF_LIFE = 7 * DAY  # An article that is this far away loses half of that share.
# The order in which articles arrived changes the last bits of a sum. Rounding keeps that from deciding a tie.
_SCORE_DECIMALS = 6


def shortlist(archive: Archive, article: int, listable: np.ndarray, count: int) -> Listing:
    """The candidates for a list of `count`, by their words and times, the best first.

    `listable` has a flag for each article. Copies of `article`, and of a better candidate, are left out.
    """
    cosines = archive.words.cosines(article)  # [articles]
    alike = np.flatnonzero(listable & (cosines >= _LOWEST_WORD_COSINE)).astype(np.int32)
    scores = cosines[alike] * _time_factors(archive, article, alike)
    score_row = scores.round(_SCORE_DECIMALS).reshape(1, len(alike))

    itself = Ragged.from_lists([[article]])
    left_out = itself.followed_by(archive.copies.hidden(score_row, alike, read=itself))
    length = max(count, _SHORTLIST_LENGTH)
    candidates, candidate_scores = best_of(score_row, alike, left_out, length, archive.catalogue.precedence)
    return Listing(candidates, candidate_scores)


def best(archive: Archive, article: int, shortlisted: Listing, vectors_of: VectorsOf | None, count: int) -> Listing:
    """The best `count` of the article's shortlist. `vectors_of` is None if there is no sentence encoder."""
    candidates = shortlisted.articles.values
    scores = shortlisted.scores
    if vectors_of is not None:
        vectors = vectors_of(np.append(article, candidates)).astype(np.float64)  # [1 + candidates, width]
        cosines = vectors[1:] @ vectors[0]
        encoder_scores = cosines * _time_factors(archive, article, candidates)
        scores = _ENCODER_WEIGHT * encoder_scores + (1 - _ENCODER_WEIGHT) * scores
        scores = scores.round(_SCORE_DECIMALS)
    precedence = archive.catalogue.precedence[candidates]  # Of two equal scores, the higher precedence wins.
    places = np.lexsort((-precedence, -scores))[:count]  # `lexsort` sorts by its last key first.
    return Listing(Ragged.from_lists([candidates[places].tolist()]), scores[places])


def _time_factors(archive: Archive, article: int, others: np.ndarray) -> np.ndarray:
    """[others]: 1 for one that was published with the article, and a little less for one that is far away in time."""
    published = archive.catalogue.published
    seconds_apart = np.abs(published[others] - published[article])  # An undated article is far from all dated ones.
    closeness = 0.5 ** (seconds_apart / _TIME_HALF_LIFE)
    return 1 - _TIME_WEIGHT * (1 - closeness)
