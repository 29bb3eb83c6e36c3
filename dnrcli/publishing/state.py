"""The folder of `serve --state`. It holds all that a restart needs, so the training folders may be deleted.

The service's log holds the events that it has received. It is an SQLite file in this folder, or a Redis database that
several replicas share. An artifact is a folder that dnr wrote, with a manifest that lists its files and its sources.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.errors import InputError, UsageError
from dnrcli.old_formats.service_logs import folder_may_have_followed_redis
from dnrcli.publishing.model_copies import ModelShelf, copy_model, manifest_without_links
from dnrcli.site.logs import PROGRESS_FILE, open_redis
from dnrcli.site.logs.base import START, EventLog
from dnrcli.site.logs.redis import RedisLog
from dnrcli.site.logs.sqlite import SQLITE_FILE, SqliteLog
from dnrcli.site.sources import SiteSources
from dnrcli.store import artifacts
from dnrcli.store.artifacts import Artifact
from dnrcli.store.files import write_json

_MODEL_PATH_FILE = "model-path.json"  # where the served model was copied from
_OWNER_ONLY = 0o700  # the folder's permissions: what people read is private


@dataclass(frozen=True)
class LogProgress:
    """Which log the service follows, and how far it has read it."""

    place: str  # the address of a Redis log, or "" for the folder's SQLite file
    identity: str  # the log's random id. A log that was wiped gets a new one.
    position: str  # the position of the last entry that was read, or START if none was

    @classmethod
    def of(cls, log: EventLog, identity: str, position: str) -> "LogProgress":
        place = log.name if log.shared else ""  # only a Redis log is shared
        return cls(place, identity, position)

    @property
    def has_read_from_redis(self) -> bool:
        return self.place != "" and self.position != START


@dataclass(frozen=True)
class StateFolder:
    path: Path

    @property
    def model(self) -> Path:
        """A copy of the model that the user named. It is served until a retrained one takes over."""
        return self.path / "served-model"

    @property
    def retrained(self) -> ModelShelf:
        return ModelShelf(self.path / "retrained-models")

    @property
    def model_history(self) -> Path:
        """Says which retrained model is served, if any."""
        return self.path / "model-history.json"

    @property
    def earlier_model_history(self) -> Path:
        """The history that was set aside when another model was named."""
        return self.path / "earlier-model-history.json"

    @property
    def retraining(self) -> Path:
        """The files of a retraining that is running."""
        return self.path / "retraining"

    @property
    def download(self) -> Path:
        """A model that is arriving from Redis."""
        return self.path / "download"

    @property
    def arms(self) -> ModelShelf:
        """The models that the site file names as arms."""
        return ModelShelf(self.path / "arms")

    @property
    def site_file(self) -> Path:
        """The last good file of `--site`, with the ids of its arms' models."""
        return self.path / "site-file.json"

    @property
    def starting_events(self) -> Path:
        """The articles and events of the model's dataset. The site starts with them."""
        return self.path / "starting-events"

    @property
    def snapshot(self) -> Path:
        """The saved state of the site, which spares a restart from reading the whole log."""
        return self.path / "snapshot"

    @property
    def sqlite_log(self) -> Path:
        return self.path / SQLITE_FILE

    @property
    def loss_report(self) -> Path:
        """This file is written when the log has lost entries. It stays until someone deletes it."""
        return self.path / "lost-events.txt"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder if needed, and keep other services out of it."""
        self.path.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another service is using {self.path}. Stop it, or give each replica a --state of its own."
            ) from None
        with lock:
            yield

    # The log. An address of None means the folder's SQLite file.

    def open_log(self, address: str | None, writable: bool) -> EventLog:
        if address is None:
            return SqliteLog(self.sqlite_log, writable)
        log = open_redis(address, writable)
        if writable:
            log.check_server()  # refuses a server whose settings let it evict the log
        return log

    def continue_log(self, address: str | None) -> EventLog:
        """Open the log for writing. It must be the log that this folder followed before.

        A different log would bring back withdrawn articles and erased readers. There is one exception: if the folder
        has used its SQLite file so far, that file's entries are moved into an empty Redis database at `address`.
        """
        last_read = self.last_progress()
        if last_read and last_read.has_read_from_redis:
            return self._reopen_redis(address, last_read)
        log = self.open_log(address, writable=True)
        if isinstance(log, RedisLog) and self.sqlite_log.exists():
            # An older release left the SQLite file in place after a change to Redis. Such a file must not be moved.
            file_is_a_leftover = folder_may_have_followed_redis(
                has_progress_file=last_read is not None, redis_has_entries=log.head() != START
            )
            if not file_is_a_leftover:
                self._move_sqlite_log(log)
        return log

    def _reopen_redis(self, address: str | None, last_read: LogProgress) -> EventLog:
        message_start = f"{self.path} follows the log {last_read.place}"
        if address is None:
            raise InputError(f"{message_start}. Give it with --log, or use a new --state.")
        log = self.open_log(address, writable=True)
        # A server that has moved keeps its identity, and one that was wiped keeps its address.
        is_same_log = log.name == last_read.place or log.identity() == last_read.identity
        if not is_same_log:
            raise InputError(f"{message_start}, not {log.name}. Give that, or a new --state.")
        return log

    def _move_sqlite_log(self, target: RedisLog) -> None:
        with closing(SqliteLog(self.sqlite_log, writable=True)) as source:
            if source.head() != START:  # it has entries
                self._copy_entries(source, target)
        # The progress file and the snapshot hold positions of the SQLite log, which mean nothing in Redis.
        (self.path / PROGRESS_FILE).unlink(missing_ok=True)
        shutil.rmtree(self.snapshot, ignore_errors=True)
        self.sqlite_log.unlink()

    def _copy_entries(self, source: SqliteLog, target: RedisLog) -> None:
        if target.head() != START:  # it has entries
            raise InputError(
                f"Both {source.name} and {target.name} hold events. To move the first, name an empty Redis database. "
                "To follow the second alone, use a new --state."
            )
        for entries in source.entries():
            target.append(entries)
        target.take_identity(source.identity())  # so that it counts as the same log, only in another place
        progress.note(f"The events of {source.name} have moved to {target.name}.")

    def last_progress(self) -> LogProgress | None:
        """None if the file is missing or damaged."""
        try:
            return LogProgress(**json.loads((self.path / PROGRESS_FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def save_progress(self, last_read: LogProgress) -> None:
        write_json(self.path / PROGRESS_FILE, asdict(last_read))

    # The model and its dataset's events

    def adopt(self, model_folder: Path | None) -> None:
        """Copy in a model and its dataset's events, unless they are here already. None keeps the present model."""
        if model_folder is None:
            self._require_a_model()
            return
        if not model_folder.exists() and self._model_came_from(model_folder):
            self._require_a_model()
            progress.note(f"{model_folder} is gone, so the copy in {self.path} is served.")
            return
        model = artifacts.read(model_folder, "model")
        is_here_already = self._has_events_of(model) and self._has_copy_of(model)
        if not is_here_already:
            self._copy_events(model)
            copy_model(model, self.model)
        if not self._model_came_from(model_folder):
            write_json(self.path / _MODEL_PATH_FILE, str(model_folder.resolve()))

    def _require_a_model(self) -> None:
        if not self.model.exists():
            raise UsageError(f"MODEL is missing: {self.path} has served none yet. Give it, or pipe it in.")

    def _model_came_from(self, model_folder: Path) -> bool:
        try:
            stored_path = json.loads((self.path / _MODEL_PATH_FILE).read_bytes())
        except (OSError, ValueError):
            return False
        return stored_path == str(model_folder.resolve())

    def _has_copy_of(self, model: Artifact) -> bool:
        try:
            copy = artifacts.read(self.model)
        except InputError:
            return False
        return manifest_without_links(copy) == manifest_without_links(model)

    def _has_events_of(self, model: Artifact) -> bool:
        """Whether the starting events are those of the dataset that this model was trained on."""
        try:
            events = artifacts.read(self.starting_events)
        except InputError:
            return False
        return events.manifest["dataset"] == model.manifest["sources"]["dataset"]["fingerprint"]

    def _copy_events(self, model: Artifact) -> None:
        try:
            dataset = Dataset(model.source("dataset"))
        except InputError:
            if self._has_events_of(model):  # the dataset is gone or has changed, but its events were copied earlier
                return
            raise
        self.write_starting_events(SiteSources.of(dataset), dataset.artifact.fingerprint, erasures_key="")

    def write_starting_events(self, sources: SiteSources, dataset_fingerprint: str, erasures_key: str) -> None:
        """`sources` has the articles and events. `erasures_key` is a hash of the reader erasures applied, or ""."""
        with artifacts.write(self.starting_events, "events") as draft:
            sources.save(draft.folder)
            draft.manifest = {"dataset": dataset_fingerprint, "erasures": erasures_key}
