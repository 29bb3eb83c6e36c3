"""A log can lose acknowledged events, as when Redis is wiped or goes back to a backup. The service must notice."""

import json
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.publishing.follower import READER_FILE
from dnrcli.publishing.state import Progress, StateFolder
from dnrcli.site.events import Eligibility, Erase
from dnrcli.site.logs.base import START, Entry, EventLog
from dnrcli.site.records import Logged
from dnrcli.site.snapshot import site_facts
from dnrcli.site.sources import erasures_among


def has_lost_entries(log: EventLog, done: Progress) -> bool:
    """An erasure removes entries too, but it always leaves its notice after them."""
    if log.name != done.name:  # the service was given another log on purpose
        return False
    if log.identity() != done.identity:
        return done.position != START
    return done.position != START and not log.has(done.position) and not _erasures_after(log, done.position)


def recover(state: StateFolder, log: EventLog, withdrawn: Collection[str], erasures: Sequence[Erase]) -> None:
    """Say so, and log again what must never be undone: these withdrawals and erasures."""
    lost_erasures = set(erasures) - set(_erasures_after(log, START))
    if lost_erasures:
        notices = [Entry.of(Logged(erasure)) for erasure in lost_erasures]
        log.erase([erasure.reader for erasure in lost_erasures], notices)
    log.append([Entry.of(Logged(Eligibility(name, eligible=False))) for name in sorted(withdrawn)])
    shutil.rmtree(state.snapshot, ignore_errors=True)  # new entries may take the positions that it has read
    message = (
        f"{clock.written(int(time.time()))} UTC: the log {log.name} has lost events that it had acknowledged. "
        "Lists now follow what is left, and withdrawals and erasures were logged again. "
        f"Send the lost events again, then delete {state.loss_report}."
    )
    progress.note(message)
    with state.loss_report.open("a", encoding="utf-8") as report:
        report.write(message + "\n")


def check_at_start(state: StateFolder, log: EventLog) -> None:
    done = state.last_progress()
    if done and has_lost_entries(log, done):
        withdrawn: list[str] = []
        erasures: list[Erase] = []
        with suppress(OSError, ValueError):  # without a snapshot, they are not known
            withdrawn = site_facts(state.snapshot)["withdrawn"]
            facts = json.loads((state.snapshot / READER_FILE).read_bytes())
            erasures = [Erase(**erasure) for erasure in facts["erasures"]]
        recover(state, log, withdrawn, erasures)
    elif state.loss_report.exists():
        progress.note(f"The log has lost events earlier: see {state.loss_report}.")


def _erasures_after(log: EventLog, position: str) -> list[Erase]:
    texts = (pl.Series([stored.text for stored in batch]) for batch in log.batches(position))
    return [erasure for batch in texts for erasure in erasures_among(batch)]
