"""The eviction manager's thresholds and ranking (pkg/kubelet/eviction/helpers.go)."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

CRITICAL_PRIORITY = 2_000_000_000


def default_hard_thresholds(minor: int | None) -> dict[str, str]:
    defaults = {
        "memory.available": "100Mi",
        "nodefs.available": "10%",
        "nodefs.inodesFree": "5%",
        "imagefs.available": "15%",
    }
    return defaults | ({"imagefs.inodesFree": "5%"} if minor is None or minor >= 30 else {})


def _float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


class Threshold(Struct, frozen=True):
    """A floor on what is free: an amount, or a percentage of the capacity."""

    amount: int | None = None
    percent: float | None = None
    is_always_met: bool = False  # 100.0%, since only the literal 100% switches a signal off.

    @property
    def is_disabled(self) -> bool:
        return self.percent in (0, 100) and not self.is_always_met

    def of(self, capacity: int | None) -> int | None:
        """Return the floor. The kubelet keeps a percentage as a 32-bit float and truncates the product.

        >>> Threshold(percent=10).of(2040373248), Threshold(percent=15).of(2040373248)
        (204037327, 306055999)
        """
        if self.percent is None:
            return self.amount
        if self.is_disabled:
            return 0
        return None if capacity is None else int(capacity * _float32(_float32(self.percent) / 100))


def pod_request(containers: Sequence[tuple[str, int]], pod_level: int | None, overhead: int) -> int:
    """Return `GetResourceRequestQuantity` from each container's role and request, in the spec's order.

    An init container runs beside the sidecars that were started before it.

    >>> pod_request([("regular", 100), ("sidecar", 50), ("init", 300)], None, overhead=10)
    360
    """
    sidecars = peak = 0
    for role, request in containers:
        if role == "sidecar":
            sidecars += request
        elif role == "init":
            peak = max(peak, sidecars + request)
    total = pod_level or max(peak, sum(request for role, request in containers if role != "init"))
    return total + overhead if total else 0


class Candidate(NamedTuple):
    name: str
    usage: int
    request: int
    priority: int


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Order pods for memory or disk: over their request first, then lower priority, then larger excess.

    >>> [pod.name for pod in ranked([Candidate("big", 900, 100, 1000), Candidate("small", 110, 32, 0)])]
    ['small', 'big']
    """
    return sorted(candidates, key=lambda pod: (pod.usage <= pod.request, pod.priority, pod.request - pod.usage))


def over_request(priorities: Sequence[int | None], known: Sequence[bool | None]) -> list[bool | None]:
    """Complete which pods of a logged ranking were over their request.

    Those over it come first, and priority only rises within each part. So one known pod settles all
    on one side of it, and a fall in priority marks the border.

    >>> over_request([0, 1000, 0], [True, None, None])
    [True, True, False]
    """
    last_over = max((at for at, over in enumerate(known) if over), default=-1)
    first_under = min((at for at, over in enumerate(known) if over is False), default=len(known))
    shown = [(at, priority) for at, priority in enumerate(priorities) if priority is not None]
    falls = [(a, b) for (a, before), (b, after) in pairwise(shown) if after < before]
    if len(falls) == 1:
        last_over, first_under = max(last_over, falls[0][0]), min(first_under, falls[0][1])
    if len(falls) > 1 or last_over >= first_under:  # Pods without statistics come first and break the pattern.
        return list(known)
    return [True if at <= last_over else False if at >= first_under else None for at in range(len(known))]
