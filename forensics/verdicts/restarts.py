"""Containers that keep restarting, where no finding says why."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import ends, is_after
from forensics.evidence.pods import PodRecord
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Channel, Kind, Message
from parsers.records.node_logs import Ending, Mention, PodRow
from reports.document import RestartReason

_FEWEST = 3
_RECENT_S = 3600  # A container that has run for longer has stopped restarting.
_NEVER_RAN = ("StartError", "ContainerCannotRun")
_NO_END = ("OOMKilled", "StartOOMKilled", "ContainerStatusUnknown", "Unknown", "RestartingAllContainers")
_PROBES_EXITS = (None, 0, 1, 2, 137, 143)
FIRST_SIGNAL, _LAST_SIGNAL = 128, 159


class RestartLoop(Struct, frozen=True):
    pod: PodRecord
    container: str | None
    count: int
    exit_code: int | None
    reason: RestartReason | None
    lines: list[Message]  # Its status, then what gives the reason.


def _reason(status: Ending | PodRow, said: list[Message]) -> tuple[RestartReason | None, Message | None]:
    ending = status if isinstance(status, Ending) else None
    code = ending.exit_code if ending else None
    own = [line for line in said if None in (line.container, status.container) or line.container == status.container]
    if heap := next((line for line in own if isinstance(line, Mention)), None):
        return "heap_exhausted", heap
    if ending and (ending.reason in _NEVER_RAN or code == FIRST_SIGNAL):
        return "start_error", None
    if code in _PROBES_EXITS and (probe := next((line for line in own if line.kind is Kind.PROBE_RESTART), None)):
        return "probe_failure", probe
    if code is None:
        return None, None
    return "signal" if FIRST_SIGNAL < code <= _LAST_SIGNAL else "exit", None


def _latest_ends(evidence: Evidence) -> Iterator[tuple[PodRecord, Ending | PodRow]]:
    latest: dict[tuple[PodRecord, str | None], Ending | PodRow] = {}
    for line in evidence.of(Kind.CONTAINER_ENDED, Kind.POD_ROW):
        is_looping = isinstance(line, PodRow) and line.status == "CrashLoopBackOff"
        if isinstance(line, Ending | PodRow) and (is_looping or line.channel is Channel.STATUS):
            pod = evidence.identity.pod_of(line) if (line.restart_count or 0) >= _FEWEST else None
            known = pod and latest.get((pod, line.container))
            if pod and (not known or (line.restart_count or 0) > (known.restart_count or 0)):
                latest[pod, line.container] = line
    described = {pod for pod, container in latest if container}
    return ((pod, line) for (pod, container), line in latest.items() if container or pod not in described)


def restart_loops(evidence: Evidence, verdicts: list[Verdict]) -> list[RestartLoop]:
    """Return them with the most restarts first."""
    if not (candidates := list(_latest_ends(evidence))):
        return []
    explained = {(verdict.pod, name) for verdict in verdicts for name in (verdict.container, None)}
    said: dict[str | None, list[Message]] = defaultdict(list)
    for line in evidence.of(Kind.MENTION, Kind.PROBE_RESTART):
        if not isinstance(line, Mention) or line.topic == "heap_error":
            said[line.pod].append(line)
    now = ends(evidence.clocks.read(row.observed, row.origin.source) for row in evidence.records.pods)[1]
    loops = []
    for pod, status in candidates:
        is_over = is_after(now, evidence.when(status), _RECENT_S) and not evidence.spec_at(pod, None).shown.is_down
        is_no_end = isinstance(status, Ending) and status.reason in _NO_END
        if is_over or is_no_end or (pod, status.container) in explained or pod.last_phase in ("Succeeded", "Failed"):
            continue
        lines = said[pod.name] + (said[None] if pod.name and len(candidates) == 1 else [])
        reason, cause = _reason(status, [line for line in lines if line.namespace in (None, pod.namespace)])
        code = status.exit_code if isinstance(status, Ending) else None
        loops.append(
            RestartLoop(
                pod, status.container, status.restart_count or 0, code, reason, [status, *filter(None, [cause])]
            )
        )
    return sorted(loops, key=lambda loop: (-loop.count, loop.pod.label, loop.container or ""))
