"""A session that records what it is told."""

import numpy as np

from dnrcli.core.session import Session
from dnrcli.evaluation import scoring


class Spy(Session):
    """Notes, at each call, what it was asked and all that it had been told."""

    def __init__(self, catalogue, adapts=True, rowwise=False):
        super().__init__(catalogue)
        self.adapts, self.rowwise = adapts, rowwise
        self.calls, self.clicks, self.lists, self.labels = [], 0, 0, 0

    def observe(self, events):
        self.clicks += len(events.clicks)
        self.lists += len(events.shown)
        self.labels += int(events.shown.labels.values.sum())

    def score(self, requests):
        self.calls.append((requests, self.clicks, self.lists, self.labels))
        return np.zeros(len(requests.candidates.values))


def spied(past, protocol, trained_until=None, **kind):
    spy = Spy(past.catalogue, **kind)
    scoring.score(past, spy, protocol, trained_until)
    return spy.calls
