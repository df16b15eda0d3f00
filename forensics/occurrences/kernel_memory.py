"""What one kernel report shows: the exhausted cgroup, its counters, its memory and its tasks."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from forensics.mechanisms import oom
from forensics.occurrences.kernel_reports import GLOBAL_PREFIX, KernelReport
from parsers.records.common import Kind, Message
from parsers.records.kernel import (
    Kill,
    OomCounter,
    OomFigures,
    OomScope,
    OomTable,
    OomTask,
)
from parsers.values.cgroups import place, version_by_counters
from reports.facts import MemoryKind

_PAGE_SIZES = (4096, 16384, 65536)


class Exhausted(NamedTuple):
    """`path` is None where the node itself ran out."""

    path: str | None
    line: Message


def is_in_a_cgroup(report: KernelReport) -> bool:
    """Return whether the report shows that some cgroup ran out, and so not the node."""
    return (
        bool(report.first(Kind.OOM_CGROUP_FRAME, Kind.OOM_TASK_IN, Kind.OOM_COUNTER, Kind.OOM_CGROUP))
        or any(line.constraint == "CONSTRAINT_MEMCG" for line in report.messages_as(OomScope, Kind.OOM_SUMMARY))
        or any(line.prefix not in (None, GLOBAL_PREFIX) for line in report.messages_as(Kill, Kind.OOM_CHOSE))
    )


def exhausted(report: KernelReport) -> Exhausted | None:
    for line in report.messages_as(OomScope, Kind.OOM_SUMMARY, Kind.OOM_TASK_IN):
        # Nothing closes the path in `Task in`, so it must fit the victim's to count as whole.
        is_whole = line.kind is Kind.OOM_SUMMARY or f"{line.task_cgroup or line.cgroup}/".startswith(f"{line.cgroup}/")
        if line.cgroup and is_whole and place(line.cgroup).level:
            return Exhausted(line.cgroup, line)
        if line.is_global:
            return Exhausted(None, line)
    prefixed = next(
        (line for line in report.messages_as(Kill, Kind.OOM_KILLED, Kind.OOM_CHOSE, Kind.OOM_EXITING) if line.prefix),
        None,
    )
    if prefixed and prefixed.prefix == GLOBAL_PREFIX:
        return Exhausted(None, prefixed)
    if lines := report.messages_as(OomFigures, Kind.OOM_CGROUP):
        # Through 5.0 every cgroup below the exhausted one follows it, so a later line alone proves nothing.
        path = lines[0].cgroup or ""
        is_first = not lines[0].figures or (Kind.OOM_COUNTER in report.lines and not report.has_early_gap)
        is_top = all(f"{line.cgroup}/".startswith(f"{path}/") for line in lines)
        if is_top and place(path).level and (is_first or place(path).level in ("pod", "kubepods")):
            return Exhausted(path, lines[0])
    if (
        not prefixed
        and not lines
        and Kind.OOM_COUNTER not in report.lines
        and (mem_info := report.first(Kind.OOM_MEM_INFO))
    ):
        return Exhausted(None, mem_info)
    return None


def full_counter(report: KernelReport) -> OomCounter | None:
    """Return the counter that was nearest to its limit. On cgroup v1 any of three can be the one."""
    counters = [
        line for line in report.messages_as(OomCounter, Kind.OOM_COUNTER) if line.limit_bytes and line.counter != "swap"
    ]
    return max(counters, key=lambda line: min(0.99, (line.usage_bytes or 0) / (line.limit_bytes or 1)), default=None)


def cgroup_version(report: KernelReport) -> int | None:
    return (
        2
        if report.is_group
        else version_by_counters(line.counter for line in report.messages_as(OomCounter, Kind.OOM_COUNTER))
    )


class Dump:
    """A report's figures in bytes, and its tasks in pages."""

    def __init__(self, report: KernelReport, is_global: bool) -> None:
        self.report, self.is_global = report, is_global
        rows, victim = report.messages_as(OomTask, Kind.OOM_TASK), report.victim
        self.rows = rows
        self.victim_row = next((row for row in rows if victim and row.pid == victim.pid), None)
        self.page_bytes = _PAGE_SIZES[0]
        if victim and self.victim_row and victim.total_vm_bytes and self.victim_row.total_vm_pages:
            ratio = victim.total_vm_bytes / self.victim_row.total_vm_pages
            self.page_bytes = min(_PAGE_SIZES, key=lambda size: abs(size / ratio - 1))
        scale = {"pages": self.page_bytes, "KiB": 1024, "bytes": 1}
        self.figures: Counter[str] = Counter()
        for line in report.messages_as(OomFigures, Kind.OOM_CGROUP, Kind.OOM_FIGURES):
            for figure in line.figures or ():
                amount, known = figure.value * scale[line.unit or "bytes"], self.figures[figure.key]
                # Old kernels give each cgroup a line. Any other figure recurs only where two files overlap.
                self.figures[figure.key] = known + amount if line.kind is Kind.OOM_CGROUP else max(known, amount)
        header = report.record(OomTable, Kind.OOM_TABLE)
        in_bytes = (
            header.page_table_column == "pgtables_bytes"
            if header
            else all((row.page_tables or 0) % 4096 == 0 for row in rows)
        )
        self.tasks = [
            oom.Task(
                row.pid or 0,
                (row.process or "").strip(),
                (row.rss_pages or 0)
                + (row.swap_pages or 0)
                + (row.page_tables or 0) // (self.page_bytes if in_bytes else 1),
                row.oom_score_adj or 0,
            )
            for row in rows
        ]
        self.is_table_whole = bool(header and self.victim_row and not report.has_gap)
        self.counter = full_counter(report)

    @property
    def victim_is_outside_pods(self) -> bool:
        path = self.report.victim_cgroup
        return path is not None and place(path).level == "other"

    @property
    def dirty_bytes(self) -> int:
        amounts = (self.figures[f"{kind}dirty"] + self.figures[f"{kind}writeback"] for kind in ("", "file_", "total_"))
        return 0 if self.is_global else max(amounts)

    @property
    def ram_bytes(self) -> int | None:
        return (
            self.figures["pages_ram"] - self.figures["pages_reserved"]
            if "pages_reserved" in self.figures and "pages_ram" in self.figures
            else None
        )

    @cached_property
    def total_pages(self) -> list[int]:
        """Return the sizes that the kernel may have weighed against. A cgroup's report omits the host's swap."""
        if self.is_global:
            totals = [self.ram_bytes + self.figures["total_swap"]] if self.ram_bytes else []
        else:
            totals = [
                line.limit_bytes
                for line in self.report.messages_as(OomCounter, Kind.OOM_COUNTER)
                if line.limit_bytes and "memory" in (line.counter or "")
            ]
        return [total // self.page_bytes for total in totals if total >= self.page_bytes]

    def reproduces_victim(self, *, may_be_floored: bool) -> bool | None:
        victim, chose = self.report.victim, self.report.record(Kill, Kind.OOM_CHOSE)
        if not self.is_table_whole or not self.total_pages or not victim:
            return None
        if isinstance(victim, Kill) and victim.sysctl:  # The process that asked died, whatever its score.
            return None
        picked = {victim.pid, chose.pid if chose else None}  # The chosen task's child may die in its place.
        variants = ((total, floored) for total in self.total_pages for floored in {False, may_be_floored})
        return any(picked & oom.chosen(self.tasks, total, floored=floored) for total, floored in variants)

    def breakdown(self) -> dict[MemoryKind, int]:
        """Split the memory into kinds that do not overlap."""
        figures = self.figures
        on_anon_lists = figures["active_anon"] + figures["inactive_anon"]
        if self.is_global:
            if "active_anon" not in figures or "shmem" not in figures:
                return {}
            anon, shmem = on_anon_lists - figures["shmem"], figures["shmem"]
            cache = figures["active_file"] + figures["inactive_file"] + shmem
            kernel = figures["slab_reclaimable"] + figures["slab_unreclaimable"] + figures["pagetables"]
        else:
            names = next(
                (
                    pair
                    for pair in (("total_rss", "total_cache"), ("rss", "cache"), ("anon", "file"))
                    if pair[0] in figures
                ),
                None,
            )
            counted = next(
                (
                    line.usage_bytes
                    for line in self.report.messages_as(OomCounter, Kind.OOM_COUNTER)
                    if line.counter == "kmem"
                ),
                None,
            )
            kernel = figures["kernel"] or counted or figures["slab"] + figures["kernel_stack"]
            if names is None:
                return {"kernel": kernel} if kernel else {}
            anon, cache = figures[names[0]], figures[names[1]]
            shmem = figures["total_shmem"] or figures["shmem"]
            if "shmem" not in figures and names[0] == "rss":  # Old kernels show tmpfs only by the list it is on.
                shmem = min(cache, max(0, on_anon_lists - anon))
        parts: dict[MemoryKind, int] = {
            "anon": anon,
            "shmem": shmem,
            "file": cache - shmem,
            "kernel": kernel,
            "sock": figures["sock"],
        }
        return {kind: amount for kind, amount in parts.items() if amount > 0}

    def used_bytes(self) -> int | None:
        if self.is_global:
            return self.ram_bytes
        return next(
            (
                line.usage_bytes
                for line in self.report.messages_as(OomCounter, Kind.OOM_COUNTER)
                if line.counter == "memory"
            ),
            None,
        )
