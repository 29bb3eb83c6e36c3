"""Training and scoring many models on many datasets, and testing the differences.

A *row* is the name of a row of the result table: a model with its settings (a `Variant`), or another tool's score
files. A *task* is the scoring of one split of a dataset. A *trial*, or run, trains and scores one row with one seed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.core.news import has_text
from dnrcli.core.replay import Protocol
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import metrics as measures
from dnrcli.evaluation.breakdown import impressions_of
from dnrcli.machine import check_device, release_memory
from dnrcli.models import registry
from dnrcli.models.base import Options, Recommender
from dnrcli.reports.comparison import PAGE, report_files
from dnrcli.store import artifacts
from dnrcli.store.cache import key_of
from dnrcli.store.files import replacing, write_json
from dnrcli.text.signals import OwnVectors, require_pictures
from dnrcli.workflows.compare_results import dataset_section
from dnrcli.workflows.diversity_curve import parse_weights, require_likeness
from dnrcli.workflows.evaluate import ResultRow
from dnrcli.workflows.experiment import Experiment, Settings, Variant, variants_of
from dnrcli.workflows.experiment_file import read_experiment, write_experiment
from dnrcli.workflows.experiment_tags import IMAGES, of_model
from dnrcli.workflows.provenance import provenance, vectors_identity
from dnrcli.workflows.score import POOL_TOP, Task
from dnrcli.workflows.stored_scores import limit_to_covered_clicks, read_scores_for_comparison
from dnrcli.workflows.trial import Recipe, Trial
from dnrcli.workflows.trial_process import run_in_subprocess
from dnrcli.workflows.tuning import tune

_RESOLVED = "resolved.toml"  # an experiment file with all the settings that were used
_KEY_DIGITS_IN_NAME = 8  # how many digits of a hash go into a file's name
_UNSAFE_IN_FOLDER_NAME = re.compile(r"[^\w-]+")  # a run of anything but letters, digits, "_" and "-"


def compare(
    datasets: Sequence[Path],
    output: Path,
    models: Sequence[str] = registry.COMPARED,
    seeds: int = 3,
    protocol: str | None = None,
    metrics: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    vectors: str | None = None,
    device: str = "auto",
    *,
    refresh: str | None = None,
    sample: int | None = None,
    refit: bool = False,
    reference: str | None = None,
    diversity: Sequence[object] = (),
    reader: str | None = None,
) -> list[ResultRow]:
    """Return one result for each dataset and model. Runs that `output` already holds are not repeated.

    `datasets` may instead be one experiment file (TOML). It defines the whole comparison, and excludes other options.
    Only `reader`, whose lists the report shows, may be given beside it.
    """
    from_options = Experiment(
        datasets=list(datasets),
        models={},  # filled in below
        seeds=seeds,
        metrics=tuple(metrics),
        protocol=protocol,
        refresh=refresh,
        sample=sample,
        refit=refit,
        vectors=vectors,
        reference=registry.canonical(reference) if reference else None,
        diversity=parse_weights(diversity),
        reader=reader,
    )
    experiment_files = [path for path in datasets if path.suffix.lower() == ".toml" and not path.is_dir()]
    if not experiment_files:
        experiment = replace(from_options, models=variants_of(models, settings or {}))
        return _run_experiment(experiment, output, device, write_resolved=True)
    file = experiment_files[0]
    file_alone = Experiment(datasets=[file], models={}, reader=reader)  # `from_options`, if there is no other option
    has_chosen_models = tuple(models) != registry.COMPARED
    has_other_options = from_options != file_alone or bool(settings) or has_chosen_models
    if has_other_options:
        raise UsageError("An experiment file says all that is run. Put the other datasets and options in it.")
    would_overwrite_file = file.resolve() == (output / _RESOLVED).resolve()
    experiment = read_experiment(file)
    experiment = replace(experiment, reader=reader or experiment.reader)
    return _run_experiment(experiment, output, device, write_resolved=not would_overwrite_file)


def _run_experiment(experiment: Experiment, output: Path, device: str, write_resolved: bool) -> list[ResultRow]:
    metrics = measures.parse([*experiment.metrics, experiment.tune_by])  # the metric for tuning is reported too
    device = check_device(device)
    tasks = _test_tasks(experiment)
    _check_before_work(experiment, tasks, metrics)
    manifest = _manifest(experiment, list(tasks))
    with _locked(output):
        write_json(output / artifacts.MANIFEST, manifest)
        sections = []
        used_settings: dict[str, dict[str, Settings]] = {row: {} for row in experiment.models}  # by row and dataset
        for dataset_name, task in tasks.items():
            score_files = {row: by_dataset[dataset_name] for row, by_dataset in experiment.scores.items()}
            all_score_files = list(chain.from_iterable(score_files.values()))
            # The first call limits the task to the clicks that the files have scores for. The second may draw a sample.
            # As both change which impressions the task scores, they come before any scores are read.
            limit_to_covered_clicks(task, all_score_files)
            seed_counts = _plan_runs(dataset_name, task, experiment, device)
            file_scores = {}
            for row, paths in score_files.items():  # a row has one file for each seed
                file_scores[row] = [read_scores_for_comparison(path, task) for path in paths]
            trials = _finish_runs(output, dataset_name, task, experiment, seed_counts, device)
            sections.append(dataset_section(dataset_name, task, trials, file_scores, experiment, metrics))
            for row, row_trials in trials.items():
                used_settings[row][dataset_name] = row_trials[0].recipe.settings  # the same for every seed
        results = list(chain.from_iterable(section.rows for section in sections))
        write_json(output / "results.json", results)
        if write_resolved:
            _write_resolved(experiment, used_settings, output / _RESOLVED)
        for path, content in report_files(sections, metrics).items():
            (output / path).parent.mkdir(parents=True, exist_ok=True)
            with replacing(output / path) as draft:
                draft.write_bytes(content)
    progress.note(f"The report is {output / PAGE}")
    return results


def _test_tasks(experiment: Experiment) -> dict[str, Task]:
    """The task of scoring each dataset's test days, by the name of the dataset's folder."""
    datasets = {path.resolve().name: Dataset.open(path) for path in experiment.datasets}
    distinct_folders = {path.resolve() for path in experiment.datasets}
    if len(datasets) < len(distinct_folders):
        raise InputError("Two datasets have the same folder name. Rename one, so that the table can tell them apart.")
    is_tuned = any(variant.is_tuned for variant in experiment.models.values())
    needed_splits = ("train", "valid", "test") if is_tuned else ("train", "test")
    tasks = {}
    for name, dataset in datasets.items():
        for split in needed_splits:
            dataset.require(split)
        protocol = Protocol.parse(experiment.protocol, experiment.refresh, dataset.is_click_log)
        tasks[name] = Task(dataset, "test", protocol, experiment.sample)
    return tasks


def _check_before_work(experiment: Experiment, tasks: dict[str, Task], metrics: Sequence[str]) -> None:
    if experiment.reference not in (None, *experiment.models, *experiment.scores):
        raise InputError(f"The reference {experiment.reference!r} is none of: {', '.join(experiment.models)}.")
    # The depth is the largest K of those metrics that read the top of each list, such as coverage@K.
    # On a click log, each click is ranked among a pool of recent articles, and only the top of that list is stored.
    if measures.depth(metrics) > POOL_TOP and any(task.dataset.is_click_log for task in tasks.values()):
        raise UsageError(f"A comparison keeps the top {POOL_TOP} of each pool, so K cannot be larger.")
    # A task keeps its impressions once they are read, and its sample is not chosen yet. So copies are read here.
    whole_splits = (replace(task, sample=0).past for task in tasks.values())
    if experiment.reader and not any(impressions_of(experiment.reader, past).any() for past in whole_splits):
        raise InputError(f"The reader {experiment.reader!r} has no impression on the test days. Name one who has.")
    if experiment.diversity:
        for task in tasks.values():
            require_likeness(task)
    for variant in experiment.models.values():
        for dataset_name, task in tasks.items():
            settings = variant.all_settings(dataset_name)  # it raises for a wrong setting
            if settings.get("article_vectors"):  # this raises for a wrong file
                OwnVectors().fit(task.dataset.news, Path(str(settings["article_vectors"])))
            if any(settings.get(key) for key in ("images", "image_model", IMAGES)):
                require_pictures(task.dataset.news)
    models = {variant.model for variant in experiment.models.values()}
    if "dnr-plus" in models and models.isdisjoint({"cosine", "next-click"}):
        progress.note("dnr-plus is best judged beside its strongest baselines: add cosine and next-click to --models.")


def _manifest(experiment: Experiment, dataset_names: list[str]) -> artifacts.Manifest:
    """The comparison's manifest. It lists no files, because the folder grows with each run."""
    return {
        "kind": "comparison",
        "format": artifacts.FORMAT,
        "files": {},
        "fingerprint": "",
        "sources": {},
        "settings": {
            "datasets": dataset_names,
            "models": list(experiment.models),
            "seeds": experiment.seeds,
            "protocol": experiment.protocol,
        },
        "refit": experiment.refit,
        "vectors": vectors_identity(experiment.vectors),
        **provenance(),
    }


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    """Make the comparison's folder if it is new, and keep other comparisons out of it."""
    previous_manifest = artifacts.check_target(output, "comparison")
    if previous_manifest is None:
        with artifacts.write(output, "comparison"):
            pass  # an artifact with no files yet
    try:
        lock = FileLock(output / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another comparison is running in {output}. Wait for it, or name another folder.") from None
    with lock:
        yield


def _plan_runs(dataset_name: str, task: Task, experiment: Experiment, device: str) -> dict[str, int]:
    """Return the number of seeds of each row that can run on this dataset.

    It also sets how many clicks the task samples, which depends on how slow the models are.
    """
    options = Options(vectors=experiment.vectors, device=device)
    models = {
        row: registry.create(variant.model, of_model(variant.all_settings(dataset_name)), options)
        for row, variant in experiment.models.items()
    }
    text_models = [row for row, model in models.items() if model.needs_titles]
    if text_models and not has_text(task.dataset.news):
        if len(text_models) == len(models):
            raise InputError(
                f"{task.dataset.path} has no titles, which all these models read. Use dnr-plus, next-click or trending."
            )
        progress.note(f"{dataset_name} has no titles, so these are left out: {', '.join(text_models)}.")
        models = {row: model for row, model in models.items() if not model.needs_titles}
    task.choose_sample_size(models.values())
    seed_counts = {}
    for row, model in models.items():
        asked_for = experiment.models[row].seeds or experiment.seeds
        seed_counts[row] = asked_for if model.seeded else 1  # one run is enough if the seed changes nothing
    return seed_counts


def _finish_runs(
    output: Path, dataset_name: str, task: Task, experiment: Experiment, seed_counts: dict[str, int], device: str
) -> dict[str, list[Trial]]:
    """Tune each row, and do its unfinished runs. Return each row's trials, by seed."""
    trials: dict[str, list[Trial]] = {}
    tags_root = output / "tags" / dataset_name
    for row, seed_count in seed_counts.items():
        variant = experiment.models[row]
        folder_name = _folder_name(row)
        tuned = None
        if variant.is_tuned:
            validation = Task(task.dataset, "valid", task.protocol, task.sample)
            tuning_folder = output / "tuning" / dataset_name / folder_name
            tuned = tune(
                folder=tuning_folder,
                tags_root=tags_root,
                dataset_name=dataset_name,
                variant=variant,
                validation=validation,
                experiment=experiment,
                device=device,
            )
        settings = variant.all_settings(dataset_name, tuned)
        trials[row] = []
        for seed in range(seed_count):
            recipe = Recipe(variant.model, seed, settings, vectors=experiment.vectors, refit=experiment.refit)
            trial = Trial.locate(output / "runs" / dataset_name, f"{folder_name}-{seed}", recipe, task, tags_root)
            trials[row].append(trial)
            if trial.result() is not None:  # an earlier comparison has finished this run
                continue
            if seed == 0:
                _fill_shared_caches(trial, device)
                release_memory()  # the run's own process is about to load the same data
            progress.note(f"Running {row} with seed {seed} on {dataset_name}.")
            with progress.task(f"{row} on {dataset_name}"):
                run_in_subprocess(trial, device)
    return trials


def _fill_shared_caches(trial: Trial, device: str) -> None:
    """Make what several runs share, such as word vectors, so that no run's time includes that work."""
    graph = trial.graph()
    options = Options(vectors=trial.recipe.vectors, device=device, graph_folder=graph.path if graph else None)
    model = registry.create(trial.recipe.model, of_model(trial.recipe.settings), options)
    if type(model).prepare is not Recommender.prepare:  # otherwise it has nothing to make, and loading is slow
        model.prepare(trial.task.dataset.past("train", "valid", "test", events=False))


def _folder_name(row: str) -> str:
    """The row "DNR w/o SP" gives "DNR-w-o-SP"."""
    return _UNSAFE_IN_FOLDER_NAME.sub("-", row).strip("-") or "row"


def _write_resolved(experiment: Experiment, used_settings: dict[str, dict[str, Settings]], path: Path) -> None:
    """Write an experiment file that repeats this comparison without tuning.

    The user may have edited the previous file. So if that differs, it is kept under another name.
    """
    variants = {
        row: Variant(variant.model, variant.seeds, on=used_settings[row], point=variant.point)
        for row, variant in experiment.models.items()
    }
    previous = path.read_bytes() if path.exists() else None
    write_experiment(replace(experiment, models=variants), path)
    if previous and previous != path.read_bytes():
        suffix = key_of(previous.hex())[:_KEY_DIGITS_IN_NAME]
        path.with_stem(f"{path.stem}-{suffix}").write_bytes(previous)
