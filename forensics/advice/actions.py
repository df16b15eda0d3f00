"""An action as a typed value."""

from enum import Enum, auto

from msgspec import Struct

from forensics.advice.fixes import Fix
from forensics.evidence.workloads import Workload
from forensics.mechanisms.admission import Violation
from forensics.problems.folders import Share
from reports.problems import Effect, Party


class Step(Enum):
    # A culprit that took a node's resource.
    CAP_CULPRIT = auto()
    CAP_PIDS = auto()
    WRITE_FEWER_FILES = auto()
    LIMIT_HOST = auto()
    RESERVE = auto()
    # What filled a disk.
    FIX_SHARE = auto()
    GROW_DISK = auto()
    # A container at its own limit.
    RAISE_LIMIT = auto()
    LOWER_HEAP = auto()
    FIT_HEAP = auto()
    RAISE_VPA_FLOOR = auto()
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
    ALREADY_CHANGED = auto()
    # Images.
    RAISE_GC_THRESHOLD = auto()
    GC_ALREADY_RAISED = auto()
    FREE_DISK = auto()
    KEEP_LONGER = auto()
    FIND_CLEANER = auto()
    PIN_SANDBOX = auto()
    MIRROR_IMAGE = auto()
    # Others.
    ADJUST_CONTROLLER = auto()
    FIND_SHUTDOWN = auto()
    FIND_CULPRIT = auto()
    FOLLOW_SIGNATURE = auto()
    RAISE_REQUEST = auto()
    MATCH_CGROUP_DRIVER = auto()


class Advice(Struct, frozen=True):
    step: Step
    target: Party
    field: str | None = None
    old: int | None = None
    new: int | None = None
    effect: Effect = "unknown"
    fix: Fix | None = None
    workload: Workload | None = None  # As it is now, where the step is about one and has no `fix`.
    held_back: Violation | None = None  # What a better figure would have met.
    basis: int | None = None  # The normal use that a figure rests on, or the amount before a change was made.
    subject: str | None = None  # The image, the kind of memory or the signature that a step is about.
    share: Share | None = None
    is_conditional: bool = False  # It is for the usual cause, which the evidence neither shows nor rules out.


class RequestAlone(Struct, frozen=True):
    """Raising the culprit's request looks like a fix, and has this pod evicted instead."""

    displaced: str
