"""What each reader has read, kept up to date."""

from collections import defaultdict

import numpy as np

from dnrcli.core.events import Clicks, Origin
from dnrcli.core.histories import LONGEST, Histories, group
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged

_PENDING = 100_000  # clicks that wait in a dictionary before they are merged into the arrays


class ReadingRecord:
    def __init__(self, read: Ragged) -> None:
        """`read` has a row for each of the first readers."""
        self._read, self._newer, self._pending = read, defaultdict[int, list[int]](list), 0

    @classmethod
    def of(cls, past: Past) -> "ReadingRecord":
        """Each reader's last given history, if the log has such, followed by their clicks that it lacks."""
        shown, clicks, readers = past.events.shown, past.events.clicks, len(past.catalogue.readers)
        last = np.full(readers + 1, -1)
        last[shown.user] = np.arange(len(shown))
        users = np.flatnonzero(last[:-1] >= 0).astype(np.int32)
        given = shown.history.take(last[users]).lists()
        record = cls(Ragged.empty(0))
        record._merge(users.repeat(given.lengths), given.values, readers)
        if len(given.values):
            order, offsets = group(clicks.user, readers)
            clicks = clicks.take(order[record._read.find(Ragged(clicks.news[order], offsets)) < 0])
            clicks = clicks.take(np.lexsort((clicks.time, clicks.origin != Origin.BACKGROUND)))
        record._merge(clicks.user, clicks.news, readers)
        return record

    def add(self, clicks: Clicks) -> None:
        for user, article in zip(clicks.user.tolist(), clicks.news.tolist(), strict=True):
            if user >= 0:
                self._newer[user].append(article)
        self._pending += len(clicks)
        if self._pending > _PENDING:
            self.everyone()

    def everyone(self) -> Ragged:
        if self._newer:
            newer, users = Ragged.from_lists(list(self._newer.values())), np.array(list(self._newer), np.int32)
            self._merge(users.repeat(newer.lengths), newer.values, max(len(self._read), int(users.max()) + 1))
        self._newer.clear()
        self._pending = 0
        return self._read

    def _merge(self, users: np.ndarray, articles: np.ndarray, readers: int) -> None:
        order, offsets = group(np.concatenate([self._read.rows(), users], dtype=np.int32), readers)
        self._read = Histories.of(Ragged(np.concatenate([self._read.values, articles])[order], offsets)).lists()

    def histories(self, users: np.ndarray) -> Ragged:
        if len(users) == 1:
            user = int(users[0])
            read = self._read[user] if 0 <= user < len(self._read) else self._read.values[:0]
            read = np.concatenate([read, self._newer.get(user, ())], dtype=np.int32, casting="unsafe")[-LONGEST:]
            return Ragged(read, np.array([0, len(read)]))
        everyone = self.everyone()
        known = (users >= 0) & (users < len(everyone))
        starts, stops = (np.where(known, everyone.offsets.take(users + end, mode="clip"), 0) for end in (0, 1))
        return Histories(everyone.values, starts, stops).lists()

    def forget(self, user: int) -> None:
        self._newer.pop(user, None)
        self._read = self._read.where(self._read.rows() != user)
