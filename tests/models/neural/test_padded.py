"""The path that a GPU takes, as far as it can be checked without one."""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from dnrcli import machine, progress
from dnrcli.core.ragged import Ragged
from dnrcli.errors import InputError
from dnrcli.models import registry
from dnrcli.models.base import Options
from dnrcli.models.neural import kernels
from dnrcli.models.neural import model as neural_model
from dnrcli.models.neural.bags import Bags
from dnrcli.models.neural.scorers.dkn import Dkn
from dnrcli.models.neural.training.collate import Collator, PackedBatch
from dnrcli.models.neural.training.processes import ProcessGroup
from dnrcli.models.neural.training.updates import Updater
from dnrcli.workflows.train import train
from tests.benchmarks import card
from tests.conftest import ENCODER, SMALL, trainer_of
from tests.support.settings import quick

NETWORKS = [name for name in registry.MODELS if registry.create(name).distributed]
CASES = [*((name, {}) for name in NETWORKS), ("lstur", {"sparse_users": True}), ("nrms", {"encoder": ENCODER})]
EXACT = {"dropout": 0, "mask": 0, "precision": "float32", "padded": True, "batch_size": 12}
META = torch.device("meta")


def gradients(network, batch):
    network.zero_grad()
    losses = network.losses(batch)
    losses.sum().backward()
    found = {name: weight.grad for name, weight in network.named_parameters() if weight.grad is not None}
    return {"scores": network(batch), "losses": losses, **found}


@pytest.mark.parametrize(("name", "changes"), [*CASES, ("dnr", {"encoder": ENCODER, "fine_tune": 1})])
def test_padded_and_packed_batches_give_the_same_scores_and_gradients(dataset, name, changes):
    model, trainer = trainer_of(dataset, name, quick(name, **EXACT, **changes))
    lengths = trainer.samples.shown.history.lengths[trainer.samples.clicks.rows]
    samples = np.array([lengths.argmin(), lengths.argmax(), *range(10)])
    batch, collator = trainer.samples.batch(samples, np.random.default_rng(0), slice(None)), trainer.padded.collator
    padded = collator.unpack(collator.pack(batch))
    batch = batch.compact()
    assert len(padded.articles) > len(batch.articles)
    torch.testing.assert_close(gradients(model.network, padded), gradients(model.network, batch), atol=5e-5, rtol=1e-4)


class OnlyOnTheDevice(TorchDispatchMode):
    """Fails at any tensor from the host, which would be a copy of its own and could not be captured."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        for value in torch.utils._pytree.tree_leaves((arguments, options)):
            assert not (isinstance(value, torch.Tensor) and value.dim() and value.is_cpu), function
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize(("name", "changes"), CASES)
def test_a_whole_step_runs_on_fake_tensors(dataset, name, changes, monkeypatch):
    """They have no values, so a step that read one back, or took a shape from one, would raise."""
    model, trainer = trainer_of(dataset, name, quick(name, padded=True, precision="bfloat16", **changes))
    example, network = trainer.draw(0), model.network.to(META)
    collator = Collator(example, model.settings.history, model.settings.title_length, META)
    packed = collator.send(collator.pack(example))
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, OnlyOnTheDevice():
        updater = Updater(network, model.settings, ProcessGroup(META))
        loss = updater.update(collator.unpack(PackedBatch(mode.from_tensor(packed.buffer), packed.layout)), 0.01, 0)
    assert loss.shape == ()
    assert len(updater.adam.state) > len(updater.weights) / 2


@pytest.mark.parametrize("name", NETWORKS)
def test_scoring_mixes_no_tensor_of_the_host_with_the_devices(dataset, name):
    model, trainer = trainer_of(dataset, name, quick(name, batch_size=3))
    batch, network = trainer.batch(0), model.network.to(META).eval()
    with torch.no_grad():
        assert network(batch).shape == (3, 5)
        assert network(replace(batch, history=Ragged.empty(3))).shape == (3, 5)


class OnlyKernelsOfCuda(TorchDispatchMode):
    """CUDA cannot differentiate a bag's maximum, or a bag by its weights, in bfloat16."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if "embedding_bag" in function.name():
            assert arguments[0].dtype != torch.bfloat16, function
        return function(*arguments, **(options or {}))


