"""What a model remembers while it serves: arrays that grow with the catalogue, and can be saved in a snapshot."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.ids import Ids
from dnrcli.core.ragged import grown, with_spare_rows
from dnrcli.core.session import Snapshot


@dataclass(frozen=True)
class _Table:
    items: Sized  # what the table has a row for, such as the catalogue's articles or its readers
    fill: float  # the value in a new row


class State:
    """A set of tables. A table is an array with a row for each article, reader or other item.

    A subclass declares each table under the name of the attribute that holds it:

        self.counts = self.table("counts", catalogue, np.int32)

    That name is also the table's key in stored snapshots. A table may have spare rows at its end.
    """

    def __init__(self) -> None:
        self._tables: dict[str, _Table] = {}
        self._parts: dict[str, State] = {}  # other states; see `include`

    def table(self, name: str, rows: Sized, dtype: type, *shape: int, fill: float = 0) -> np.ndarray:
        """A new array of the shape `(len(rows), *shape)`. The caller must assign it to the attribute `name`."""
        self._tables[name] = _Table(items=rows, fill=fill)
        if fill == 0:
            return np.zeros((len(rows), *shape), dtype)  # unlike np.full, this takes no memory until it is written
        return np.full((len(rows), *shape), fill, dtype)

    def include(self, **parts: "State") -> None:
        """Make other states grow and be saved with this one. Each keyword is the prefix of a part's keys."""
        self._parts |= parts

    def grow(self) -> None:
        """Give each table rows for the items that have been added."""
        for name, table in self._tables.items():
            array = getattr(self, name)
            setattr(self, name, grown(array, len(table.items), table.fill))
        for part in self._parts.values():
            part.grow()

    def clear(self, items: Sized, row: int) -> None:
        """Reset one row in every table of these items. For example, `clear(catalogue.readers, 7)` forgets reader 7."""
        self.grow()
        for name, table in self._tables.items():
            if table.items is items:
                getattr(self, name)[row] = table.fill
        for part in self._parts.values():
            part.clear(items, row)

    def replace_history(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        """Replace the reader's whole history by the clicks on `articles` at `times`.

        This is called after two ids of one reader were merged. Here it only passes the call on to the parts. A state
        that remembers each reader's clicks overrides it.
        """
        for part in self._parts.values():
            part.replace_history(reader, articles, times)

    def snapshot(self) -> Snapshot:
        """A copy of each table, without its spare rows. The tables of a part have keys such as "part.table"."""
        self.grow()
        snapshot = {}
        for name, table in self._tables.items():
            array = getattr(self, name)
            snapshot[name] = array[: len(table.items)].copy()
        for part_name, part in self._parts.items():
            snapshot |= {f"{part_name}.{key}": array for key, array in part.snapshot().items()}
        return snapshot

    def restore(self, snapshot: Mapping[str, np.ndarray], prefix: str = "") -> None:
        """Replace each table by a copy of `snapshot[prefix + its name]`."""
        for name, table in self._tables.items():
            saved = snapshot[prefix + name]
            can_grow = isinstance(table.items, Catalogue | Ids)  # articles, or ids such as the readers'
            if can_grow:  # with spare rows, the next new reader or article does not cause another copy
                setattr(self, name, with_spare_rows(saved, fill=table.fill))
            else:
                setattr(self, name, saved.copy())
        for part_name, part in self._parts.items():
            part.restore(snapshot, f"{prefix}{part_name}.")
        self.grow()
