from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli import progress
from dnrcli.briefing.briefing import Briefing
from dnrcli.briefing.local_time import parse_day
from dnrcli.cli.briefing import Style, print_briefing
from dnrcli.core.ages import parse_age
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
    preview: Annotated[bool, Option("--preview", help="Mark nothing as shown, and save no option.")] = False,
    last: Annotated[bool, Option("--last", help="Print the whole of the latest day's edition.")] = False,
    day: Annotated[str | None, Option(metavar="DATE", help="Print that day's edition.")] = None,
    digest: Annotated[
        str | None, Option(metavar="AGE", help="The best of this long, as in 7d, whether shown before or not.")
    ] = None,
    send: Annotated[
        Words,
        Option(metavar="URL", help="Send it there: an Apprise URL, env:NAME, or a file of URLs. Repeat it for more."),
    ] = None,
    why: Annotated[str | None, Option(metavar="LINK", help="Say why this article is in or out.")] = None,
    again: Annotated[bool, Option("--again", help="Allow items that the profile has shown before.")] = False,
    dataset: Annotated[Path | None, Option(metavar="DIR", help="The dataset of --user, if not the model's.")] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="A sentence encoder, none, or auto (at first): the default one if installed."),
    ] = None,
    style: Annotated[
        Style | None,
        Option("--format", case_sensitive=False, help="How to print it. By default a table, unless it is sent."),
    ] = None,
) -> None:
    """Make a reading list, with a reason for each item."""
    modes = {"--last": last, "--day": day, "--digest": digest, "--why": why}
    given = [name for name, value in modes.items() if value not in (None, False)]
    if len(given) > 1 and given != ["--last", "--day"]:
        raise UsageError(f"{' and '.join(given)} do not go together.")
    if given and given != ["--why"] and not profile:
        raise UsageError(f"{given[0]} needs --profile.")
    if send and why is not None:
        raise UsageError("--send and --why do not go together.")
    deliver = _delivery(send or [], style)
    if profile and (last or day is not None):
        from dnrcli.briefing.edition import stored_edition

        if any((model, news, user, interest, topic, top, since, exclude, min_score, again, encoder)):
            progress.note(f"{given[-1]} prints an edition as it is. Options that choose or rank stories are not used.")
        deliver(stored_edition(profile, None if day is None else parse_day(day)))
        return
    from dnrcli.text.languages import detector

    detector()  # it starts to load, beside the imports and the feeds
    from dnrcli.briefing import recommend as workflow
    from dnrcli.briefing.list_options import ANY_AGE, ListOptions

    options = ListOptions(
        interest=",".join(interest or ()),
        topics=topic or (),
        exclude=",".join(exclude or ()),
        top=top,
        since=None if since is None else ANY_AGE if since.lower() == "any" else parse_age(since, "--since"),
        min_score=min_score,
        encoder=encoder,
        again=again,
        digest=None if digest is None else parse_age(digest, "--digest"),
    )
    if why is not None:
        answer = workflow.why(why, options, news or (), profile, model, user, dataset)
        print("\n".join(map(plain, answer.rsplit("\n", 1))))
    else:
        workflow.recommend(options, news or (), profile, model, user, dataset, preview, deliver)


def _delivery(targets: list[str], style: Style | None) -> Callable[[Briefing], None]:
    """The addresses are checked at once, before anything is fetched."""
    if not targets:
        return lambda briefing: print_briefing(briefing, style or "table")
    from dnrcli.briefing.delivery import Recipients

    recipients = Recipients(targets)

    def deliver(briefing: Briefing) -> None:
        recipients.send(briefing)
        if style:
            print_briefing(briefing, style)

    return deliver
