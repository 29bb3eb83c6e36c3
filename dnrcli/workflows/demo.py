"""The whole pipeline on generated data."""

from pathlib import Path

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.sources.synthetic import write_sample
from dnrcli.store import artifacts
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.evaluate import ResultRow, evaluate
from dnrcli.workflows.tagging import refactor_tags, tag_graph
from dnrcli.workflows.train import train


def demo(folder: Path) -> list[ResultRow]:
    """Write a sample and every artifact into `folder`, and give the models' metrics."""
    progress.note("The data is synthetic: invented headlines and readers. Its scores say nothing about real news.")
    _refuse_edited_sample(folder)
    with artifacts.write(folder, "demo") as draft:  # the draft's folder replaces `folder` when the block ends
        write_sample(draft.folder)
    data = folder / "data"
    tags = folder / "tags"
    graph = folder / "graph"

    _announce("build-dataset news.tsv behaviors.tsv -o data")
    build_dataset([folder], data)
    _announce("train data -o dnr --epochs 4")
    train(data, folder / "dnr", epochs=4)
    _announce("refactor-tags data -o tags | dnr tag-graph -o graph | dnr train --model adaptive-tags -o adaptive-tags")
    refactor_tags(data, tags)
    tag_graph(tags, graph)
    train(graph, folder / "adaptive-tags", model="adaptive-tags")
    for model in ("trending", "random"):
        _announce(f"train data --model {model} -o {model}")
        train(data, folder / model, model)
    _announce("evaluate dnr adaptive-tags trending random --protocol replay")
    models = [folder / name for name in ("dnr", "adaptive-tags", "trending", "random")]
    return evaluate(models, protocol="replay")


def _refuse_edited_sample(folder: Path) -> None:
    """An earlier demo in `folder` may be replaced, but not if the user has edited its sample."""
    previous_manifest = artifacts.check_target(folder, "demo")  # None if the folder is new or empty
    if previous_manifest is None:
        return
    try:
        artifacts.read(folder)  # it raises if a file no longer matches the manifest
    except InputError:
        raise InputError(
            f"The sample in {folder} has been edited, so it was left alone. Name another folder with -o."
        ) from None


def _announce(command: str) -> None:
    """Show the command that does the same as the next step."""
    progress.note(f"$ dnr {command}")