def test_packed_lists_ask_a_card_for_no_kernel_that_it_lacks():
    bags = Bags(Ragged.from_lists([[0, 1], [2]]), META)
    table = torch.ones(3, 4, dtype=torch.bfloat16, device=META)
    with OnlyKernelsOfCuda():
        assert bags.max(table).dtype == torch.bfloat16
        assert bags.dot(table[:2], table).shape == (3,)


@pytest.mark.parametrize("name", NETWORKS)
def test_with_a_gpus_branches_every_network_trains_validates_and_scores(dataset, name, monkeypatch):
    """The scores must be those of the CPU's kernels, also if no reader of a call has a history."""
    requests = dataset.split("test").requests().take(slice(12))
    calls = [requests, replace(requests, history=Ragged.empty(len(requests)))]
    model = registry.create(name, quick(name, padded=True, max_steps=2, batch_size=8), Options(device="cpu"))
    monkeypatch.setattr(kernels, "ENABLED", False)
    monkeypatch.setattr(neural_model, "_VALIDATION_LISTS", 12)
    assert 0 < model.fit(dataset.past("train"), dataset.past("valid"))["best_auc"] < 1
    plain = [model.session(dataset.catalogue()).score(call) for call in calls]
    monkeypatch.setattr(kernels, "ENABLED", True)
    for call, scores in zip(calls, plain, strict=True):
        np.testing.assert_allclose(model.session(dataset.catalogue()).score(call), scores, atol=1e-4, rtol=1e-4)


def test_a_network_that_looks_at_its_whole_list_is_scored_on_its_own_list(dataset):
    class ListLength(Dkn):
        def score(self, news, batch):
            return self.tensor(batch.candidates.lengths[batch.candidates.rows()]).float()

    model, _ = trainer_of(dataset, "dkn", quick("dkn"))
    model.network.__class__ = ListLength
    one_reader_twice = dataset.split("test").requests().take(np.array([0, 0]))
    requests = one_reader_twice.with_candidates(Ragged.from_lists([range(3), range(100)]))
    assert model.session(dataset.catalogue()).score(requests).tolist() == [3] * 3 + [100] * 100


def test_only_dnrs_own_networks_are_padded_unasked(dataset):
    network = trainer_of(dataset, "dnr", SMALL)[0].network
    assert network.built_in
    network.__class__ = type("Variant", (type(network),), {"__module__": "mine"})
    assert not network.built_in


@pytest.mark.parametrize("name", ["dnr", "dkn", "mvl", "libfm"])
def test_an_epoch_has_only_a_few_shapes(dataset, name):
    trainer = trainer_of(dataset, name, quick(name, padded=True, batch_size=8))[1]
    batches = [trainer.draw(step) for step in range(trainer.steps_per_epoch)]
    assert len({len(batch.compact().articles) for batch in batches}) > 30
    assert len({trainer.padded.collator.pack(batch).layout for batch in batches}) <= 5


def test_padded_training_ends_where_packed_training_does(dataset, tmp_path):
    from safetensors.torch import load_file

    for padded in (False, True):
        settings = SMALL | {"dropout": 0, "precision": "float32", "padded": padded, "capture": True}
        train(dataset.path, tmp_path / str(padded), settings=settings, epochs=1)
    weights = (load_file(tmp_path / name / "weights.safetensors") for name in ("False", "True"))
    torch.testing.assert_close(*weights, atol=5e-4, rtol=0)


def test_a_card_without_kernels_leaves_the_cpu_with_a_note(monkeypatch):
    def no_kernel(*_, **__):
        warnings.warn("sm_61 is not compatible with the current PyTorch installation", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore text")

    notes = []
    for owner, name, value in (
        (torch.cuda, "is_available", lambda: True),
        (torch.cuda, "device_count", lambda: 1),
        (torch, "ones", no_kernel),
        (progress, "note", notes.append),
        (machine, "_has_kernels", machine._has_kernels.__wrapped__),
    ):
        monkeypatch.setattr(owner, name, value)
    with warnings.catch_warnings(action="error"):
        assert machine.choose_device().type == "cpu"
        with pytest.raises(InputError, match="cannot run on cuda:0"):
            machine.choose_device("cuda")
    assert "no kernel image" in notes[0]


def test_the_card_benchmark_runs(dataset):
    assert card.measure(dataset.past("train"), "dnr", SMALL | {"batch_size": 4}, steps=2).startswith("dnr: ")
