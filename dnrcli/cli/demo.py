import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from dnrcli.cli.console import show
from dnrcli.cli.options import Format
from dnrcli.reports.metrics import metric_tables


def demo(
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Keep the files here.")] = None,
    style: Format = "table",
) -> None:
    """Run the whole pipeline offline on a small synthetic sample."""
    from dnrcli.workflows import demo as workflow

    with tempfile.TemporaryDirectory() as scratch:
        rows = workflow.demo(output or Path(scratch, "demo"))
    show(style, metric_tables(rows), title="Demo on synthetic data", records=rows)
