"""What a cgroup path says of its pod and container."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from parsers.patterns import regex

Level = Literal["container", "pod", "qos", "kubepods", "other"]

_POD = regex(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?![0-9a-z])")
_MASKED_POD = regex(r"(?:(?<=kubepods[/-])|(?<=burstable[/-])|(?<=besteffort[/-]))pod[\w<>*-]+()")
_CONTAINER = regex(r"(conmon-)?([0-9a-f]{64})")
_ROOT = regex(r"[/-]kubepods(?:\.slice)?$")
_QOS = regex(r"kubepods[/-](?:burstable|besteffort)(?:\.slice)?$")


class CgroupPath(Struct, frozen=True):
    level: Level | None  # None where the path is cut too short to tell.
    pod_uid: str | None = None
    container_id: str | None = None
    qos_class: str | None = None


def version_by_counters(names: Iterable[str | None]) -> int | None:
    """Return the cgroup version that the names of an OOM report's counters show."""
    shown = set(names)
    return 2 if "swap" in shown else 1 if shown & {"memory+swap", "kmem"} else None


@lru_cache(maxsize=65536)
def place(path: str) -> CgroupPath:
    """Locate a cgroup in the kubelet's hierarchy, under either driver and any outer prefix.

    >>> place("/kubepods/burstable/pod" + "a" * 32).level, place("/kubepods.slice").level
    ('pod', 'kubepods')
    """
    path = path.rstrip("/") or "/"
    if not (pods := list(_POD.finditer(path)) or list(_MASKED_POD.finditer(path))):
        if _ROOT.search(path):
            return CgroupPath("kubepods")
        if _QOS.search(path):
            return CgroupPath("qos")
        return CgroupPath(None if "kubepods" in path or "..." in path or "…" in path else "other")
    pod = pods[-1]
    above = path[pods[-2].end() if len(pods) > 1 else 0 : pod.start()]
    qos_class = None
    if above.endswith(("burstable/", "burstable-")):
        qos_class = "Burstable"
    elif above.endswith(("besteffort/", "besteffort-")):
        qos_class = "BestEffort"
    elif above.endswith(("kubepods/", "kubepods-")):
        qos_class = "Guaranteed"
    below = path[pod.end() :].removeprefix(".slice")
    leaf = _CONTAINER.search(below)
    level: Level | None = "pod" if not below else "container" if below[0] in "/:" else None
    return CgroupPath(level, pod[1].replace("_", "-") or None, leaf[2] if leaf and not leaf[1] else None, qos_class)


def most_informative(paths: Iterable[str | None]) -> str | None:
    """Return the first path that names a container, or else a pod, or else a class. A cut path names less."""

    def lacks(path: str) -> tuple[bool, ...]:
        where = place(path)
        return not where.container_id, not where.pod_uid, not where.qos_class

    given = dict.fromkeys(filter(None, paths))
    return min(given, key=lacks) if len(given) > 1 else next(iter(given), None)
