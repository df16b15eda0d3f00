"""Threads, for work that releases the GIL. Each hit of a scan takes it back, so scans beside Python use processes."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_PIECES_AHEAD = 4
_KEPT_FREE_BYTES = 30 << 20


@cache
def threads() -> ThreadPoolExecutor:
    """Return the threads that compress deferred lines and search them."""
    return ThreadPoolExecutor(2)


def read_ahead(pieces: Iterator[bytes]) -> Generator[bytes]:
    """Yield the pieces, each read while the one before is scanned. Unpacking takes as long as all the rest."""
    bytes(_KEPT_FREE_BYTES)  # Once glibc has freed this much at once, it stops giving each piece back to the kernel.
    reader = ThreadPoolExecutor(1)
    ahead = deque(reader.submit(next, pieces, None) for _ in range(_PIECES_AHEAD))
    try:
        while piece := ahead.popleft().result():
            ahead.append(reader.submit(next, pieces, None))
            ahead[0].exception()  # Only once the next has come is it known whether this piece is the last.
            yield piece
    except GeneratorExit:  # An archive goes on with its next member. Ctrl-C must not wait for a pipe.
        reader.shutdown(cancel_futures=True)
        raise
