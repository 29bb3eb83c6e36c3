"""What readers have done so far, as features of a candidate. Only observed events count."""

from collections import defaultdict
from itertools import repeat

import numpy as np

from dnrcli.data.schema import Clicks, Events, Requests
from dnrcli.models.decay import Decayed
from dnrcli.ragged import Ragged, ranges

HALF_LIVES = (0.5, 3.0, 24.0)  # hours
COUNTS = 4 * len(HALF_LIVES) + 2
TRAILS = 4
_NEAR = 5  # a reader's clicks that are this close count as read together
_KEPT = 50  # of each reader's clicks


class Counts:
    """Each article's decayed exposures, clicks, and the clicks that its impressions would give an average article."""

    def __init__(self, articles: int) -> None:
        self.shown, self.expected, self.clicked = (Decayed(articles, HALF_LIVES) for _ in range(3))
        self.first = np.full(articles, 2**40, np.int64)  # when it was first shown or clicked

    def observe(self, events: Events) -> None:
        self.clicked.add(events.clicks.news, events.clicks.time)
        np.minimum.at(self.first, events.clicks.news, events.clicks.time)
        for start in range(0, len(events.impressions) * events.exposed, 20_000):
            part = events.impressions.take(slice(start, start + 20_000))
            articles, sizes = part.requests.candidates.values, part.labels.lengths
            times = part.requests.time.repeat(sizes)
            self.shown.add(articles, times)
            self.expected.add(articles, times, (part.labels.sums() / sizes).repeat(sizes))
            np.minimum.at(self.first, articles, times)

    def features(self, requests: Requests) -> np.ndarray:
        articles, now = requests.candidates.values, requests.time.repeat(requests.candidates.lengths)
        shown, expected, clicked = (count.at(articles, now) for count in (self.shown, self.expected, self.clicked))
        rate = (clicked + 1) / (expected + 1)
        age, idle = now - self.first[articles], now - np.maximum(self.clicked.time[articles], self.first[articles])
        spans = np.maximum(np.column_stack([age / 600, idle / 60]), 0)
        return np.log(np.hstack([shown + 1, expected + 0.03, clicked + 0.1, rate, spans + 1]))


class Partners:
    """For each article, the latest articles that were read with it. Older ones drop out, so this follows the news."""

    def __init__(self, articles: int, size: int) -> None:
        self.ring, self.added = np.zeros((articles, size), np.int32), np.zeros(articles, np.int64)

    def add(self, pairs: list[tuple[int, int]]) -> None:
        ring, added, size = self.ring, self.added, self.ring.shape[1]
        for article, partner in pairs:
            ring[article, added[article] % size] = partner
            added[article] += 1

    def count(self, sources: Ragged, candidates: Ragged) -> np.ndarray:
        """How often each candidate is a partner of its row's sources. A much-read source counts for less."""
        if not len(sources.values):
            return np.zeros(len(candidates.values))
        articles, size = self.ring.shape
        filled = np.minimum(self.added[sources.values], size)
        partners = self.ring.ravel()[ranges(sources.values.astype(np.int64) * size, filled)]
        keys = sources.rows().repeat(filled) * articles + partners
        order, wanted = keys.argsort(kind="stable"), candidates.rows() * articles + candidates.values
        totals, keys = np.append(0, ((filled + 1.0) ** -0.5).repeat(filled)[order].cumsum()), keys[order]
        return totals[keys.searchsorted(wanted, "right")] - totals[keys.searchsorted(wanted)]


class Trails:
    """Each reader's own clicks, and where other readers went from the same articles."""

    def __init__(self, articles: int) -> None:
        self.own: defaultdict[str, list[int]] = defaultdict(list)
        self.latest: dict[str, int] = {}
        self.next, self.together = Partners(articles, 128), Partners(articles, 512)

    def observe(self, clicks: Clicks) -> None:
        for user, article, time in zip(clicks.user, clicks.news.tolist(), clicks.time.tolist(), strict=True):
            own = self.own[user]
            near = [other for other in own[-_NEAR:] if other != article]
            self.next.add([(own[-1], article)] if own and own[-1] != article else [])
            self.together.add([*zip(near, repeat(article)), *zip(repeat(article), near)])
            own.append(article)
            del own[:-_KEPT]
            self.latest[user] = time

    def history(self, requests: Requests) -> Ragged:
        """Each history, followed by the reader's observed clicks that it lacks."""
        rows = [requests.history[row].tolist() for row in range(len(requests))]
        for read, user in zip(rows, requests.user, strict=True):
            known = set(read)
            read += [article for article in dict.fromkeys(self.own.get(user, ())) if article not in known]
        return Ragged.from_lists(rows)

    def features(self, requests: Requests, first: np.ndarray) -> np.ndarray:
        """`first` is when each article appeared."""
        shown = requests.candidates
        near = Ragged.from_lists([self.own.get(user, [])[-_NEAR:] for user in requests.user])
        last, known = near.take(slice(None), newest=1), near.lengths > 0
        gap = requests.time - [self.latest.get(user, 0) for user in requests.user]
        born = np.zeros(len(requests), np.int64)
        born[known] = first[last.values]
        apart = np.abs(
            np.minimum(first[shown.values], requests.time.repeat(shown.lengths)) - born.repeat(shown.lengths)
        )
        columns = [
            self.next.count(last, shown) + 0.03,
            self.together.count(near, shown) + 0.03,
            np.clip(gap, 0, 10**6).repeat(shown.lengths) / 60 + 1,
            np.minimum(apart, 10**6) / 600 + 1,
        ]
        return np.log(np.column_stack(columns))
