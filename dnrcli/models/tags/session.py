"""Adaptive tags at work: a catalogue's articles as numbered tags, and the arrays that hold the readers' states."""

import json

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
from dnrcli.tags import adaptive
from dnrcli.tags.adaptive import ENTRIES, NONE, AdaptiveSettings, Readers, TagIndex
from dnrcli.tags.tagger import Tagger


class TaggedArticles:
    """Tags that the graph lacks are numbered after its own, as they come."""

    def __init__(self, catalogue: Catalogue, tagger: Tagger, nodes: pl.DataFrame) -> None:
        self.catalogue, self.tagger, self.nodes = catalogue, tagger, nodes
        self.restart(nodes["tag"])

    def restart(self, tags: pl.Series) -> None:
        """Tag everything anew, with these tags first. They begin with the graph's."""
        self.tags, self._revisions = Ids(tags), len(self.catalogue.revised)
        near = numbered(self.nodes["neighbours"], tags)
        neighbours = np.full((self.nodes.height, near.lengths.max(initial=0)), NONE, np.int32)
        neighbours[near.rows(), near.places()] = near.values
        entries = (np.zeros(0, np.int32), np.zeros(0, np.int8), np.zeros(0))
        self._index = TagIndex(
            np.zeros((0, 2), np.int64), *entries, self.nodes["correlation"].to_numpy(writable=True), neighbours
        )

    def index(self) -> TagIndex:
        old, catalogue = self._index, self.catalogue
        if len(old.spans) == len(catalogue) and self._revisions == len(catalogue.revised):
            return old
        articles = np.union1d(
            np.array(catalogue.revised[self._revisions :], int), np.arange(len(old.spans), len(catalogue))
        )
        found, self._revisions = self.tagger.tag(catalogue.news[articles]), len(catalogue.revised)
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
        )
        return self._index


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
        self.log, self.work = np.zeros((0, 2), np.int32), np.zeros((0, 3))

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
        self.tagged, self.settings, self.rules, self.adapts = tagged, settings, settings.compiled(), adapts
        self.readers = ReaderStates(tagged, settings.size)

    def _offer(self, requests: Requests) -> tuple[np.ndarray, np.ndarray]:
        history, shown = requests.history, requests.candidates
        asked = (requests.user, history.values, history.offsets, shown.values, shown.offsets)
        return adaptive.offer_lists(self.tagged.index(), self.readers.arrays(), self.rules, *asked)

    def score(self, requests: Requests) -> np.ndarray:
        return self._offer(requests)[0]

    def _offer_unread(self, requests: Requests, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[requests, pool] scores and tags. Read articles are no candidates, so equation 3 does not count them."""
        unread = np.stack([~np.isin(pool, requests.history[row], kind="table") for row in range(len(requests))])
        candidates = Ragged.from_lengths(np.broadcast_to(pool, unread.shape)[unread], unread.sum(axis=1))
        scores, tags = np.zeros(unread.shape), np.full(unread.shape, NONE)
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
        index, shown, clicks = self.tagged.index(), events.shown, events.clicks
        if events.pool_seconds is not None:
            readers, pool = self.readers.arrays(len(clicks)), (self.readers.latest, events.pool_seconds)
            adaptive.follow_pool(index, readers, self.rules, *pool, clicks.user, clicks.news, clicks.time)
            return
        own = (shown.ids > 0) & (shown.user >= 0)
        shown = shown if own.all() else shown.take(np.flatnonzero(own))
        loose = clicks.take(np.flatnonzero((clicks.origin == Origin.LOOSE) & (clicks.user >= 0)))
        history, offered = shown.history.lists(), shown.candidates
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

    def forget(self, reader: int) -> None:
        adaptive.forget(self.readers.arrays(), self.rules, reader)
        self.readers.clear(self.catalogue.readers, reader)

    def snapshot(self) -> Snapshot:
        self.tagged.index()
        names = np.frombuffer(json.dumps(self.tagged.tags.names.to_list()).encode(), np.uint8)
        return self.readers.snapshot() | {"log": self.readers.log[: self.readers.crowd[ENTRIES]].copy(), "tags": names}

    def restore(self, snapshot: Snapshot) -> None:
        self.tagged.restart(pl.Series(json.loads(snapshot["tags"].tobytes()), dtype=pl.String))
        self.readers = ReaderStates(self.tagged, self.settings.size)
        self.readers.restore(snapshot)
        self.readers.log = snapshot["log"].copy()
