"""The articles and readers that events and requests refer to by number."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core import clock
from dnrcli.core.compiled import compiled
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids
from dnrcli.core.news import NEWS, TOPIC, as_news
from dnrcli.core.ragged import Ragged, appended, with_spare_rows

FAVOURITES = 3  # if the dataset has no `Domain`, a reader's interests are this many of their most-read topics
NO_TOPIC = 0  # the number of the empty name in `Catalogue.topics`
_MOST_CHUNKS = 50  # a news table with more polars chunks is copied into one
_HASH_BITS = 30
_LATEST_TIME = 2**33 - 1  # 33 bits of time and 30 of hash fit in an int64
_SERIAL = r"^\D*(\d{1,15})$"  # captures the 123 of the id N123: any non-digits, and then only digits


@dataclass(frozen=True)
class Domain:
    """The subject that a dataset is limited to, such as sport, with the categories that belong to it.

    If `name` is None, the dataset has no domain.
    """

    name: str | None = None
    categories: tuple[str, ...] = ()

    def holds(self, news: pl.DataFrame) -> np.ndarray:
        """Whether each article is in the domain, by its category or its subcategory."""
        return (news["category"].is_in(self.categories) | news["subcategory"].is_in(self.categories)).to_numpy()


class Catalogue:
    """All known articles and readers, each with a number.

    An article's number is its row in `news`. Articles are never removed, so their numbers never change.
    """

    def __init__(
        self,
        news: pl.DataFrame | None = None,
        readers: Ids | None = None,
        domain: Domain | None = None,
        entity_vectors: pl.DataFrame | None = None,
        topics: Ids | None = None,
    ) -> None:
        self.news = NEWS.to_frame() if news is None else news.select(NEWS.names())
        self.articles = Ids(self.news["news_id"])
        self.readers = Ids() if readers is None else readers
        self.domain = domain or Domain()
        self.entity_vectors = entity_vectors
        self.topics = topics or Ids([""])  # gives a number to each name of a category or a subcategory
        self.revised: list[int] = []  # the articles whose row has changed, in the order of the changes

        # These arrays have one entry for each article.
        self.category = np.zeros(0, np.int32)  # a number in `topics`
        self.topic = np.zeros(0, np.int32)  # a number in `topics`: the subcategory, or else the category
        self.inside = np.zeros(0, bool)  # whether the article is in the domain
        self.published = np.zeros(0, np.int64)  # Unix seconds, or NEVER
        self.serials = np.zeros(0, np.int64)  # the number in the article's id, or 0

        self._alphabetical_rank = np.zeros(0, np.int64)  # for each topic, its name's place in alphabetical order
        self._id_hashes = np.zeros(0, np.int64)  # only the first `_hashed_count` entries are in use
        self._hashed_count = 0
        self._precedence: np.ndarray | None = None
        self._update_arrays(np.arange(self.news.height), self.news)

    def __len__(self) -> int:
        return len(self.topic)

    @property
    def precedence(self) -> np.ndarray:
        """A number for each article that breaks ties between scores. The higher number wins.

        Its high bits are the time of publication, so the newer article wins. Its low bits are a hash of the id.
        It does not use the articles' numbers, because those differ from one command to another.
        """
        if self._precedence is None:
            times = self.published.clip(0, _LATEST_TIME)
            self._precedence = (times << _HASH_BITS) | self._hashes_of_ids()
        return self._precedence

    def _hashes_of_ids(self) -> np.ndarray:
        """The hash of each article's id. The hashes are cached, so only new ids are hashed."""
        new_ids = self.news["news_id"][self._hashed_count :].cast(pl.Binary).to_list()
        checksums = np.fromiter(map(zlib.crc32, new_ids), np.int64)
        new_hashes = checksums % 2**_HASH_BITS
        self._id_hashes = appended(self._id_hashes, self._hashed_count, new_hashes)
        self._hashed_count += len(new_hashes)
        return self._id_hashes[: self._hashed_count]

    def add(self, news: pl.DataFrame) -> np.ndarray:
        """Add articles, and return their numbers. A row for a known id replaces the earlier row."""
        count_before = len(self)
        numbers = self.articles.add(news["news_id"])
        # If an id has several rows, the last one is the newest, so keep that one.
        # `np.unique` finds first places, so it is given the numbers in reverse.
        distinct, places_from_end = np.unique(numbers[::-1], return_index=True)
        last_places = len(numbers) - 1 - places_from_end
        rows = news.select(NEWS.names())[last_places]
        # `distinct` ascends, so the known articles come before the new ones.
        first_new = int(distinct.searchsorted(count_before))
        self._replace_rows(distinct[:first_new], rows[:first_new])
        self._append_rows(rows[first_new:])
        self._update_arrays(distinct, rows)
        return numbers

    def numbers(self, ids: pl.Series | Sequence[str | None]) -> np.ndarray:
        """The number of each id. An unknown id is added, as an article without text."""
        count_before = len(self)  # the number of rows, which does not grow until `_update_arrays` is called
        numbers = self.articles.add(ids)
        if len(self.articles) > count_before:
            blank_rows = as_news(self.articles.names[count_before:].to_frame("news_id"))
            self._append_rows(blank_rows)
            self._update_arrays(np.arange(count_before, len(self.articles)), blank_rows)
        return numbers

    def _replace_rows(self, numbers: np.ndarray, rows: pl.DataFrame) -> None:
        """`rows[place]` is the new row of the known article `numbers[place]`."""
        changed = [place for place, number in enumerate(numbers.tolist()) if rows.row(place) != self.news.row(number)]
        if not changed:
            return
        # Put the new rows below the old table. Then pick the old or the new row for each article.
        picks = np.arange(self.news.height)
        picks[numbers[changed]] = self.news.height + np.array(changed)
        self.news = pl.concat([self.news, rows])[picks]
        self.revised += numbers[changed].tolist()

    def _append_rows(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self.news = pl.concat([self.news, rows], rechunk=self.news.n_chunks() > _MOST_CHUNKS)

    def _update_arrays(self, numbers: np.ndarray, rows: pl.DataFrame) -> None:
        """Set the entries of the articles `numbers` from their `rows` of the news table."""
        count = self.news.height

        def updated(array: np.ndarray, values: np.ndarray) -> np.ndarray:
            # Write to a copy with `count` entries, because another thread may be reading the old array.
            copy = with_spare_rows(array, count)[:count]
            copy[numbers] = values
            return copy

        serials = rows["news_id"].str.extract(_SERIAL).cast(pl.Int64, strict=False).fill_null(0)
        topic_names = rows.select(TOPIC).to_series()
        self.category = updated(self.category, self.topics.add(rows["category"]))  # `add` returns the names' numbers
        self.topic = updated(self.topic, self.topics.add(topic_names))
        self.inside = updated(self.inside, self.domain.holds(rows))
        self.published = updated(self.published, clock.seconds(rows["time"]))
        self.serials = updated(self.serials, serials.to_numpy())
        self._precedence = None  # it is computed again when it is next needed
        if len(self._alphabetical_rank) < len(self.topics):
            self._alphabetical_rank = self.topics.names.rank("ordinal").to_numpy().astype(np.int64)

    def interests(self, histories: Histories) -> Ragged:
        """The topics that each history shows an interest in, as numbers in `topics`, in alphabetical order.

        With a domain, these are all the domain's topics in the history. Without one, they are the three most read.
        """
        has_domain = bool(self.domain.name)
        topics, offsets = _commonest_topics(
            articles=histories.articles,
            starts=histories.starts,
            stops=histories.stops,
            topic_of=self.topic,
            inside=self.inside,
            only_inside=has_domain,
            alphabetical_rank=self._alphabetical_rank,
            most=len(self.topics) if has_domain else FAVOURITES,
        )
        return Ragged(topics, offsets)


@compiled
def _commonest_topics(
    articles: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    topic_of: np.ndarray,
    inside: np.ndarray,
    only_inside: bool,
    alphabetical_rank: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `most` commonest topics of each history, in alphabetical order, as the values and offsets of a Ragged.

    History `row` is `articles[starts[row]:stops[row]]`. `topic_of` and `inside` are indexed by article.
    `alphabetical_rank` is indexed by topic.
    """
    counts = np.zeros(len(alphabetical_rank), np.int64)  # clicks on each topic in the current history
    seen = np.empty(len(alphabetical_rank), np.int32)  # the distinct topics of the current history
    offsets = np.zeros(len(starts) + 1, np.int64)
    chosen = [np.int32(0) for _ in range(0)]  # an empty list whose type numba can infer
    for row in range(len(starts)):
        seen_count = 0
        for article in articles[starts[row] : stops[row]]:
            topic = topic_of[article]
            is_outside_domain = only_inside and not inside[article]
            if topic == NO_TOPIC or is_outside_domain:
                continue
            if counts[topic] == 0:
                seen[seen_count] = topic
                seen_count += 1
            counts[topic] += 1

        for _ in range(min(seen_count, most)):  # each round chooses the commonest topic that is left
            best = seen[0]
            for topic in seen[1:seen_count]:
                wins_tie = counts[topic] == counts[best] and alphabetical_rank[topic] < alphabetical_rank[best]
                if counts[topic] > counts[best] or wins_tie:
                    best = topic
            counts[best] = 0  # so that it is not chosen again
            # Insertion sort: move the topic left to its alphabetical place among this history's topics.
            place = len(chosen)
            chosen.append(best)
            while place > offsets[row] and alphabetical_rank[chosen[place - 1]] > alphabetical_rank[best]:
                chosen[place] = chosen[place - 1]
                chosen[place - 1] = best
                place -= 1

        for topic in seen[:seen_count]:  # reset the counts for the next history
            counts[topic] = 0
        offsets[row + 1] = len(chosen)
    return np.array(chosen, np.int32), offsets
