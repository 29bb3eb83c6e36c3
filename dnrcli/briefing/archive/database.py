"""The SQLite file of a profile, which holds one reader's topics, feeds and articles."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

APPLICATION_ID = b"dnrP"  # in the file's header, this marks the file as a profile
OWNER_ONLY = 0o600  # the file's permissions, because what someone reads is private
_APPLICATION_ID_AT = 68  # an offset in SQLite's header, in bytes
_VERSION_AT = 60  # the offset of `user_version`, which has 4 bytes
_MAGIC = b"SQLite format 3\0"
_BUSY_SECONDS = 60  # how long to wait for another writer

IN_LIST = "(SELECT value FROM json_each(?))"
"""SQL to follow `IN`, with `listed(values)` as its parameter. Unlike `(?, ?, ...)`, it takes any number of values."""


def listed(values: Iterable[object]) -> str:
    return json.dumps(list(values))


class Database(sqlite3.Connection):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block is stored, or none. Inside another transaction, it becomes part of that one."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        with self:  # commits, or rolls back after an error
            yield

    def column(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]

    def value(self, query: str, *parameters: object) -> Any:
        """The first value of the first row; None if there is no row."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    def insert(self, table: str, row: Mapping[str, object]) -> int:
        """Gives the new row's number."""
        columns = ", ".join(row)
        placeholders = ", ".join(["?"] * len(row))
        cursor = self.execute(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", tuple(row.values()))
        assert cursor.lastrowid is not None
        return cursor.lastrowid

    def update(self, table: str, num: int, changes: Mapping[str, object]) -> None:
        """Change the row whose primary key, the column `num`, has this value."""
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self.execute(f"UPDATE {table} SET {assignments} WHERE num = ?", (*changes.values(), num))


def connect(path: Path | None) -> Database:
    """Open the file, which must exist. Without a path, the database is in memory."""
    uri = f"{path.resolve().as_uri()}?mode=rw" if path else ":memory:"
    database = sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, factory=Database, uri=True)
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA foreign_keys = ON")
    return database


def create_tables(database: Database) -> None:
    schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
    database.executescript(f"BEGIN; {schema} COMMIT;")


def stamp(database: Database, version: int) -> None:
    """Mark the file's header as that of a profile of this format."""
    database.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
    database.execute(f"PRAGMA user_version = {version}")


def stamped_version(path: Path) -> int | None:
    """The format version in the file's header, or None if the file is not an SQLite profile.

    The header is read as plain bytes, so that SQLite never opens another program's database.
    Never call it while this process has the database open: closing a file drops all the process's locks on it.
    """
    with path.open("rb") as file:
        header = file.read(_APPLICATION_ID_AT + len(APPLICATION_ID))
    if not (header.startswith(_MAGIC) and header.endswith(APPLICATION_ID)):
        return None
    return int.from_bytes(header[_VERSION_AT : _VERSION_AT + 4])
