from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.console import show
from dnrcli.cli.options import PROTOCOL_HELP, Format, Metrics, OtherDataset, Protocol, Split, names, piped
from dnrcli.reports.results import metric_tables


def evaluate(
    runs: Annotated[
        list[Path] | None,
        Argument(metavar="RUN...", help="Models, score files or prediction.txt. Read from stdin if left out."),
    ] = None,
    dataset: OtherDataset = None,
    split: Annotated[Split | None, Option(help="By default that of the score files, or test.")] = None,
    protocol: Annotated[Protocol | None, Option(help=f"{PROTOCOL_HELP} By default frozen.")] = None,
    metrics: Metrics = "",
    style: Format = "table",
) -> None:
    """MIND's metrics with 95% intervals; for several runs, paired tests too."""
    runs = runs or piped("RUN")
    from dnrcli.workflows import evaluate as workflow

    rows = workflow.evaluate(runs, dataset, split, protocol, names(metrics))
    show(style, rows, metric_tables(rows), "Evaluation")
