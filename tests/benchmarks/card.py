"""Milliseconds a step on a GPU: each network, eager and captured, beside its textbook twin.

python -m tests.benchmarks.card DATASET [MODEL...]

The twin has bfloat16, fused Adam and its batches on the card. Our step is the trainer's own, so its time includes
drawing the samples, padding them and the copy to the card. Neither side has dropout.
"""

import statistics
import sys
import time
from dataclasses import asdict
from itertools import cycle
from pathlib import Path

import torch

from dnrcli.core.dataset import Dataset
from dnrcli.machine import choose_device, reproducible
from dnrcli.models import registry
from tests.reference.textbook import TEXTBOOKS, padded

ROUNDS = 3
NO_DROPOUT = {"dropout": 0, "mask": 0}


def milliseconds(step, steps, device):
    """The median of some rounds, after one that warms up."""
    rounds = []
    for _ in range(1 + ROUNDS):
        torch.get_device_module(device).synchronize()
        started = time.perf_counter()
        for _ in range(steps):
            step()
        torch.get_device_module(device).synchronize()
        rounds.append(1000 * (time.perf_counter() - started) / steps)
    return statistics.median(rounds[1:])


def textbook_step(name, model, trainer, steps):
    """The twin's step, once its scores are found equal to the network's."""
    network, settings, collator = model.network, model.settings, trainer.padded.collator
    inputs = []
    for step in range(steps):
        on_host = padded(trainer.batch(step), network, settings.history, settings.title_length)
        inputs.append({key: value.to(network.device) for key, value in on_host.items()})
    twin = TEXTBOOKS[name](network).to(network.device)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        ours = network.eval()(collator.unpack(collator.send(collator.pack(trainer.draw(0)))))
        torch.testing.assert_close(ours, twin(inputs[0]), atol=1e-4, rtol=1e-4)
    adam = torch.optim.Adam(twin.parameters(), settings.learning_rate, fused=True)
    batches = cycle(inputs)

    def step():
        adam.zero_grad()
        with torch.autocast(network.device.type, torch.bfloat16):
            loss = twin.loss(next(batches))
        loss.backward()
        adam.step()

    return step


def measure(past, name, settings=None, steps=50):
    device = choose_device()
    known = asdict(registry.create(name).settings)
    settings = {key: value for key, value in NO_DROPOUT.items() if key in known} | (settings or {})
    times, weights = {}, {}
    for capture in (False, True):
        model = registry.create(name, settings | {"padded": True, "capture": capture})
        with reproducible(device, 0):
            trainer = model.trainer(past)
            if not capture:
                twin = textbook_step(name, model, trainer, steps)
            times[capture] = milliseconds(trainer.step, steps, device)
        weights[capture] = torch.nn.utils.parameters_to_vector(model.network.parameters()).detach()
    textbook, eager, captured = milliseconds(twin, steps, device), times[False], times[True]
    drift = float((weights[True] - weights[False]).abs().max())
    return (
        f"{name}: textbook {textbook:.2f} ms; eager {eager:.2f} ({textbook / eager:.1f}x); "
        f"captured {captured:.2f} ({textbook / captured:.1f}x), whose weights differ by {drift:.1g}"
    )


def main(path, *names):
    past = Dataset.open(Path(path)).past("train")
    for name in names or TEXTBOOKS:
        print(measure(past, name), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
