"""The one training loop: batches, validation, early stopping, and resuming."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.machine import reseed
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.network import Network
from dnrcli.models.neural.training.checkpoints import read_state, save_state
from dnrcli.models.neural.training.collate import Collator
from dnrcli.models.neural.training.processes import ProcessGroup
from dnrcli.models.neural.training.schedule import Schedule
from dnrcli.models.neural.training.updates import PaddedUpdater, Updater
from dnrcli.store.artifacts import Checkpoint

_EPOCHS_WITHOUT_VALIDATION = 3
_SAVE_SECONDS = 120
_NEGATIVES_STREAM, _DROPOUT_STREAM = 1, 2  # of random numbers
_STEPS_A_READING = 50  # of the losses, when batches are padded: on a GPU each reading is a wait


class Samples(Protocol):
    def __len__(self) -> int: ...

    def batch(self, samples: np.ndarray, rng: np.random.Generator, share: slice) -> Batch: ...


@dataclass
class Record:
    """How far training has come."""

    step: int = 0
    samples: int = 0
    seconds: float = 0.0  # in steps alone
    losses: list[float] = field(default_factory=list)  # since the last validation
    curve: list[dict[str, Any]] = field(default_factory=list)
    best: int | None = None  # a place in `curve`
    stopped: Literal["interrupted", "diverged"] | None = None

    def facts(self) -> dict[str, Any]:
        speed = round(self.samples / max(self.seconds, 1e-9))
        best = {} if self.best is None else {f"best_{key}": self.curve[self.best][key] for key in ("epoch", "auc")}
        return {"steps": self.step, "samples_per_second": speed, **best, "stopped": self.stopped, "curve": self.curve}


class Trainer:
    """All randomness of a step comes from the seed and the step's number, so a resumed run is the same run."""

    def __init__(self, module: Network, samples: Samples, schedule: Schedule, seed: int) -> None:
        if not len(samples):
            raise InputError("No training impression has both a click and an unclicked candidate.")
        self.module = module
        self.samples = samples
        self.schedule = schedule
        self.seed = seed
        self.processes = ProcessGroup(module.device)
        self.updater = Updater(module, schedule, self.processes)
        self.padded: PaddedUpdater | None = None
        self.steps_per_epoch = math.ceil(len(samples) / schedule.batch_size)
        self.record = Record()
        self.best_weights: dict[str, Tensor] = {}
        self._order = (-1, np.zeros(0, int))

    def pad_batches(self, collator: Collator) -> None:
        self.padded = PaddedUpdater(self.updater, collator)

    def _samples_of(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        if self._order[0] != epoch:
            self._order = (epoch, np.random.default_rng([self.seed, epoch]).permutation(len(self.samples)))
        return self._order[1][place * self.schedule.batch_size :][: self.schedule.batch_size]

    def draw(self, step: int) -> Batch:
        """This process's share. One that has none takes a sample without weight, to join the exchange of gradients."""
        samples = self._samples_of(step)
        rank = self.processes.rank
        share = slice(0, 1) if rank >= len(samples) else slice(rank, None, self.processes.size)
        return self.samples.batch(samples, np.random.default_rng([self.seed, _NEGATIVES_STREAM, step + 1]), share)

    def batch(self, step: int) -> Batch:
        """The same, over only its own articles."""
        return self.draw(step).compact()

    def step(self) -> Tensor:
        """One update. Gives this process's part of the batch's mean loss."""
        step = self.record.step
        size = self.schedule.batch_size
        count = min(size, len(self.samples) - step % self.steps_per_epoch * size)
        weight = 0.0 if self.processes.rank >= count else 1 / count
        seed = int(np.random.default_rng([self.seed, _DROPOUT_STREAM, step + 1]).integers(2**62))
        reseed(self.module.device, seed + self.processes.rank)
        if not self.module.training:
            self.module.train()
        if self.padded:
            loss = self.padded.update(self.draw(step), weight, step)
        else:
            loss = self.updater.update(self.batch(step), weight, step)
        self.record.step += 1
        self.record.samples += count
        return loss

    def run(
        self, validate: Callable[[], float] | None, checkpoint: Checkpoint | None = None, epochs: float | None = None
    ) -> Record:
        """Train, and leave the best weights in the module. `validate` gives a figure to maximise.

        `epochs` replaces the schedule's, and may be a fraction.
        """
        if checkpoint and checkpoint.resume:
            self._restore(checkpoint)
        schedule = self.schedule
        record = self.record
        next_save = time.monotonic()
        epochs = epochs or schedule.epochs or (schedule.max_epochs if validate else _EPOCHS_WITHOUT_VALIDATION)
        last = min(math.ceil(epochs * self.steps_per_epoch), schedule.max_steps or 2**62)
        with _deferred_interrupt() as interrupt:
            while record.step < last and not record.stopped and not self._out_of_patience():
                self._stretch(last, math.ceil(epochs), interrupt, validate)
                due = not record.stopped and record.step < last and time.monotonic() > next_save
                if checkpoint and (due or record.stopped == "interrupted"):
                    started = time.monotonic()
                    self._save(checkpoint)  # and not again while saving would take over a tenth of the time
                    next_save = time.monotonic() + min(10 * (time.monotonic() - started), _SAVE_SECONDS)
        self.module.load_state_dict(self.best_weights, strict=False)
        return record

    def _stretch(
        self, last: int, epochs: int, interrupt: threading.Event, validate: Callable[[], float] | None
    ) -> None:
        """The steps up to the next validation, and that validation."""
        record = self.record
        every = self.schedule.validate_every
        epoch, place = divmod(record.step, self.steps_per_epoch)
        stop = min(last, epoch * self.steps_per_epoch + min(self.steps_per_epoch, (place // every + 1) * every))
        title = f"Epoch {epoch + 1} of {'at most ' if validate and not self.schedule.epochs else ''}{epochs}"
        with progress.task(title, min(self.steps_per_epoch, last - epoch * self.steps_per_epoch)) as advance:
            advance(place)
            while record.step < stop and not record.stopped:
                started = time.perf_counter()
                steps = min(_STEPS_A_READING if self.padded else 1, stop - record.step)
                losses = torch.stack([self.step() for _ in range(steps)]).tolist()
                *losses, interrupted = self.processes.total(*losses, interrupt.is_set())
                record.seconds += time.perf_counter() - started
                record.losses += losses
                record.stopped = (
                    "diverged" if not math.isfinite(sum(losses)) else "interrupted" if interrupted else None
                )
                advance(steps)
        if record.step == stop and record.stopped != "diverged":
            self._validate(validate)

    def _validate(self, validate: Callable[[], float] | None) -> None:
        record = self.record
        if not self.updater.capturable:  # a captured step owns its gradients
            self.module.zero_grad()
        auc = self.processes.total(0.0 if self.processes.rank else validate())[0] if validate else None
        if auc is not None and not math.isfinite(auc):
            record.stopped = "diverged"
            return
        point = {"epoch": record.step / self.steps_per_epoch, "loss": float(np.mean(record.losses)), "auc": auc}
        if auc is None or record.best is None or auc > record.curve[record.best]["auc"]:
            record.best = len(record.curve)
            self.best_weights.clear()  # first, so that memory never holds two copies
            self.best_weights |= {name: weight.detach().clone() for name, weight in self.module.named_parameters()}
        record.curve.append(point)
        record.losses = []
        validation = "" if auc is None else f", validation AUC {auc:.4f}"
        progress.note(f"Epoch {point['epoch']:.3g}: loss {point['loss']:.4f}{validation}")

    def _out_of_patience(self) -> bool:
        waited = len(self.record.curve) - 1 - (self.record.best or 0)
        after_one_epoch = self.record.step >= self.steps_per_epoch  # before that, some samples are still unseen
        return self.schedule.epochs is None and waited >= self.schedule.patience and after_one_epoch

    def _save(self, checkpoint: Checkpoint) -> None:
        if self.processes.rank:
            return
        tensors = {f"best/{name}": weight for name, weight in self.best_weights.items()}
        for name, weight in self.module.named_parameters():
            tensors[f"weight/{name}"] = weight.detach()
            tensors |= {f"{key}/{name}": value for key, value in self.updater.adam.state.get(weight, {}).items()}
        tensors |= {f"squares/{name}": rows.squares for name, rows in self.updater.by_rows.items()}
        save_state(checkpoint.path, tensors, {"job": checkpoint.job, "record": asdict(self.record) | {"stopped": None}})

    def _restore(self, checkpoint: Checkpoint) -> None:
        data = self.processes.from_first(checkpoint.path.read_bytes() if checkpoint.path.exists() else b"")
        if not data:
            progress.note("There is nothing to resume, so training starts from the beginning.")
            return
        tensors, facts = read_state(checkpoint.path, data)
        tensors = {name: value.to(self.processes.device) for name, value in tensors.items()}
        if facts["job"] != checkpoint.job:
            raise InputError(
                "The interrupted run had other data, seed or settings. Repeat them, or leave out --resume."
            )
        self.record = Record(**facts["record"])
        for name, weight in self.module.named_parameters():
            weight.data.copy_(tensors[f"weight/{name}"])
            if f"best/{name}" in tensors:
                self.best_weights[name] = tensors[f"best/{name}"]
            if f"step/{name}" in tensors:
                keys = ("step", "exp_avg", "exp_avg_sq")
                self.updater.adam.state[weight] = {key: tensors[f"{key}/{name}"].clone() for key in keys}
        for name, rows in self.updater.by_rows.items():
            rows.squares.copy_(tensors[f"squares/{name}"])
        progress.note(f"Resuming after step {self.record.step:,}.")


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Let the first Ctrl-C set a flag, so that the step in hand ends whole. A second one stops at once."""
    flag = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield flag
        return

    def defer(*_: object) -> None:
        flag.set()
        if not torch.distributed.is_initialized():  # torchrun passes on the signal that the terminal also sent
            signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, defer)
    try:
        yield flag
    finally:
        signal.signal(signal.SIGINT, previous)
