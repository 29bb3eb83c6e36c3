"""Stopping, resuming, and several processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from dnrcli.errors import InputError
from dnrcli.models.neural.training import updates
from dnrcli.models.neural.training.trainer import Trainer
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import load_model, train
from tests.conftest import DNR, ROOT, SMALL, trainer_of

OPTIONS = [part for key, value in SMALL.items() for part in ("--set", f"{key}={value}")]


def weights(folder):
    return (Path(folder) / "weights.safetensors").read_bytes()


def at_step(monkeypatch, number, action):
    step = Trainer.step

    def watched(self):
        if self.record.step == number:
            action(self)
        return step(self)

    monkeypatch.setattr(Trainer, "step", watched)


@pytest.mark.parametrize(("epochs", "validations"), [(None, 4), (6, 6)])
def test_early_stopping_keeps_the_best_weights(dataset, epochs, validations):
    trainer = trainer_of(dataset, "dnr", SMALL | {"patience": 2, "epochs": epochs, "batch_size": 800})[1]
    figures, seen = iter([0.5, 0.7, 0.6, 0.65, 0.6, 0.6]), []

    def validate():
        seen.append(trainer.module.w_sp.weight.detach().clone())
        return next(figures)

    assert len(trainer.run(validate).curve) == validations
    assert torch.equal(trainer.module.w_sp.weight, seen[1])


def test_negatives_are_drawn_afresh_each_epoch(dataset):
    trainer = trainer_of(dataset, "dnr", SMALL)[1]
    draws, draw = [], trainer.samples.clicks.draw

    def watched(samples, rng):
        draws.append(draw(np.arange(50), rng))
        return draw(samples, rng)

    trainer.samples.clicks.draw = watched
    for epoch in range(2):
        trainer.batch(epoch * trainer.steps_per_epoch)
    assert (draws[0][:, 0] == draws[1][:, 0]).all()
    assert (draws[0][:, 1:] != draws[1][:, 1:]).mean() > 0.5


def test_training_without_a_validation_split(mind, tmp_path):
    data = build_dataset([mind], tmp_path / "data", valid_days=0)
    assert len(train(data.path, tmp_path / "model", settings=SMALL).manifest["training"]["curve"]) == 3


def test_a_loss_that_stops_being_finite(dataset, tmp_path, monkeypatch):
    at_step(monkeypatch, 20, lambda trainer: trainer.module.w_sp.weight.data.fill_(np.nan))
    with pytest.raises(InputError, match="finite at step 21"):
        train(dataset.path, tmp_path / "model", settings=SMALL)
    assert np.isfinite(
        load_model(tmp_path / "model").recommender.session(dataset.catalogue()).score(dataset.split("test").requests())
    ).all()


@pytest.mark.parametrize("stage", ["fit", "refit", "last step without validation"])
def test_divergence_before_the_first_validation_writes_no_model(dataset, mind, tmp_path, monkeypatch, stage):
    if stage == "last step without validation":
        dataset = build_dataset([mind], tmp_path / "data", valid_days=0)
    step_counts = {"fit": 1, "refit": 3, "last step without validation": 2}  # the refit follows a fit of two steps
    losses = []
    step = Trainer.step

    def diverging(self):
        losses.append(step(self))
        if len(losses) == step_counts[stage]:
            self.module.w_sp.weight.data.fill_(np.nan)
        return losses[-1]

    monkeypatch.setattr(Trainer, "step", diverging)
    with pytest.raises(InputError, match="Lower learning_rate"):
        train(dataset.path, tmp_path / "model", settings=SMALL | {"max_steps": 2}, refit=stage == "refit")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("step", [3, 20])
def test_ctrl_c_leaves_a_model_and_resumes_to_the_same_weights(dnr, dataset, model, monkeypatch, step):
    command = ["train", dataset.path, "-o", "model", "--epochs", 3, *OPTIONS]
    at_step(monkeypatch, step, lambda _: signal.raise_signal(signal.SIGINT))
    assert dnr(*command, status=130).stdout == ""
    assert np.isfinite(dnr.json("evaluate", "model")[0]["auc"])
    assert "other data, seed or settings" in dnr.error(*command, "--resume", "--seed", 1)
    assert f"after step {step + 1}" in dnr(*command, "--resume").stderr
    assert weights("model") == weights(model)
    assert [path.name for path in Path().iterdir()] == ["model"]
    dnr(*command, status=130)
    assert weights("model") == weights(model) != weights("model.unfinished")


def test_a_sparse_user_table_changes_only_its_batchs_rows_and_resumes(dnr, dataset, monkeypatch):
    monkeypatch.setattr(updates, "_LARGE_TABLE", 1000)
    settings = SMALL | {"mask": 0}
    trainer = trainer_of(dataset, "lstur", settings)[1]
    users = trainer.module.users.weight
    trainer.step()
    before = users.clone()
    trainer.step()
    assert set((users != before).any(1).nonzero().flatten().tolist()) == set(trainer.batch(1).user) - {0}
    assert users not in trainer.updater.adam.state
    command = ["train", dataset.path, "--model", "lstur", "--epochs", 1, *OPTIONS]
    dnr(*command, "-o", "whole")
    at_step(monkeypatch, 3, lambda _: signal.raise_signal(signal.SIGINT))
    dnr(*command, "-o", "resumed", status=130)
    dnr(*command, "-o", "resumed", "--resume")
    assert weights("resumed") == weights("whole")
    assert dnr.json("evaluate", "whole")[0]["auc"] > 0.55


def test_a_killed_run_resumes_to_the_same_weights(dnr, dataset, model):
    command = ["train", str(dataset.path), "-o", "model", "--epochs", "3", *OPTIONS]
    with subprocess.Popen([*DNR, *command], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2"))
        process.kill()
    assert "Resuming" in dnr(*command, "--resume").stderr
    assert weights("model") == weights(model)


def torchrun(*arguments):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_print_once_and_end_as_one_does(dnr, dataset):
    command = ["train", dataset.path, "--epochs", 1, *OPTIONS, "--device", "cpu", "--resume"]
    command += ["--set", "dropout=0", "--set", "precision=float32"]
    done = torchrun("-m", "dnrcli", *command, "-o", "two")
    assert (done.stdout, done.stderr.count("Epoch 1")) == ("two\n", 1)
    assert "Warning" not in done.stderr
    dnr(*command, "-o", "one")
    torch.testing.assert_close(*(safetensors.torch.load(weights(name)) for name in ("one", "two")), atol=2e-4, rtol=0)


def test_a_timely_model_is_the_same_after_resuming_and_with_two_processes(dnr, click_log, monkeypatch):
    command = ["train", click_log.path, "--epochs", 1, *OPTIONS, "--device", "cpu", "--refit"]
    command += ["--set", "dropout=0", "--set", "precision=float32"]
    whole = dnr(*command, "-o", "whole")
    assert whole.stderr.count("Learning the timely term") == 2  # the second is the refit
    torchrun("-m", "dnrcli", *command, "-o", "two")
    at_step(monkeypatch, 3, lambda _: signal.raise_signal(signal.SIGINT))
    dnr(*command, "-o", "resumed", status=130)
    assert Path("resumed/timely.json").exists()
    monkeypatch.setattr(signal, "raise_signal", lambda _: None)
    dnr(*command, "-o", "resumed", "--resume")
    for name in ("weights.safetensors", "timely.safetensors", "timely.json"):
        assert Path("resumed", name).read_bytes() == Path("whole", name).read_bytes()
    assert Path("two/timely.safetensors").read_bytes() == Path("whole/timely.safetensors").read_bytes()


def test_two_processes_have_the_gradient_of_one_for_every_neural_model(dataset, tmp_path):
    from tests.support.gradients import gradients

    torchrun("-m", "tests.support.gradients", dataset.path, tmp_path / "two")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "two"), gradients(dataset), atol=1e-5, rtol=1e-4)


def test_compiled_kernels_leave_torchs_threads_alone():
    script = (
        "import torch; from dnrcli.models.neural.layers import pooled_convolution as P; "
        "P(torch.ones(1, 3, 3, 3, 1, requires_grad=True), torch.ones(1, 1, 3, 3, 3)).sum().backward();"
        " print(torch.get_num_threads())"
    )
    threads = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ | threads, cwd=ROOT) == b"1\n"
