"""The service's durable log: a SQLite file, or a Redis or Valkey stream that several replicas follow."""

import hashlib
import json
import re
import sqlite3
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli import progress
from dnrcli.core.news import NEWS, as_news
from dnrcli.errors import InputError

SQLITE_FILE = "log.sqlite"
START = "0"  # the position before the first entry
_URL = r"(rediss?|valkeys?):/+"
_READ_AT_ONCE = 20_000
_REDIS_SECONDS = 2.0

Record = dict[str, Any]
"""What an entry says. Its `type` is click, impression, article or forget, and each has a `time` in Unix seconds."""


class LogError(InputError):
    """The log cannot be reached or written. Nothing of the call is known to be stored."""


def digest(*parts: object) -> str:
    """Stands for an id in the log's indexes, which outlive a reader's own entries."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Entry:
    record: Record
    key: str  # an entry with a key that the log has had is not stored again

    @property
    def reader(self) -> str:
        return digest(self.record["user_id"]) if self.record.get("user_id") else ""


class EventLog(ABC):
    shared = False  # whether other processes write to it

    @abstractmethod
    def identity(self) -> str:
        """Tells this log from any other, so that a position in one is not taken for a position in another."""

    @abstractmethod
    def append(self, entries: Sequence[Entry]) -> list[bool]:
        """Store all or none, durably. Gives whether each was new."""

    @abstractmethod
    def read(self, after: str) -> list[tuple[str, Record]]:
        """Some of the entries after a position, in order, each with its own position."""

    @abstractmethod
    def erase(self, user_id: str, notice: Entry) -> None:
        """Remove a reader's entries, and append the notice that tells every replica to forget them."""

    @abstractmethod
    def close(self) -> None: ...

    def batches(self, after: str = START) -> Iterator[tuple[str, list[Record]]]:
        """All later entries, in runs, each with the position of its last."""
        while rows := self.read(after):
            after = rows[-1][0]
            yield after, [record for _, record in rows]
            if len(rows) < _READ_AT_ONCE:
                return


class SqliteLog(EventLog):
    def __init__(self, path: Path) -> None:
        self.path, self._reading = path, threading.Lock()
        with self._errors():
            self._writer, self._reader = (sqlite3.connect(path, timeout=30, check_same_thread=False) for _ in range(2))
            self._writer.executescript(
                """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
                CREATE TABLE IF NOT EXISTS entries
                    (position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, reader TEXT, record TEXT);
                CREATE INDEX IF NOT EXISTS by_reader ON entries (reader);
                CREATE TABLE IF NOT EXISTS identity (name TEXT)"""
            )
            if not self._query("SELECT name FROM identity"):
                with self._writer:
                    self._writer.execute("INSERT INTO identity VALUES (?)", (uuid.uuid4().hex,))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LogError(f"The log {self.path} cannot be used: {error}.") from None

    def _query(self, query: str, *values: object) -> list[Any]:
        with self._errors(), self._reading:
            return self._reader.execute(query, values).fetchall()

    def identity(self) -> str:
        return self._query("SELECT name FROM identity")[0][0]

    def _insert(self, entry: Entry) -> bool:
        row = (entry.key or None, entry.reader or None, json.dumps(entry.record))
        return bool(self._writer.execute("INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", row).rowcount)

    def append(self, entries: Sequence[Entry]) -> list[bool]:
        with self._errors(), self._writer:
            return [self._insert(entry) for entry in entries]

    def read(self, after: str) -> list[tuple[str, Record]]:
        rows = self._query(
            "SELECT position, record FROM entries WHERE position > ? ORDER BY 1 LIMIT ?", int(after), _READ_AT_ONCE
        )
        return [(str(position), json.loads(record)) for position, record in rows]

    def erase(self, user_id: str, notice: Entry) -> None:
        with self._errors():
            with self._writer:
                self._writer.execute("DELETE FROM entries WHERE reader = ?", (digest(user_id),))
                self._insert(notice)
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the write-ahead file holds the entries too

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


