"""The folder of `serve --state`. It holds all that a restart needs, so the training folders may change or go."""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.errors import InputError, UsageError
from dnrcli.site.logs import PROGRESS_FILE, open_redis
from dnrcli.site.logs.base import START, EventLog
from dnrcli.site.logs.redis import RedisLog
from dnrcli.site.logs.sqlite import SQLITE_FILE, SqliteLog
from dnrcli.site.sources import SiteSources
from dnrcli.store import artifacts
from dnrcli.store.files import write_json


@dataclass(frozen=True)
class Progress:
    """How far a log had been read."""

    place: str  # the address of a Redis log, or empty for the folder's own file
    identity: str
    position: str


def place_of(log: EventLog) -> str:
    return log.name if log.shared else ""


@dataclass(frozen=True)
class StateFolder:
    path: Path

    @property
    def model(self) -> Path:
        """A copy of the served model."""
        return self.path / "served-model"

    @property
    def start(self) -> Path:
        """The events that the site started with: those of the model's dataset."""
        return self.path / "starting-events"

    @property
    def snapshot(self) -> Path:
        return self.path / "snapshot"

    @property
    def loss_report(self) -> Path:
        """It is there from when the log has lost entries until someone deletes it."""
        return self.path / "lost-events.txt"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # what people read is private
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another service is using {self.path}. Stop it, or give each replica a --state of its own."
            ) from None
        with lock:
            yield

    def open_log(self, address: str | None, writable: bool) -> EventLog:
        if address is None:
            return SqliteLog(self.path / SQLITE_FILE, writable)
        log = open_redis(address, writable)
        if writable:
            log.check_server()
        return log

    def continue_log(self, address: str | None) -> EventLog:
        """Open the log for writing. Another one than before would undo withdrawals and erasures, so that is refused.

        The folder's own log can move into an empty Redis database.
        """
        done = self.last_progress()
        followed_redis = done is not None and done.place != "" and done.position != START
        if done and followed_redis and address is None:
            raise InputError(f"{self.path} follows the log {done.place}. Give it with --log, or use a new --state.")
        log = self.open_log(address, writable=True)
        if done and followed_redis and done.place != log.name and done.identity != log.identity():
            raise InputError(f"{self.path} follows the log {done.place}, not {log.name}. Give that, or a new --state.")
        # Format 2 did not record its log, and its folder may hold a file from before a change to Redis.
        was_on_redis = followed_redis or (done is None and log.head() != START)
        if isinstance(log, RedisLog) and (self.path / SQLITE_FILE).exists() and not was_on_redis:
            self._move_own_log(log)
        return log

    def _move_own_log(self, target: RedisLog) -> None:
        path = self.path / SQLITE_FILE
        with closing(SqliteLog(path, writable=True)) as own:
            if own.head() != START and target.head() != START:
                raise InputError(
                    f"Both {path} and {target.name} hold events. To move the first, name an empty Redis database. "
                    "To follow the second alone, use a new --state."
                )
            for entries in own.entries():
                target.append(entries)
            if own.head() != START:
                target.take_identity(own.identity())
                progress.note(f"The events of {path} have moved to {target.name}.")
        (self.path / PROGRESS_FILE).unlink(missing_ok=True)
        shutil.rmtree(self.snapshot, ignore_errors=True)
        path.unlink()

    def adopt(self, model_folder: Path | None) -> None:
        """Copy in a model and its dataset's events, unless they are here already."""
        if model_folder is None or (not model_folder.exists() and self._came_from(model_folder)):
            if not self.model.exists():
                raise UsageError(f"MODEL is missing: {self.path} has served none yet. Give it, or pipe it in.")
            if model_folder:
                progress.note(f"{model_folder} is gone, so the copy in {self.path} is served.")
            return
        model = artifacts.read(model_folder, "model")
        if not self._serves(model):
            self._copy_events(model)
            self._copy_model(model)
        if not self._came_from(model_folder):
            write_json(self.path / "model-path.json", str(model_folder.resolve()))

    def _came_from(self, model_folder: Path) -> bool:
        with suppress(OSError, ValueError):
            return json.loads((self.path / "model-path.json").read_bytes()) == str(model_folder.resolve())
        return False

    def _serves(self, model: artifacts.Artifact) -> bool:
        with suppress(InputError):
            return self._starts_from(model) and _without_links(artifacts.read(self.model)) == _without_links(model)
        return False

    def _starts_from(self, model: artifacts.Artifact) -> bool:
        with suppress(InputError):
            return artifacts.read(self.start).manifest["dataset"] == model.manifest["sources"]["dataset"]["fingerprint"]
        return False

    def _copy_events(self, model: artifacts.Artifact) -> None:
        try:
            dataset = Dataset(model.source("dataset"))
        except InputError:
            if self._starts_from(model):
                return
            raise
        self.write_start(SiteSources.of(dataset), dataset.artifact.fingerprint, erasures="")

    def write_start(self, sources: SiteSources, dataset: str, erasures: str) -> None:
        """`dataset` is a fingerprint, and `erasures` stands for those that `sources` is without."""
        with artifacts.write(self.start, "events") as draft:
            sources.save(draft.folder)
            draft.manifest = {"dataset": dataset, "erasures": erasures}

    def _copy_model(self, model: artifacts.Artifact) -> None:
        with artifacts.write(self.model, "model") as draft:
            for name in model.manifest["files"]:
                shutil.copyfile(model.path / name, draft.folder / name)
            draft.manifest = _without_links(model)

    def last_progress(self) -> Progress | None:
        with suppress(OSError, ValueError, TypeError):
            return Progress(**json.loads((self.path / PROGRESS_FILE).read_bytes()))
        return None

    def note_progress(self, done: Progress) -> None:
        write_json(self.path / PROGRESS_FILE, vars(done))


def _without_links(model: artifacts.Artifact) -> dict[str, object]:
    return {key: value for key, value in model.manifest.items() if key not in ("sources", "checksum")}
