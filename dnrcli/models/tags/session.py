"""Adaptive tags at work: a catalogue's articles as numbered tags, and the arrays that hold the readers' states."""

import json
import zlib

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import NEVER
from dnrcli.core.events import Events, Origin
from dnrcli.core.ids import Ids, numbered
from dnrcli.core.ragged import Ragged, offsets_of
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session, Snapshot
from dnrcli.models.state import State
from dnrcli.models.tags.outcomes import Outcome, WaitingLists
from dnrcli.tags import adaptive
from dnrcli.tags.adaptive import ENTRIES, NONE, AdaptiveSettings, Readers, TagIndex
from dnrcli.tags.tagger import Tagger


class TaggedArticles:
    """Tags that the graph lacks are numbered after its own, as they come."""

    def __init__(self, catalogue: Catalogue, tagger: Tagger, nodes: pl.DataFrame) -> None:
        self.catalogue = catalogue
        self.tagger = tagger
        self.nodes = nodes
        self.restart(nodes["tag"])

    def restart(self, tags: pl.Series) -> None:
        """Tag everything anew, with these tags first. They begin with the graph's."""
        self.tags = Ids(tags)
        self._revisions = len(self.catalogue.revised)
        near = numbered(self.nodes["neighbours"], tags)
        neighbours = np.full((self.nodes.height, near.lengths.max(initial=0)), NONE, np.int32)
        neighbours[near.rows(), near.places()] = near.values
        entries = (np.zeros(0, np.int32), np.zeros(0, np.int8), np.zeros(0))
        self._index = TagIndex(
            np.zeros((0, 2), np.int64),
            *entries,
            self.nodes["correlation"].to_numpy(writable=True),
            neighbours,
            np.arange(self.nodes.height),
        )

    def index(self) -> TagIndex:
        old = self._index
        catalogue = self.catalogue
        if len(old.spans) == len(catalogue) and self._revisions == len(catalogue.revised):
            return old
        articles = np.union1d(
            np.array(catalogue.revised[self._revisions :], int), np.arange(len(old.spans), len(catalogue))
        )
        found = self.tagger.tag(catalogue.news[articles])
        self._revisions = len(catalogue.revised)
        offsets = len(old.tags) + offsets_of(np.bincount(found["article"], minlength=len(articles)))
        spans = np.pad(old.spans, ((0, len(catalogue) - len(old.spans)), (0, 0)))
        spans[articles, 0], spans[articles, 1] = offsets[:-1], offsets[1:]
        tags = np.concatenate([old.tags, self.tags.add(found["tag"])])
        new = len(self.tags) - len(old.correlation)
        self._index = TagIndex(
            spans,
            tags,
            np.concatenate([old.source, found["source"].to_physical().to_numpy().astype(np.int8)]),
            np.concatenate([old.log_weight, found["weight"].log().to_numpy()]),
            np.pad(old.correlation, (0, new)),
            np.pad(old.neighbours, ((0, new), (0, 0)), constant_values=NONE),
            np.append(old.order, self._order_of(self.tags.names[len(old.order) :])),
        )
        return self._index

    def _order_of(self, new_tags: pl.Series) -> np.ndarray:
        """After the graph's tags, by a hash. Their numbers depend on when each article was tagged."""
        return self.nodes.height + np.array([zlib.crc32(tag.encode()) for tag in new_tags], np.int64)


