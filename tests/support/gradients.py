"""Every neural model's gradients on a batch of 7 and on a batch of 1. test_training runs this under torchrun."""

import sys
from dataclasses import replace
from pathlib import Path

import safetensors.torch

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.models import registry
from tests.conftest import trainer_of
from tests.support.settings import quick


def gradients(dataset):
    found = {}
    for name in (name for name in registry.MODELS if registry.create(name).distributed):
        trainer = trainer_of(dataset, name, quick(name, dropout=0, mask=0, precision="float32"))[1]
        trainer.updater.adam.step = lambda: None
        for size in (7, 1):
            trainer.schedule = replace(trainer.schedule, batch_size=size)
            trainer.step()
            for key, weight in trainer.module.named_parameters():
                found[f"{name}/{size}/{key}"] = (0 * weight if weight.grad is None else weight.grad).detach().clone()
    trainer = trainer_of(dataset, "lstur", quick("lstur", dropout=0, mask=0, precision="float32", sparse_users=True))[1]
    trainer.step()
    return found | {"users after a sparse step": trainer.module.users.weight.detach()}


if __name__ == "__main__":
    result = gradients(Dataset.open(Path(sys.argv[1])))
    if progress.is_first_process():
        safetensors.torch.save_file(result, sys.argv[2])
