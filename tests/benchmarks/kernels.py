"""What each fast CPU kernel gains: a network's training step with it, against the same step with its plain version.

python -m tests.benchmarks.kernels DATASET
"""

import statistics
import sys
import time
from pathlib import Path
from unittest.mock import patch

import torch

from dnrcli.core import products
from dnrcli.core.dataset import Dataset
from dnrcli.machine import reproducible, reuse_memory
from dnrcli.models import registry
from dnrcli.models.neural import bags
from dnrcli.models.neural.layers import attention, basic, convolution

STEPS = 7


class NoKernels:
    """In place of the package `kernels`, for one module."""

    @staticmethod
    def run_on(values):
        return False


KERNELS = {  # a network that leans on it, and what turns it off
    "self-attention": ("nrms", patch.object(attention, "kernels", NoKernels)),
    "pooled convolution": ("fim", patch.object(convolution, "kernels", NoKernels)),
    "dropout and tanh": ("naml", patch.object(basic, "kernels", NoKernels)),
    "gathered dot products": ("dnr", patch.object(bags, "HAS_PRIVATE_DOT_PRODUCTS", False)),
    "oneDNN's products": ("dnr", patch.object(products, "USES_ONE_DNN", False)),
}


def seconds_of_step(trainer, step):
    trainer.record.step = step
    started = time.perf_counter()
    trainer.step()
    return time.perf_counter() - started


def main(path):
    reuse_memory()
    past = Dataset.open(Path(path)).past("train")
    for kernel, (name, turned_off) in KERNELS.items():
        with reproducible(torch.device("cpu"), 0):
            trainer = registry.create(name, {"precision": "float32"}).trainer(past)
            ratios = []
            for step in range(STEPS):  # both take the same batch, in turn
                fast = seconds_of_step(trainer, step)
                with turned_off:
                    ratios.append(seconds_of_step(trainer, step) / fast)
        print(f"{kernel}: a step of {name} is {statistics.median(ratios[1:]):.2f}x as fast", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
