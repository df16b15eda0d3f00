"""The questions that history is asked, and its answers. Times are milliseconds since 1970, in UTC."""

from collections.abc import Hashable
from enum import StrEnum, auto

from msgspec import Struct

from forensics.evidence.moments import Moment
from parsers.records.common import Origin

SECOND_MS = 1000
LEAST_FOR_A_DIRECTION = 5  # Occurrences of one problem, for it to be rising or falling.
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
# For so long a query repeats the last sample of a series that has ended.
STALE_MS = 5 * MINUTE_MS

# A moment known more roughly than this cannot be placed among samples.
_ROUGHEST_MS = 3 * MINUTE_MS

Point = tuple[int, int]  # A time and a size in bytes.


def time_ms(moment: Moment | None) -> int | None:
    return moment.at // 1000 if moment and moment.is_utc and moment.error <= _ROUGHEST_MS * 1000 else None


class Consumer(Struct, frozen=True):
    """A workload, or a pod that has none."""

    namespace: str | None
    workload: str | None
    pod: str | None


class PodKey(Struct, frozen=True):
    namespace: str | None
    name: str | None
    uid: str | None = None


class Held(StrEnum):
    """What filled the cgroup, by the kernel's report."""

    ANONYMOUS = auto()
    OTHER = auto()  # Shared, socket or kernel memory, which RSS leaves out.


class Life(Struct, frozen=True):
    """One run of a container, as far as other evidence knows it."""

    pod: PodKey
    container: str | None
    until_ms: int  # Its death, or the moment asked about.
    container_id: str | None = None
    started_ms: int | None = None
    previous_death_ms: int | None = None
    is_first: bool = False  # The container had not restarted before.
    limit_bytes: int | None = None
    held: Held | None = None


class Shape(StrEnum):
    GROWTH = auto()
    SPIKE = auto()
    TIGHT = auto()


class Measured(Struct, frozen=True):
    """A citation: the series, and the sample that stands for it."""

    origin: Origin
    time_ms: int
    value: int


class RunHistory(Struct, frozen=True):
    """What the samples show of one run."""

    life: Life
    shape: Shape | None
    first_ms: int
    last: Measured
    sample_count: int
    started_ms: int | None
    limit_bytes: int | None
    peak_bytes: int
    level_bytes: int | None  # Where it had levelled off.
    growth_bytes_per_hour: int | None  # Where it was still rising.
    final_bytes: int  # At its end, without the noise of one sample.
    is_whole: bool  # The samples go on to its end.
    is_cache_excluded: bool  # RSS was there to tell page cache from the program's own memory.


class Forecast(Struct, frozen=True):
    """A running container that will reach its limit if it goes on as it has."""

    node: str | None
    run: RunHistory
    reaches_limit_ms: int


class Grower(Struct, frozen=True):
    """Whose memory rose before a node ran short. Without a holder, it lies outside every pod."""

    holder: Hashable | None
    pod: PodKey | None
    container: str | None
    unit: str | None
    from_ms: int
    from_bytes: int
    to_ms: int
    to_bytes: int
    others_grew_bytes: int
    cites: tuple[Measured, ...]
    available_bytes: int | None  # On the node, at the end.
    container_bytes: tuple[int, ...] = ()  # What that container held in each of its pods there, its own first.
    is_remainder: bool = False  # Not measured, but what the pods leave unexplained of the node's use.


class Available(Struct, frozen=True):
    """The least memory that a node had available around a moment."""

    bytes: int
    capacity_bytes: int


class Stack(Struct, frozen=True):
    """A node's memory at common times. A layer's size is None where it was not measured."""

    times_ms: tuple[int, ...]
    layers: tuple[tuple[Hashable, tuple[int | None, ...]], ...]
    outside_pods: tuple[int | None, ...] | None
    capacity_bytes: int | None
    is_whole: bool  # The layers add up to the node's own cgroup.


class Filling(Struct, frozen=True):
    """A node's disk, from its lowest point to a moment."""

    node: str
    device: str | None
    capacity_bytes: int
    start: Measured
    end: Measured

    @property
    def grown_bytes(self) -> int:
        return self.end.value - self.start.value


class PodAmount(Struct, frozen=True):
    """What one pod wrote, or its logs held, over the span of its samples."""

    pod: PodKey
    container: str | None
    amount: int
    first_ms: int
    last: Measured
