"""Runs the steps of a stream in threads. polars, pyarrow and numpy release the interpreter's lock while they work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[*Arguments], Result], calls: Iterable[tuple[*Arguments]], workers: int
) -> Iterator[Result]:
    """`function(*arguments)` for each of the `calls`, in order.

    Unlike `Executor.map`, it reads only a few calls ahead, so a long stream does not fill the memory.
    """
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    is_abandoned = False
    try:
        for arguments in calls:
            pending.append(pool.submit(function, *arguments))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except GeneratorExit:
        # The caller has dropped this generator. The garbage collector may be closing it while the module `threading`
        # holds a lock that the workers need. Waiting for them would then never end, so we do not wait.
        is_abandoned = True
        raise
    finally:
        pool.shutdown(wait=not is_abandoned, cancel_futures=is_abandoned)


def run_in_threads(function: Callable[[*Arguments], None], calls: Iterable[tuple[*Arguments]], workers: int) -> None:
    """`in_threads` for a function without a result. It returns when all calls have ended."""
    for _ in in_threads(function, calls, workers):
        pass
