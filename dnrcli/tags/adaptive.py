"""The adaptive tag algorithm (equations 1-5), over numbered tags and articles."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from dnrcli.ragged import Ragged, ranges
from dnrcli.settings import setting
from dnrcli.tags.reader import Reader, Rules


@dataclass(frozen=True)
class AdaptiveSettings(Rules):
    scale: Literal["literal", "balanced"] | None = setting(None, "add the four terms as printed, or each scaled to 1")
    first: Literal["high", "low"] | None = setting(None, "which share of the tag puts an article first")
    crowd: int | None = setting(None, "the latest readers that the hot term sums over; 0 is all, as printed", 0)
    hottest: int | None = setting(None, "the candidates' hottest tags that are scored too; 0 is as printed", 0)
    future: bool | None = setting(None, "whether the future term counts, as printed")
    graph_term: Literal["always", "after-miss"] = setting("always", "after-miss is the paper's faster variant")
    top: int = setting(5, "K: a click among this many is a hit", 1)
    neighbours: int = setting(5, "graph neighbours that follow each tag", 0)


@dataclass(frozen=True)
class TagIndex:
    tags: Ragged  # of each article, in order
    source: np.ndarray  # for each entry of `tags`
    log_weight: np.ndarray  # for each entry: log(count / the article's number of tags)
    correlation: np.ndarray  # for each tag: equation 4
    neighbours: Ragged  # for each tag, the strongest first

    def entries(self, articles: np.ndarray) -> np.ndarray:
        return ranges(self.tags.offsets[articles], self.tags.lengths[articles])

    def listed(self, articles: np.ndarray) -> Iterator[tuple[int, int, float]]:
        entries = self.entries(articles)
        columns = (self.tags.values, self.source, self.log_weight)
        return zip(*(column[entries].tolist() for column in columns), strict=True)


class Pool:
    """Candidate articles, indexed by tag. A pool that serves many requests is built once."""

    def __init__(self, index: TagIndex, articles: np.ndarray, first: str | None) -> None:
        entries = index.entries(articles)
        tags, log_weight = index.tags.values[entries], index.log_weight[entries]
        lateness = 1 / (2 - log_weight) if first == "low" else 1 - 1 / (2 - log_weight)  # in (0, 1)
        order = (tags + lateness).argsort()
        self.articles, self.tags = articles, tags[order]
        self.place = np.arange(len(articles)).repeat(index.tags.lengths[articles])[order]
        self.lateness, self.totals = lateness[order], np.concatenate([[0], log_weight[order].cumsum()])

    @cached_property
    def distinct(self) -> np.ndarray:
        return self.tags[np.diff(self.tags, prepend=-1) > 0]

    def find(self, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tags = tags.astype(self.tags.dtype)
        start = self.tags.searchsorted(tags)
        return start, self.tags.searchsorted(tags, "right") - start


@dataclass(frozen=True)
class Offer:
    """A ranking of the pool's articles that some tag reached."""

    places: np.ndarray  # in the pool
    scores: np.ndarray  # above 0
    tags: np.ndarray  # the tag that reached each
    best: int | None  # the best tag that has a candidate
    source: int | None  # its source

    def over(self, pool: Pool) -> np.ndarray:
        scores = np.zeros(len(pool.articles))
        scores[self.places] = self.scores
        return scores


