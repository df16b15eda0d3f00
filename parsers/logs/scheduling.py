"""Share the reading and scanning of a long log between two threads.

Both release the GIL, but each hit takes it back, so a scan beside other Python only waits for it.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice

from parsers.files.limits import UnreadableError
from parsers.logs.scan import DENSE_HITS, Chunk

_BATCH_PIECES = 4
_PIECES_AHEAD = 4
_KEPT_FREE_BYTES = 30 << 20

Piece = tuple[int, bytes]  # With its index.
Scan = Callable[[int, bytes], Chunk]


@cache
def threads() -> ThreadPoolExecutor:
    """Return the threads for work that releases the GIL: scanning, compressing and inflating."""
    return ThreadPoolExecutor(2)


def scanned(pieces: Iterator[bytes], scan: Scan, *, is_quick: bool) -> Generator[Chunk]:
    bytes(_KEPT_FREE_BYTES)  # Once glibc has freed this much at once, it stops giving each piece back to the kernel.
    return (_side_by_side if is_quick else _with_reading_ahead)(enumerate(pieces), scan)


def _with_reading_ahead(pieces: Iterator[Piece], scan: Scan) -> Generator[Chunk]:
    """Unpacking, or waiting for a server, takes as long as all the rest."""
    reader = ThreadPoolExecutor(1)
    ahead = deque(reader.submit(next, pieces, None) for _ in range(_PIECES_AHEAD))
    try:
        while piece := ahead.popleft().result():
            ahead.append(reader.submit(next, pieces, None))
            yield scan(*piece)
    except GeneratorExit:  # An archive goes on with its next member. Ctrl-C must not wait for a pipe.
        reader.shutdown(cancel_futures=True)
        raise


def _side_by_side(pieces: Iterator[Piece], scan: Scan) -> Generator[Chunk]:
    """Yield scanned chunks in order.

    Both threads read and scan a batch, which is handed on when it is done. Where hits are many, one does it all.
    """
    reading = threading.Lock()

    def scan_some(batch: Iterator[Piece], done: dict[int, Chunk]) -> UnreadableError | None:
        while True:
            try:
                with reading:
                    index, piece = next(batch)
            except StopIteration:
                return None
            except UnreadableError as refusal:
                return refusal
            done[index] = scan(index, piece)

    size = 1
    while size:
        done: dict[int, Chunk] = {}
        work = partial(scan_some, islice(pieces, size), done)
        helpers = [threads().submit(work)] if size > 1 else []
        refusals = [work(), *(future.result() for future in helpers)]
        hits = sum(len(chunk.hits) + len(chunk.joins or ()) for chunk in done.values())
        size = 0 if not done else 1 if hits > DENSE_HITS * len(done) else _BATCH_PIECES
        yield from map(done.pop, sorted(done))
        for refusal in filter(None, refusals):
            raise refusal
