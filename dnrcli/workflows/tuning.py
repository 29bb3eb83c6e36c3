"""Choosing a variant's settings on the validation days. The test days are never scored."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.store.files import write_json
from dnrcli.workflows.experiment import Experiment, Settings, Variant
from dnrcli.workflows.score import Task
from dnrcli.workflows.trial import Recipe, Trial

_RANDOM_TRIALS = 5  # before the search begins to use what it has seen


def tune(root: Path, dataset: str, variant: Variant, valid: Task, experiment: Experiment, device: str) -> Settings:
    """The best of the grid or search, with seed 0. Its runs are kept under `root`, and listed in `trials.json`."""
    tried: list[dict[str, Any]] = []

    def measure(settings: Settings) -> float:
        recipe = Recipe(variant.model, 0, variant.all_settings(dataset, settings), experiment.vectors, refit=False)
        trial = Trial.place(root, recipe.key(valid.dataset)[:12], recipe, valid)
        if not trial.result:
            trial.run_apart(device)
        value = trial.scored().mean(experiment.tune_by, valid.past)
        written = ", ".join(f"{key}={chosen}" for key, chosen in settings.items())
        progress.note(f"{root.name} on {dataset}, {written}: validation {experiment.tune_by} {value:.4f}")
        tried.append({"settings": settings, "value": value})
        return value

    if variant.search:
        _search(variant.search, measure, experiment.trials)
    else:
        for values in product(*variant.grid.values()):
            measure(dict(zip(variant.grid, values, strict=True)))
    write_json(root / "trials.json", tried)
    return max(tried, key=lambda trial: trial["value"])["settings"]


def _search(spaces: dict[str, Any], measure: Callable[[Settings], float], trials: int) -> None:
    """The sampler is seeded, so a repeated search asks for the same runs and finds them done."""
    if not find_spec("optuna"):
        raise InputError("A search needs the `tune` extra. In dnr's folder, run: pip install '.[tune]'")
    import optuna

    def suggest(trial: optuna.Trial, key: str, space: Any) -> Any:
        if isinstance(space, list):
            return trial.suggest_categorical(key, space)
        low = space["low"]
        high = space["high"]
        log = space.get("log", False)
        if isinstance(low, int) and isinstance(high, int):
            return trial.suggest_int(key, low, high, log=log)
        return float(f"{trial.suggest_float(key, low, high, log=log):.3g}")

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for _ in range(trials):
        trial = study.ask()
        try:
            settings = {key: suggest(trial, key, space) for key, space in spaces.items()}
        except (ValueError, TypeError) as error:
            raise InputError(f"The search cannot draw from its ranges: {error}") from None
        study.tell(trial, measure(settings))
