from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.console import show
from dnrcli.cli.options import Format, given_or_piped
from dnrcli.reports.results import dataset_tables, facts_table, flatten
from dnrcli.reports.table import Table


def info(
    artifact: Annotated[
        Path | None,
        Argument(metavar="ARTIFACT", help="An artifact, score file or profile. Read from stdin if left out."),
    ] = None,
    tag: Annotated[
        str | None, Option(metavar="T", help="In a graph: this tag's neighbours; a picture in html.")
    ] = None,
    style: Format = "table",
) -> None:
    """What an artifact is, with its settings and counts."""
    artifact = given_or_piped(artifact, "ARTIFACT")
    if tag is not None:
        _show_tag(artifact, tag, style)
        return
    from dnrcli.workflows.info import describe

    facts = describe(artifact)
    tables = [facts_table(facts)]
    if facts["kind"] == "dataset":
        tables = [
            *dataset_tables(artifact.resolve().name, facts),
            facts_table(facts | {"counts": {}, "splits": {}, "ignored": {}}),
        ]
    show(style, facts, tables, artifact.name, [{"fact": key, "value": value} for key, value in flatten(facts)])


def _show_tag(graph: Path, tag: str, style: str) -> None:
    from dnrcli.workflows.info import surroundings

    tag, near = surroundings(graph, tag)
    rows = [[name, relation, f"{weight:.3f}".removesuffix(".000")] for name, relation, weight in near.iter_rows()]
    caption = f"A similar tag's weight is its cosine with {tag}; the others count how often they precede or follow it."
    table = Table(["Tag", "Relation", "Weight"], rows, caption=caption, text_columns=2)
    if style == "html":
        from dnrcli.reports import pages, plots

        print(pages.render("tables.html", title=tag, figure=plots.surroundings(tag, near), tables=[table]), end="")
    else:
        show(style, near.to_dicts(), [table], tag)