class AdaptiveTags:
    """All readers' states. Equation 2 is a running total and equation 4 a look-up, so neither takes a pass."""

    def __init__(self, index: TagIndex, settings: AdaptiveSettings) -> None:
        self.index, self.settings = index, settings
        self.readers: dict[str, Reader[int]] = {}
        self.articles: dict[str, np.ndarray] = {}  # all that each of them has read
        self.crowd: OrderedDict[str, Reader[int]] = OrderedDict()  # those in `hot`, the latest last
        self.hot = np.zeros(len(index.correlation))

    def pool(self, articles: np.ndarray) -> Pool:
        return Pool(self.index, articles, self.settings.first)

    def reader(self, user: str, history: np.ndarray) -> Reader[int]:
        """The user's state or, before any feedback, a state made from the history."""
        reader = self.readers.get(user)
        if reader is None:
            reader = Reader.new(self.settings)
            reader.add(self.index.listed(history), self.settings.size)
        return reader

    def offer(self, user: str, history: np.ndarray, pool: Pool, most: int | None = None) -> Offer:
        """Articles by their best tag, then by its share. With `most`, that many unread ones, the best first."""
        reader = self.reader(user, history)
        tags, sources, scores = self._score_tags(user, reader, pool)
        order = (-scores.round(9)).argsort(kind="stable")
        tags = np.concatenate([tags[order], self.index.neighbours.take(tags[order]).values])
        start, count = pool.find(tags)
        reached = np.flatnonzero(count[: len(order)])
        if most is not None:  # no tag can give more than this, and later tags are not needed once one does
            enough = most + len(history)
            count = np.minimum(count, enough)
            count[1:][np.maximum.accumulate(count)[:-1] == enough] = 0
        entries, rank = ranges(start, count), np.arange(len(tags)).repeat(count)
        places, firsts = np.unique(pool.place[entries], return_index=True)
        if most is not None:
            firsts = np.sort(firsts[~np.isin(pool.articles[places], history, kind="sort")])[:most]
        entries, rank = entries[firsts], rank[firsts]
        best = (int(tags[reached[0]]), int(sources[order[reached[0]]])) if len(reached) else (None, None)
        return Offer(pool.place[entries], len(tags) - rank - pool.lateness[entries], tags[rank], *best)

    def _score_tags(self, user: str, reader: Reader[int], pool: Pool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A's tags, their sources and equation 5. The newest comes first, and so wins a tie."""
        rules = self.settings
        tags = np.fromiter(reader.interests, np.int64, len(reader.interests))
        sources, _, future_age = np.array(list(reader.interests.values()), np.int64).reshape(-1, 3).T
        history = np.array(reader.log_shares(rules.alpha1))
        own = np.zeros(len(tags)) if user in self.crowd else np.array(reader.log_shares(rules.alpha2))
        if len(lent := self._lent(user, reader, pool)[::-1]):
            none = np.zeros(len(lent), np.int64)
            tags, sources = np.concatenate([lent, tags]), np.concatenate([none, sources])
            history, own = np.concatenate([none, history]), np.concatenate([none, own])
            future_age = np.concatenate([none + rules.size, future_age])
        start, count = pool.find(tags)
        shares = pool.totals[start + count] - pool.totals[start] + count * np.log(reader.betas)[sources]
        graph = self.index.correlation[tags] * (rules.graph_term == "always" or reader.missed)
        future = rules.alpha3**future_age * shares * (rules.future is not False)
        terms = np.array([history, self.hot[tags] + own, future, graph])
        if rules.scale == "balanced":
            terms /= np.maximum(np.abs(terms).max(axis=1, keepdims=True, initial=0), 1e-3)
        scores = (1 - reader.weight) * terms[3] - reader.weight * terms[:3].sum(axis=0)
        return tags[::-1], sources[::-1], scores[::-1]

    def _lent(self, user: str, reader: Reader[int], pool: Pool) -> np.ndarray:
        """Tags that are scored beside A: neighbours in its free places until feedback comes, then the hottest."""
        rules, lent = self.settings, []
        if user not in self.readers:
            around = dict.fromkeys(self.index.neighbours.take(np.array([*reader.interests][::-1], int)).values.tolist())
            lent = [tag for tag in around if tag not in reader.interests][: rules.size - len(reader.interests)]
        if rules.hottest:
            heat = self.hot[pool.distinct].round(9)
            bar = np.partition(heat, rules.hottest)[rules.hottest] if len(heat) > rules.hottest else 0
            few = np.flatnonzero((heat <= bar) & (heat < 0))  # with all ties, so only these need sorting
            hottest = pool.distinct[few[heat[few].argsort(kind="stable")[: rules.hottest]]]
            lent += [tag for tag in hottest.tolist() if tag not in reader.interests and tag not in lent]
        return np.array(lent, np.int64)

    def feedback(self, user: str, history: np.ndarray, clicked: np.ndarray, offer: Offer | None, hit: bool) -> None:
        """Apply the rules for a hit or a miss on `offer`. Every click adds its tags, also one without an offer."""
        reader, rules = self.reader(user, history), self.settings
        if user in self.crowd:
            self._leave_crowd(user)
        if offer is not None and not hit:
            reader.miss(offer.best, offer.source, rules.delta)
        if user in self.readers:
            self._recall(reader, self.articles[user], clicked)
        reader.add(self.index.listed(clicked), rules.size)
        reader.read = {tag: reader.read[tag] for tag in reader.interests}  # the rest would be most of the memory
        self.articles[user] = np.concatenate([self.articles.get(user, history), clicked], dtype=np.int32)
        if offer is not None and hit:
            reader.hit(offer.best, offer.source, rules.delta)
        self.readers[user] = self.crowd[user] = reader
        self.hot[list(reader.interests)] += reader.log_shares(rules.alpha2)
        if rules.crowd and len(self.crowd) > rules.crowd:
            self._leave_crowd(next(iter(self.crowd)))

    def _recall(self, reader: Reader[int], read: np.ndarray, clicked: np.ndarray) -> None:
        """Count again the earlier articles with those of the clicked tags that have left A."""
        entries = self.index.entries(read)
        tags, log_weight = self.index.tags.values[entries], self.index.log_weight[entries]
        for tag in self.index.tags.take(clicked).values.tolist():
            if tag not in reader.read and len(found := log_weight[tags == tag]):
                reader.read[tag] = (len(found), float(found.sum()))

    def _leave_crowd(self, user: str) -> None:
        reader = self.crowd.pop(user)
        self.hot[list(reader.interests)] -= reader.log_shares(self.settings.alpha2)
