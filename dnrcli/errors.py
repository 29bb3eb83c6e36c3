"""Errors that the user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file or value cannot be used. The message gives the place, the cause and the next step."""


class UsageError(InputError):
    """The options ask for something that does not exist."""


def at_line(file: object, line: int, cause: str) -> InputError:
    return InputError(f"{file}, line {line}: {cause}")


def nearest(word: str, known: Iterable[str]) -> str:
    """The known names most like `word`, for a message."""
    return ", ".join(get_close_matches(word, sorted(known), n=5, cutoff=0.0))
