"""The main commands as functions of strings or paths. Results are polars frames."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli.models.registry import COMPARED
from dnrcli.workflows import build, score
from dnrcli.workflows import compare as comparing
from dnrcli.workflows import evaluate as evaluating
from dnrcli.workflows import train as training

Place = str | os.PathLike[str]


def _paths(places: Place | Sequence[Place]) -> list[Path]:
    return [Path(places)] if isinstance(places, str | os.PathLike) else [Path(place) for place in places]


def _optional(place: Place | None) -> Path | None:
    return None if place is None else Path(place)


def _names(names: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names)


def build_dataset(sources: Place | Sequence[Place], output: Place, **options: Any) -> Path:
    """The options are the command's, as in `domain="crime"`."""
    return build.build_dataset(_paths(sources), Path(output), **options).path


def train(
    dataset: Place, output: Place, model: str = "dnr", settings: Mapping[str, object] | None = None, **options: Any
) -> Path:
    training.train(Path(dataset), Path(output), model, settings=settings, **options)
    return Path(output)


def predict(model: Place, output: Place, dataset: Place | None = None, **options: Any) -> pl.DataFrame:
    """The scores, which are also written to the Parquet file `output`."""
    return pl.read_parquet(score.predict(Path(model), Path(output), _optional(dataset), **options), glob=False)


def evaluate(
    runs: Place | Sequence[Place], dataset: Place | None = None, metrics: str | Sequence[str] = (), **options: Any
) -> pl.DataFrame:
    """One row for each model or score file."""
    rows = evaluating.evaluate(_paths(runs), _optional(dataset), metrics=_names(metrics), **options)
    return pl.DataFrame(rows, infer_schema_length=None)


def compare(
    datasets: Place | Sequence[Place],
    output: Place,
    models: str | Sequence[str] = COMPARED,
    metrics: str | Sequence[str] = (),
    **options: Any,
) -> pl.DataFrame:
    """One row for each dataset and model."""
    rows = comparing.compare(_paths(datasets), Path(output), _names(models), metrics=_names(metrics), **options)
    return pl.DataFrame(rows, infer_schema_length=None)
