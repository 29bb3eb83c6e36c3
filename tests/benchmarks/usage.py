"""Seconds and peak memory of a command, over all its processes. Linux only.

The memory is read from /proc while the command runs. `ru_maxrss` would not do: it has only the largest process, and it
starts from the size of the process that launched the command.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

DNR = [sys.executable, "-m", "dnrcli"]
POLL_SECONDS = 0.05
MOST_MEGABYTES = 12_000  # a command that takes more is stopped, before it can take the machine down


def _family(pid):
    yield pid
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in path.read_text().split():
            yield from _family(int(child))


def _megabytes(pid):
    """What a process and its descendants hold together now, or the peak of one of them if that is more."""
    statuses = "".join(Path(f"/proc/{member}/status").read_text() for member in _family(pid))
    now = sum(map(int, re.findall(r"VmRSS:\s*(\d+) kB", statuses)))
    peaks = map(int, re.findall(r"VmHWM:\s*(\d+) kB", statuses))
    return max([now, *peaks]) / 1024


def measure(command, **options):
    """Seconds and peak megabytes. `options` go to `Popen`."""
    peak = 0
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log, **options) as process:
        while process.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):  # a process or a thread has just ended
                peak = max(peak, _megabytes(process.pid))
            if peak > MOST_MEGABYTES:
                for member in list(_family(process.pid)):
                    os.kill(member, signal.SIGKILL)
                sys.exit(f"Stopped at {peak:,.0f} MB: {command}")
            time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return seconds, peak


def dnr(command, folder):
    """Run a command line of dnr in a folder. Print and return its seconds and peak megabytes."""
    seconds, megabytes = measure([*DNR, *shlex.split(command)], cwd=folder)
    print(f"{seconds:8.1f} s{megabytes:8,.0f} MB  dnr {command}", flush=True)
    return seconds, megabytes
