"""The service behind the routes: a log, a site that follows it, and the housekeeping."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from dnrcli import progress
from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError
from dnrcli.machine import release_memory
from dnrcli.publishing import losses
from dnrcli.publishing.encoding import EncodingAhead
from dnrcli.publishing.follower import Follower, Setup
from dnrcli.publishing.health import Health, Problem
from dnrcli.publishing.snapshotter import write_snapshot, write_snapshot_apart
from dnrcli.publishing.state import Progress, StateFolder, place_of
from dnrcli.site import lists
from dnrcli.site.events import Article, Erase, Event, digest
from dnrcli.site.logs.base import Entry, EventLog, LogError, Stored
from dnrcli.site.records import Logged, events_in
from dnrcli.site.site import Site
from dnrcli.site.window import KEEP_DAYS
from dnrcli.workflows.train import load_model

Result = TypeVar("Result")
SNAPSHOT_SECONDS = 600
TICK_SECONDS = 0.5
RETRY_SECONDS = 15  # after housekeeping has failed
SMALL_SITE = 10_000  # events. Up to this, a rebuild is over sooner than a process would start.
_TAKEN_AT_ONCE = 100  # entries; answers go on between two batches
_PAUSE_SECONDS = 0.01  # between the steps of a thread's work in Python, so that answers go on
_READ_WAIT_SECONDS = 0.05  # that an answer waits for what other replicas have written
_WRITE_WAIT_SECONDS = 5.0  # that a write waits for its turn, and then for the site to take it in


class Service:
    """Only the event loop's thread touches the site, and it does nothing slow.

    Threads write the log, read Redis, encode articles and load snapshots. Another process writes the snapshots.
    """

    def __init__(self, setup: Setup, log: EventLog, log_address: str | None) -> None:
        self.setup = setup
        self.log = log
        self.health = Health()
        self.entries_taken = 0
        self._log_address = log_address
        self._place = place_of(log)
        self._write_thread = ThreadPoolExecutor(1)
        self._read_thread = ThreadPoolExecutor(1)
        self._chore_thread = ThreadPoolExecutor(1)
        self._following = asyncio.Lock()
        self._housekeeping = asyncio.Lock()
        self._catching_up: asyncio.Task[None] | None = None  # the next catch-up, which has not begun to read
        self._behind_since: float | None = None  # when the catch-up under way began
        self._noted: Progress | None = None
        self._saved_position: str | None = None
        self._snapshot_due = time.monotonic() + SNAPSHOT_SECONDS
        assert setup.config.model
        self.encoding = EncodingAhead(setup.config.model.sentence_encoder())
        losses.check_at_start(setup.state, log)
        self.follower = Follower.up_to_date(setup, log)
        if self.follower.log_reader.erasures:  # the last snapshot may still hold an erased reader
            self._snapshot_due = time.monotonic()
        self._warm_up(self.follower)
        self.follower.rehearse()
        self._note_progress(self._progress())

    @property
    def site(self) -> Site:
        return self.follower.site

    def _warm_up(self, follower: Follower, pause: float = 0) -> None:
        """Encode what lists need, and load the compiled code, before a reader waits for either."""
        site = follower.site
        site.build_indexes(pause)
        now = site.clock + 1
        readers = site.record.readers()
        encoded = lists.encode_ahead(site, now, readers)
        self.encoding.done.update(site.catalogue.articles.names_of(encoded).to_list())
        pool = lists.candidates(site, now)
        for users in (readers[:1], np.array([site.reader("")], np.int32)):
            if len(users):
                lists.recommend(site, lists.requests_of(site, users, now), pool, 1, reasons=True)

    # Following the log

    async def current(self) -> Site:
        """The site, with what other replicas have written if the log says so at once."""
        is_slow = self._behind_since is not None and time.monotonic() > self._behind_since + _READ_WAIT_SECONDS
        if self.log.shared and not is_slow and Problem.READING not in self.health.problems:
            await asyncio.wait([self.catch_up()], timeout=_READ_WAIT_SECONDS)
        return self.site

    def catch_up(self) -> "asyncio.Task[None]":
        """A task that takes in all that the log has now. Callers that come while another one runs share the next."""
        if self._catching_up is None:
            self._catching_up = asyncio.create_task(self._catch_up())
        return self._catching_up

    async def _catch_up(self) -> None:
        async with self._following:
            self._catching_up = None
            self._behind_since = time.monotonic()
            try:
                self.entries_taken += await self._follow(self.follower)
            except LogError as error:
                self.health.fail(Problem.READING, error)
            except Exception as error:
                self.health.fail(Problem.FOLLOWING, error)
            else:
                self.health.recover(Problem.READING)
                self.health.recover(Problem.FOLLOWING)
            finally:
                self._behind_since = None

    async def _follow(self, follower: Follower) -> int:
        """Gives how many entries it took in."""
        count = 0
        while True:
            intact, batch = await self._next_entries(follower.position)
            if not intact and follower.checked_position != follower.position:
                await self._check_for_loss(follower)
            if batch:
                events = events_in([stored.text for stored in batch])
                await self.encoding.for_events(follower.site, [logged.event for logged in events])
                follower.take(events, batch[-1].position)
                _expect_articles(follower.site, events)
                count += len(batch)
            if len(batch) < _TAKEN_AT_ONCE:
                return count
            await asyncio.sleep(0)

    async def _next_entries(self, position: str) -> tuple[bool, list[Stored]]:
        """Reading the folder's own file takes microseconds, which is less than handing it to a thread."""
        if self.log.shared:
            return await _in(self._read_thread, self.log.follow, position, _TAKEN_AT_ONCE)
        return self.log.follow(position, _TAKEN_AT_ONCE)

    async def _check_for_loss(self, follower: Follower) -> None:
        done = Progress(self._place, follower.identity, follower.position)
        if await _in(self._read_thread, losses.has_lost_entries, self.log, done):
            self.health.problems.add(Problem.LOSS)
            site = follower.site
            lasting = losses.Lasting(set(site.withdrawn), dict(site.rows.changed), list(follower.log_reader.erasures))
            await _in(self._read_thread, losses.recover, self.setup.state, self.log, lasting)
        follower.checked_position = follower.position
        follower.differs_from_log = True

    # Writing

    async def append(self, events: Sequence[Event], keys: Sequence[str]) -> list[bool]:
        """Gives whether each event was new. They are durable by then.

        The next answer knows them too, unless the log has become unreadable. `health` then says so.
        """
        if not events:
            return []
        await self.encoding.for_events(self.site, events)  # before the log, so that no later event waits for it
        arrival = self.site.clock

        def write() -> list[bool]:
            return self.log.append(
                [Entry.of(Logged(event, arrival), key) for event, key in zip(events, keys, strict=True)]
            )

        new = await self._write(write)
        if self.log.shared or self._following.locked():
            await asyncio.wait([self.catch_up()], timeout=_WRITE_WAIT_SECONDS)
        else:
            await self._catch_up()
        return new

    async def _write(self, change: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + _WRITE_WAIT_SECONDS

        def in_time() -> Result:
            if time.monotonic() > deadline:
                raise LogError(f"The log {self.log.name} cannot be used: it does not keep up.")
            return change()

        try:
            result = await _in(self._write_thread, in_time)
        except LogError as error:
            self.health.fail(Problem.WRITING, error)
            raise
        self.health.recover(Problem.WRITING)
        return result

    async def erase(self, user_id: str) -> bool:
        """When it returns, the reader is in none of this service's files or answers. Gives whether they were known."""
        await asyncio.shield(self.catch_up())
        was_known = self.site.reader(user_id) >= 0
        readers = [digest(name) for name in self.site.same_reader(user_id)]
        notices = [Entry.of(Logged(Erase(reader, int(time.time()), self.site.clock))) for reader in readers]
        await self._write(lambda: self.log.erase(readers, notices))
        self.follower.differs_from_log = True
        if not await asyncio.shield(self.maintain()):
            raise LogError("The erasure is logged, but not finished: see the service's output.")
        return was_known

    # Housekeeping

    async def keep_following(self) -> None:
        """Until it is cancelled: take in other replicas' events, and see whether a broken log works again."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            await asyncio.shield(self.catch_up())
            if Problem.WRITING in self.health.problems:
                await asyncio.gather(self._write(self.log.check_writable), return_exceptions=True)

    async def keep_maintaining(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if Problem.READING not in self.health.problems and not await self.maintain():
                await asyncio.sleep(RETRY_SECONDS)

    async def maintain(self) -> bool:
        """Move the window, finish erasures, and write a snapshot if one is due. Gives whether that worked."""
        async with self._housekeeping:
            try:
                await self._maintain()
            except Exception as error:  # of any kind: polars, for one, has its own for a full disk
                self.health.fail(Problem.HOUSEKEEPING, error)
                return False
            self.health.recover(Problem.HOUSEKEEPING)
            return True

    async def _maintain(self) -> None:
        await asyncio.shield(self.catch_up())
        if self.follower.needs_rebuild:
            await self._write_snapshot()
            await self._switch_to_snapshot()
        elif time.monotonic() >= self._snapshot_due and self._saved_position != self.follower.position:
            await self._write_snapshot()
        # SQLite purges on the connection that writes. Redis takes long, and must not hold up the writes.
        await _in(self._chore_thread if self.log.shared else self._write_thread, self.log.purge)
        await _in(self._chore_thread, self._note_progress, self._progress())

    async def _write_snapshot(self) -> None:
        position = self.follower.position
        if self.follower.size <= SMALL_SITE:
            await _in(self._chore_thread, write_snapshot, self.setup, self.log)
        else:
            await write_snapshot_apart(self.setup, self._log_address)
        self._saved_position = position
        self._snapshot_due = time.monotonic() + SNAPSHOT_SECONDS

    async def _switch_to_snapshot(self) -> None:
        def load() -> Follower:
            follower = Follower.load(self.setup, self.log)
            if follower is None:
                raise InputError("The snapshot that was just written cannot be used.")
            self._warm_up(follower, _PAUSE_SECONDS)
            return follower

        follower = await _in(self._chore_thread, load)
        await self._follow(follower)  # most of the tail, while the old site still takes in events
        async with self._following:
            await self._follow(follower)
            old = [self.follower]  # a list, so that another thread can drop the last reference
            self.follower = follower
        await _in(self._chore_thread, _free, old)

    def _progress(self) -> Progress:
        return Progress(self._place, self.follower.identity, self.follower.position)

    def _note_progress(self, done: Progress) -> None:
        if self.setup.state.loss_report.exists():
            self.health.problems |= {Problem.LOSS}
        else:
            self.health.recover(Problem.LOSS)
        if done != self._noted:
            self.setup.state.note_progress(done)
            self._noted = done

    def stop_threads(self) -> None:
        self.encoding.close()
        for threads in (self._write_thread, self._read_thread, self._chore_thread):
            threads.shutdown(cancel_futures=True)

    def stop(self) -> None:
        """Call this when the event loop answers no more."""
        self.stop_threads()
        try:
            if self.follower.differs_from_log:
                write_snapshot(self.setup, self.log)
            elif self._saved_position != self.follower.position:
                self.follower.save()
                self._note_progress(self._progress())
        except Exception as error:
            progress.note(f"No snapshot was written, so the next start reads more of the log: {error}")


async def _in(threads: ThreadPoolExecutor, work: Callable[..., Result], *arguments: object) -> Result:
    return await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)


def _expect_articles(site: Site, events: Sequence[Logged]) -> None:
    """A batch's new articles are described now, so that no single answer has to describe thousands."""
    if ids := [logged.event.news_id for logged in events if isinstance(logged.event, Article)]:
        numbers = site.catalogue.articles.numbers(ids)
        site.sessions["model"].expect(numbers[numbers >= 0])


def _free(holder: list[Follower]) -> None:
    """A large site takes a while to free."""
    holder.clear()
    release_memory()


@contextmanager
def open_service(
    model: Path | None,
    state: Path,
    log: str | None = None,
    keep_days: int = KEEP_DAYS,
    refresh: str | None = None,
    device: str = "auto",
) -> Iterator[Service]:
    """Without a model, it serves the one that `state` has served last."""
    protocol = Protocol.parse("replay", refresh, pooled=True)
    folder = StateFolder(state)
    if model and model.exists():
        load_model(model, "cpu")  # one that cannot run must not replace the folder's own
    with folder.locked(), closing(folder.continue_log(log)) as opened:
        with progress.task("Taking in the events so far"):
            folder.adopt(model)
            service = Service(Setup.of(folder, protocol, keep_days, device), opened, log)
        yield service
