"""The service's durable log: a SQLite file, or a Redis or Valkey stream that several replicas follow."""

import re
from pathlib import Path

from dnrcli.errors import InputError
from dnrcli.site.logs.base import EventLog
from dnrcli.site.logs.redis import RedisLog
from dnrcli.site.logs.sqlite import SQLITE_FILE, SqliteLog, holds_a_log

PROGRESS_FILE = "position.json"  # in a service's folder
_URL = r"(rediss?|valkeys?):/+"


def is_log(source: Path) -> bool:
    """A Redis address, which a Path has mangled; a service's SQLite file; or a folder with one."""
    if (source / PROGRESS_FILE).is_file() and not _file(source).exists():
        raise InputError(f"{source} is the folder of a service whose log is in Redis. Give that redis:// address.")
    return bool(re.match(_URL, source.as_posix())) or holds_a_log(_file(source))


def open_source(source: Path) -> EventLog:
    """For reading only."""
    if re.match(_URL, source.as_posix()):
        return open_redis(source.as_posix(), writable=False)
    return SqliteLog(_file(source), writable=False)


def open_redis(address: str, writable: bool) -> RedisLog:
    found = re.match(_URL, address)
    if not found:
        raise InputError("--log takes an address such as redis://127.0.0.1:6379/0.")
    scheme = found[1].replace("valkey", "redis")
    return RedisLog(f"{scheme}://{address[found.end() :]}", writable)


def _file(source: Path) -> Path:
    return source / SQLITE_FILE if source.is_dir() else source
