"""Image GC's trigger and target (`GarbageCollect` in pkg/kubelet/images/image_gc_manager.go)."""

PERIOD_S = 300


def usage_percent(capacity_bytes: int, available_bytes: int) -> int:
    """Return the disk's usage as image GC sees it.

    The kubelet rounds the free percentage down, so usage is rounded up.
    """
    return 100 - 100 * available_bytes // capacity_bytes


def triggers(usage: int, high_percent: int) -> bool:
    return high_percent < 100 and usage >= high_percent


def bytes_to_free(capacity_bytes: int, available_bytes: int, low_percent: int) -> int:
    return capacity_bytes * (100 - low_percent) // 100 - available_bytes


def most_free_bytes_triggering(capacity_bytes: int, high_percent: int) -> int:
    """Return the most free space at which a pass still acts: a threshold of 85 fires above 84% used.

    >>> most_free_bytes_triggering(1000, high_percent=85)
    159
    """
    return (capacity_bytes * (100 - high_percent + 1) - 1) // 100


def capacity_bounds(usage: int, low_percent: int, wanted_bytes: int) -> tuple[int, int | None] | None:
    """Return the least and the most that the filesystem can hold, from one pass's figures.

    >>> [round(bound / 2**30, 1) for bound in capacity_bounds(85, 80, 4831838208)]
    [90.0, 112.5]
    """
    gap = usage - low_percent
    if gap < 1:
        return None
    return 100 * wanted_bytes // gap, 100 * (wanted_bytes + 1) // (gap - 1) if gap > 1 else None
