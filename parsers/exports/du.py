"""What `du` prints. Only the largest folders are kept, so a listing of any length takes little memory."""

import heapq
import posixpath
from collections.abc import Iterable

from parsers.kubectl.sink import Sink
from parsers.patterns import regex
from parsers.records.objects import Usage
from parsers.records.sources import FileError

MOST_FOLDERS = 400
ROW = regex(r"[ >]*(\d{1,15}(?:[.,]\d\d?)?)([kKMGTP]?)(?:i?B)?(?:\t| {1,12})(/.*|\.(?:/.*)?|[\w@][\w@.~-]*(?:/.*)?)$")
_ABSOLUTE_ROWS = regex(rb"(?m)^ *\d{1,15}(?:[.,]\d\d?)?[KMGTP]?(?:\t| {1,12})/")
_COMMAND = regex(r"(?:.*?[: ](?P<folder>/[\w./-]*) ?\]?[#$] |.{0,60}?[#$] )?(?:sudo )?du (?P<flags>.*)")
_ERROR = regex(r"du: ")
_POWERS = {"": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5}


def is_listing(head: bytes) -> bool:
    """Return whether a file holds a `du` of absolute paths, and next to nothing else."""
    lines = head.count(b"\n") - head.count(b"du: ")
    return bool(_ABSOLUTE_ROWS.search(head, 0, 2000)) and len(_ABSOLUTE_ROWS.findall(head)) >= max(1, lines - 1)


class DuReader:
    def __init__(self, sink: Sink) -> None:
        self._sink, self._largest = sink, list[tuple[int, int, str, str]]()
        self._folder: str | None = None
        self._unit = 1024
        self._counts_inodes = "inode" in sink.source.rpartition("/")[2]
        self._is_cut = False

    def read(self, lines: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
        """Read the rows among these lines, and return the other lines."""
        rest, largest, match = [], self._largest, ROW.match
        for number, line in lines:
            if (row := match(line)) and (row[3][0] == "/" or self._folder):
                amount, unit, path = row.groups()
                size = int(float(amount.replace(",", ".")) * (1024 ** _POWERS[unit] if unit else self._unit))
                if len(largest) < MOST_FOLDERS:
                    heapq.heappush(largest, (size, number, path, line))
                elif size > largest[0][0]:
                    heapq.heapreplace(largest, (size, number, path, line))
            elif _ERROR.match(line):
                self._is_cut = True
            elif "du " in line and (command := _COMMAND.match(line)):
                self.asked(command["flags"], command["folder"])
            else:
                rest.append((number, line))
        return rest

    def asked(self, flags: str, folder: str | None) -> None:
        self.finish()
        letters = "".join(word for word in flags.partition("|")[0].split() if word[:1] == "-" and word[1:2] != "-")
        self._folder, self._counts_inodes = folder, "--inodes" in flags
        self._unit = 1 if "b" in letters else 1 << 20 if "m" in letters or "BM" in letters else 1024

    def finish(self) -> None:
        sink = self._sink
        for size, number, written, line in sorted(self._largest, key=lambda row: row[1]):
            path = posixpath.normpath(posixpath.join(self._folder or "/", written.rstrip())).replace("//", "/")
            row = Usage(sink.cite_row(number, line.lstrip("> ")), "du", path=path)
            if self._counts_inodes:
                row.used_count = size // 1024
            else:
                row.used_bytes = min(size, 1 << 60)
            if written != "total":
                sink.records.usage.append(row)
                sink.formats["du"] = None
        if self._largest and self._is_cut:
            sink.records.problems.append(
                FileError(sink.source, "is a du that met errors or was cut, so folders are missing")
            )
        self._largest.clear()
