"""One record for each part of a kernel OOM report, and for what others say of a kill."""

from typing import Literal

from msgspec import Struct, field

from parsers.records.common import Message
from parsers.records.texts import (
    ActorText,
    AmountText,
    CgroupText,
    OwnText,
    ProcessText,
    TermText,
)


class OomInvoked(Message):
    """The header. It describes the process that asked for memory, not the victim."""

    process: ProcessText | None = None
    order: AmountText | None = field(default=None, name="value")
    oom_score_adj: int | None = None


class OomCounter(Message):
    counter: Literal["memory", "memory+swap", "kmem", "swap"] | None = field(default=None, name="key")
    usage_bytes: int | None = None
    limit_bytes: int | None = None


class Figure(Struct, frozen=True, gc=False):
    key: OwnText
    value: int


class OomFigures(Message):
    """Statistics of a cgroup or of the node."""

    cgroup: CgroupText | None = None
    unit: Literal["pages", "KiB", "bytes"] | None = None
    figures: tuple[Figure, ...] | None = None


class OomTable(Message):
    """The task table's header."""

    page_table_column: Literal["pgtables_bytes", "nr_ptes"] | None = field(default=None, name="unit")


class OomTask(Message):
    pid: int | None = None
    process: ProcessText | None = None
    total_vm_pages: int | None = None
    rss_pages: int | None = None
    swap_pages: int | None = None
    page_tables: int | None = None  # Pages or bytes, as the table's header says.
    oom_score_adj: int | None = None


class NoVictim(Message):
    sysctl: Literal["panic_on_oom"] | None = field(default=None, name="key")


class Victim(Message):
    """A line that may name who was killed."""

    pid: int | None = None
    process: ProcessText | None = None
    task_cgroup: CgroupText | None = None
    total_vm_bytes: int | None = None
    anon_rss_bytes: int | None = None
    oom_score_adj: int | None = None
    shmem_rss_bytes: int | None = None


class OomScope(Victim):
    """A line that says where memory ran out, or where the victim lived."""

    cgroup: CgroupText | None = None  # The exhausted one.
    constraint: TermText | None = field(default=None, name="key")
    is_global: Literal["global_oom"] | None = field(default=None, name="reason")


class Kill(Victim):
    """The kernel's choice, kill or reaping, also as node-problem-detector repeats it."""

    prefix: Literal["Out of memory", "Memory cgroup out of memory"] | None = field(default=None, name="reason")
    sysctl: Literal["oom_kill_allocating_task"] | None = field(default=None, name="key")
    score: int | None = None


class SystemOom(Victim):
    style: Literal["printf"] | None = field(default=None, name="key")  # Gone since 1.21.


class UserspaceKill(Victim):
    killer: ActorText | None = field(default=None, name="actor")
    reason: TermText | None = None
    # systemd repeats what oomd said. Talos says after a signal that the cgroup held nobody.
    role: Literal["echo", "nobody"] | None = field(default=None, name="key")
