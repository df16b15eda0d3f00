"""What shows who filled a node's disk: the kubelet's count of each container's writes, and `du`."""

import re
from collections.abc import Iterator
from typing import IO

from parsers.exports.du import MOST_FOLDERS
from parsers.metrics.labels import READ_LABELS, labels_in
from parsers.records.samples import Metric

DU_S = 60
_SERIES = tuple(f"{metric}{{".encode() for metric in (Metric.DISK_USED, Metric.DISK_SIZE, Metric.WRITTEN))
_DEPTH = 7  # That of an emptyDir, and of k3s' claims' own folders.


def du_script(root: str = "", flags: str = "-k") -> str:
    """Return a script for any sh that measures each filesystem which holds /, /var or /var/lib, in bounded time."""
    folders = " ".join(f"{root}{path}" for path in ("/", "/var", "/var/lib/kubelet", "/var/lib/containerd", "/opt"))
    each_disk_once = f"stat -c '%d %n' {folders} 2>/dev/null | awk '!seen[$1]++ {{print $2}}'"
    measure = f"timeout {DU_S} du -x {flags} -d {_DEPTH} $({each_disk_once}) 2>/dev/null"
    # `timeout` exits with more than 1. With 1, `du` only met files that went while it ran.
    cut = f'[ $? -le 1 ] || echo "999999999999999 du: cut after {DU_S} s"'
    return f"{{ {measure}; {cut}; }} | sort -rn | head -n {MOST_FOLDERS}"


def du_lines(output: IO[bytes], root: str = "") -> Iterator[bytes]:
    """Yield the rows, under the node's own paths."""
    for line in output:
        if row := re.fullmatch(rb"(\d+)\t%b(/[^\x00-\x1f]*)?\n" % re.escape(root.encode()), line):
            yield b"%b\t%b\n" % (row[1], row[2] or b"/")
        elif cut := re.search(rb"du: cut after \d+ s\n", line):
            yield cut[0]


def filesystem_series(output: IO[bytes]) -> Iterator[bytes]:
    """Yield the disks' series among cAdvisor's, with the labels that are read."""
    for line in output:
        written, _, sample = line.decode(errors="replace").rpartition("}") if line.startswith(_SERIES) else ("", "", "")
        if (labels := labels_in(f"{written}}}")) and re.fullmatch(r"[\d.e+ ]+\n?", sample):
            pairs = ",".join(
                f'{name}="{value}"' for name, value in labels.items() if name in READ_LABELS - {"__name__"}
            )
            yield f"{labels['__name__']}{{{pairs}}}{sample}".encode()
