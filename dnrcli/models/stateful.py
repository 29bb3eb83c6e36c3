"""A base class for sessions that keep all that they learn in a `State`.

A *session* is a trained model in use: it observes events and scores requests. A `State` is a set of arrays, with a row
for each article, reader or category.
"""

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.session import Session, Snapshot
from dnrcli.models.state import State


class StatefulSession(Session):
    """Implements growing, forgetting and snapshots. A subclass adds `observe` and `score`."""

    rowwise = True  # a request's scores do not depend on the other requests of the same call

    def __init__(self, catalogue: Catalogue, state: State, adapts: bool) -> None:
        """`adapts` says whether the session goes on learning from events while it is in use."""
        super().__init__(catalogue)
        self.state = state
        self.adapts = adapts
        self._sizes = (0, 0, 0)  # the numbers of articles, readers and categories that the state has room for

    def grow_state(self) -> None:
        """Grow the state if the catalogue has new articles, readers or categories. Call this before using the state."""
        # `catalogue.topics` has the names of the categories and subcategories.
        sizes = (len(self.catalogue), len(self.catalogue.readers), len(self.catalogue.topics))
        if sizes != self._sizes:
            self.state.grow()
            self._sizes = sizes

    def forget(self, reader: int) -> None:
        """Reset the reader's row in each array that has a row for each reader."""
        self.state.clear(self.catalogue.readers, reader)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        """Called after two ids were merged into `reader`. `articles` and `times` are that reader's joint history."""
        self.grow_state()
        self.state.replace_history(reader, articles, times)

    def snapshot(self) -> Snapshot:
        return self.state.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.state.restore(snapshot)
