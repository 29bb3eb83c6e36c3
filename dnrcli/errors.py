"""Errors that the user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file or value cannot be used. The message gives the place, the cause and the next step."""


class UsageError(InputError):
    """The options ask for something that does not exist."""


def at_line(file: object, line: int, cause: str) -> InputError:
    """An error that names a line of a file."""
    return InputError(f"{file}, line {line}: {cause}")


def missing_extra(purpose: str, extra: str) -> InputError:
    """`purpose` is what needs it, such as "--send"."""
    return InputError(
        f"{purpose} needs the `{extra}` extra. Install dnr again with that extra. "
        f"In a clone: pip install -c constraints.txt '.[{extra}]'"
    )


def nearest(word: str, known: Iterable[str]) -> str:
    """The five known names that are most like `word`, joined by commas for a message."""
    return ", ".join(get_close_matches(word, sorted(known), n=5, cutoff=0.0))
