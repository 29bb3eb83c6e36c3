from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.console import note_counts
from dnrcli.cli.options import Output, Settings, given_or_piped, pairs


def tag_graph(
    output: Output,
    source: Annotated[
        Path | None, Argument(metavar="INPUT", help="Tags or a dataset. Read from stdin if left out.")
    ] = None,
    graphml: Annotated[Path | None, Option(metavar="FILE", help="Also export the graph as GraphML.")] = None,
    settings: Settings = None,
) -> None:
    """Build a graph that joins tags that follow each other, and tags with similar vectors."""
    source = given_or_piped(source, "INPUT")
    from dnrcli.workflows import tagging  # imported late, so that the other commands and --help start quickly

    settings_by_name = pairs(settings)  # parses each NAME=VALUE
    graph = tagging.tag_graph(source, output, settings=settings_by_name, graphml=graphml)
    note_counts(graph.manifest["counts"])
    print(output)  # the next command of a pipe can read this path
