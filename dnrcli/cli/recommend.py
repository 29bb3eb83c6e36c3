import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dnrcli.cli.console import show
from dnrcli.reports import briefing
from dnrcli.reports.table import to_csv

Words = list[str] | None


def recommend(
    model: Annotated[Path | None, Argument(metavar="[MODEL]", help="A trained model to rank with.")] = None,
    news: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A feed, a table or a folder of them; - is stdin. Repeat it for more."),
    ] = None,
    user: Annotated[str | None, Option(metavar="ID", help="A reader of the model's dataset.")] = None,
    interest: Annotated[Words, Option(metavar="WORDS", help='Keywords and "phrases", separated by commas.')] = None,
    profile: Annotated[Path | None, Option(metavar="FILE", help="Keeps interests, items shown and feedback.")] = None,
    top: Annotated[int, Option(min=1, metavar="K", help="The most items.")] = 10,
    since: Annotated[str | None, Option(metavar="AGE", help="Leave out what is older, as in 12h, 2d or 1w.")] = None,
    exclude: Annotated[Words, Option(metavar="WORDS", help="Leave out articles with these keywords.")] = None,
    min_score: Annotated[float, Option(metavar="S", help="Leave out lower scores, which run from 0 to 1.")] = 0,
    again: Annotated[bool, Option("--again", help="Allow items that the profile has shown before.")] = False,
    dataset: Annotated[Path | None, Option(metavar="DIR", help="The dataset of --user, if not the model's.")] = None,
    encoder: Annotated[
        str, Option(metavar="NAME", help="A sentence encoder, none, or auto: the default one if it is installed.")
    ] = "auto",
    style: Annotated[
        Literal["table", "json", "csv", "markdown", "html"],
        Option("--format", case_sensitive=False, help="How to print it."),
    ] = "table",
) -> None:
    """Make a reading list, with a reason for each item."""
    from dnrcli.core.clock import parse_age
    from dnrcli.workflows import recommend as workflow

    age = None if since is None else timedelta(seconds=parse_age(since, "--since"))
    wishes = workflow.Wishes(",".join(interest or ()), ",".join(exclude or ()), top, age, min_score, again)
    found = workflow.recommend(wishes, news or (), profile, model, user, dataset, encoder)
    if style == "html":
        sys.stdout.write(briefing.page(found.items, found.summary))
    elif style == "markdown":
        sys.stdout.write(briefing.markdown(found.items, found.summary))
    elif style == "csv":
        sys.stdout.write(to_csv(found.items, briefing.COLUMNS))
    else:
        show(style, found.items, [briefing.table(found.items, found.summary)], "Reading list")
