import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from dnrcli import progress
from dnrcli.cli.app import app
from dnrcli.models import registry
from dnrcli.models.base import Options
from dnrcli.sources.synthetic import write_click_sample, write_sample
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import train

os.environ.setdefault("OMP_NUM_THREADS", "1")  # before torch loads: test workers would fight over the cores
settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
DNR = [sys.executable, "-m", "dnrcli"]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = {"filters": 32, "query": 16, "learning_rate": 3e-3}


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["DNR_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def mind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mind")
    write_sample(folder, impressions=1500, articles=240, days=5)
    return folder


@pytest.fixture(scope="session")
def dataset(mind, tmp_path_factory):
    return build_dataset([mind], tmp_path_factory.mktemp("built") / "data")


@pytest.fixture(scope="session")
def click_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicks")
    write_click_sample(folder, clicks=2500, articles=180, days=5)
    return folder


@pytest.fixture(scope="session")
def click_log(click_files, tmp_path_factory):
    return build_dataset([click_files], tmp_path_factory.mktemp("built") / "clicks")


def trainer_of(dataset, name, settings, seed=0):
    """A network's model, and its trainer before the first step."""
    from dnrcli.machine import choose_device, reproducible

    model = registry.create(name, settings, Options(seed, device="cpu"))
    with reproducible(choose_device("cpu"), seed):
        return model, model.trainer(dataset.past("train"))


@pytest.fixture(scope="session")
def model(dataset):
    """A small trained DNR."""
    return train(dataset.path, dataset.path.parent / "model", settings=SMALL, epochs=3).path


class Dnr:
    """Runs commands in this process, in a scratch folder."""

    def __call__(self, *arguments, stdin=None, status=0):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], stdin, catch_exceptions=False)
        progress.reporter = progress.Reporter()
        assert result.exit_code == status, result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--format", "json", **options).stdout)

    def error(self, *arguments, status=1, **options):
        """The message, which must be short, with nothing on stdout."""
        result = self(*arguments, status=status, **options)
        message = result.stderr[result.stderr.index("dnr: ") :]
        assert not result.stdout
        assert message.count("\n") <= 2
        return message


@pytest.fixture
def dnr(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Dnr()


def shell(script, folder, **options):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", script], cwd=folder, capture_output=True, text=True, **options
    )
