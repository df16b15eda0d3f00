"""The tables that `df` and `crictl images` print on a node."""

import re
from collections.abc import Sequence

from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Line
from parsers.patterns import regex
from parsers.records.common import Channel, Kind
from parsers.records.objects import Usage
from parsers.values.quantities import integer, quantity
from parsers.wordings.wording import NAME

_DISK = regex(
    r"\s*(?:\S+\s+)(?:[a-z]\w+\s+)?(?P<size>[\d.]+[KMGT]?)\s+(?P<used>[\d.]+[KMGT]?)\s+(?P<free>[\d.]+[KMGT]?)\s+\d+%"
    r"\s+(?P<mount>/\S*)$"
)
_IMAGE = regex(r"\s*(\S+)\s+(\S+)\s+(?:sha256:)?([0-9a-f]{12,64})\s.*\dk?[MG]?B")
_MEMORY = regex(r"\s*Mem: +(?P<total>[\d.,]+[KMGT]i?)(?: +\S+){4} +(?P<available>[\d.,]+[KMGT]i?)")
_POD_USE = regex(rf"\s*(?:(?P<namespace>{NAME}) +)?(?P<pod>{NAME}) +\d+m +(?P<memory>\d+Mi)\s*$")
_KEPT_MOUNTS = regex(r"/(?:var(?:/lib(?:/(?:containerd|docker|containers|kubelet|rancher))?)?)?$")


def _df_bytes(written: str) -> int | None:
    """Return a size that df printed, in bytes. df prints 1K blocks, or with -h a rounded number and a binary suffix."""
    number = written.rstrip("KMGT")
    if not re.fullmatch(r"\d{1,12}(\.\d+)?", number):
        return None
    return integer(f"{float(number) * 1024 ** ('KMGT'.find(written[-1]) + 1 or 1):.0f}")


def _disk(sink: Sink, number: int, line: str) -> bool:
    if (row := _DISK.match(line.rstrip())) and _KEPT_MOUNTS.match(row["mount"]):
        size, used, free = (_df_bytes(row[name]) for name in ("size", "used", "free"))
        origin = sink.cite_row(number, line[row.start("size") :])
        sink.records.usage.append(
            Usage(origin, row["mount"], used_bytes=used, available_bytes=free, capacity_bytes=size)
        )
    return bool(row)


def _image(sink: Sink, number: int, line: str) -> bool:
    if (row := _IMAGE.match(line)) and row[2] != "<none>":
        fields = {"kind": Kind.IMAGE_NAMED, "image": f"sha256:{row[3]}", "image_name": f"{row[1]}:{row[2]}"}
        sink.say(fields, Channel.RUNTIME, sink.cite_row(number, line[: row.end(3)]))
    return bool(row)


def _free(sink: Sink, number: int, line: str) -> bool:
    """Read `free -h`. Without units, nothing shows whether its figures are KiB or MiB."""
    if row := _MEMORY.match(line):
        total, available = (quantity(row[name].replace(",", ".").rstrip("Bi") + "i") for name in ("total", "available"))
        origin = sink.cite_row(number, row[0])
        sink.records.usage.append(Usage(origin, "free", available_bytes=available, capacity_bytes=total))
    return bool(row)


def _top(sink: Sink, number: int, line: str) -> bool:
    if row := _POD_USE.match(line):
        origin, used = sink.cite_row(number, row[0]), quantity(row["memory"])
        sink.records.usage.append(Usage(origin, "top", None, row["namespace"], row["pod"], used_bytes=used))
    return bool(row)


_READERS = {"df": _disk, "crictl images": _image, "free": _free, "kubectl top": _top}


def read_node_tools(sink: Sink, lines: Sequence[Line]) -> list[Line]:
    """Read the tables among these lines, and return the other lines."""
    rest, table = [], ""
    for number, line in lines:
        if "Mounted on" in line or "IMAGE ID" in line:
            table = "crictl images" if "IMAGE ID" in line else "df -i" if "Inodes" in line else "df"
            sink.formats[table] = None
        elif "buff/cache" in line or ("MEMORY(bytes)" in line and "%" not in line and "POD " not in line):
            table = "free" if "buff" in line else "kubectl top"
            sink.formats[table] = None
        elif table not in _READERS or not _READERS[table](sink, number, line):
            rest.append((number, line))
    return rest
