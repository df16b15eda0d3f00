"""Do some of the reading on the machine's other cores."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection

_MOST_HELPERS = 3  # Each has its own 50 MB, and its records are unpickled on one core.


def spare_cores() -> int:
    """Return how many helpers to start. A helper, or a Dask worker, starts none."""
    return 0 if multiprocessing.parent_process() else min((os.process_cpu_count() or 1) - 1, _MOST_HELPERS)


def _work(job: Callable[[], object], answer: Connection) -> None:
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(Exception):  # The caller then does the job itself, and meets the error where it can be told.
        answer.send(job())
    os._exit(0)


def _result[Result](answer: Connection[object, Result]) -> Result | None:
    try:
        return answer.recv()
    except EOFError, OSError:
        return None


@contextmanager
def elsewhere[Result](jobs: Sequence[Callable[[], Result]]) -> Iterator[list[Callable[[], Result | None]]]:
    """Start each job in a process, and yield what waits for each result. That is None where the job failed.

    A pool would need semaphores, which a container may lack, and its workers outlive a parent that is killed.
    """
    context, results = multiprocessing.get_context("spawn"), []
    with ExitStack() as started:
        for job in jobs:
            ours, theirs = context.Pipe(duplex=False)
            started.enter_context(ours)
            with theirs, suppress(OSError):
                (process := context.Process(target=_work, args=(job, theirs), daemon=True)).start()
                started.callback(process.join)
                started.callback(process.kill)
            results.append(partial(_result, ours))
        yield list(results)