class ReaderStates(State):
    """The arrays of `Readers`, and each article's newest click."""

    def __init__(self, tagged: TaggedArticles, size: int) -> None:
        super().__init__()
        readers = tagged.catalogue.readers
        self.interests = self.table("interests", readers, np.int32, size, 5)
        self.sums = self.table("sums", readers, np.float64, size)
        self.weights = self.table("weights", readers, np.float64, 4)
        self.status = self.table("status", readers, np.int64, 7)
        self.hot = self.table("hot", tagged.tags, np.float64)
        self.crowd = self.table("crowd", range(4), np.int64)
        self.latest = self.table("latest", tagged.catalogue, np.int64, fill=NEVER)
        self.log = np.zeros((0, 2), np.int32)
        self.work = np.zeros((0, 3))

    def arrays(self, entries: int = 0) -> Readers:
        """With room for this many more entries in the log."""
        self.grow()
        needed = int(self.crowd[ENTRIES]) + entries
        if len(self.log) < needed:
            self.log = np.pad(self.log, ((0, needed * 5 // 4 - len(self.log)), (0, 0)))
        if len(self.work) < len(self.hot):
            self.work = np.zeros((len(self.hot), 3))
        return Readers(self.interests, self.sums, self.weights, self.status, self.hot, self.crowd, self.log, self.work)


class AdaptiveSession(Session):
    """It follows the dataset's own readers. Impressions outside a domain, and timed histories, are passed over."""

    rowwise = True

    def __init__(self, tagged: TaggedArticles, settings: AdaptiveSettings, adapts: bool) -> None:
        super().__init__(tagged.catalogue)
        tagged.index()
        self.tagged = tagged
        self.settings = settings
        self.rules = settings.compiled()
        self.adapts = adapts
        self.readers = ReaderStates(tagged, settings.size)
        self.waiting = WaitingLists()

    def _offer(self, requests: Requests) -> tuple[np.ndarray, np.ndarray]:
        history = requests.history
        shown = requests.candidates
        asked = (requests.user, history.values, history.offsets, shown.values, shown.offsets)
        return adaptive.offer_lists(self.tagged.index(), self.readers.arrays(), self.rules, *asked)

    def score(self, requests: Requests) -> np.ndarray:
        return self._offer(requests)[0]

    def _offer_unread(self, requests: Requests, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[requests, pool] scores and tags. Read articles are no candidates, so equation 3 does not count them."""
        unread = np.stack([~np.isin(pool, requests.history[row], kind="table") for row in range(len(requests))])
        candidates = Ragged.from_lengths(np.broadcast_to(pool, unread.shape)[unread], unread.sum(axis=1))
        scores = np.zeros(unread.shape)
        tags = np.full(unread.shape, NONE)
        scores[unread], tags[unread] = self._offer(requests.about(candidates))
        return scores, tags

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        return self._offer_unread(requests, pool)[0]

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[str]:
        if pool is None:
            tags = self._offer(requests)[1][requests.candidates.find(chosen)]
        else:
            tags = self._offer_unread(requests, pool)[1][chosen.rows(), pool.searchsorted(chosen.values)]
        return ["no tag reached it" if tag is None else f"tagged “{tag}”" for tag in self.tagged.tags.names_of(tags)]

    def observe(self, events: Events) -> None:
        index = self.tagged.index()
        shown = events.shown
        clicks = events.clicks
        if events.pool_seconds is not None:
            readers = self.readers.arrays(len(clicks))
            pool = (self.readers.latest, events.pool_seconds)
            adaptive.follow_pool(index, readers, self.rules, *pool, clicks.user, clicks.news, clicks.time)
            return
        if events.delayed:
            self._learn(self.waiting.take(events))
            return
        own = (shown.ids > 0) & (shown.user >= 0)
        shown = shown if own.all() else shown.take(np.flatnonzero(own))
        loose = clicks.take(np.flatnonzero((clicks.origin == Origin.LOOSE) & (clicks.user >= 0)))
        history = shown.history.lists()
        offered = shown.candidates
        lists = (
            shown.user,
            shown.time,
            history.values,
            history.offsets,
            offered.values,
            offered.offsets,
            shown.labels.values,
        )
        readers = self.readers.arrays(len(history.values) + len(offered.values) + len(loose))
        adaptive.follow_lists(index, readers, self.rules, lists, (loose.user, loose.news, loose.known))

    def _learn(self, outcomes: list[Outcome]) -> None:
        """`follow_lists` goes by times, so each outcome's place stands for its time."""
        places = np.arange(len(outcomes))
        users = np.array([outcome.user for outcome in outcomes], np.int32)
        is_list = np.array([bool(outcome.candidates) for outcome in outcomes], bool)
        offers = [outcome for outcome in outcomes if outcome.candidates]
        history = Ragged.from_lists([offer.history for offer in offers])
        offered = Ragged.from_lists([offer.candidates for offer in offers])
        labels = np.array([article in offer.clicked for offer in offers for article in offer.candidates], bool)
        loose = np.array([outcome.clicked[0] for outcome in outcomes if not outcome.candidates], np.int32)
        lists = (
            users[is_list],
            places[is_list],
            history.values,
            history.offsets,
            offered.values,
            offered.offsets,
            labels,
        )
        index = self.tagged.index()  # first, because it may add tags that the readers' arrays need room for
        readers = self.readers.arrays(len(history.values) + len(offered.values) + len(loose))
        adaptive.follow_lists(index, readers, self.rules, lists, (users[~is_list], loose, places[~is_list]))

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        read = set(adaptive.all_read(self.readers.arrays(), reader).tolist())
        self._learn([Outcome(reader, [article]) for article in articles.tolist() if article not in read])

    def forget(self, reader: int) -> None:
        self.waiting.forget(reader)
        adaptive.forget(self.readers.arrays(), self.rules, reader)
        self.readers.clear(self.catalogue.readers, reader)

    def snapshot(self) -> Snapshot:
        self.tagged.index()
        names = np.frombuffer(json.dumps(self.tagged.tags.names.to_list()).encode(), np.uint8)
        log = self.readers.log[: self.readers.crowd[ENTRIES]].copy()
        return self.readers.snapshot() | {"log": log, "tags": names, "waiting": self.waiting.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        self.tagged.restart(pl.Series(json.loads(snapshot["tags"].tobytes()), dtype=pl.String))
        self.readers = ReaderStates(self.tagged, self.settings.size)
        self.readers.restore(snapshot)
        self.readers.log = snapshot["log"].copy()
        self.waiting.restore(snapshot["waiting"])
