from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.console import draw
from dnrcli.cli.options import Output, piped
from dnrcli.reports.results import dataset_table


def build_dataset(
    output: Output,
    sources: Annotated[
        list[Path] | None, Argument(metavar="SOURCE...", help="MIND folders or zips, or your news and clicks tables.")
    ] = None,
    domain: Annotated[
        str | None, Option(metavar="D", help="national-politics, crime, international-affair, or a list of categories.")
    ] = None,
    test_days: Annotated[
        int | None, Option(min=0, metavar="N", help="Last days that are test: 2 for the three named domains, else 1.")
    ] = None,
    valid_days: Annotated[int, Option(min=0, metavar="N", help="Days before those that are validation.")] = 1,
    pool_hours: Annotated[
        float, Option(metavar="H", help="For a clicks table: candidates were clicked within this many hours.")
    ] = 48,
) -> None:
    """Turn MIND's files, or your own news and clicks, into a dataset."""
    sources = sources or piped("SOURCE")
    from dnrcli.workflows import build

    dataset = build.build_dataset(sources, output, domain, test_days, valid_days, pool_hours)
    draw(dataset_table(output.name, dataset.artifact.manifest), stderr=True)
    print(output)
