"""The whole pipeline on generated data."""

from pathlib import Path
from typing import Any

from dnrcli import progress
from dnrcli.errors import InputError
from dnrcli.sources.synthetic import write_sample
from dnrcli.store import artifacts
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.evaluate import evaluate
from dnrcli.workflows.tagging import refactor_tags, tag_graph
from dnrcli.workflows.train import train


def demo(folder: Path) -> list[dict[str, Any]]:
    progress.note("The data is synthetic: invented headlines and readers. Its scores say nothing about real news.")
    if artifacts.check_target(folder, "demo"):
        try:
            artifacts.read(folder)
        except InputError:
            raise InputError(
                f"The sample in {folder} has been edited, so it was left alone. Name another folder with -o."
            ) from None
    with artifacts.write(folder, "demo") as draft:
        write_sample(draft.folder)
    data = folder / "data"
    tags = folder / "tags"
    graph = folder / "graph"

    def step(command: str) -> None:
        progress.note(f"$ dnr {command}")

    step("build-dataset news.tsv behaviors.tsv -o data")
    build_dataset([folder], data)
    step("train data -o dnr --epochs 4")
    train(data, folder / "dnr", epochs=4)
    step("refactor-tags data -o tags | dnr tag-graph -o graph | dnr train --model adaptive-tags -o adaptive-tags")
    refactor_tags(data, tags)
    tag_graph(tags, graph)
    train(graph, folder / "adaptive-tags", "adaptive-tags")
    for model in ("trending", "random"):
        step(f"train data --model {model} -o {model}")
        train(data, folder / model, model)
    step("evaluate dnr adaptive-tags trending random --protocol replay")
    return evaluate([folder / model for model in ("dnr", "adaptive-tags", "trending", "random")], protocol="replay")
