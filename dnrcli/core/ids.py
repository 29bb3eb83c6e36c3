"""Ids and numbers. Files and users name articles and readers by text ids. Arrays hold their numbers."""

import time
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from dnrcli.core.ragged import Ragged

UNKNOWN = -1  # the number of an id that is missing, or has not been added
_FEW_IDS = 2000  # up to this many ids, a dictionary is quicker than `numbers_of`
_INDEXED_AT_ONCE = 2000  # ids that `build_index` handles between two pauses


class Ids:
    """Distinct ids, numbered in the order of their arrival. Adding one never renumbers another.

    In the methods, a "name" is an id as text.
    """

    def __init__(self, names: pl.Series | Sequence[str] = ()) -> None:
        self._names = pl.Series(names, dtype=pl.String)
        self._count = len(self._names)
        self._pending: list[str] = []  # new ids wait here until `names` is read, as appending to a Series is slow
        self._dictionary: dict[str, int] | None = None  # each id's number; built when it is first needed

    def __len__(self) -> int:
        return self._count

    @property
    def names(self) -> pl.Series:
        """All ids, in the order of their numbers."""
        if self._pending:
            self._names = pl.concat([self._names, pl.Series(self._pending, dtype=pl.String)], rechunk=True)
            self._pending = []
        return self._names

    def number(self, name: str | None) -> int:
        return UNKNOWN if name is None else self._built_dictionary().get(name, UNKNOWN)

    def numbers(self, names: pl.Series | Sequence[str | None]) -> np.ndarray:
        """The number of each id. A null, or an id that has not been added, gets UNKNOWN."""
        # Building the dictionary would take longer than one call of `numbers_of`, even for a few names.
        dictionary_is_slower = len(names) > _FEW_IDS or self._dictionary is None
        if isinstance(names, pl.Series) and dictionary_is_slower:
            return numbers_of(names, self.names)
        return np.array([self.number(name) for name in names], np.int32)

    def add(self, names: pl.Series | Sequence[str | None]) -> np.ndarray:
        """The numbers of these ids. Each new id gets the next number. A null stays UNKNOWN."""
        numbers = self.numbers(names)
        all_are_known = len(numbers) == 0 or numbers.min() != UNKNOWN  # UNKNOWN is below every number
        if all_are_known:
            return numbers
        if isinstance(names, pl.Series) and len(names) > _FEW_IDS:
            is_unknown = numbers == UNKNOWN
            numbers[is_unknown] = self._add_many(names.filter(is_unknown))
            return numbers
        self._add_few(names)
        return self.numbers(names)

    def _add_many(self, unknown_names: pl.Series) -> np.ndarray:
        """Add the ids, and return their numbers."""
        encoded = unknown_names.cast(pl.String).to_arrow().dictionary_encode()  # in the order of arrival
        numbers = pc.add(encoded.indices, self._count).fill_null(UNKNOWN)
        self._names = pl.concat([self.names, pl.Series(encoded.dictionary)], rechunk=True)
        self._dictionary = None  # it is out of date now
        self._count = len(self._names)
        return numbers.to_numpy()

    def _add_few(self, names: pl.Series | Sequence[str | None]) -> None:
        dictionary = self._built_dictionary()
        for name in names:
            if name is not None and name not in dictionary:
                dictionary[name] = self._count
                self._pending.append(name)
                self._count += 1

    def name(self, number: int) -> str:
        first_pending = len(self._names)
        return self._names[number] if number < first_pending else self._pending[number - first_pending]

    def names_of(self, numbers: np.ndarray) -> pl.Series:
        """The id of each number. UNKNOWN gives null."""
        return self.names.gather(pl.Series(numbers).replace(UNKNOWN, None))

    def build_index(self, pause: float = 0) -> dict[str, int]:
        """Build the dictionary that `number` needs.

        It works through the ids in parts, and sleeps for `pause` seconds after each, so that other threads can run.
        """
        names = self.names
        dictionary: dict[str, int] = {}
        for start in range(0, len(names), _INDEXED_AT_ONCE):
            part = names[start : start + _INDEXED_AT_ONCE].to_list()
            numbers = range(start, start + len(part))
            dictionary.update(zip(part, numbers, strict=True))
            if pause:
                time.sleep(pause)
        self._dictionary = dictionary
        return dictionary

    def _built_dictionary(self) -> dict[str, int]:
        return self.build_index() if self._dictionary is None else self._dictionary


def numbers_of(values: pl.Series, known: pl.Series, unknown: int = UNKNOWN) -> np.ndarray:
    """The place of each value among the distinct strings `known`. Any other value gets `unknown`."""
    value_set = known.cast(pl.String).to_arrow()
    places = pc.index_in(values.cast(pl.String).to_arrow(), value_set=value_set, skip_nulls=True)
    return places.fill_null(unknown).to_numpy(zero_copy_only=False, writable=True)


def numbered(lists: pl.Series, known: pl.Series, unknown: int = UNKNOWN) -> Ragged:
    """`numbers_of` for a column of lists."""
    values, lengths = flattened(lists)
    return Ragged.from_lengths(numbers_of(values, known, unknown), lengths)


def flattened(lists: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The values of a column of lists, end to end, and each list's length. A null list is empty."""
    values = pl.Series(lists.to_arrow().flatten())
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    return values, lengths


def to_ragged(lists: pl.Series) -> Ragged:
    """A polars column of lists of numbers as a Ragged."""
    values, lengths = flattened(lists)
    return Ragged.from_lengths(values.to_numpy(writable=True), lengths)


def to_lists(rows: Ragged, names: pl.Series | None = None) -> pl.Series:
    """The reverse of `to_ragged`. With `names`, each number is replaced by its name."""
    values = pa.array(rows.values) if names is None else names.gather(rows.values).to_arrow()
    return pl.Series(pa.LargeListArray.from_arrays(rows.offsets, values))
