"""Keeps the history of models, and the retrained models themselves, in the service's folder."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.publishing.model_copies import model_id
from dnrcli.publishing.retraining.history import History
from dnrcli.publishing.state import StateFolder
from dnrcli.store import artifacts
from dnrcli.store.files import write_json

LEASE_SECONDS = 15  # The right to retrain ends this long after its last renewal.


class ModelStore:
    """The store of a service without replicas. Its methods may be slow, and may be called from any thread."""

    def __init__(self, state: StateFolder) -> None:
        self.is_claimed = False  # whether some replica is retraining, when it was last known
        self._state = state
        self._named = artifacts.read(state.model, "model")
        self._lock = threading.Lock()
        stored = _read_history(state.model_history)
        named_id = model_id(self._named)
        if stored and stored.named == named_id:
            self.history = stored
            return
        # The user has named another model. After a crash between these steps, that model's history is the one kept.
        if not self._take_back(named_id):
            self._keep(History(named=named_id, since=time.time()))
        if stored and stored.models:
            self._set_aside(stored)

    def _set_aside(self, history: History) -> None:
        """Keep the history and the models of the last named model that had any. Naming it again restores them."""
        write_json(self._state.earlier_model_history, history.model_dump())
        progress.note("Another model is named. To get the retrained ones back, name the earlier model again.")

    def _take_back(self, named_id: str) -> bool:
        """Go on with the history that was set aside, if it is this model's."""
        earlier = _read_history(self._state.earlier_model_history)
        if earlier is None or earlier.named != named_id:
            return False
        self._keep(earlier)
        self._state.earlier_model_history.unlink()
        return True

    def needed_models(self) -> list[str]:
        """The ids of the retrained models whose files must be kept."""
        earlier = _read_history(self._state.earlier_model_history)
        return self.history.models + (earlier.models if earlier else [])

    def _keep(self, history: History) -> None:
        write_json(self._state.model_history, history.model_dump())
        self.history = history

    def refresh(self) -> None:
        """Learn what other replicas have changed."""

    def change(self, edit: Callable[[History], History]) -> None:
        """Change the history durably, in one step."""
        with self._lock:
            self._keep(edit(self.history))

    # Models

    def add(self, model_folder: Path) -> str:
        """Store a new model, before the history names it. Returns its id."""
        return self._state.retrained.add(artifacts.read(model_folder, "model"))

    def fetch(self, model: str) -> None:
        """Make sure that the service's folder has a whole copy of this model."""
        artifacts.read(self._state.retrained.folder(model), "model")

    # The right to retrain

    def claim(self) -> bool:
        """False if another replica has it."""
        self.is_claimed = True
        return True

    def renew(self) -> None:
        """Raises LogError if that was not possible."""

    def release(self) -> None:
        self.is_claimed = False


def _read_history(path: Path) -> History | None:
    try:
        return History.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise InputError(f"{path} is damaged. Delete it to go on without the retrained models that it names.") from None
