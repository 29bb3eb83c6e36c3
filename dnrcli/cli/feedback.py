from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dnrcli import progress
from dnrcli.cli.options import given_or_piped


def feedback(
    profile: Annotated[Path | None, Argument(metavar="PROFILE", help="Read from stdin if left out.")] = None,
    liked: Annotated[list[str] | None, Option(metavar="ID", help="Worth reading. Repeat it, or use commas.")] = None,
    skipped: Annotated[list[str] | None, Option(metavar="ID", help="Not worth reading.")] = None,
    forget: Annotated[list[str] | None, Option(metavar="KEYWORD", help="Remove a keyword, topic or exclusion.")] = None,
    knew: Annotated[list[str] | None, Option(metavar="ID", help="Known already: its updates rank lower.")] = None,
    undo: Annotated[list[str] | None, Option(metavar="ID", help="Take back what you said of it.")] = None,
) -> None:
    """Teach a profile from the items of its lists."""
    profile = given_or_piped(profile, "PROFILE")
    from dnrcli.briefing import feedback as workflow

    workflow.feedback(profile, *map(_each, (liked, skipped, forget, knew, undo)))
    learnt = workflow.describe_profile(profile)["learnt_tags"]
    progress.note(f"Learnt tags: {', '.join(learnt[:10]) or 'none yet'}")
    print(profile)


def _each(values: list[str] | None) -> list[str]:
    parts = (part for value in values or () for part in ([value] if "://" in value else value.split(",")))
    return [part.strip() for part in parts if part.strip()]
