"""An action as a typed value, and the figures that people would write in one."""

from enum import Enum, auto

from msgspec import Struct

from forensics.evidence.pods import PodRecord
from reports.problems import Effect, Party

MEMORY_LIMIT, MEMORY_REQUEST, STORAGE_LIMIT = "limits.memory", "requests.memory", "limits.ephemeral-storage"
_MIB = 1 << 20


class Step(Enum):
    # A culprit that took a node's resource.
    CAP_CULPRIT = auto()
    CAP_PIDS = auto()
    WRITE_FEWER_FILES = auto()
    LIMIT_HOST = auto()
    RESERVE = auto()
    # A container at its own limit.
    RAISE_LIMIT = auto()
    LOWER_HEAP = auto()
    FIT_HEAP = auto()
    BOUND_OTHER_MEMORY = auto()
    CHECK_WORK = auto()
    RAISE_STORAGE = auto()
    RAISE_UNIT_LIMIT = auto()
    MEND_PROBE = auto()
    STOP_ON_SIGTERM = auto()
    # What history shows.
    ROLL_BACK = auto()
    FIND_LEAK = auto()
    BUY_TIME = auto()
    RESTORE_LIMIT = auto()
    ADD_HEADROOM = auto()
    # Images.
    RAISE_GC_THRESHOLD = auto()
    FREE_DISK = auto()
    KEEP_LONGER = auto()
    FIND_CLEANER = auto()
    PIN_SANDBOX = auto()
    MIRROR_IMAGE = auto()
    # Others.
    ADJUST_CONTROLLER = auto()
    FIND_SHUTDOWN = auto()
    FIND_CULPRIT = auto()
    RAISE_REQUEST = auto()
    MATCH_CGROUP_DRIVER = auto()


class Amounts(Struct, frozen=True):
    """New resources for one container of a pod's workload, and for the pod itself where it has its own."""

    pod: PodRecord
    container: str | None
    is_init: bool = False
    of_container: tuple[tuple[str, int], ...] = ()
    of_pod: tuple[tuple[str, int], ...] = ()


class Advice(Struct, frozen=True):
    step: Step
    target: Party
    field: str | None = None
    old: int | None = None
    new: int | None = None
    effect: Effect = "unknown"
    amounts: Amounts | None = None
    subject: str | None = None  # The image or the kind of memory that a step is about.


class RequestAlone(Struct, frozen=True):
    """Raising the culprit's request looks like a fix, and has this pod evicted instead."""

    displaced: str


def _step(amount: float) -> int:
    return max(_MIB, 1 << max(0, int(amount).bit_length() - 3))


def round_down(amount: float) -> int:
    """Return a figure as people write them: 1, 1.25, 1.5 or 1.75 times a power of two.

    >>> [round_down(mib << 20) >> 20 for mib in (562, 640, 1000)], round_up(562 << 20) >> 20
    ([512, 640, 896], 640)
    """
    return int(amount) // _step(amount) * _step(amount)


def round_up(amount: float) -> int:
    return -(-int(amount) // _step(amount)) * _step(amount)
