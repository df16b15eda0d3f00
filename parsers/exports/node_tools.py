"""The tables that a node's own tools print: `df`, `free`, `lsof`, `docker system df`, `crictl images` and the like."""

import re
from collections.abc import Sequence

from parsers.exports.du import DuReader
from parsers.kubectl.sink import Sink
from parsers.kubectl.tables import Asked
from parsers.kubectl.tree import Line
from parsers.patterns import regex
from parsers.records.common import Channel, Kind
from parsers.records.objects import Usage
from parsers.values.quantities import integer, quantity
from parsers.wordings.wording import NAME

_SIZE = r"[\d.,]+[KMGTP]?"
# Titles may be translated, so a row is known by its shape. BusyBox puts a long device's name on a line of its own.
_DISK = regex(
    rf"\s*(?:(?P<device>\S+)\s+)?(?:[a-z]\w+\s+)?(?P<size>{_SIZE})\s+(?P<used>{_SIZE})\s+(?P<free>{_SIZE})\s+\d+ ?%"
    r"\s+(?P<mount>/\S*)$"
)
_OF_PODS = regex(r"/(?:dev|sys|proc|snap|boot|etc|run/.)|.*/(?:pods|sandboxes)/")
_DOCKER = regex(r"\s*(?P<what>Images|Containers|Build Cache)\s+\d+\s+\d+\s+(?P<size>[\d.]+[kMGT]?)B\s")
_JOURNALS = regex(r"journals take up (?P<size>[\d.,]+[KMGT])")
_DELETED = regex(
    r"\s*(?P<process>\S+)\s+\d+\s.*\sREG\s+(?P<device>\S+)\s+(?P<size>\d{1,15})\s+(?:0\s+)?(?P<node>\d+)\s+"
    r"(?P<path>/.*) \(deleted\)"
)
_LEAST_DELETED_BYTES = 1 << 20
_IMAGE = regex(r"\s*(\S+)\s+(\S+)\s+(?:sha256:)?([0-9a-f]{12,64})\s.*\dk?[MG]?B")
_MEMORY = regex(r"\s*Mem: +(?P<total>[\d.,]+[KMGT]i?)(?: +\S+){4} +(?P<available>[\d.,]+[KMGT]i?)")
_POD_USE = regex(rf"\s*(?:(?P<namespace>{NAME}) +)?(?P<pod>{NAME}) +\d+m +(?P<memory>\d+Mi)\s*$")
_KEPT_MOUNTS = regex(r"/(?:var(?:/lib(?:/(?:containerd|docker|containers|kubelet|rancher))?)?)?$")


def _df_figure(written: str, unit: int) -> int | None:
    """Return a figure that df printed: a count of `unit`, or with -h a rounded number and a binary suffix."""
    number = written.rstrip("KMGTP").replace(",", ".")
    if not re.fullmatch(r"\d{1,12}(\.\d+)?", number):
        return None
    return integer(
        f"{float(number) * (1024 ** ('KMGTP'.find(written[-1]) + 1) if written[-1].isalpha() else unit):.0f}"
    )


def _disk(sink: Sink, number: int, line: str, table: str) -> bool:
    if not (row := _DISK.match(line.rstrip())):
        return False
    mount, is_overlay = row["mount"], row["device"] == "overlay" and row["mount"] != "/"
    unit = {"df -i": 1, "df -m": 1 << 20, "df -B1": 1}.get(table, 1024)
    size, used, free = (_df_figure(row[name], unit) for name in ("size", "used", "free"))
    if is_overlay or not _OF_PODS.match(mount):
        what = "overlay" if is_overlay else mount if _KEPT_MOUNTS.match(mount) and table != "df -i" else "df"
        usage = Usage(sink.cite_row(number, line[row.start("size") :]), what, path=None if is_overlay else mount)
        if table == "df -i":
            usage.used_count, usage.capacity_count = used, size
        else:
            usage.used_bytes, usage.available_bytes, usage.capacity_bytes = used, free, size
        sink.records.usage.append(usage)
    sink.formats["df -i" if table == "df -i" else "df"] = None
    return True


def _disk_use(sink: Sink, number: int, line: str, seen: set[tuple[str, str]]) -> bool:
    """Read what another tool says of some part of the disk. A deleted file is listed for each process that holds it."""
    if row := _DOCKER.match(line):
        usage, name = (
            Usage(sink.cite_row(number, row[0]), "images", used_bytes=quantity(row["size"])),
            "docker system df",
        )
    elif "journals" in line and (row := _JOURNALS.search(line)):
        origin, name = sink.cite_row(number, row[0]), "journal's size"
        usage = Usage(origin, "du", used_bytes=_df_figure(row["size"], 1), path="/var/log/journal")
    elif "(deleted)" in line and (row := _DELETED.match(line)):
        if (file := (row["device"], row["node"])) in seen or int(row["size"]) < _LEAST_DELETED_BYTES:
            return True
        seen.add(file)
        origin, name = sink.cite_row(number, row[0]), "lsof"
        usage = Usage(origin, "deleted", used_bytes=int(row["size"]), path=row["path"], process=row["process"])
    else:
        return False
    sink.records.usage.append(usage)
    sink.formats[name] = None
    return True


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


_READERS = {"crictl images": _image, "free": _free, "kubectl top": _top}
_TITLES = regex(
    r"(?P<images>IMAGE ID)|(?P<free>buff/cache)|(?P<top>^(?!.*(?:%|POD )).*MEMORY\(bytes\))"
    r"|(?P<inodes>(?:Inodes|Inœuds|I-Knoten) .*%)|(?P<mebibytes>1M-bl)|(?P<bytes>1B-bl)|(?P<disks>Mounted on|1K-[Bb]l)"
)
_TABLES = {
    "images": "crictl images", "free": "free", "top": "kubectl top", "inodes": "df -i", "mebibytes": "df -m",
    "bytes": "df -B1", "disks": "df",
}  # fmt: skip


def read_node_tools(sink: Sink, lines: Sequence[Line], command: Asked) -> list[Line]:
    """Read the tables among these lines, and return the other lines."""
    rest, seen, folders = [], set[tuple[str, str]](), DuReader(sink)
    table = "df -i" if command.program == "df" and re.search(r"(?:^| )-\w*i", command.arguments) else ""
    for number, line in lines:
        if title := _TITLES.search(line, 0, 200):
            table = _TABLES[title.lastgroup or ""]
            sink.formats.update({table: None} if table in _READERS else {})
        elif not (
            (table in _READERS and _READERS[table](sink, number, line))
            or ("%" in line and _disk(sink, number, line, table))
            or _disk_use(sink, number, line, seen)
        ):
            rest.append((number, line))
    if command.program == "du":
        folders.asked(command.arguments, command.folder)
    rest = folders.read(rest)
    folders.finish()
    return rest
