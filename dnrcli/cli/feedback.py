from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli.cli.options import given_or_piped


def feedback(
    profile: Annotated[Path | None, Argument(metavar="PROFILE", help="Read from stdin if left out.")] = None,
    liked: Annotated[list[str] | None, Option(metavar="ID", help="Worth reading. Repeat it, or use commas.")] = None,
    skipped: Annotated[list[str] | None, Option(metavar="ID", help="Not worth reading.")] = None,
    forget: Annotated[list[str] | None, Option(metavar="KEYWORD", help="Remove a keyword, topic or exclusion.")] = None,
    knew: Annotated[list[str] | None, Option(metavar="ID", help="Known already: its updates rank lower.")] = None,
    follow: Annotated[list[str] | None, Option(metavar="ID", help="Its story's updates come first.")] = None,
    mute: Annotated[list[str] | None, Option(metavar="ID", help="Its story's updates get no place.")] = None,
    undo: Annotated[list[str] | None, Option(metavar="ID", help="Take back what you said of it.")] = None,
    like_all: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Like every article of a feed or table, such as starred items.")
    ] = None,
    topic: Annotated[str | None, Option(metavar="NAME", help="The topic that these verdicts teach.")] = None,
) -> None:
    """Tell a profile which stories were worth reading, so that it learns."""
    profile = given_or_piped(profile, "PROFILE")
    from dnrcli.briefing import feedback as workflow

    workflow.feedback(
        profile,
        liked=_split_at_commas(liked),
        skipped=_split_at_commas(skipped),
        forget=_split_keywords(forget),
        knew=_split_at_commas(knew),
        undo=_split_at_commas(undo),
        like_all=like_all or (),
        topic=topic,
        follow=_split_at_commas(follow),
        mute=_split_at_commas(mute),
    )
    print(profile)  # the path goes to stdout, so that it can be piped to the next command


def _split_keywords(values: list[str] | None) -> list[str]:
    """Like `_split_at_commas`, but an expression keeps the commas inside its brackets and quotes."""
    from dnrcli.briefing.expressions import has_operator, split_outside_brackets

    parts = []
    for value in values or ():
        parts += split_outside_brackets(value) if has_operator(value) else _split_at_commas([value])
    return [part.strip() for part in parts if part.strip()]


def _split_at_commas(values: list[str] | None) -> list[str]:
    """The values of a repeated option, each split at its commas. A link stays whole, because it may contain commas."""
    parts = []
    for value in values or ():
        is_link = "://" in value
        parts += [value] if is_link else value.split(",")
    return [part.strip() for part in parts if part.strip()]
