"""Samples a second in training: the product beside the textbook, each in a process of its own.

python -m tests.benchmarks.training DATASET [MODEL...]
python -m tests.benchmarks.training DATASET --auc SEED
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from dnrcli.core.dataset import Dataset
from dnrcli.evaluation import metrics
from dnrcli.models import registry
from dnrcli.models.base import Training
from tests.reference.textbook import TEXTBOOKS, loss_of, padded

RAISED = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**33)}


def textbook_step(model, name, trainer):
    """Replace the trainer's step by the textbook's, with default Adam on the same batches."""
    textbook = TEXTBOOKS[name](model.network)
    optimiser = torch.optim.Adam(textbook.parameters(), model.settings.learning_rate)

    def step():
        samples, rng = trainer.draw()
        optimiser.zero_grad()
        loss_of(textbook(padded(trainer.samples.batch(samples, rng, slice(None)), model.network))).backward()
        optimiser.step()
        trainer.record.step += 1

    return textbook, step


def speed(dataset, name, kind):
    model = registry.create(name, {"dropout": 0} | ({"precision": kind} if kind == "float32" else {}))
    with mock.patch("dnrcli.models.neural.trainer.reuse_memory") if kind == "textbook" else mock.MagicMock():
        trainer = model.trainer(Training(dataset))
    step = textbook_step(model, name, trainer)[1] if kind == "textbook" else trainer.step
    step()
    times = []
    while len(times) < 2 or sum(times) < 6:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return model.settings.batch_size / np.median(times)


def auc_after_one_epoch(dataset, seed):
    model, valid = registry.create("dnr", {"dropout": 0}), dataset.split("valid")
    trainer = model.trainer(Training(dataset, seed))
    textbook, slow_step = textbook_step(model, "dnr", trainer)
    for kind, step in (("product", trainer.step), ("textbook", slow_step)):
        trainer.record.step = 0
        for _ in range(trainer.steps_per_epoch):
            step()
        for theirs, ours, view in textbook.twins if kind == "textbook" else ():
            theirs.data.copy_(view(ours.data))
        print(f"{kind}: validation AUC {metrics.mean(valid.labels, model.score(dataset.news, valid.requests)):.5f}")


def main(path, *names):
    if names[:1] == ("--one",):
        print(speed(Dataset.open(Path(path)), *names[1:]))
    elif names[:1] == ("--auc",):
        auc_after_one_epoch(Dataset.open(Path(path)), int(names[1]))
    else:
        for name in names or TEXTBOOKS:
            command = [sys.executable, "-m", __spec__.name, path, "--one", name]
            product, exact, tuned, plain = (
                float(subprocess.check_output([*command, kind], env=os.environ | extra))
                for kind, extra in (("product", {}), ("float32", {}), ("textbook", RAISED), ("textbook", {}))
            )
            print(
                f"{name}: {product:,.0f} samples/s ({exact:,.0f} in float32);",
                f"textbook {tuned:.1f} ({product / tuned:.1f}x) with raised malloc thresholds,",
                f"{plain:.1f} ({product / plain:.1f}x) without",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
