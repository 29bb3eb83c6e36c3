from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dnrcli.cli.briefing import print_briefing
from dnrcli.errors import UsageError
from dnrcli.reports.table import plain

Words = list[str] | None


def recommend(
    model: Annotated[Path | None, Argument(metavar="[MODEL]", help="A trained model to rank with.")] = None,
    news: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A feed, a table or a folder of them; - is stdin. Repeat it for more."),
    ] = None,
    user: Annotated[str | None, Option(metavar="ID", help="A reader of the model's dataset.")] = None,
    interest: Annotated[Words, Option(metavar="WORDS", help='Keywords and "phrases", separated by commas.')] = None,
    topic: Annotated[Words, Option(metavar='"NAME: WORDS"', help="A section of its own. Repeat it for more.")] = None,
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps topics, options, feeds, items shown and feedback.")
    ] = None,
    top: Annotated[int | None, Option(min=1, metavar="K", help="The most stories; 10 at first.")] = None,
    since: Annotated[
        str | None, Option(metavar="AGE", help="Leave out what is older, as in 12h, 2d or 1w; or any.")
    ] = None,
    exclude: Annotated[Words, Option(metavar="WORDS", help="Leave out articles with these keywords.")] = None,
    min_score: Annotated[
        float | None, Option(metavar="S", help="Leave out lower scores. From 0.5, the default, to 1 is on topic.")
    ] = None,
    preview: Annotated[bool, Option("--preview", help="Mark nothing as shown, and save nothing.")] = False,
    last: Annotated[bool, Option("--last", help="Print the profile's last list again.")] = False,
    why: Annotated[str | None, Option(metavar="LINK", help="Say why this article is in or out.")] = None,
    again: Annotated[bool, Option("--again", help="Allow items that the profile has shown before.")] = False,
    dataset: Annotated[Path | None, Option(metavar="DIR", help="The dataset of --user, if not the model's.")] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="A sentence encoder, none, or auto (at first): the default one if installed."),
    ] = None,
    style: Annotated[
        Literal["table", "json", "csv", "markdown", "html"],
        Option("--format", case_sensitive=False, help="How to print it."),
    ] = "table",
) -> None:
    """Make a reading list, with a reason for each item."""
    from dnrcli.briefing import recommend as workflow
    from dnrcli.core.clock import parse_age

    if last:
        if not profile:
            raise UsageError("--last needs --profile.")
        print_briefing(workflow.last_list(profile), style)
        return
    age = None if since is None else workflow.ANY_AGE if since.lower() == "any" else parse_age(since, "--since")
    interests, exclusions = ",".join(interest or ()), ",".join(exclude or ())
    options = workflow.ListOptions(interests, topic or (), exclusions, top, age, min_score, encoder, again)
    sources = (news or (), profile, model, user, dataset)
    if why is not None:
        print("\n".join(map(plain, workflow.why(why, options, *sources).rsplit("\n", 1))))
    else:
        workflow.recommend(options, *sources, preview, lambda briefing: print_briefing(briefing, style))
