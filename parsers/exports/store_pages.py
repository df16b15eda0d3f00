"""One export's rows, which may come in many documents: where each lies, and whether some are missing."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any

from parsers.exports import log_stores
from parsers.exports.log_stores import Slice, Table
from parsers.values.fields import Record


class RowPointers(str):
    """A pointer's template for rows that lie in several lists."""

    __slots__ = ("_lists", "_starts")

    def __init__(self, _: str) -> None:
        self._starts: list[int] = []
        self._lists: list[tuple[str, int | None]] = []

    def add(self, row: int, pointer: str, first: int | None) -> None:
        """From `row` on, rows are the items of the list at `pointer` from `first` on, or without one that value."""
        self._starts.append(row)
        self._lists.append((pointer, first))

    def format(self, *rows: Any, **_: Any) -> str:
        at = bisect(self._starts, rows[0]) - 1
        pointer, first = self._lists[at]
        return (pointer or "/") if first is None else f"{pointer}/{first + rows[0] - self._starts[at]}"


class Pages:
    def __init__(self) -> None:
        self.places, self._count = RowPointers("row {}"), 0
        self._last_answer: Any = None
        self._unfinished: str | None = None

    def rows(self, answer: Any, tables: list[Table], pointer: str, part: Slice) -> Iterator[Record]:
        self._last_answer = answer
        self._unfinished = self._unfinished or log_stores.unfinished(answer)
        for table in tables:
            self.places.add(self._count, pointer + table.pointer, part.first_of(table.pointer))
            for row in table.rows:
                self._count += 1
                yield row

    def loose(self, rows: list[Record], pointer: str) -> list[Record]:
        """Count rows that are in no list, and are cited by their document."""
        self.places.add(self._count, pointer, None)
        self._count += len(rows)
        return rows

    def warning(self) -> str | None:
        return self._unfinished or log_stores.cut_short(self._last_answer, self._count)
