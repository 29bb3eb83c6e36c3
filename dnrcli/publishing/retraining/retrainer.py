"""Starts retrainings, and keeps the service on the model that the history names.

A takeover or a rollback first changes the history. Then every replica follows it, and so does a restart.
"""

import asyncio
import shutil
import time
from contextlib import suppress
from dataclasses import replace

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.publishing.health import Health, Problem
from dnrcli.publishing.housekeeping import Housekeeping
from dnrcli.publishing.live_site import LiveSite
from dnrcli.publishing.retraining import trainer
from dnrcli.publishing.retraining.history import Attempt, History
from dnrcli.publishing.retraining.redis_store import RedisModelStore
from dnrcli.publishing.retraining.store import LEASE_SECONDS, ModelStore
from dnrcli.publishing.setup import Recipe
from dnrcli.publishing.state import StateFolder
from dnrcli.site.logs.base import EventLog, LogError
from dnrcli.site.logs.redis import RedisLog

_RENEWAL_SECONDS = 2
_LEASE_MARGIN_SECONDS = 1  # a retraining is stopped this long before another replica could begin one
_INTERRUPTED = "The retraining was interrupted, so the old model stays."
_OVERTAKEN = "The served model changed during the retraining, so the new one was dropped."


def open_store(state: StateFolder, log: EventLog) -> ModelStore:
    shutil.rmtree(state.retraining, ignore_errors=True)  # what a killed retraining has left
    store = RedisModelStore(state, log) if isinstance(log, RedisLog) else ModelStore(state)
    with suppress(LogError):  # the folder's history serves until the server answers
        store.refresh()
    state.retrained.keep_only(store.needed_models())
    return store


def model_to_start_with(store: ModelStore, health: Health) -> str | None:
    """The model that the history names. If that cannot be had, the one before it."""
    for model in reversed(store.history.models):
        try:
            store.fetch(model)
        except InputError as error:
            health.fail(Problem.MODEL, error)
        else:
            progress.note("A retrained model is served. POST /model/rollback goes back to the one before it.")
            return model
    return None


