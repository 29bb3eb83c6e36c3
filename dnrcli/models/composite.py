"""Sessions (models in use) that are made of other sessions."""

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Events
from dnrcli.core.ragged import Ragged
from dnrcli.core.reasons import Reason
from dnrcli.core.requests import Requests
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


class PageAndPoolSession(CompositeSession):
    """One session orders given lists (pages), and another chooses from all recent articles (the pool)."""

    def __init__(self, page: Session, pool: Session) -> None:
        super().__init__(page.catalogue, {"page": page, "pool": pool})
        self._for_pages = page
        self._for_pools = pool
        self.rowwise = page.rowwise and pool.rowwise  # whether a request's scores are independent of the others'

    def score(self, requests: Requests) -> np.ndarray:
        return self._for_pages.score(requests)

    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        return self._for_pools.score_pool(requests, pool)

    def reasons(self, requests: Requests, chosen: Ragged, pool: np.ndarray | None = None) -> list[Reason]:
        session = self._for_pages if pool is None else self._for_pools
        return session.reasons(requests, chosen, pool)
