"""What a comparison runs: from the command line's options, or from an experiment file."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from dnrcli import progress
from dnrcli.errors import InputError, UsageError
from dnrcli.models import registry
from dnrcli.store.files import relative_path, replacing
from dnrcli.workflows.provenance import versions

Settings = dict[str, Any]
RESOLVED = "resolved.toml"


@dataclass(frozen=True)
class Variant:
    """One row of the table."""

    model: str
    seeds: int | None = None
    settings: Settings = field(default_factory=dict)
    on: dict[str, Settings] = field(default_factory=dict)  # further settings, by dataset
    grid: dict[str, list[Any]] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)  # a list of choices, or low, high and log

    def all_settings(self, dataset: str, chosen: Settings | None = None) -> Settings:
        given = self.settings | self.on.get(dataset, {}) | (chosen or {})
        return asdict(registry.create(self.model, given).settings)


@dataclass(frozen=True)
class Experiment:
    datasets: list[Path]
    models: dict[str, Variant]
    scores: dict[str, dict[str, list[Path]]] = field(default_factory=dict)  # by row and dataset, one file a seed
    seeds: int = 3
    metrics: Sequence[str] = ()
    protocol: str | None = None
    refresh: str | None = None
    sample: int | None = None
    refit: bool = False
    vectors: str | None = None
    reference: str | None = None  # the row that the others are tested against; without one, the best
    trials: int = 20  # of each search
    tune_by: str = "auc"


_KINDS: dict[str, type] = {
    **dict.fromkeys(("models", "scores", "settings", "on", "grid", "search"), dict),
    **dict.fromkeys(("seeds", "trials", "sample"), int),
    **dict.fromkeys(("datasets", "metrics"), list),
    "refit": bool,
}


def variants_of(models: Sequence[str], settings: Mapping[str, object]) -> dict[str, Variant]:
    """A setting is KEY, for every model that has it, or MODEL.KEY. MODEL.seeds gives one model fewer seeds."""
    variants = {}
    used = set()
    for model in registry.MODELS if [name.lower() for name in models] == ["all"] else map(registry.canonical, models):
        default = registry.create(model).settings
        known = {*asdict(default), *(["preset"] if hasattr(default, "PRESETS") else [])}
        shared = {key: settings[key] for key in settings.keys() & known - registry.fixed_settings(model).keys()}
        own = {key.removeprefix(f"{model}."): value for key, value in settings.items() if key.startswith(f"{model}.")}
        used |= {*shared, *(f"{model}.{key}" for key in own)}
        count = own.pop("seeds", None)
        if count is not None and not (str(count).isdigit() and int(str(count))):
            raise UsageError(f"{model}.seeds cannot be {count!r}. Use a whole number from 1.")
        variants[model] = Variant(model, None if count is None else int(str(count)), shared | own)
    if unused := sorted(settings.keys() - used):
        raise UsageError(f"None of the models has the setting {unused[0]!r}. Write KEY=VALUE or MODEL.KEY=VALUE.")
    if "encoder" in settings and (without := [row for row, own in variants.items() if "encoder" not in own.settings]):
        progress.note(f"These take no encoder, and run as they do without one: {', '.join(without)}.")
    if not variants:
        raise UsageError("--models names no model.")
    return variants


def read_experiment(path: Path) -> Experiment:
    """Paths in it are relative to the file."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        table.pop("versions", None)
        return _experiment(_checked(table, Experiment, "the file"), path.parent)
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _checked(table: object, kind: type, where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table.")
    known = [item.name for item in fields(kind)]
    for key, value in table.items():
        if key not in known:
            raise InputError(f"{where} has no key {key!r}. Its keys are: {', '.join(known)}.")
        wanted = _KINDS.get(key, str)
        if type(value) is not wanted or (type(value) is int and value < (0 if key == "sample" else 1)):
            raise InputError(f"{key} in {where} cannot be {value!r}.")
    return table


def _experiment(table: dict[str, Any], folder: Path) -> Experiment:
    if not (table.get("datasets") and table.get("models")):
        raise InputError("it needs `datasets`, and a table [models.NAME] for each model.")
    datasets = [folder / str(name) for name in table["datasets"]]
    names = [dataset.resolve().name for dataset in datasets]
    models = {name: _variant(name, own, folder, names) for name, own in table["models"].items()}
    scores = {}
    for name, files in table.get("scores", {}).items():
        by_dataset = files if isinstance(files, dict) else {names[0]: files}
        if name in models or by_dataset.keys() != set(names) or not all(by_dataset.values()):
            raise InputError(f"scores.{name} needs a name of its own, and files for each of: {', '.join(names)}.")
        scores[name] = {
            dataset: [folder / str(file) for file in (own if isinstance(own, list) else [own])]
            for dataset, own in by_dataset.items()
        }
    table.update(datasets=datasets, models=models, scores=scores)
    experiment = Experiment(**table)
    if experiment.vectors and (folder / experiment.vectors).is_file():
        return replace(experiment, vectors=str(folder / experiment.vectors))
    return experiment


def _variant(name: str, table: object, folder: Path, datasets: list[str]) -> Variant:
    given = _checked(table, Variant, f"models.{name}")
    variant = Variant(given.pop("model", name), **given)
    if variant.grid and variant.search:
        raise InputError(f"models.{name} has both a grid and a search. Keep one.")
    if not (variant.on.keys() <= set(datasets) and all(isinstance(own, dict) for own in variant.on.values())):
        raise InputError(f"models.{name}.on takes a table for any of: {', '.join(datasets)}.")
    variant = replace(
        variant, model=str(folder / variant.model) if ".py:" in variant.model else registry.canonical(variant.model)
    )
    spaces: dict[str, Any] = {**variant.grid, **variant.search}
    for key, space in spaces.items():
        is_range = key in variant.search and isinstance(space, dict) and space.keys() - {"log"} == {"low", "high"}
        if not (is_range or (isinstance(space, list) and space)):
            raise InputError(f"{key} of models.{name} needs a list of values or, in a search, {{low, high, log}}.")
        for value in (space["low"], space["high"]) if is_range else space:
            variant.all_settings("", {key: value})
    return variant


def write_experiment(experiment: Experiment, path: Path) -> None:
    import tomlkit

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(part) for key, part in value.items() if part not in (None, {})}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return relative_path(value, path.parent) if isinstance(value, Path) else value

    table: dict[str, Any] = asdict(experiment) | {"versions": versions()}
    for variant in table["models"].values():
        variant["on"] = {
            dataset: {key: "auto" if value is None else value for key, value in settings.items()}
            for dataset, settings in variant["on"].items()
        }
        if ".py:" in variant["model"]:
            variant["model"] = relative_path(Path(variant["model"]), path.parent)
    if experiment.vectors and Path(experiment.vectors).is_file():
        table["vectors"] = Path(experiment.vectors)
    with replacing(path) as draft:
        draft.write_text(tomlkit.dumps(plain(table)), encoding="utf-8")
