"""The one training loop: softmax loss (DNR's equation 9), fused Adam, early stopping, and resuming."""

import json
import math
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.machine import has_bfloat16, reseed
from dnrcli.models.neural.layers import LargeProduct
from dnrcli.models.neural.processes import ProcessGroup
from dnrcli.settings import setting
from dnrcli.store.artifacts import Checkpoint
from dnrcli.store.files import replacing

_EPOCHS_WITHOUT_VALIDATION = 3
_SAVE_SECONDS = 120


def rate(default: float) -> float:
    """The setting `learning_rate`, for which each model has the default that validation preferred."""
    return setting(default, "Adam's step size", 0)


@dataclass(frozen=True)
class Schedule:
    learning_rate: float = rate(3e-4)
    batch_size: int = setting(100, "clicks in a step, over all processes", 1)
    epochs: int | None = setting(None, "run exactly this many epochs; auto stops early", 1)
    max_epochs: int = setting(20, "the most epochs that early stopping may take", 1)
    max_steps: int | None = setting(None, "stop after this many steps", 1)
    patience: int = setting(3, "validations without a gain before stopping", 1)
    validate_every: int = setting(2000, "steps between validations in a longer epoch", 1)
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "of the large product in training")


class Samples(Protocol):
    def __len__(self) -> int: ...

    def batch(self, samples: np.ndarray, rng: np.random.Generator, share: slice) -> Any: ...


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
    """`module(batch)` gives [samples, choices] scores, of which the first is the click's.

    All randomness of a step comes from the seed and the step's number, so a resumed run is the same run.
    """

    def __init__(self, module: nn.Module, samples: Samples, schedule: Schedule, seed: int) -> None:
        if not len(samples):
            raise InputError("No training impression has both a click and an unclicked candidate.")
        self.module, self.samples, self.schedule, self.seed = module, samples, schedule, seed
        self.processes = ProcessGroup(next(module.parameters()).device)
        native = schedule.precision == "auto" and has_bfloat16(self.processes.device)
        for layer in module.modules():
            if isinstance(layer, LargeProduct):
                layer.in_bfloat16 = native or schedule.precision == "bfloat16"
        self.parallel = module
        if self.processes.size > 1:
            self.parallel = nn.parallel.DistributedDataParallel(
                module, broadcast_buffers=False, find_unused_parameters=True
            )
        self.optimiser = torch.optim.Adam(module.parameters(), schedule.learning_rate, fused=True)
        self.steps_per_epoch = math.ceil(len(samples) / schedule.batch_size)
        self.record = Record()
        self.best_weights: dict[str, Tensor] = {}
        self._order = (-1, np.zeros(0, int))

    def draw(self) -> tuple[np.ndarray, np.random.Generator]:
        """The next step's samples, and its source of randomness."""
        epoch, place = divmod(self.record.step, self.steps_per_epoch)
        if self._order[0] != epoch:
            self._order = (epoch, np.random.default_rng([self.seed, epoch]).permutation(len(self.samples)))
        samples = self._order[1][place * self.schedule.batch_size :][: self.schedule.batch_size]
        rng = np.random.default_rng([self.seed, epoch, place + 1])
        reseed(self.processes.device, int(rng.integers(2**62)) + self.processes.rank)
        return samples, rng

    def step(self) -> float:
        """One update. Gives this process's part of the batch's mean loss."""
        samples, rng = self.draw()
        idle = self.processes.rank >= len(samples)  # an idle process still has to join the exchange of gradients
        share = slice(0, 1) if idle else slice(self.processes.rank, None, self.processes.size)
        self.module.train()
        scores = self.parallel(self.samples.batch(samples, rng, share))
        weight = 0.0 if idle else 1 / len(samples)
        loss = -scores.log_softmax(1)[:, 0].sum() * weight
        (loss * self.processes.size).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.record.step += 1
        self.record.samples += len(samples)
        return loss.item()

    def run(
        self, validate: Callable[[], float] | None, checkpoint: Checkpoint | None = None, epochs: float | None = None
    ) -> Record:
        """Train, and leave the best weights in the module. `validate` gives a figure to maximise.

        `epochs` replaces the schedule's, and may be a fraction.
        """
        if checkpoint and checkpoint.resume:
            self._restore(checkpoint)
        schedule, record, next_save = self.schedule, self.record, time.monotonic()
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
        record, every = self.record, self.schedule.validate_every
        epoch, place = divmod(record.step, self.steps_per_epoch)
        stop = min(last, epoch * self.steps_per_epoch + min(self.steps_per_epoch, (place // every + 1) * every))
        title = f"Epoch {epoch + 1} of {'at most ' if validate and not self.schedule.epochs else ''}{epochs}"
        with progress.task(title, min(self.steps_per_epoch, last - epoch * self.steps_per_epoch)) as advance:
            advance(place)
            while record.step < stop and not record.stopped:
                started = time.perf_counter()
                loss, interrupted = self.processes.total(self.step(), interrupt.is_set())
                record.seconds += time.perf_counter() - started
                record.losses.append(loss)
                record.stopped = "diverged" if not math.isfinite(loss) else "interrupted" if interrupted else None
                advance(1)
        if record.step == stop and record.stopped != "diverged":
            self._validate(validate)

    def _validate(self, validate: Callable[[], float] | None) -> None:
        record = self.record
        auc = self.processes.total(0.0 if self.processes.rank else validate())[0] if validate else None
        if auc is not None and not math.isfinite(auc):
            record.stopped = "diverged"
            return
        point = {"epoch": record.step / self.steps_per_epoch, "loss": float(np.mean(record.losses)), "auc": auc}
        if auc is None or record.best is None or auc > record.curve[record.best]["auc"]:
            record.best = len(record.curve)
            self.best_weights = {name: weight.detach().clone() for name, weight in self.module.named_parameters()}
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
            tensors |= {f"{key}/{name}": value for key, value in self.optimiser.state[weight].items()}
        facts = json.dumps(
            {"job": checkpoint.job, "record": asdict(self.record) | {"stopped": None}, "digest": _digest(tensors)}
        )
        tensors["facts"] = torch.frombuffer(bytearray(facts.encode()), dtype=torch.uint8)
        with replacing(checkpoint.path) as draft:
            draft.write_bytes(safetensors.torch.save(tensors))

    def _restore(self, checkpoint: Checkpoint) -> None:
        data = self.processes.from_first(checkpoint.path.read_bytes() if checkpoint.path.exists() else b"")
        if not data:
            progress.note("There is nothing to resume, so training starts from the beginning.")
            return
        try:
            tensors = safetensors.torch.load(data)
            facts = json.loads(tensors.pop("facts").numpy().tobytes())
            whole = facts.get("digest", _digest(tensors)) == _digest(tensors)
        except (safetensors.SafetensorError, KeyError, ValueError):
            whole = False
        if not whole:
            raise InputError(f"{checkpoint.path}, the interrupted run's state, is damaged. Leave out --resume.")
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
                self.optimiser.state[weight] = {key: tensors[f"{key}/{name}"].clone() for key in keys}
        progress.note(f"Resuming after step {self.record.step:,}.")


def _digest(tensors: dict[str, Tensor]) -> int:
    digest = 0
    for name in sorted(tensors):
        digest = zlib.crc32(tensors[name].cpu().contiguous().numpy().data, digest)
    return digest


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
