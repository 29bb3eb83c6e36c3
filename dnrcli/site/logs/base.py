"""What every log can do."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dnrcli.errors import InputError
from dnrcli.site.events import digest
from dnrcli.site.records import Logged, Record, to_record

START = "0"  # the position before the first entry
READ_AT_ONCE = 20_000


class LogError(InputError):
    """The log cannot be reached or written. Nothing of the call is known to be stored."""


@dataclass(frozen=True)
class Entry:
    text: str  # a record, as JSON
    key: str  # an entry with a key that the log has is not stored again; empty for none
    reader: str  # the digest of the id whose erasure removes it; empty for none

    @classmethod
    def of(cls, logged: Logged, key: str = "") -> "Entry":
        record = to_record(logged)
        return cls(json.dumps(record), key, reader_of(record))


class Stored(NamedTuple):
    position: str
    text: str


def reader_of(record: Record) -> str:
    return digest(record["user_id"]) if record.get("user_id") else ""


class EventLog(ABC):
    name: str  # for messages
    shared = False  # whether other processes write to it

    @abstractmethod
    def identity(self) -> str:
        """Tells this log from any other, so that a position in one is not taken for a position in another."""

    @abstractmethod
    def append(self, entries: Sequence[Entry]) -> list[bool]:
        """Store all or none, durably. Gives whether each was new."""

    @abstractmethod
    def read(self, after: str, count: int = READ_AT_ONCE) -> list[Stored]:
        """The next entries after a position."""

    @abstractmethod
    def head(self) -> str:
        """The position of the last entry."""

    @abstractmethod
    def has(self, position: str) -> bool:
        """Whether an entry is there. One that was read is gone only after an erasure, or if the log has lost it."""

    @abstractmethod
    def erase(self, readers: Sequence[str], notices: Sequence[Entry]) -> None:
        """In one step: remove the entries of these digests, and append the notices that tell every replica."""

    @abstractmethod
    def purge(self) -> None:
        """Take erased entries out of the files too, if any are left there."""

    @abstractmethod
    def check_writable(self) -> None:
        """Write something that is no entry. Raises LogError."""

    @abstractmethod
    def close(self) -> None: ...

    def follow(self, after: str, count: int) -> tuple[bool, list[Stored]]:
        """`has` and `read` in one step."""
        return after == START or self.has(after), self.read(after, count)

    def batches(self, after: str = START) -> Iterator[list[Stored]]:
        """The later entries, up to the one that is last now."""
        head = _ordinal(self.head())
        while batch := [stored for stored in self.read(after) if _ordinal(stored.position) <= head]:
            yield batch
            after = batch[-1].position


def _ordinal(position: str) -> tuple[int, ...]:
    return tuple(map(int, position.split("-")))
