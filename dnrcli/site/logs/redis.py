"""The service's log of events, as a Redis or Valkey stream. `redis_scripts` describes the `dnr:` keys.

A *position* is the id of an entry in the stream. START is the position before the first entry.
"""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from dnrcli import progress
from dnrcli.errors import InputError, missing_extra
from dnrcli.site.events import Erase
from dnrcli.site.logs import redis_scripts
from dnrcli.site.logs.base import READ_AT_ONCE, START, Entry, EventLog, LogError, Stored, Tail, reader_of
from dnrcli.site.records import Logged, parse_records

_TIMEOUT_SECONDS = 2.0
_COPIED_AT_ONCE = 1000  # entries. The batch is small, because the server does nothing else while it copies.
_REWRITE_SECONDS = 120  # how long the server may take to rewrite its files
_POLL_SECONDS = 0.02
_PROBE_SECONDS = 60  # the key that `check_writable` writes expires after this time
_BUSY_FLAGS = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")

# How Redis writes the first and the last position of a stream, in a range.
_FIRST = "-"
_LAST = "+"

_LOGIN = re.compile(r"//.*@")  # the "//user:password@" of "redis://user:password@host"


class RedisLog(EventLog):
    shared = True  # other processes may write to this log too

    def __init__(self, url: str, writable: bool) -> None:
        self.name = _without_password(url)
        self._writable = writable
        self._redis_package = _import_redis()
        no_pause = self._redis_package.backoff.NoBackoff()
        try:
            self._client = self._redis_package.Redis.from_url(
                url,
                decode_responses=True,
                retry=self._redis_package.retry.Retry(no_pause, retries=1),
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
            )
        except ValueError as error:
            raise InputError(f"{self.name} is not a Redis address: {error}") from None

    def close(self) -> None:
        self._client.close()

    # Talking to the server. The type of a reply depends on the command.

    @contextmanager
    def _as_log_errors(self) -> Iterator[None]:
        try:
            yield
        except self._redis_package.RedisError as error:
            raise LogError(f"The log {self.name} cannot be used: {error}") from None

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The client of redis-py, for what replicas share besides the log. Its errors become LogError."""
        with self._as_log_errors():
            yield self._client

    def _call(self, *command: str | int) -> Any:
        with self._as_log_errors():
            return self._client.execute_command(*command)

    def _run_script(self, script: str, *arguments: str | int) -> str:
        declared_keys = 0  # the scripts name their keys themselves
        return self._call("EVAL", script, declared_keys, *arguments)

    def _info(self, section: str) -> dict[str, str | int]:
        with self._as_log_errors():
            return self._client.info(section)

    def _settings(self, pattern: str) -> dict[str, str]:
        """The server's settings whose names match. Empty if the server hides them, as many hosted ones do."""
        with self._as_log_errors():
            try:
                return self._client.config_get(pattern)
            except self._redis_package.ResponseError:
                return {}

    # Checks

    def check_server(self) -> None:
        """Refuse a server that may evict the stream. Warn if a crash of the server can lose events."""
        memory = self._info("memory")
        policy = str(memory.get("maxmemory_policy", ""))
        # At its memory limit, an "allkeys" policy may evict any key. Other policies spare keys without an expiry time.
        if memory.get("maxmemory") and policy.startswith("allkeys"):
            raise InputError(
                f"{self.name} has maxmemory-policy {policy}, so it may evict the whole log. Run it with noeviction."
            )
        settings = self._settings("append*")
        is_durable = settings.get("appendonly") == "yes" and settings.get("appendfsync") == "always"
        if settings and not is_durable:
            progress.note(
                f"{self.name} may lose acknowledged events in a crash. "
                "Run it with appendonly yes and appendfsync always."
            )

    def check_writable(self) -> None:
        self._call("SET", "dnr:probe", 1, "EX", _PROBE_SECONDS)

    # Identity

    def identity(self) -> str:
        """A random id that tells this log from any other. It is empty if no writer has given the log one yet."""
        if self._writable:
            self._call("SET", "dnr:identity", uuid.uuid4().hex, "NX")  # NX: only if it has none yet
        return self._call("GET", "dnr:identity") or ""

    def take_identity(self, identity: str) -> None:
        """Take the identity of a log whose entries were moved here.

        A dataset may hold a copy of the old log, filed under its identity. With the same identity, this log is used
        in place of that copy, and so no event counts twice.
        """
        self._call("SET", "dnr:identity", identity)

    # Reading

    def _entries_from(self, first: str, count: int) -> list[Stored]:
        entries = self._call("XRANGE", "dnr:log", first, _LAST, "COUNT", count)
        return [Stored(position, fields["record"]) for position, fields in entries]

    def read(self, after: str, count: int = READ_AT_ONCE) -> list[Stored]:
        return self._entries_from("(" + after, count)  # in Redis, "(" makes the start of a range exclusive

    def tail(self, after: str, count: int) -> Tail:
        """Up to `count` entries that follow the position `after`, and whether that position is still in the log.

        One call answers both, because its range includes the entry at `after`.
        """
        entries = self._entries_from(after, count + 1)
        if entries and entries[0].position == after:
            return Tail(entries[1:], position_exists=True)
        return Tail(entries[:count], position_exists=after == START)

    def head(self) -> str:
        """The position of the newest entry."""
        newest = self._call("XREVRANGE", "dnr:log", _LAST, _FIRST, "COUNT", 1)
        if not newest:
            return START
        position, _fields = newest[0]
        return position

    def has(self, position: str) -> bool:
        return bool(self._call("XRANGE", "dnr:log", position, position))

    # Writing

    def append(self, entries: Sequence[Entry]) -> list[bool]:
        call_id = uuid.uuid4().hex  # lets the script recognise a retry of this call
        arguments = [call_id]
        for entry in entries:
            arguments += [entry.key, entry.reader, entry.text]
        digits = self._run_script(redis_scripts.APPEND, *arguments)
        return [digit == "1" for digit in digits]  # one digit for each entry: 1 if it was new

    def erase(self, erasures: Sequence[Erase]) -> None:
        """Delete each reader's entries. The erasure itself is logged as an entry, so that other processes see it."""
        arguments = []
        for erasure in erasures:
            arguments += [erasure.reader, Entry.of(Logged(erasure)).text]
        self._run_script(redis_scripts.ERASE, *arguments)

    def remove(self, entries: Sequence[Stored]) -> None:
        """The next `purge` frees their memory."""
        last_position = entries[-1].position
        arguments = [self.last_removed() if self.was_trimmed_past(last_position) else last_position]
        for entry, record in zip(entries, parse_records([entry.text for entry in entries]), strict=True):
            arguments += [entry.position, reader_of(record)]
        self._run_script(redis_scripts.REMOVE, *arguments)

    def last_removed(self) -> str:
        return self._call("GET", "dnr:trimmed") or START

    # Taking erased entries out of the server's files

    def purge(self) -> None:
        """An erased entry's bytes stay in the stream. So replace the stream by a copy, and then rewrite the files."""
        while True:  # repeat if another erasure came during the purge
            # The number of erasures so far, and what that number was at the last purge.
            erasure_count, purged_count = self._call("MGET", "dnr:erasures", "dnr:purged")
            if erasure_count == purged_count:
                return
            was_replaced = self._replace_stream_by_a_copy(erasure_count)
            if was_replaced:
                self._rewrite_files()
                self._call("SET", "dnr:purged", erasure_count)

    def _replace_stream_by_a_copy(self, erasure_count: str) -> bool:
        """Returns False if the copy was abandoned, as when another erasure came meanwhile."""
        copy_key = f"dnr:copy:{uuid.uuid4().hex}"
        last_copied = START
        while True:
            reply = self._run_script(redis_scripts.COPY_BATCH, copy_key, erasure_count, last_copied, _COPIED_AT_ONCE)
            if reply == redis_scripts.COPY_FINISHED:
                return True
            if reply == redis_scripts.COPY_ABANDONED:
                return False
            last_copied = reply

    def _rewrite_files(self) -> None:
        """A server may keep an append-only file, a dump, both or neither. Make it rewrite the files that it keeps."""
        self._wait_until_idle()
        persistence = self._info("persistence")
        has_append_only_file = persistence.get("aof_enabled")
        dump_schedule = self._settings("save").get("save")
        has_dump = dump_schedule or persistence.get("rdb_saves")  # "rdb_saves" counts the dumps written so far
        if has_append_only_file:
            self._rewrite_with("BGREWRITEAOF")
        if has_dump:
            self._rewrite_with("BGSAVE")

    def _rewrite_with(self, command: str) -> None:
        with self._as_log_errors():
            try:
                self._client.execute_command(command)
            except self._redis_package.ResponseError as error:
                is_only_busy = "in progress" in str(error) or "child process" in str(error)
                if is_only_busy:  # the purge fails, and is tried again later
                    raise
                progress.note(f"{self.name} refuses {command}, so its files hold erased entries until it runs that.")
        self._wait_until_idle()

    def _wait_until_idle(self) -> None:
        """Wait until the server is writing none of its files."""
        deadline = time.monotonic() + _REWRITE_SECONDS
        while time.monotonic() < deadline:
            persistence = self._info("persistence")
            if not any(persistence.get(flag) for flag in _BUSY_FLAGS):
                return
            time.sleep(_POLL_SECONDS)
        raise LogError(f"{self.name} is still writing its files, which may hold erased entries.")


def _import_redis() -> ModuleType:
    """The package is optional, so it is imported only when a Redis log is opened."""
    try:
        import redis
        import redis.backoff
        import redis.retry
    except ImportError:
        raise missing_extra("A Redis log", "serve") from None
    return redis


def _without_password(url: str) -> str:
    """A password may stand before an @, or among the options after a question mark."""
    without_login = _LOGIN.sub("//", url)
    without_options, _, _ = without_login.partition("?")
    return without_options
