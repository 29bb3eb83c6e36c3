"""Training samples: a click, and negatives that are drawn afresh each time."""

from collections.abc import Callable

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.training.stays import Stays


class ListNegatives:
    """Each click that has an unclicked candidate beside it, against those."""

    def __init__(self, candidates: Ragged, labels: np.ndarray, negatives: int) -> None:
        self.candidates = candidates
        self.labels = candidates.like(labels)
        self.negatives = negatives
        places = np.flatnonzero(labels)
        rows = candidates.offsets.searchsorted(places, "right") - 1
        usable = (np.bincount(rows, minlength=len(candidates)) < candidates.lengths)[rows]
        self.rows = rows[usable]
        self.clicked = candidates.values[places[usable]]

    def draw(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[samples, 1 + negatives]: the click, then negatives, which repeat only where there are too few."""
        rivals = self.candidates.take(self.rows[samples]).where(~self.labels.take(self.rows[samples]).values)
        shuffled = rivals.values[np.argsort(rivals.rows() + rng.random(len(rivals.values)))]
        places = rivals.offsets[:-1, None] + np.arange(self.negatives) % rivals.lengths[:, None]
        return np.column_stack([self.clicked[samples], shuffled[places]])


class PoolNegatives:
    """Each click of a click log, against the unread articles of the pool of its moment."""

    def __init__(self, past: Past, negatives: int) -> None:
        assert past.events.pool_seconds is not None
        self.shown = past.impressions
        self.negatives = negatives
        self.stays = Stays(past.events.clicks, past.events.pool_seconds, len(past.catalogue))
        self.rows = np.arange(len(self.shown))
        self.clicked = self.shown.candidates.values

    def draw(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[samples, 1 + negatives]. Where the pool has no negative the click stands in, which teaches nothing."""
        time = self.shown.time[samples]
        clicked = self.clicked[samples, None]
        read = self.shown.history.take(samples).lists()
        barred = Ragged.from_lengths(np.insert(read.values, read.offsets[1:], clicked[:, 0]), read.lengths + 1)
        drawn = self.stays.draw(time, barred, self.negatives, rng)
        return np.hstack([clicked, np.where(drawn < 0, clicked, drawn)])


class Batcher:
    def __init__(self, past: Past, negatives: int, as_batch: Callable[[Requests], Batch]) -> None:
        shown = self.shown = past.impressions
        self.as_batch = as_batch
        self.clicks: ListNegatives | PoolNegatives
        if past.pooled:
            self.clicks = PoolNegatives(past, negatives)
        else:
            self.clicks = ListNegatives(shown.candidates, shown.labels.values, negatives)

    def __len__(self) -> int:
        return len(self.clicks.rows)

    def batch(self, samples: np.ndarray, rng: np.random.Generator, share: slice) -> Batch:
        """This process's share, over all articles. Negatives are drawn for the whole batch, so that shares agree."""
        drawn = self.clicks.draw(samples, rng)[share]
        candidates = Ragged(drawn.ravel(), np.arange(len(drawn) + 1) * drawn.shape[1])
        return self.as_batch(self.shown.requests(self.clicks.rows[samples[share]]).about(candidates))
