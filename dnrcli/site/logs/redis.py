"""The log as a Redis or Valkey stream. Its keys begin with `dnr:`. Redis runs each change as one script."""

import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.site.logs.base import READ_AT_ONCE, START, Entry, EventLog, LogError, Stored

_TIMEOUT_SECONDS = 2.0
_COPIED_AT_ONCE = 1000  # entries; the server does nothing else meanwhile
_REWRITE_SECONDS = 120  # that the server may take to write its files anew

# ARGV has a token, and then each entry's key, reader and record. The client repeats a call whose answer did not come,
# and the token tells that the script has run already.
_APPEND = """
    local token = 'dnr:call:' .. ARGV[1]
    local new = redis.call('GET', token)
    if new then return new end
    new = {}
    for n = 2, #ARGV, 3 do
        local fresh = ARGV[n] == '' or redis.call('SADD', 'dnr:keys', ARGV[n]) == 1
        if fresh then
            local position = redis.call('XADD', 'dnr:log', '*', 'record', ARGV[n + 2], 'key', ARGV[n])
            if ARGV[n + 1] ~= '' then redis.call('RPUSH', 'dnr:reader:' .. ARGV[n + 1], position) end
        end
        new[#new + 1] = fresh and '1' or '0'
    end
    new = table.concat(new)
    redis.call('SET', token, new, 'EX', 600)
    return new"""
# ARGV has pairs: a reader, and the notice of their erasure.
_ERASE = """
    for n = 1, #ARGV, 2 do
        redis.call('XADD', 'dnr:log', '*', 'record', ARGV[n + 1], 'key', '')
        for _, position in ipairs(redis.call('LRANGE', 'dnr:reader:' .. ARGV[n], 0, -1)) do
            local entry = redis.call('XRANGE', 'dnr:log', position, position)[1]
            if entry and entry[2][4] then redis.call('SREM', 'dnr:keys', entry[2][4]) end
            redis.call('XDEL', 'dnr:log', position)
        end
        redis.call('DEL', 'dnr:reader:' .. ARGV[n])
    end
    redis.call('INCR', 'dnr:erasures')"""
# XDEL only marks an entry, which stays in dumps. So the stream is copied, and the copy takes its place.
# ARGV has the copy's key, the count of erasures when copying began, the last position copied, and a batch size.
_COPY = """
    local unbroken = ARGV[3] == '0' or redis.call('EXISTS', ARGV[1]) == 1
    if redis.call('GET', 'dnr:erasures') ~= ARGV[2] or not unbroken then
        redis.call('UNLINK', ARGV[1])
        return 'again'
    end
    local entries = redis.call('XRANGE', 'dnr:log', '(' .. ARGV[3], '+', 'COUNT', ARGV[4])
    for _, entry in ipairs(entries) do redis.call('XADD', ARGV[1], entry[1], unpack(entry[2])) end
    if #entries == tonumber(ARGV[4]) then
        redis.call('EXPIRE', ARGV[1], 600)
        return entries[#entries][1]
    end
    if redis.call('EXISTS', ARGV[1]) == 1 then
        redis.call('UNLINK', 'dnr:log')
        redis.call('RENAME', ARGV[1], 'dnr:log')
        redis.call('PERSIST', 'dnr:log')
    end
    return 'done'"""


