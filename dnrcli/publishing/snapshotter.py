"""Brings a service's snapshot up to date in a process of its own. A thread would hold up every answer."""

import asyncio
import json
import os
import sys
import threading
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError
from dnrcli.machine import yield_the_processor
from dnrcli.publishing.follower import Follower, Setup
from dnrcli.publishing.state import StateFolder
from dnrcli.site.logs.base import EventLog


def write_snapshot(setup: Setup, log: EventLog) -> None:
    Follower.up_to_date(setup, log).save()


async def write_snapshot_apart(setup: Setup, log_address: str | None) -> None:
    """The job goes through a pipe, because a command line would show the log's password."""
    job = [str(setup.state.path), log_address, asdict(setup.config.protocol), setup.config.keep_days, setup.key]
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, stdin=pipe, stderr=pipe)
    yield_the_processor(child.pid)
    assert child.stdin and child.stderr
    try:
        child.stdin.write(json.dumps(job).encode() + b"\n")
        errors = (await child.stderr.read()).decode(errors="replace").strip()
    finally:
        child.stdin.close()  # which ends the child, if this task was cancelled
        await child.wait()
    if child.returncode:
        raise InputError(errors.splitlines()[-1] if errors else f"Its process ended with status {child.returncode}.")


def _end_with_the_service() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(folder: str, log_address: str | None, protocol: dict[str, Any], keep_days: int, key: str) -> None:
    state = StateFolder(Path(folder))
    setup = Setup.of(state, Protocol(**protocol), keep_days, "cpu")
    if setup.key != key:
        raise InputError(f"dnr or the files of {folder} have changed since the service started. Restart it.")
    with closing(state.open_log(log_address, writable=False)) as log:
        write_snapshot(setup, log)


if __name__ == "__main__":
    given = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    try:
        _main(*given)
    except (InputError, OSError) as error:
        sys.exit(str(error))
