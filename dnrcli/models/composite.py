"""A base class for a session (a model in use) that is made of other sessions."""

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.session import Session, Snapshot


class CompositeSession(Session):
    """Passes events, erasures, merges and snapshots on to those of its parts that learn. A subclass adds `score`."""

    def __init__(self, catalogue: Catalogue, parts: dict[str, Session]) -> None:
        """A part's name is the prefix of its keys in stored snapshots."""
        super().__init__(catalogue)
        self._learning_parts = {name: part for name, part in parts.items() if part.adapts}
        self.adapts = bool(self._learning_parts)

    def observe(self, events: Events) -> None:
        for part in self._learning_parts.values():
            part.observe(events)

    def forget(self, reader: int) -> None:
        for part in self._learning_parts.values():
            part.forget(reader)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        for part in self._learning_parts.values():
            part.recall(reader, articles, times)

    def snapshot(self) -> Snapshot:
        snapshot: Snapshot = {}
        for name, part in self._learning_parts.items():
            snapshot |= {f"{name}.{key}": array for key, array in part.snapshot().items()}
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        for name, part in self._learning_parts.items():
            prefix = f"{name}."
            own_keys = [key for key in snapshot if key.startswith(prefix)]
            part.restore({key.removeprefix(prefix): snapshot[key] for key in own_keys})
