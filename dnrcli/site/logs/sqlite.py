"""The log as one SQLite file."""

import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from dnrcli.errors import InputError
from dnrcli.site.logs.base import READ_AT_ONCE, START, Entry, EventLog, LogError, Stored

SQLITE_FILE = "log.sqlite"
_MAGIC = b"SQLite format 3\0"
_WAIT_SECONDS = 30
_CHECKPOINT_MILLISECONDS = 1000  # events wait while a checkpoint does
_MOVED_AT_ONCE = 2000
_PROBE_BYTES = 2**17
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    BEGIN;
    CREATE TABLE IF NOT EXISTS entries
        (position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, reader TEXT, record TEXT);
    CREATE INDEX IF NOT EXISTS by_reader ON entries (reader);
    CREATE TABLE IF NOT EXISTS identity (name TEXT);
    INSERT INTO identity SELECT '{identity}' WHERE NOT EXISTS (SELECT * FROM identity);
    COMMIT"""


def holds_a_log(path: Path) -> bool:
    return _tables(path) >= {"entries", "identity"}


def _tables(path: Path) -> set[str]:
    """Nothing is written, also not beside the file: it may be somebody's own database."""
    if not path.is_file():
        return set()
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            return set()
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as connection:
            return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    except sqlite3.Error as error:
        raise LogError(f"{path} cannot be read: {error}.") from None


class SqliteLog(EventLog):
    def __init__(self, path: Path, writable: bool) -> None:
        self.name = str(path)
        self._reading = threading.Lock()
        self._unpurged = writable  # a kill may have come between an erasure and its purge
        if _tables(path) and not holds_a_log(path):
            raise InputError(f"{path} is not a log of dnr, so it was left alone. Name another --state.")
        with self._errors():
            self._writer = _connect(path, "rwc" if writable else "ro")
            if writable:
                self._writer.executescript(_SCHEMA.format(identity=uuid.uuid4().hex))
            self._reader = _connect(path, "ro")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LogError(f"The log {self.name} cannot be used: {error}.") from None

    def _query(self, query: str, *values: object) -> list[Any]:
        with self._errors(), self._reading:
            return self._reader.execute(query, values).fetchall()

    def identity(self) -> str:
        return self._query("SELECT name FROM identity")[0][0]

    def _insert(self, entry: Entry) -> bool:
        row = (entry.key or None, entry.reader or None, entry.text)
        return bool(self._writer.execute("INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", row).rowcount)

    def append(self, entries: Sequence[Entry]) -> list[bool]:
        with self._errors(), self._writer:
            return [self._insert(entry) for entry in entries]

    def read(self, after: str, count: int = READ_AT_ONCE) -> list[Stored]:
        query = "SELECT position, record FROM entries WHERE position > ? ORDER BY position LIMIT ?"
        return [Stored(str(position), text) for position, text in self._query(query, int(after), count)]

    def entries(self) -> Iterator[list[Entry]]:
        """All of them with their keys, in batches, for moving to another log."""
        query = "SELECT position, record, key, reader FROM entries WHERE position > ? ORDER BY position LIMIT ?"
        after = 0
        while rows := self._query(query, after, _MOVED_AT_ONCE):
            yield [Entry(text, key or "", reader or "") for _, text, key, reader in rows]
            after = rows[-1][0]

    def head(self) -> str:
        return str(self._query("SELECT max(position) FROM entries")[0][0] or START)

    def has(self, position: str) -> bool:
        return bool(self._query("SELECT 1 FROM entries WHERE position = ?", int(position)))

    def erase(self, readers: Sequence[str], notices: Sequence[Entry]) -> None:
        with self._errors(), self._writer:
            self._writer.executemany("DELETE FROM entries WHERE reader = ?", [(reader,) for reader in readers])
            for notice in notices:
                self._insert(notice)
        self._unpurged = True

    def purge(self) -> None:
        """The write-ahead file holds erased entries until a checkpoint empties it."""
        if not self._unpurged:
            return
        with self._errors():
            self._writer.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_MILLISECONDS}")
            busy, _, _ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            self._writer.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000}")
        if busy:
            raise LogError(f"Another program is reading {self.name}, so erased entries are still in its files.")
        self._unpurged = False

    def check_writable(self) -> None:
        with self._errors(), self._writer:
            self._writer.execute("BEGIN")
            self._writer.execute("CREATE TABLE probe AS SELECT zeroblob(?)", (_PROBE_BYTES,))
            self._writer.execute("DROP TABLE probe")

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, uri=True, timeout=_WAIT_SECONDS, check_same_thread=False)
