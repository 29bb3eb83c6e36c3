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
    """Join tags that follow each other, and tags whose vectors are alike."""
    source = given_or_piped(source, "INPUT")
    from dnrcli.workflows import tagging

    note_counts(tagging.tag_graph(source, output, pairs(settings), graphml).manifest)
    print(output)
