"""Arrays with a row for each article, reader or category, which grow with the catalogue and can be snapshotted."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.ids import Ids
from dnrcli.core.ragged import grown, with_spare_rows
from dnrcli.core.session import Snapshot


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
            setattr(self, name, grown(getattr(self, name), len(rows), fill))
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
        """Tables that can grow get spare rows, so that the next new reader or article costs no copy."""
        for name, (rows, fill) in self._tables.items():
            array = snapshot[prefix + name]
            can_grow = isinstance(rows, Catalogue | Ids)
            setattr(self, name, with_spare_rows(array, fill=fill) if can_grow else array.copy())
        for name, part in self._parts.items():
            part.restore(snapshot, f"{prefix}{name}.")
        self.grow()


def _filled(shape: tuple[int, ...], dtype: Any, fill: Any) -> np.ndarray:
    """Zeros take no memory until they are written."""
    return np.full(shape, fill, dtype) if fill else np.zeros(shape, dtype)
