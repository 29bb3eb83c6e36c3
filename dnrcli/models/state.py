"""Arrays with a row for each article, reader or category, which grow with the catalogue and can be snapshotted."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from dnrcli.core.session import Snapshot

_SPARE = 1.25  # room that is added when a table has to grow


class State:
    def __init__(self) -> None:
        self._tables: dict[str, tuple[Sized, Any]] = {}
        self._parts: dict[str, State] = {}

    def table(self, name: str, rows: Sized, dtype: type, *shape: int, fill: Any = 0) -> np.ndarray:
        """Declare the attribute `name`, with a row for each of `rows`."""
        self._tables[name] = (rows, fill)
        return _filled((len(rows), *shape), dtype, fill)

    def include(self, **parts: "State") -> None:
        """Other states that grow and are saved with this one."""
        self._parts |= parts

    def grow(self) -> None:
        for name, (rows, fill) in self._tables.items():
            old = getattr(self, name)
            if len(old) < len(rows):
                new = _filled((int(_SPARE * len(rows)) + 1, *old.shape[1:]), old.dtype, fill)
                new[: len(old)] = old
                setattr(self, name, new)
        for part in self._parts.values():
            part.grow()

    def clear(self, rows: Sized, row: int) -> None:
        """Reset one row of every table that has a row for each of `rows`."""
        self.grow()
        for name, (own, fill) in self._tables.items():
            if own is rows:
                getattr(self, name)[row] = fill
        for part in self._parts.values():
            part.clear(rows, row)

    def recall(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        """As `Session.recall`. A state that keeps a reader's clicks overrides this."""
        for part in self._parts.values():
            part.recall(reader, articles, times)

    def snapshot(self) -> Snapshot:
        self.grow()
        found = {name: getattr(self, name)[: len(rows)].copy() for name, (rows, _) in self._tables.items()}
        for prefix, part in self._parts.items():
            found |= {f"{prefix}.{name}": array for name, array in part.snapshot().items()}
        return found

    def restore(self, snapshot: Mapping[str, np.ndarray], prefix: str = "") -> None:
        for name in self._tables:
            setattr(self, name, snapshot[prefix + name].copy())
        for name, part in self._parts.items():
            part.restore(snapshot, f"{prefix}{name}.")
        self.grow()


def _filled(shape: tuple[int, ...], dtype: Any, fill: Any) -> np.ndarray:
    """Zeros take no memory until they are written."""
    return np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
