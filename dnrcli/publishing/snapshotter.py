"""Writes a service's snapshot, in this process or in a child process. The child runs this module as a program.

A snapshot saves the *site*, which is the service's state in memory. A large site needs the child process: a thread
would hold Python's global lock, and so delay every answer.
"""

import asyncio
import json
import os
import sys
import threading
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError
from dnrcli.machine import yield_the_processor
from dnrcli.publishing.follower import Follower, Setup
from dnrcli.publishing.state import StateFolder
from dnrcli.site.logs.base import EventLog


def write_snapshot(setup: Setup, log: EventLog) -> None:
    """Bring a separate copy of the site up to date, and save it. The site that is being served is not touched."""
    follower = Follower.up_to_date(setup, log)  # a site that has taken in the whole log
    follower.save()


@dataclass(frozen=True)
class _Job:
    """What the child needs. It is sent through stdin, because a command line would show the log's password."""

    folder: str  # the service's state folder
    log_address: str | None  # the URL of the log of events in Redis, or None for the local log in `folder`
    protocol: Protocol  # which events the model takes in, and how often
    keep_days: int  # how long the site remembers events
    setup_key: str  # a hash of the model, the dataset, the options and dnr's code

    def to_line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls, line: str) -> "_Job":
        fields = json.loads(line)
        fields["protocol"] = Protocol(**fields["protocol"])
        return cls(**fields)


# In the service


async def write_snapshot_in_child(setup: Setup, log_address: str | None) -> None:
    job = _Job(
        folder=str(setup.state.path),
        log_address=log_address,
        protocol=setup.config.protocol,
        keep_days=setup.config.keep_days,
        setup_key=setup.key,
    )
    command = [sys.executable, "-P", "-m", __name__]  # -P: do not import from the current folder
    child = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE
    )
    yield_the_processor(child.pid)  # lowers its priority
    assert child.stdin and child.stderr
    try:
        child.stdin.write(job.to_line())
        stderr = await child.stderr.read()  # this returns when the child ends
    finally:
        child.stdin.close()  # If this task was cancelled, the child is still running. This ends it.
        await child.wait()
    if child.returncode != 0:
        error_lines = stderr.decode(errors="replace").strip().splitlines()
        raise InputError(error_lines[-1] if error_lines else f"Its process ended with status {child.returncode}.")


# In the child


def _main() -> None:
    job = _Job.from_line(sys.stdin.readline())
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    try:
        _run(job)
    except (InputError, OSError) as error:
        sys.exit(str(error))


def _exit_when_stdin_closes() -> None:
    """End the child when the service closes the pipe. So it does not outlive the service, even if that is killed."""
    os.read(sys.stdin.fileno(), 1)  # nothing more is sent, so this waits for the end of the input
    os._exit(1)


def _run(job: _Job) -> None:
    state = StateFolder(Path(job.folder))
    setup = Setup.of(state, job.protocol, job.keep_days, device="cpu")
    if setup.key != job.setup_key:
        raise InputError(f"dnr or the files of {job.folder} have changed since the service started. Restart it.")
    with closing(state.open_log(job.log_address, writable=False)) as log:
        write_snapshot(setup, log)


if __name__ == "__main__":
    _main()
