"""Impressions from a log that has only clicks.

Each click by a returning reader is ranked among the articles that anyone clicked shortly before and
that this reader has not read. Only strictly earlier clicks shape an impression.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import polars as pl

from dnrcli import limits, progress
from dnrcli.data.logs import Logs
from dnrcli.data.times import seconds
from dnrcli.errors import InputError
from dnrcli.ragged import Ragged

HISTORY = 500  # newest clicks stored with an impression; more would grow with the square of a reader's clicks
_CHUNK = 4_000_000  # candidates


class Pools:
    def __init__(self, clicks: pl.DataFrame, news: np.ndarray, hours: float) -> None:
        """`clicks` is in time order, and `news` holds its article numbers."""
        self.clicks, self.news = clicks, news
        self.time = seconds(clicks["time"]).to_numpy()
        self.window_start = self.time.searchsorted(self.time - round(hours * 3600))
        self.skipped: Counter[str] = Counter()
        self._check_size()

    def _check_size(self) -> None:
        probes = np.linspace(0, len(self.news) - 1, 50).astype(int)
        sizes = [np.count_nonzero(np.bincount(self.news[self.window_start[p] : p])) for p in probes]
        if max(sizes) > limits.CANDIDATES or np.mean(sizes) * len(self.news) > limits.POOLED_CANDIDATES:
            raise InputError(
                f"{len(self.news):,} clicks with pools of about {np.mean(sizes):,.0f} articles pass the limits of "
                f"{limits.CANDIDATES:,} candidates each or {limits.POOLED_CANDIDATES:,} in all. Lower --pool-hours."
            )

    def logs(self) -> Iterator[Logs]:
        rows, histories, pools, size = [], [], [], 0
        for row, history, pool in self._impressions():
            rows.append(row)
            histories.append(history)
            pools.append(pool)
            size += len(pool)
            if size > _CHUNK:
                yield self._pack(rows, histories, pools)
                rows, histories, pools, size = [], [], [], 0
        if rows:
            yield self._pack(rows, histories, pools)

    def _impressions(self) -> Iterator[tuple[int, list[int], np.ndarray]]:
        users, news, times = self.clicks["user_id"].to_list(), self.news.tolist(), self.time.tolist()
        histories: defaultdict[str, list[int]] = defaultdict(list)
        read: defaultdict[str, set[int]] = defaultdict(set)
        latest: dict[int, int] = {}  # the pool: each recent article's last click
        expired = 0
        with progress.task("Making candidate pools", len(news)) as advance:
            for _, group in groupby(range(len(news)), times.__getitem__):
                rows = list(group)
                for old in range(expired, expired := self.window_start[rows[0]]):
                    if latest[news[old]] == old:
                        del latest[news[old]]
                at_once = defaultdict(set)
                for row in rows:
                    at_once[users[row]].add(news[row])
                for row in rows:
                    user, article = users[row], news[row]
                    if not histories[user]:
                        self.skipped["a reader's first"] += 1
                    elif article in read[user]:
                        self.skipped["read before"] += 1
                    elif article not in latest:
                        self.skipped["outside the pool"] += 1
                    else:
                        # What the reader clicked in the same second is no negative example.
                        pool = (latest.keys() - read[user] - at_once[user]) | {article}
                        yield row, histories[user][-HISTORY:], np.sort(np.fromiter(pool, np.int32, len(pool)))
                for row in rows:
                    histories[users[row]].append(news[row])
                    read[users[row]].add(news[row])
                    latest[news[row]] = row
                advance(len(rows))

    def _pack(self, rows: list[int], histories: list[list[int]], pools: list[np.ndarray]) -> Logs:
        candidates = Ragged.from_lengths(np.concatenate(pools), np.array([len(pool) for pool in pools]))
        numbers = pl.Series("source_id", rows) + 1
        heads = self.clicks[rows].select(
            pl.lit("clicks").alias("source"), numbers.cast(pl.String), "user_id", "time", labelled=True
        )
        labels = candidates.values == self.news[rows].repeat(candidates.lengths)
        return Logs(heads, Ragged.from_lists(histories), candidates, labels)
