"""A long log's join lines, put aside unread until it is known which pods matter."""

from collections.abc import Callable, Iterable
from typing import Protocol

from parsers.records.common import Kind, Message

# These say something of a pod or a container, and make no finding unless another line does.
JOINS = frozenset({Kind.LINK, Kind.CONTAINER_ENDED, Kind.CONTAINER_STOPPING, Kind.PROBE_FAILED, Kind.POD_DELETED})

Line = tuple[int, bytes]  # Its number, and its bytes as written.
Finder = Callable[[bytes], list[int]]  # Returns where in some text the wanted identifiers end.


class Block(Protocol):
    @property
    def first(self) -> int:
        """Return the number of its first line."""

    def lines(self, find: Finder | None) -> list[Line]:
        """Return the join lines in which something is found, or without a finder all of them."""


class DeferredLog:
    """Whole lines, so it is never stored. `parsers.logs.lookup` empties it before any analysis."""

    def __init__(
        self, source: str, blocks: list[Block], samples: list[Line], read: Callable[[Iterable[Line]], list[Message]]
    ) -> None:
        self.source, self.blocks, self.samples, self.read = source, blocks, samples, read
