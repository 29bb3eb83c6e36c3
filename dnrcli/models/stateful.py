"""A session whose memory is a `State`."""

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.session import Session, Snapshot
from dnrcli.models.state import State


class StatefulSession(Session):
    rowwise = True

    def __init__(self, catalogue: Catalogue, state: State, adapts: bool) -> None:
        super().__init__(catalogue)
        self.state = state
        self.adapts = adapts
        self._sizes = (0, 0, 0)

    def keep_up(self) -> None:
        """Make room for the articles, readers and categories that have come since the last call."""
        sizes = (len(self.catalogue), len(self.catalogue.readers), len(self.catalogue.topics))
        if sizes != self._sizes:
            self.state.grow()
            self._sizes = sizes

    def forget(self, reader: int) -> None:
        self.state.clear(self.catalogue.readers, reader)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        self.keep_up()
        self.state.recall(reader, articles, times)

    def snapshot(self) -> Snapshot:
        return self.state.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.state.restore(snapshot)