class RedisLog(EventLog):
    shared = True

    def __init__(self, url: str, writable: bool) -> None:
        try:
            import redis
        except ImportError:
            raise InputError(
                "A Redis log needs the `serve` extra. In dnr's folder, run: pip install '.[serve]'"
            ) from None
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self.name = re.sub(r"//.*@|\?.*", lambda found: "//" if found[0].endswith("@") else "", url)  # no password
        self._writable = writable
        self._failure = redis.RedisError
        self._refusal = redis.ResponseError
        try:
            self._redis: Any = redis.Redis.from_url(
                url,
                decode_responses=True,
                retry=Retry(NoBackoff(), 1),
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
            )
        except ValueError as error:
            raise InputError(f"{self.name} is not a Redis address: {error}") from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self._failure as error:
            raise LogError(f"The log {self.name} cannot be used: {error}") from None

    def _call(self, *command: object) -> Any:
        with self._errors():
            return self._redis.execute_command(*command)

    def check_server(self) -> None:
        """Refuse a server that may evict the stream, and say if a crash can cost it events."""
        with self._errors():
            memory = self._redis.info("memory")
        if memory.get("maxmemory") and memory.get("maxmemory_policy", "").startswith("allkeys"):
            raise InputError(
                f"{self.name} has maxmemory-policy {memory['maxmemory_policy']}, so it may evict the whole log. "
                "Run it with noeviction."
            )
        settings = self._settings("append*")
        if settings and (settings.get("appendonly"), settings.get("appendfsync")) != ("yes", "always"):
            progress.note(
                f"{self.name} may lose acknowledged events in a crash. "
                "Run it with appendonly yes and appendfsync always."
            )

    def _settings(self, pattern: str) -> dict[str, str]:
        with self._errors():
            try:
                return self._redis.config_get(pattern)
            except self._refusal:  # hosted servers keep their settings to themselves
                return {}

    def identity(self) -> str:
        if self._writable:
            self._call("SET", "dnr:identity", uuid.uuid4().hex, "NX")
        return self._call("GET", "dnr:identity") or ""

    def take_identity(self, identity: str) -> None:
        """Of the log that has moved here, so that a dataset's copy of that one is not counted twice."""
        self._call("SET", "dnr:identity", identity)

    def append(self, entries: Sequence[Entry]) -> list[bool]:
        fields = (field for entry in entries for field in (entry.key, entry.reader, entry.text))
        return [mark == "1" for mark in self._call("EVAL", _APPEND, 0, uuid.uuid4().hex, *fields)]

    def _range(self, first: str, count: int) -> list[Stored]:
        entries = self._call("XRANGE", "dnr:log", first, "+", "COUNT", count)
        return [Stored(position, fields["record"]) for position, fields in entries]

    def read(self, after: str, count: int = READ_AT_ONCE) -> list[Stored]:
        return self._range(f"({after}", count)

    def follow(self, after: str, count: int) -> tuple[bool, list[Stored]]:
        entries = self._range(after, count + 1)
        if entries and entries[0].position == after:
            return True, entries[1:]
        return after == START, entries[:count]

    def head(self) -> str:
        last = self._call("XREVRANGE", "dnr:log", "+", "-", "COUNT", 1)
        return last[0][0] if last else START

    def has(self, position: str) -> bool:
        return bool(self._call("XRANGE", "dnr:log", position, position))

    def erase(self, readers: Sequence[str], notices: Sequence[Entry]) -> None:
        pairs = zip(readers, notices, strict=True)
        self._call("EVAL", _ERASE, 0, *(field for reader, notice in pairs for field in (reader, notice.text)))

    def purge(self) -> None:
        while True:
            erasures, purged = self._call("MGET", "dnr:erasures", "dnr:purged")
            if erasures == purged:
                return
            if self._copy_stream(erasures):
                self._rewrite_files()
                self._call("SET", "dnr:purged", erasures)

    def _copy_stream(self, erasures: str) -> bool:
        """False if another erasure came meanwhile."""
        copy = f"dnr:copy:{uuid.uuid4().hex}"
        answer = START
        while answer not in ("done", "again"):
            answer = self._call("EVAL", _COPY, 0, copy, erasures, answer, _COPIED_AT_ONCE)
        return answer == "done"

    def _rewrite_files(self) -> None:
        persistence = self._when_idle()
        commands = ["BGREWRITEAOF"] if persistence.get("aof_enabled") else []
        if self._settings("save").get("save") or persistence.get("rdb_saves"):
            commands.append("BGSAVE")
        for command in commands:
            with self._errors():
                try:
                    self._redis.execute_command(command)
                except self._refusal as error:
                    if "in progress" in str(error) or "child process" in str(error):
                        raise
                    progress.note(
                        f"{self.name} refuses {command}, so its files hold erased entries until it runs that."
                    )
            self._when_idle()

    def _when_idle(self) -> dict[str, Any]:
        """The server's state of persistence, once it is writing none of its files."""
        deadline = time.monotonic() + _REWRITE_SECONDS
        while time.monotonic() < deadline:
            with self._errors():
                state = self._redis.info("persistence")
            if not any(map(state.get, ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"))):
                return state
            time.sleep(0.02)
        raise LogError(f"{self.name} is still writing its files, which may hold erased entries.")

    def check_writable(self) -> None:
        self._call("SET", "dnr:probe", 1, "EX", 60)

    def close(self) -> None:
        self._redis.close()