class Retrainer:
    """`period` is the seconds between two retrainings. With None, one begins only when it is asked for."""

    def __init__(
        self,
        store: ModelStore,
        period: int | None,
        live_site: LiveSite,
        housekeeping: Housekeeping,
        health: Health,
        log_address: str | None,
    ) -> None:
        self.store = store
        self._period = period
        self._live_site = live_site
        self._housekeeping = housekeeping
        self._health = health
        self._log_address = log_address
        self._running: asyncio.Task[None] | None = None  # the training, and then the switch to its model
        self._is_training = False  # only during the training
        self._starting = asyncio.Lock()
        self._following = asyncio.Lock()

    @property
    def _recipe(self) -> Recipe:
        return self._live_site.follower.setup.recipe

    @property
    def _is_running_here(self) -> bool:
        return self._running is not None and not self._running.done()

    @property
    def is_retraining(self) -> bool:
        """On this replica or on another."""
        return self._is_running_here or self.store.is_claimed

    @property
    def next_retraining(self) -> float | None:
        return self.store.history.next_retraining(self._period) if self._period else None

    @property
    def _is_due(self) -> bool:
        return self.next_retraining is not None and time.time() >= self.next_retraining

    # Following the history

    async def run_once(self) -> bool:
        """Follow the history, and begin a retraining if one is due. Returns False if the health has a problem now."""
        try:
            await self._follow()
            if self._is_due and not self.is_retraining:
                await self.start(only_if_due=True)
        except LogError:  # the health reports that by itself
            pass
        except Exception as error:
            self._health.fail(Problem.MODEL, error)
            return False
        return True

    async def _follow(self) -> None:
        async with self._following:
            await asyncio.to_thread(self.store.refresh)
            chosen = self.store.history.served
            if chosen != self._recipe.retrained:
                if chosen:
                    await asyncio.to_thread(self.store.fetch, chosen)
                await self._housekeeping.switch(lambda setup: setup.with_model(chosen))
                progress.note(f"Now serving the model {chosen or self.store.history.named}.")
                if not self._is_training:  # a training may need a model that the history does not name
                    needed = [chosen, *await asyncio.to_thread(self.store.needed_models)]
                    await asyncio.to_thread(self._recipe.state.retrained.keep_only, needed)
            self._health.recover(Problem.MODEL)

    @property
    def serves_the_chosen_model(self) -> bool:
        return self._recipe.retrained == self.store.history.served

    async def roll_back(self, version: str | None = None) -> bool:
        """Returns when the previous model is served. False if there is none, or if `version` is not the served one."""
        await asyncio.to_thread(self.store.refresh)
        served = self.store.history.served
        if served is None or version not in (None, served):
            return False
        await asyncio.to_thread(self.store.change, lambda history: history.rolled_back_from(served))
        await asyncio.shield(self.run_once())  # it goes on even if the client leaves
        return True

    # Retraining

    async def start(self, only_if_due: bool = False) -> None:
        """Begin a retraining in the background, unless one is running. It does not wait for the result."""
        async with self._starting:
            if self._is_running_here or not await asyncio.to_thread(self.store.claim):
                return
            # This stays in the history if the process is killed. Otherwise the result replaces it.
            attempt = Attempt(outcome="interrupted", message=_INTERRUPTED)
            try:
                await asyncio.to_thread(self.store.refresh)  # another replica may just have finished one
                if self._is_due or not only_if_due:
                    await asyncio.to_thread(self.store.change, lambda history: history.with_attempt(attempt))
                    self._running = asyncio.create_task(self._retrain(attempt.id))
            finally:
                if not self._is_running_here:
                    await asyncio.to_thread(self.store.release)

    async def finished(self) -> None:
        """Wait for this replica's retraining, if one is running."""
        if self._running:
            await asyncio.wait([self._running])

    async def stop(self) -> None:
        if self._running:
            self._running.cancel()
        await self.finished()

    async def _retrain(self, attempt_id: str) -> None:
        self._is_training = True
        try:
            async with asyncio.timeout(LEASE_SECONDS - _LEASE_MARGIN_SECONDS) as lease_end:
                renewing = asyncio.create_task(self._keep_renewing(lease_end))
                try:
                    await self._train_and_record(attempt_id)
                finally:
                    renewing.cancel()
            progress.note(self.store.history.attempts[0].message)
        except (TimeoutError, InputError, OSError) as error:  # the history cannot be written
            progress.note(f"{_INTERRUPTED} {str(error) or 'The log could not be reached.'}")
        finally:
            self._is_training = False
            await asyncio.to_thread(shutil.rmtree, self._recipe.state.retraining, ignore_errors=True)
            await asyncio.to_thread(self.store.release)
        await self.run_once()

    async def _keep_renewing(self, lease_end: asyncio.Timeout) -> None:
        loop = asyncio.get_running_loop()
        if not self._log_address:  # there is no other replica
            lease_end.reschedule(None)
            return
        while True:
            await asyncio.sleep(_RENEWAL_SECONDS)
            asked = loop.time()
            with suppress(LogError):
                await asyncio.to_thread(self.store.renew)
                if not lease_end.expired():
                    lease_end.reschedule(asked + LEASE_SECONDS - _LEASE_MARGIN_SECONDS)

    async def _train_and_record(self, attempt_id: str) -> None:
        before = self.store.history
        recipe = replace(self._recipe, retrained=before.served)
        job = trainer.Job(recipe=recipe, log_address=self._log_address, judged_until=before.judged_until)
        new_model = None
        try:
            if before.served:
                async with self._following:
                    await asyncio.to_thread(self.store.fetch, before.served)
            result = await trainer.train_in_child(job)
            if result.outcome == "took_over":
                new_model = await asyncio.to_thread(self.store.add, job.new_model)
        except Exception as error:  # of any type: the old model stays, whatever went wrong
            message = f"The retraining failed, so the old model stays. {error}"
            result = trainer.Result(outcome="failed", message=message, judged_until=before.judged_until)

        def record(history: History) -> History:
            attempt = Attempt(id=attempt_id, outcome=result.outcome, message=result.message)
            if new_model and history.served not in (before.served, new_model):
                attempt = Attempt(id=attempt_id, outcome="refused", message=_OVERTAKEN)
            elif new_model:
                history = history.taken_over_by(new_model)
            return history.with_verdict(attempt, result.judged_until)

        await asyncio.to_thread(self.store.change, record)
