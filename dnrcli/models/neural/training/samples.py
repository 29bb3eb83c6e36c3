"""Training samples: a click, and negatives that are drawn afresh each time."""

from collections.abc import Callable

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.training.pool_intervals import NO_ARTICLE, PoolIntervals


class ListNegatives:
    """The samples of an impression log. Each is a click, and its negatives are unclicked candidates of its list."""

    def __init__(self, candidates: Ragged, labels: np.ndarray, negatives: int) -> None:
        """`candidates` has a row for each impression. `labels` says whether each of its values was clicked."""
        self.candidates = candidates
        self.labels = candidates.with_values(labels)
        self.negatives = negatives
        clicks = np.flatnonzero(labels)  # positions among all candidates
        rows = candidates.rows_at(clicks)  # each click's impression
        clicks_in_list = np.bincount(rows, minlength=len(candidates))
        has_negative = clicks_in_list < candidates.lengths
        is_usable = has_negative[rows]
        self.rows = rows[is_usable]  # each sample's impression
        self.clicked = candidates.values[clicks[is_usable]]

    def draw(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[samples, 1 + negatives]: the click, then negatives. A list with too few of them repeats them in a cycle."""
        rows = self.rows[samples]
        is_clicked = self.labels.take(rows).values
        unclicked = self.candidates.take(rows).where(~is_clicked)
        # Sorting by the row's number plus a random fraction shuffles each list within itself.
        sort_keys = unclicked.rows() + rng.random(len(unclicked.values))
        shuffled = unclicked.values[np.argsort(sort_keys)]
        places_in_list = np.arange(self.negatives) % unclicked.lengths[:, None]  # [samples, negatives]
        list_starts = unclicked.offsets[:-1, None]  # [samples, 1]
        drawn = shuffled[list_starts + places_in_list]
        return np.column_stack([self.clicked[samples], drawn])


class PoolNegatives:
    """The samples of a click log. Each is a click, and its negatives are unread articles of that moment's pool.

    The pool holds the articles that anyone clicked shortly before.
    """

    def __init__(self, past: Past, negatives: int) -> None:
        assert past.events.pool_seconds is not None
        self.shown = past.impressions
        self.negatives = negatives
        self.intervals = PoolIntervals.of(past.events.clicks, past.events.pool_seconds, len(past.catalogue))
        self.rows = np.arange(len(self.shown))  # in a click log each impression is one click, its only candidate
        self.clicked = self.shown.candidates.values

    def draw(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[samples, 1 + negatives]. If the pool has no negative, the click is repeated, which gives no gradient."""
        time = self.shown.time[samples]
        clicked = self.clicked[samples, None]
        read = self.shown.history.take(samples).lists()
        # Append each sample's click to its history, so that neither is drawn as a negative.
        history_ends = read.offsets[1:]
        articles = np.insert(read.values, history_ends, clicked.ravel())
        read_or_clicked = Ragged.from_lengths(articles, read.lengths + 1)
        drawn = self.intervals.draw(time, read_or_clicked, self.negatives, rng)
        return np.hstack([clicked, np.where(drawn == NO_ARTICLE, clicked, drawn)])


class Batcher:
    """Makes batches of samples, which are numbered from 0."""

    def __init__(self, past: Past, negatives: int, as_batch: Callable[[Requests], Batch]) -> None:
        self.shown = past.impressions
        self.as_batch = as_batch
        self.clicks: ListNegatives | PoolNegatives
        if past.is_click_log:
            self.clicks = PoolNegatives(past, negatives)
        else:
            self.clicks = ListNegatives(self.shown.candidates, self.shown.labels.values, negatives)

    def __len__(self) -> int:
        return len(self.clicks.rows)

    def batch(self, samples: np.ndarray, rng: np.random.Generator, share: slice) -> Batch:
        """This process's `share` of the samples.

        Each process draws negatives for all the samples, so that they do not depend on the number of processes.
        """
        drawn = self.clicks.draw(samples, rng)[share]
        return self.as_batch(self.requests(samples[share], drawn))

    def requests(self, samples: np.ndarray, drawn: np.ndarray) -> Requests:
        """The samples' requests, whose candidates are the rows of `drawn`."""
        sample_count, list_length = drawn.shape
        candidates = Ragged(drawn.ravel(), offsets=np.arange(sample_count + 1) * list_length)
        return self.shown.requests(self.clicks.rows[samples]).with_candidates(candidates)
