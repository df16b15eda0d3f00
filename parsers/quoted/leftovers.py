"""The lines that may speak of an incident, held until it is known that no other reader owns them."""

from collections.abc import Callable, Container
from typing import TYPE_CHECKING

import stringzilla

from parsers.kubectl.sink import Sink
from parsers.logs.scan import Chunk
from parsers.records.common import Origin

if TYPE_CHECKING:
    from parsers.quoted.reader import QuotationReader

_IN_A_NAME = b"-/_"  # As in a pod named evicted-pod-cleaner, or oom_kill_process in every OOM report's stack.
_APART_BYTES = 300  # Words nearer than this are read together.


class Leftovers:
    """`pointer` names the lines where they are not the file's own."""

    def __init__(self, sink: Sink, pointer: str | None) -> None:
        self.sink, self.pointer = sink, pointer
        self._waiting: dict[int, tuple[bytes, list[int]]] = {}
        self._reader: QuotationReader | None = None

    def add(self, chunk: Chunk, first_line: int, is_owned: Callable[[int], bool]) -> None:
        data, number, counted = chunk.data, first_line - 1, 0
        for end in chunk.mentions:
            if data[end] in _IN_A_NAME:
                continue
            number, counted = number + stringzilla.count(data, b"\n", counted, end - 1), end - 1
            if not is_owned(number):
                places = self._waiting.setdefault(number, (data, []))[1]
                if not places or counted - places[-1] > _APART_BYTES:
                    places.append(counted)

    def drop(self, owned: Container[int]) -> None:
        self._waiting = {number: places for number, places in self._waiting.items() if number not in owned}

    def read(self, before: int | None = None) -> None:
        if not (due := [number for number in self._waiting if before is None or number < before]):
            return
        from parsers.quoted.reader import QuotationReader

        self._reader = self._reader or QuotationReader(self.sink, self._cite)
        for number in due:
            self._reader.read(number, *self._waiting.pop(number))

    def finish(self) -> None:
        self.read()
        if self._reader:
            self._reader.finish()

    def _cite(self, number: int, text: str) -> Origin:
        if self.pointer:
            return Origin(self.sink.source, None, self.pointer.format(number - 1), text)
        return Origin(self.sink.source, number, None, text)
