"""What an OOM kill did to its container."""

from enum import Enum, auto

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import is_after
from forensics.occurrences.kernel_memory import Dump
from forensics.occurrences.oom_kills import OomKill
from forensics.verdicts.oom_choice import HELPERS
from parsers.records.common import Kind
from reports.facts import (
    OomFacts,
)

KILLED_EXITS = (137, 128)  # SIGKILL, and runc's code for a container that died as it started.
_HEARTBEAT_S = 600  # A node reports its status at least half as often.


class Aftermath(Enum):
    GROUP_KILLED = auto()
    WAS_MAIN = auto()
    WAS_ALONE = auto()
    MAIN_EXITED = auto()
    STILL_RUNS = auto()
    MAIN_IS_ANOTHER = auto()

    @property
    def killed_main_process(self) -> bool:
        return self in (Aftermath.GROUP_KILLED, Aftermath.WAS_MAIN, Aftermath.WAS_ALONE)


def main_pid(run: Run | None) -> int | None:
    return next((line.pid for line in run.endings if line.pid), None) if run else None


def _shown_before(evidence: Evidence, kill: OomKill) -> bool:
    """Return whether the pod's status predates the kill.

    A status taken before the kill says nothing of it. The node's heartbeat is all that dates a status.
    """
    return is_after(kill.moment, evidence.observed(evidence.node_at(kill.node_id, None)), _HEARTBEAT_S)


def aftermath_of(evidence: Evidence, kill: OomKill, dump: Dump | None, facts: OomFacts) -> Aftermath | None:
    run, main = kill.run, main_pid(kill.run)
    if facts.victim_name == "pause" or (run and run.is_sandbox):
        return None
    if facts.group_kill:
        return Aftermath.GROUP_KILLED
    if run and run.exit_code not in (None, *KILLED_EXITS):
        return Aftermath.MAIN_EXITED
    if main and facts.victim_pid == main:
        return Aftermath.WAS_MAIN
    if run and run.said(Kind.CONTAINER_RUNNING) and not run.endings and not _shown_before(evidence, kill):
        return Aftermath.STILL_RUNS
    if dump and dump.is_table_whole and kill.where.pod_uid:
        if main and any(task.pid == main for task in dump.tasks):
            return Aftermath.MAIN_IS_ANOTHER
        if kill.level in ("container", "pod") and sum(task.name not in HELPERS for task in dump.tasks) == 1:
            return Aftermath.WAS_ALONE
    return None
