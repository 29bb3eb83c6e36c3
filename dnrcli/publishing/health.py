"""What is wrong with a service now."""

from enum import Enum

from dnrcli import progress


class Problem(Enum):
    """The values are public, so they name no path and no host. The cause goes to the service's own output."""

    READING = "the log cannot be reached"
    WRITING = "the log cannot be written"
    FOLLOWING = "new events cannot be taken in"
    HOUSEKEEPING = "housekeeping fails"
    LOSS = "the log has lost events"


_REFUSING_EVENTS = {Problem.READING, Problem.WRITING, Problem.FOLLOWING}


class Health:
    def __init__(self) -> None:
        self.problems: set[Problem] = set()

    def fail(self, problem: Problem, cause: BaseException) -> None:
        if problem not in self.problems:
            self.problems.add(problem)
            progress.note(f"Problem: {problem.value}. {str(cause) or type(cause).__name__}")

    def recover(self, problem: Problem) -> None:
        if problem in self.problems:
            self.problems.discard(problem)
            progress.note(f"No longer a problem: {problem.value}.")

    @property
    def status(self) -> str:
        return "; ".join(problem.value for problem in Problem if problem in self.problems) or "ok"

    @property
    def takes_events(self) -> bool:
        return self.problems.isdisjoint(_REFUSING_EVENTS)
