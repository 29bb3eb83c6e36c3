"""The service's state: a log, a site that follows it, and snapshots that make a restart quick."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout

from dnrcli import progress
from dnrcli.core.replay import Protocol
from dnrcli.datasets.event_log import SQLITE_FILE, Entry, EventLog, LogError, RedisLog, SqliteLog, digest, open_log
from dnrcli.errors import InputError
from dnrcli.publishing.follower import Blueprint, Follower
from dnrcli.site.site import Site
from dnrcli.site.window import KEEP_DAYS
from dnrcli.store.cache import key_of
from dnrcli.workflows.provenance import code_digest
from dnrcli.workflows.train import load_model

Result = TypeVar("Result")
SNAPSHOT_SECONDS = 600
_TICK_SECONDS = 1.0


class Service:
    """One thread, that of the event loop, touches the site. Others write the log and snapshots, and rebuild."""

    def __init__(self, name: str, blueprint: Blueprint, log: EventLog, folder: Path) -> None:
        self.name, self.log, self._snapshot = name, log, folder / "snapshot"
        self._writer, self._chores = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._identity, self._retry_at = log.identity(), 0.0
        self.follower = self._from_snapshot(blueprint) or Follower.build(blueprint, log)
        self.follower.catch_up(log)
        if self.follower.outdated:
            self.follower = Follower.build(blueprint, log)
        self._saved_position: str | None = None
        self._saved_at = time.monotonic()
        self.entries_taken = 0
        _warm_up(self.site)

    def _from_snapshot(self, blueprint: Blueprint) -> Follower | None:
        if not self._snapshot.exists():
            return None
        try:
            return Follower.load(self._snapshot, blueprint, self.log)
        except InputError:
            progress.note(f"{self._snapshot} is damaged, so the state is rebuilt from the log.")
            return None

    @property
    def site(self) -> Site:
        return self.follower.site

    @property
    def log_reachable(self) -> bool:
        return not self._retry_at

    def catch_up(self) -> None:
        """While the log cannot be reached, answers come from the state as it is."""
        try:
            self.entries_taken += self.follower.catch_up(self.log)
            self._retry_at = 0.0
        except LogError:
            self._retry_at = time.monotonic() + _TICK_SECONDS

    def current(self) -> Site:
        """The site, with what other replicas have written."""
        if self.log.shared and time.monotonic() >= self._retry_at:
            self.catch_up()
        return self.site

    async def _write(self, change: Callable[[], Result]) -> Result:
        result = await asyncio.get_running_loop().run_in_executor(self._writer, change)
        self.catch_up()
        return result

    async def append(self, entries: Sequence[Entry]) -> list[bool]:
        """When it returns, the entries are durable, and the next answer knows them."""
        return await self._write(lambda: self.log.append(entries)) if entries else []

    async def forget(self, user_id: str) -> None:
        notice = Entry({"type": "forget", "reader": digest(user_id), "time": int(time.time())}, "")
        await self._write(lambda: self.log.erase(user_id, notice))

    async def keep_house(self) -> None:
        """Until it is cancelled: follow the log, move the window on, and take snapshots."""
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.catch_up()
            try:
                if self.follower.outdated and self.log_reachable:
                    rebuilt = await loop.run_in_executor(self._chores, self._rebuild)
                    rebuilt.catch_up(self.log)
                    self.follower = rebuilt
                if time.monotonic() > self._saved_at + SNAPSHOT_SECONDS:
                    await loop.run_in_executor(self._chores, self._begin_snapshot())
            except (InputError, OSError) as error:
                progress.note(f"Housekeeping failed, and will be tried again: {error}")
                await asyncio.sleep(60 * _TICK_SECONDS)

    def _rebuild(self) -> Follower:
        follower = Follower.build(self.follower.blueprint, self.log)
        _warm_up(follower.site)
        return follower

    def _begin_snapshot(self) -> Callable[[], None]:
        """Copies the state now, and gives the function that writes the copy."""
        self._saved_at = time.monotonic()
        if self._saved_position == self.follower.position:
            return lambda: None
        capture, position = self.follower.capture(self._identity), self.follower.position

        def write() -> None:
            capture.write(self._snapshot)
            self._saved_position = position

        return write

    def stop(self) -> None:
        self._writer.shutdown()
        self._chores.shutdown()
        try:
            self._begin_snapshot()()
        except (InputError, OSError) as error:
            progress.note(f"No snapshot was written, so the next start reads more of the log: {error}")


def _warm_up(site: Site) -> None:
    """Encode the pool, and load the compiled code, before the first reader waits for either."""
    pool = site.candidates(site.newest + 1)
    site.session.expect(pool)
    site.catalogue.readers.number("")
    site.catalogue.articles.number("")
    site.recommend(site.requests(np.zeros(1, np.int32), site.newest + 1), pool, 1, reasons=True)


@contextmanager
def open_service(
    model: Path,
    state: Path,
    log: str | None = None,
    keep_days: int = KEEP_DAYS,
    refresh: str | None = None,
    device: str = "auto",
) -> Iterator[Service]:
    trained, protocol = load_model(model, device), Protocol.parse("replay", refresh, pooled=True)
    dataset = trained.dataset()
    key = key_of(trained.artifact.manifest, dataset.artifact.fingerprint, protocol, keep_days, code_digest())
    state.mkdir(mode=0o700, parents=True, exist_ok=True)  # what people read is private
    try:
        lock = FileLock(state / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another service is using {state}. Stop it, or give each replica a --state of its own."
        ) from None
    with lock, closing(open_log(log) if log else SqliteLog(state / SQLITE_FILE)) as opened:
        if isinstance(opened, RedisLog):
            opened.note_if_not_durable()
        with progress.task("Taking in the events so far"):
            service = Service(
                trained.name, Blueprint(trained.recommender, protocol, dataset, keep_days, key), opened, state
            )
        yield service
