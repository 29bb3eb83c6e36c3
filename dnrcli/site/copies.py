"""Keeps copies of one story out of a list. Copies have the same words in their titles, and are close in time."""

import numpy as np
import polars as pl

from dnrcli.core.ages import HOUR
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.compiled import compiled
from dnrcli.core.folding import fold_column
from dnrcli.core.ids import UNKNOWN, Ids
from dnrcli.core.pool import Pool
from dnrcli.core.ragged import Ragged, grown
from dnrcli.core.ranking import without_broadcast

COPY_WITHIN = 12 * HOUR  # Less than a day, so that a daily column is not a copy of yesterday's.
_BETWEEN_WORDS = r"[^\w]+"  # a run of spaces or punctuation, such as ": " or " - "


class Copies:
    """Knows which articles of a catalogue share a title."""

    def __init__(self, catalogue: Catalogue, pool: Pool) -> None:
        self._catalogue = catalogue
        self._pool = pool  # the site's tracker of candidates; here it only tells when each article had its first event
        self._titles = Ids()  # gives each distinct title a number
        self._title_of = np.zeros(0, np.int32)  # [articles]: that number, or UNKNOWN for an article without a title
        self._shares_title = np.zeros(0, bool)  # [articles]: whether another article has the same title
        self._any_title_is_shared = False

    def update(self, articles: np.ndarray) -> None:
        """Call this with the articles that are new in the catalogue, or have changed."""
        titles = _words_only(self._catalogue.news["title"].gather(articles))
        self._title_of = grown(self._title_of, len(self._catalogue), fill=UNKNOWN)
        self._title_of[articles] = self._titles.add(titles)

        has_title = self._title_of != UNKNOWN
        title_numbers = self._title_of[has_title]
        articles_per_title = np.bincount(title_numbers)
        self._shares_title = np.zeros(len(self._title_of), bool)
        self._shares_title[has_title] = articles_per_title[title_numbers] > 1
        self._any_title_is_shared = bool(self._shares_title.any())

    def hidden(self, scores: np.ndarray, pool: np.ndarray, read: Ragged) -> Ragged:
        """For each request, the articles of the pool that its list leaves out as copies.

        An article is left out if it is a copy of an article that the reader has read, or of one higher in the list.
        `pool` has the numbers of the candidate articles, and `scores` is [requests, pool].
        `read` has a row for each request: the articles that its reader has read.
        """
        if not self._any_title_is_shared:
            return Ragged.empty(len(read))
        columns = np.flatnonzero(self._shares_title[pool])  # the columns of `scores` whose articles can be copies
        if not len(columns):
            return Ragged.empty(len(read))
        precedence = self._catalogue.precedence[pool[columns]]  # of two equal scores, the higher precedence wins
        columns = columns[np.argsort(-precedence)]
        score_rows = without_broadcast(scores)  # just one row, if the model ignores the reader
        values, offsets = _hidden_copies(
            scores=np.ascontiguousarray(score_rows[:, columns]),
            articles=pool[columns],
            read_values=read.values,
            read_offsets=read.offsets,
            title_of=self._title_of,
            published=self._catalogue.published,
            first_events=self._pool.first_events(),
        )
        return Ragged(values, offsets)


def _words_only(titles: pl.Series) -> pl.Series:
    """For example, "FLOOD warning!" becomes "flood warning". A title without a word becomes null."""
    words = fold_column(titles).str.replace_all(_BETWEEN_WORDS, " ").str.strip_chars()
    return words.replace("", None)


@compiled
def _hidden_copies(
    scores: np.ndarray,
    articles: np.ndarray,
    read_values: np.ndarray,
    read_offsets: np.ndarray,
    title_of: np.ndarray,
    published: np.ndarray,
    first_events: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The loop of `Copies.hidden`. Returns the values and offsets of a `Ragged`.

    `articles` are sorted by precedence, the highest first. `scores` has a column for each of them. It has a row for
    each request, or one row that all requests share. `title_of`, `published` and `first_events` have an entry for each
    article of the catalogue. `first_events` has the time at which it was first clicked or shown.
    """

    def time_of(article: int) -> int:
        """The time of publication, or else of the first event. FOREVER if the article has neither."""
        return published[article] if published[article] != NEVER else first_events[article]

    def are_close_in_time(one: int, other: int) -> bool:
        if time_of(one) == FOREVER or time_of(other) == FOREVER:  # if a time is unknown, the title alone decides
            return True
        return abs(time_of(one) - time_of(other)) <= COPY_WITHIN

    request_count = len(read_offsets) - 1
    hidden = np.empty(request_count * len(articles), np.int32)  # the hidden articles of all requests, end to end
    hidden_count = 0
    offsets = np.zeros(request_count + 1, np.int64)
    for request in range(request_count):
        read = read_values[read_offsets[request] : read_offsets[request + 1]]
        request_scores = scores[0] if len(scores) == 1 else scores[request]
        best_first = articles[np.argsort(-request_scores, kind="mergesort")]  # stable, so precedence breaks ties

        # The queue is the read articles, and then the candidates. A candidate is hidden if an earlier article of the
        # queue has the same title, is close to it in time, and is not hidden itself.
        queue = np.concatenate((read, best_first))
        is_hidden = np.zeros(len(queue), np.bool_)

        # Go through the queue title by title. The sort is stable, so each title's group keeps the queue's order.
        places_by_title = np.argsort(title_of[queue], kind="mergesort")
        group_start = 0  # the step at which the present title's group began
        for step, place in enumerate(places_by_title):  # `step` indexes `places_by_title`, and `place` indexes `queue`
            article = queue[place]
            first_of_group = queue[places_by_title[group_start]]
            if title_of[article] != title_of[first_of_group]:
                group_start = step
            was_read = place < len(read)
            if was_read:
                continue
            for earlier_place in places_by_title[group_start:step]:
                if not is_hidden[earlier_place] and are_close_in_time(article, queue[earlier_place]):
                    is_hidden[place] = True
                    hidden[hidden_count] = article
                    hidden_count += 1
                    break
        offsets[request + 1] = hidden_count
    return hidden[:hidden_count], offsets
