import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from dnrcli.cli.console import show
from dnrcli.cli.options import Format
from dnrcli.errors import missing_extra
from dnrcli.reports.metrics import metric_tables


def demo(
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Keep the files here.")] = None,
    live: Annotated[
        bool, Option("--live", help="Run an example site, its service and simulated readers, until Ctrl-C.")
    ] = False,
    style: Format = "table",
) -> None:
    """Run the whole pipeline offline on a small synthetic sample."""
    from dnrcli.workflows import demo as workflow

    with tempfile.TemporaryDirectory() as scratch:
        folder = output or Path(scratch, "demo")
        if live:
            _live_demo(folder)
            return
        rows = workflow.demo(folder)
    show(style, metric_tables(rows), title="Demo on synthetic data", records=rows)


def _live_demo(folder: Path) -> None:
    if not all(find_spec(package) for package in ("fastapi", "prometheus_client", "uvicorn")):
        raise missing_extra("--live", "serve")
    from dnrcli.publishing.example.demo import live_demo

    live_demo(folder)
