"""A service's durable log of events. It is a SQLite file, or a Redis or Valkey stream that several replicas share."""

import re
from pathlib import Path

from dnrcli.errors import InputError
from dnrcli.site.logs.base import EventLog
from dnrcli.site.logs.redis import RedisLog
from dnrcli.site.logs.sqlite import SQLITE_FILE, SqliteLog, holds_a_log

PROGRESS_FILE = "position.json"  # in a service's folder: how far the service has read its log

# An address such as "redis://127.0.0.1:6379/0".
_REDIS_ADDRESS = re.compile(
    r"""
    (?P<scheme>rediss?|valkeys?)  # the extra "s" means TLS
    :/+                           # one slash is enough, because a Path turns "redis://" into "redis:/"
    (?P<rest>.*)
    """,
    re.DOTALL | re.VERBOSE,
)


def is_log(source: Path) -> bool:
    """Whether this is a Redis address, a service's SQLite file, or a folder with such a file."""
    is_service_folder = (source / PROGRESS_FILE).is_file()
    if is_service_folder and not _sqlite_file(source).exists():
        raise InputError(f"{source} is the folder of a service whose log is in Redis. Give that redis:// address.")
    return _is_redis_address(source) or holds_a_log(_sqlite_file(source))


def open_source(source: Path) -> EventLog:
    """Open a log for reading only."""
    if _is_redis_address(source):
        return open_redis(source.as_posix(), writable=False)
    return SqliteLog(_sqlite_file(source), writable=False)


def open_redis(address: str, writable: bool) -> RedisLog:
    parts = _REDIS_ADDRESS.match(address)
    if parts is None:
        raise InputError("--log takes an address such as redis://127.0.0.1:6379/0.")
    scheme = parts["scheme"].replace("valkey", "redis")  # Valkey speaks the same protocol
    return RedisLog(f"{scheme}://{parts['rest']}", writable)


def _is_redis_address(source: Path) -> bool:
    return _REDIS_ADDRESS.match(source.as_posix()) is not None


def _sqlite_file(source: Path) -> Path:
    return source / SQLITE_FILE if source.is_dir() else source
