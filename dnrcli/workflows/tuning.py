"""Choosing a variant's settings on the validation days. The test days are never scored.

A variant is a model with its fixed settings, and with a grid or a search space for the settings to tune.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from dnrcli import progress
from dnrcli.errors import InputError, missing_extra
from dnrcli.store.files import write_json
from dnrcli.workflows.experiment import Choices, Experiment, Range, Settings, Variant
from dnrcli.workflows.score import Task
from dnrcli.workflows.trial import Recipe, Trial
from dnrcli.workflows.trial_process import run_in_subprocess

_RANDOM_TRIALS = 5  # a search draws this many at random, before it uses the results so far
_KEY_DIGITS_IN_NAME = 12  # a run is named by this many digits of a hash of its recipe and dataset


@dataclass(frozen=True)
class _Attempt:
    settings: Settings
    value: float  # of the metric `tune_by`; higher is better


def tune(
    folder: Path,
    tags_root: Path,
    dataset_name: str,
    variant: Variant,
    validation: Task,
    experiment: Experiment,
    device: str,
) -> Settings:
    """Give the best settings of the grid or search. Each is tried with seed 0.

    `folder` keeps the runs, and a list of their results in `trials.json`.
    """
    attempts: list[_Attempt] = []

    def measure(settings: Settings) -> float:
        all_settings = variant.all_settings(dataset_name, settings)
        recipe = Recipe(variant.model, seed=0, settings=all_settings, vectors=experiment.vectors, refit=False)
        run_name = recipe.key(validation.dataset)[:_KEY_DIGITS_IN_NAME]
        run = Trial.locate(folder, run_name, recipe, validation, tags_root)  # one of our runs, not an Optuna trial
        if run.result() is None:  # no earlier comparison has finished this run
            run_in_subprocess(run, device)
        scored = run.scored()
        value = scored.mean(experiment.tune_by, validation.past)  # the metric's mean over the validation impressions
        description = ", ".join(f"{key}={choice}" for key, choice in settings.items())
        progress.note(f"{folder.name} on {dataset_name}, {description}: validation {experiment.tune_by} {value:.4f}")
        attempts.append(_Attempt(settings, value))
        return value

    if variant.search:
        _search(variant.search, measure, experiment.trials)
    else:
        for combination in product(*variant.grid.values()):
            grid_point: dict[str, object] = dict(zip(variant.grid.keys(), combination, strict=True))
            measure(grid_point)
    write_json(folder / "trials.json", [asdict(attempt) for attempt in attempts])
    best = max(attempts, key=lambda attempt: attempt.value)
    return best.settings


def _search(spaces: dict[str, Choices | Range], measure: Callable[[Settings], float], trial_count: int) -> None:
    """Let Optuna choose what to measure. Its sampler is seeded, so a repeated search reuses the earlier runs."""
    if not find_spec("optuna"):
        raise missing_extra("A search", "tune")
    import optuna

    def suggest(trial: optuna.Trial, key: str, space: Choices | Range) -> object:
        if isinstance(space, list):
            return trial.suggest_categorical(key, space)
        if isinstance(space.low, int) and isinstance(space.high, int):
            return trial.suggest_int(key, space.low, space.high, log=space.log)
        number = trial.suggest_float(key, space.low, space.high, log=space.log)
        return float(f"{number:.3g}")  # three significant digits are easier to report

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for _ in range(trial_count):
        trial = study.ask()
        try:
            settings = {key: suggest(trial, key, space) for key, space in spaces.items()}
        except (ValueError, TypeError) as error:
            raise InputError(f"The search cannot draw from its ranges: {error}") from None
        study.tell(trial, measure(settings))
