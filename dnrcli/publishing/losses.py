"""A log can lose acknowledged events, as when Redis is wiped or goes back to a backup. The service must notice."""

import json
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.publishing.follower import READER_FILE
from dnrcli.publishing.state import Progress, StateFolder
from dnrcli.site.events import Article, Eligibility, Erase, Event, Fields
from dnrcli.site.logs.base import START, Entry, EventLog
from dnrcli.site.records import Logged
from dnrcli.site.snapshot import changed_rows, site_facts
from dnrcli.site.sources import erasures_among

_LOGGED_AT_ONCE = 1000


@dataclass(frozen=True)
class Lasting:
    """What a loss must not undo."""

    withdrawn: set[str] = field(default_factory=set)
    rows: dict[str, Fields] = field(default_factory=dict)  # as posted: they hold embargoes and corrections
    erasures: list[Erase] = field(default_factory=list)


def has_lost_entries(log: EventLog, done: Progress) -> bool:
    """An erasure removes entries too, but it always leaves its notice after them."""
    if log.identity() != done.identity:
        return done.position != START
    return done.position != START and not log.has(done.position) and not _erasures_after(log, done.position)


def recover(state: StateFolder, log: EventLog, lasting: Lasting) -> None:
    """Say so, and log again what must not be undone."""
    lost_erasures = set(lasting.erasures) - set(_erasures_after(log, START))
    if lost_erasures:
        notices = [Entry.of(Logged(erasure)) for erasure in lost_erasures]
        log.erase([erasure.reader for erasure in lost_erasures], notices)
    events: list[Event] = [Eligibility(name, eligible=False) for name in sorted(lasting.withdrawn)]
    events += [Article(name, fields, arrived=clock.NEVER) for name, fields in lasting.rows.items()]
    for start in range(0, len(events), _LOGGED_AT_ONCE):
        log.append([Entry.of(Logged(event)) for event in events[start : start + _LOGGED_AT_ONCE]])
    shutil.rmtree(state.snapshot, ignore_errors=True)  # new entries may take the positions that it has read
    message = (
        f"{clock.written(int(time.time()))} UTC: the log {log.name} has lost events that it had acknowledged. "
        "Lists now follow what is left, and articles, withdrawals and erasures were logged again. "
        f"Send the lost events again, then delete {state.loss_report}."
    )
    progress.note(message)
    with state.loss_report.open("a", encoding="utf-8") as report:
        report.write(message + "\n")


def check_at_start(state: StateFolder, log: EventLog) -> None:
    done = state.last_progress()
    if done and has_lost_entries(log, done):
        recover(state, log, _lasting_in_the_snapshot(state))
    elif state.loss_report.exists():
        progress.note(f"The log has lost events earlier: see {state.loss_report}.")


def _lasting_in_the_snapshot(state: StateFolder) -> Lasting:
    """Nothing, if there is no snapshot."""
    with suppress(OSError, ValueError):
        erasures = json.loads((state.snapshot / READER_FILE).read_bytes())["erasures"]
        return Lasting(
            withdrawn=set(site_facts(state.snapshot)["withdrawn"]),
            rows={news_id: fields for news_id, fields, _ in changed_rows(state.snapshot)},
            erasures=[Erase(**erasure) for erasure in erasures],
        )
    return Lasting()


def _erasures_after(log: EventLog, position: str) -> list[Erase]:
    texts = (pl.Series([stored.text for stored in batch]) for batch in log.batches(position))
    return [erasure for batch in texts for erasure in erasures_among(batch)]
