"""Milliseconds a step on a GPU: each network, eager and captured, beside its textbook twin. Needs only torch and numpy.

python -m tests.benchmarks.card FILE [MODEL...]

FILE comes from `card_batches`. The twin has bfloat16, fused Adam and its batches on the card. Our time includes
padding in worker threads and the copy to the card, but not the drawing of samples.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import cycle, islice

import torch

from dnrcli.core.ragged import Ragged
from dnrcli.machine import choose_device, reproducible
from dnrcli.models.neural.batches import Articles, Batch, Phrases
from dnrcli.models.neural.network import Sizes
from dnrcli.models.neural.training.collate import WORKERS, Collator
from dnrcli.models.neural.training.processes import ProcessGroup
from dnrcli.models.neural.training.updates import PaddedUpdater, Updater
from tests.reference.textbook import TEXTBOOKS, padded

MINDLARGE_CLICKS = 3_383_656  # of its training file
KINDS = {"offsets": Ragged, "extra": Phrases, "title": Articles, "history": Batch}


def restored(value):
    if isinstance(value, dict):
        kind = next(kind for key, kind in KINDS.items() if key in value)
        return kind(**{key: restored(part) for key, part in value.items()})
    return value if value is None else value.numpy()


def network_of(saved, **changes):
    module, _, name = saved["target"].partition(":")
    kind = getattr(import_module(f"dnrcli.models.{module}"), name)
    settings = kind.Settings(**saved["settings"] | changes)
    network = kind(settings, Sizes(**saved["sizes"]))
    network.load_state_dict(saved["weights"])
    return network, settings


def milliseconds(run, steps, device):
    for _ in range(2):  # the first round warms up, and captures
        torch.get_device_module(device).synchronize()
        started = time.perf_counter()
        run()
        torch.get_device_module(device).synchronize()
    return 1000 * (time.perf_counter() - started) / steps


def measure(name, saved, device, steps):
    batches = [restored(batch) for batch in saved["batches"]]
    network, settings = network_of(saved)
    lengths = (settings.history, settings.title_length)
    collator = Collator(batches[0], restored(saved["articles"]), *lengths, device)
    inputs = [{key: value.to(device) for key, value in padded(batch, network, *lengths).items()} for batch in batches]
    twin = TEXTBOOKS[name](network).to(device)
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        ours = network.to(device)(collator.unpack(collator.send(collator.pack(batches[0]))))
        torch.testing.assert_close(ours, twin(inputs[0]), atol=1e-4, rtol=1e-4)
    adam = torch.optim.Adam(twin.parameters(), settings.learning_rate, fused=True)

    def textbook():
        for x in islice(cycle(inputs), steps):
            adam.zero_grad()
            with torch.autocast(device.type, torch.bfloat16):
                loss = twin.loss(x)
            loss.backward()
            adam.step()

    def product(capture):
        network, settings = network_of(saved, capture=capture)
        updater = PaddedUpdater(Updater(network.to(device), settings, ProcessGroup(device)), collator)

        def run():
            with ThreadPoolExecutor(WORKERS) as workers:
                for step, parcel in enumerate(workers.map(collator.pack, islice(cycle(batches), steps))):
                    updater.update(parcel, 1 / settings.batch_size, step)

        with reproducible(device, 0):
            return milliseconds(run, steps, device), list(network.parameters())

    slow, (eager, first), (captured, second) = milliseconds(textbook, steps, device), product(False), product(True)
    drift = max(float((one - other).detach().abs().max()) for one, other in zip(first, second, strict=True))
    epoch = MINDLARGE_CLICKS / settings.batch_size * min(eager, captured) / 1000
    return (
        f"{name}: textbook {slow:.1f} ms; eager {eager:.1f} ({slow / eager:.1f}x); captured {captured:.1f} "
        f"({slow / captured:.1f}x), whose weights differ by {drift:.1g}; an epoch of MINDlarge {epoch:,.0f} s"
    )


def main(path, *names, steps=90):
    saved = torch.load(path, weights_only=True)
    for name in names or saved:
        print(measure(name, saved[name], choose_device(), steps), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
