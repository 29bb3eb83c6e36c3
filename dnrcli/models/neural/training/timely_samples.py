"""Training samples for a network that reads the timely features of its candidates.

Those features can be computed only in the order of time, and training takes its samples in a random order. So each
sample's negatives are drawn in advance, and one replay of the training days describes them all.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.replay import REPLAY, replay
from dnrcli.core.requests import Requests
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.training.samples import Batcher
from dnrcli.models.timely.features import TIMELY_FEATURES, TimelyFeatures

_STOCK_FACTOR = 5  # a sample keeps this many times the negatives of one step, so that they differ between epochs


class TimelyBatcher(Batcher):
    def __init__(
        self, past: Past, negatives: int, as_batch: Callable[[Requests], Batch], features: TimelyFeatures, seed: int
    ) -> None:
        """`features` must not have observed any event yet."""
        stock_size = _STOCK_FACTOR * negatives
        super().__init__(past, negatives=stock_size, as_batch=as_batch)  # so `self.clicks.draw` draws a whole stock
        self.negatives_per_step = negatives
        self.stock = np.zeros((len(self), 1 + stock_size), np.int32)  # each sample's click, and then its negatives
        self.stock_features = np.zeros((*self.stock.shape, len(TIMELY_FEATURES)), np.float16)  # float16 saves memory
        impression_of_sample = self.clicks.rows  # ascending
        rng = np.random.default_rng(seed)
        # A question is a batch of requests. `features` has observed only the events that came before them.
        for question in replay(past, features, REPLAY):
            first, stop = impression_of_sample.searchsorted([question.rows.start, question.rows.stop])
            samples = np.arange(first, stop)
            if len(samples):
                self.stock[samples] = self.clicks.draw(samples, rng)
                described = features.of(self.requests(samples, self.stock[samples]))
                self.stock_features[samples] = described.reshape(len(samples), 1 + stock_size, -1)

    def batch(self, samples: np.ndarray, rng: np.random.Generator, share: slice) -> Batch:
        """This process's `share` of the samples. Each takes a run of consecutive negatives from its stock.

        If an impression has too few unclicked articles to fill a stock, the stock repeats them in a cycle. A run then
        has fewer duplicates than a random choice would.

        Each process draws the starts of all the runs, so that they do not depend on the number of processes.
        """
        last_start = self.stock.shape[1] - self.negatives_per_step
        starts = rng.integers(1, last_start, size=len(samples), endpoint=True)[share]
        negative_columns = starts[:, None] + np.arange(self.negatives_per_step)
        columns = np.pad(negative_columns, ((0, 0), (1, 0)))  # the new first column is 0, which names the click
        own_samples = samples[share]
        candidates = self.stock[own_samples[:, None], columns]  # [samples, 1 + negatives]
        timely = self.stock_features[own_samples[:, None], columns]  # [samples, 1 + negatives, features]
        batch = self.as_batch(self.requests(own_samples, candidates))
        return replace(batch, timely=timely.reshape(candidates.size, -1).astype(np.float32))
