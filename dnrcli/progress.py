"""Progress and notes from library code. They are silent until the command line sets `reporter`."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]  # moves a progress bar on by this amount


class Reporter:
    """This base class shows nothing. The command line has a subclass that prints notes and draws progress bars."""

    def note(self, message: str) -> None:
        """Say something about the work, such as a count of skipped rows."""

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[Advance]:
        """Show a progress bar while the block runs. `total` is None if the amount of work is not known."""
        yield lambda amount: None


reporter = Reporter()


def note(message: str) -> None:
    reporter.note(message)


def task(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    return reporter.task(description, total)


def is_first_process() -> bool:
    """torchrun starts several processes, and only the first writes and prints. Without torchrun this is True."""
    under_torchrun = "WORLD_SIZE" in os.environ
    return not under_torchrun or os.environ.get("RANK", "0") == "0"