class RedisLog(EventLog):
    """Its keys begin with `dnr:`. Each change is one script, which Redis runs whole."""

    shared = True
    _APPEND = """
        local new = {}
        for n = 1, #ARGV, 3 do
            local fresh = ARGV[n] == '' or redis.call('SADD', 'dnr:keys', ARGV[n]) == 1
            if fresh then
                local position = redis.call('XADD', 'dnr:log', '*', 'record', ARGV[n + 2])
                if ARGV[n + 1] ~= '' then redis.call('RPUSH', 'dnr:reader:' .. ARGV[n + 1], position) end
            end
            new[#new + 1] = fresh and 1 or 0
        end
        return new"""
    _ERASE = """
        redis.call('XADD', 'dnr:log', '*', 'record', ARGV[2])
        for _, position in ipairs(redis.call('LRANGE', 'dnr:reader:' .. ARGV[1], 0, -1)) do
            redis.call('XDEL', 'dnr:log', position)
        end
        redis.call('DEL', 'dnr:reader:' .. ARGV[1])"""

    def __init__(self, url: str) -> None:
        try:
            import redis
        except ImportError:
            raise InputError(
                "A Redis log needs the `serve` extra. In dnr's folder, run: pip install '.[serve]'"
            ) from None
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self._failure, self.name = redis.RedisError, re.sub(r"//.*@", "//", url)  # without a password
        timeouts = {"socket_timeout": _REDIS_SECONDS, "socket_connect_timeout": _REDIS_SECONDS}
        try:
            self._redis: Any = redis.Redis.from_url(url, decode_responses=True, retry=Retry(NoBackoff(), 1), **timeouts)
        except ValueError as error:
            raise InputError(f"{self.name} is not a Redis address: {error}") from None
        self._call("SET", "dnr:identity", uuid.uuid4().hex, "NX")

    def _call(self, *command: object) -> Any:
        try:
            return self._redis.execute_command(*command)
        except self._failure as error:
            raise LogError(f"The log {self.name} cannot be used: {error}") from None

    def note_if_not_durable(self) -> None:
        try:
            settings = self._redis.config_get("append*")
        except self._failure:  # hosted servers keep their settings to themselves
            return
        if (settings.get("appendonly"), settings.get("appendfsync")) != ("yes", "always"):
            progress.note(
                f"{self.name} may lose acknowledged events in a crash. Run it with appendonly yes and appendfsync "
                f"always."
            )

    def identity(self) -> str:
        return self._call("GET", "dnr:identity") or ""

    def append(self, entries: Sequence[Entry]) -> list[bool]:
        fields = (field for entry in entries for field in (entry.key, entry.reader, json.dumps(entry.record)))
        return [bool(new) for new in self._call("EVAL", self._APPEND, 0, *fields)]

    def read(self, after: str) -> list[tuple[str, Record]]:
        rows = self._call("XRANGE", "dnr:log", f"({after}", "+", "COUNT", _READ_AT_ONCE)
        return [(position, json.loads(fields["record"])) for position, fields in rows]

    def erase(self, user_id: str, notice: Entry) -> None:
        self._call("EVAL", self._ERASE, 0, digest(user_id), json.dumps(notice.record))

    def close(self) -> None:
        self._redis.close()


def is_log(source: Path) -> bool:
    return bool(re.match(_URL, source.as_posix())) or source.suffix == ".sqlite" or (source / SQLITE_FILE).is_file()


def open_log(source: Path | str) -> EventLog:
    """A Redis address, which a Path may have mangled, a SQLite file, or a folder with one."""
    text = source.as_posix() if isinstance(source, Path) else source
    if found := re.match(_URL, text):
        return RedisLog(f"{found[1].replace('valkey', 'redis')}://{text[found.end() :]}")
    if isinstance(source, str):
        raise InputError("--log takes an address such as redis://127.0.0.1:6379/0.")
    path = source / SQLITE_FILE if source.is_dir() else source
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    return SqliteLog(path)


def describes(record: Record) -> bool:
    """Whether an entry is an article's row, and not merely its eligibility."""
    return record["type"] == "article" and (
        bool(record.keys() - {"type", "time", "news_id", "eligible"}) or record.get("eligible") is None
    )


def articles_of(records: Sequence[Record]) -> pl.DataFrame:
    schema = {name: kind for name, kind in NEWS.items() if name not in ("time", "entities")} | {"published": pl.Int64()}
    table = pl.DataFrame([{name: record.get(name) for name in schema} for record in records], schema)
    return as_news(table.with_columns(time=pl.from_epoch("published")))


def read_tables(log: EventLog) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For `build-dataset`: each article as it last stood, and the events as a user's log would have them."""
    articles, events = [articles_of([])], []
    schema = {"user_id": pl.String, "news_id": pl.String, "time": pl.Int64, "clicked": pl.Boolean}
    for _, records in log.batches():
        articles.append(articles_of([record for record in records if describes(record)]))
        rows = [
            (record["user_id"], article, record["time"], record["type"] == "click")
            for record in records
            for article in record.get("news_ids", ())
        ]
        events.append(pl.DataFrame(rows, schema, orient="row"))
    table = pl.concat([pl.DataFrame(schema=schema), *events]).with_columns(
        pl.from_epoch("time").cast(pl.Datetime("us"))
    )
    news = pl.concat(articles).unique("news_id", keep="last", maintain_order=True)
    return news, table.drop("clicked") if table["clicked"].all() else table
