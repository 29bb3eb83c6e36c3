from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dnrcli.cli.console import draw
from dnrcli.cli.options import ClickWhen, Columns, Output, piped
from dnrcli.reports.results import dataset_tables


def build_dataset(
    output: Output,
    sources: Annotated[
        list[Path] | None,
        Argument(
            metavar="SOURCE...", help="Folders or zips of MIND, EB-NeRD or Globo, your own tables, or a service's log."
        ),
    ] = None,
    domain: Annotated[
        str | None, Option(metavar="D", help="national-politics, crime, international-affair, or a list of categories.")
    ] = None,
    domain_share: Annotated[
        float, Option(metavar="S", help="A reader is kept if over this share of their history is in the domain.")
    ] = 0.5,
    test_days: Annotated[
        int | None,
        Option(min=0, metavar="N", help="How many of the last days are test days: 2 for a named domain, else 1."),
    ] = None,
    test_from: Annotated[
        str | None, Option(metavar="TIME", help="The test starts here, in place of --test-days.")
    ] = None,
    test_until: Annotated[str | None, Option(metavar="TIME", help="The test ends before this.")] = None,
    valid_days: Annotated[int, Option(min=0, metavar="N", help="Validation days, just before the test days.")] = 1,
    pool_hours: Annotated[
        float, Option(metavar="H", help="Candidates were clicked, shown or published within this many hours.")
    ] = 48,
    train_on: Annotated[
        Literal["clicks", "lists"] | None,
        Option(help="What models learn from, if the tables have both. By default lists, if most clicks came from one."),
    ] = None,
    columns: Columns = None,
    click_when: ClickWhen = None,
    segments: Annotated[
        list[str] | None,
        Option(
            "--segment", metavar="[NAME=]COLUMN", help="A fact about the reader, such as a region. Repeat it for more."
        ),
    ] = None,
) -> None:
    """Turn a public log, or your own articles, clicks and impressions, into a dataset."""
    sources = sources or piped("SOURCE")
    from dnrcli.workflows import build

    dataset = build.build_dataset(
        sources,
        output,
        domain=domain,
        test_days=test_days,
        valid_days=valid_days,
        pool_hours=pool_hours,
        columns=columns or (),
        click_when=click_when or (),
        segments=segments or (),
        test_from=test_from,
        test_until=test_until,
        domain_share=domain_share,
        train_on=train_on,
    )
    for table in dataset_tables(output.name, dataset.artifact.manifest):
        draw(table, stderr=True)
    print(output)
