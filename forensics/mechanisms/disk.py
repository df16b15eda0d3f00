"""Where eviction starts as the image filesystem fills (`buildSignalToNodeReclaimFuncs` in pkg/kubelet/eviction)."""

from collections.abc import Mapping

from msgspec import Struct

from forensics.mechanisms.eviction import Threshold

DEFAULT_EVICTION_START_PERCENT = 85  # By the default imagefs.available<15%.
_NEGLIGIBLE_BYTES = 1 << 20  # On any disk, such a threshold is met only once it is full.


class EvictionStart(Struct, frozen=True):
    """Above `used_percent`, the eviction manager deletes every unused image. Without a `key` it never does."""

    used_percent: float
    key: str | None = None
    assumes_one_filesystem: bool = False


def eviction_start(
    thresholds: Mapping[str, Threshold], imagefs_bytes: int | None, nodefs_bytes: int | None
) -> EvictionStart | None:
    """Return the first of the hard and soft thresholds, given by their keys, that the image filesystem meets.

    nodefs counts unless the two filesystems are shown to differ. None means that an amount cannot be put in percent.

    >>> floors = {"evictionHard.imagefs.available": Threshold(percent=3)}
    >>> floors |= {"evictionSoft.nodefs.available": Threshold(percent=10)}
    >>> eviction_start(floors, 100, 100).used_percent, eviction_start(floors, 100, 50).used_percent
    (90, 97)
    """
    is_apart = None not in (imagefs_bytes, nodefs_bytes) and imagefs_bytes != nodefs_bytes
    capacity = imagefs_bytes or nodefs_bytes
    starts = [EvictionStart(100)]
    for key, floor in sorted(thresholds.items()):
        is_nodefs = key.endswith(".nodefs.available")
        if floor.is_disabled or not (key.endswith(".imagefs.available") or (is_nodefs and not is_apart)):
            continue
        if floor.percent is not None:
            free_percent = floor.percent
        elif capacity:
            free_percent = 100 * (floor.amount or 0) / capacity
        elif (floor.amount or 0) <= _NEGLIGIBLE_BYTES:
            continue
        else:
            return None
        starts.append(EvictionStart(100 - free_percent, key, is_nodefs and None in (imagefs_bytes, nodefs_bytes)))
    return min(starts, key=lambda start: start.used_percent)
