import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dnrcli.cli.console import show
from dnrcli.errors import UsageError
from dnrcli.reports import briefing
from dnrcli.reports.table import to_csv

Words = list[str] | None
_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}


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
    from dnrcli.workflows import recommend as workflow

    wishes = workflow.Wishes(",".join(interest or ()), ",".join(exclude or ()), top, _age(since), min_score, again)
    found = workflow.recommend(wishes, news or (), profile, model, user, dataset, encoder)
    if style == "html":
        sys.stdout.write(briefing.page(found.items, found.summary))
    elif style == "markdown":
        sys.stdout.write(briefing.markdown(found.items, found.summary))
    elif style == "csv":
        sys.stdout.write(to_csv(found.items, briefing.COLUMNS))
    else:
        show(style, found.items, [briefing.table(found.items, found.summary)], "Reading list")


def _age(text: str | None) -> timedelta | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)\s*(m|min(?:ute)?s?|h|hours?|d|days?|w|weeks?)", text.strip().lower())
    if not found:
        raise UsageError(f"--since cannot be {text!r}. Give an age such as 90m, 12h, 2d or 1w.")
    return timedelta(seconds=float(found[1]) * _UNITS[found[2][0]])
