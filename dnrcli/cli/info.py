from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.console import show
from dnrcli.cli.options import Format, given_or_piped
from dnrcli.errors import UsageError
from dnrcli.reports.results import dataset_tables, facts_table, flatten

_NEIGHBOURS = 10
_TOP = 20


def info(
    artifact: Annotated[
        Path | None,
        Argument(metavar="ARTIFACT", help="An artifact, score file or profile. Read from stdin if left out."),
    ] = None,
    tag: Annotated[
        str | None, Option(metavar="T", help="In a graph: this tag's neighbours; a picture in html.")
    ] = None,
    article: Annotated[str | None, Option(metavar="ID", help="In tags or a graph: this article's tags.")] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="In tags or a graph: the N heaviest tags, and the rising ones.")
    ] = None,
    category: Annotated[str | None, Option(metavar="C", help="The same within a category or subcategory.")] = None,
    style: Format = "table",
) -> None:
    """What an artifact is, with its settings and counts. In html, a graph is a page to explore."""
    artifact = given_or_piped(artifact, "ARTIFACT")
    if sum(option is not None for option in (tag, article, category)) + bool(article and top) > 1:
        raise UsageError("Give only one of --tag, --article and --category. --top does not go with --article.")
    if any(option is not None for option in (tag, article, top, category)):
        _show_tags(artifact, tag, article, top, category, style)
        return
    from dnrcli.cli.describe import describe

    facts = describe(artifact)
    if facts["kind"] == "graph" and style == "html":
        from dnrcli.reports.tags import graph_page
        from dnrcli.workflows.tag_views import TagViews

        print(graph_page(artifact.resolve().name, TagViews(artifact).page_data()), end="")
        return
    tables = [facts_table(facts)]
    if facts["kind"] == "dataset":
        tables = [
            *dataset_tables(artifact.resolve().name, facts),
            facts_table(facts | {"counts": {}, "splits": {}, "ignored": {}}),
        ]
    show(style, facts, tables, artifact.name, [{"fact": key, "value": value} for key, value in flatten(facts)])


def _show_tags(
    path: Path, tag: str | None, article: str | None, top: int | None, category: str | None, style: str
) -> None:
    from dnrcli.reports import tags as reports
    from dnrcli.workflows.tag_views import TagViews

    views = TagViews(path)
    if article is not None:
        title, tags = views.of_article(article)
        show(style, tags.to_dicts(), [reports.article_table(title, tags)], article)
    elif tag is None:
        lists = dict(zip(("heaviest", "rising"), views.top(top or _TOP, category), strict=True))
        rows = [{"list": name, **row} for name, table in lists.items() for row in table.to_dicts()]
        show(style, rows, reports.top_tables(*lists.values()), category or path.name)
    else:
        tag, near = views.around(tag, top or _NEIGHBOURS)
        tables = [reports.neighbours_table(tag, near)]
        if style == "html":
            from dnrcli.reports import pages, plots

            print(pages.render("tables.html", title=tag, figure=plots.surroundings(tag, near), tables=tables), end="")
        else:
            show(style, near.to_dicts(), tables, tag)
