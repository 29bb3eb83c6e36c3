"""Progress and notes from library code. They are silent until the command line sets `reporter`."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]


class Reporter:
    def note(self, message: str) -> None:
        """Say something about the work, such as a count of skipped rows."""

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[Advance]:
        """Show a bar while the block runs. The block calls what it is given with each amount done."""
        yield lambda amount: None


reporter = Reporter()


def note(message: str) -> None:
    reporter.note(message)


def task(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    return reporter.task(description, total)


def is_first_process() -> bool:
    """False in the processes of torchrun that neither write nor print."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
