"""A restart loop in words, with its first step."""

from forensics.narration.gaps import SIGNALS
from forensics.narration.shell import shell
from forensics.verdicts.restarts import RestartLoop
from forensics.verdicts.verdict import citations
from reports.document import Restart
from reports.spelling import count, sentence

_READ_THE_LOG = "Read its last log"
_BY_EXIT = {
    0: ("its command ended by itself, with exit 0", "Keep the command in the foreground, or run it as a Job"),
    3: ("it exited 3, as a JVM with ExitOnOutOfMemoryError does", "Look for an OutOfMemoryError in its last log"),
    134: ("it aborted (exit 134), as Node.js does when its heap is full", "Look for a heap error in its last log"),
    135: ("it had a bus error (exit 135), as with huge pages that were not granted", _READ_THE_LOG),
    139: ("it had a segmentation fault, or aborted as PID 1 (exit 139)", "Rule out a heap error in its last log"),
    143: ("it was sent SIGTERM (exit 143), usually after a failed liveness probe", "Check its probe, and its last log"),
}


def _words(loop: RestartLoop) -> tuple[str, str]:
    code = loop.exit_code
    match loop.reason:
        case "heap_exhausted":
            return (
                "its runtime ran out of its own heap. That is no OOM kill",
                "Raise the heap setting, such as -Xmx or --max-old-space-size, and the limit to fit. Its"
                " log names the pool",
            )
        case "probe_failure":
            return (
                "the kubelet stopped it for failing a probe",
                "If it always fails at the same age, add a startup probe; else check the probe's timeout and its CPU",
            )
        case "start_error":
            return "it could not be started, so its program never ran", "Read the message in its status"
        case "signal" | "exit":
            usual = f"it ended with {SIGNALS[code]} (exit {code})" if code in SIGNALS else f"it exited {code}"
            return _BY_EXIT.get(code or 0, (usual, _READ_THE_LOG))
        case None:
            return "the evidence does not show how it ended", _READ_THE_LOG


def describe_restart(loop: RestartLoop) -> Restart:
    pod, (why, step) = loop.pod, _words(loop)
    who = f"container {loop.container} of {pod.label}" if loop.container else pod.label
    scope, name = t" -n {pod.namespace}" if pod.namespace else t"", pod.name or "POD"
    container = t" -c {loop.container}" if loop.container else t""
    is_in_status = loop.reason in ("start_error", "probe_failure")
    command = (
        t"kubectl{scope} describe pod {name}" if is_in_status else t"kubectl{scope} logs {name}{container} --previous"
    )
    return Restart(
        namespace=pod.namespace,
        workload=pod.workload,
        pod=pod.name,
        container=loop.container,
        count=loop.count,
        exit_code=loop.exit_code,
        reason=loop.reason,
        summary=f"{sentence(who)} has restarted {count(loop.count, 'time')}. The last time, {why}.",
        next=f"{step}: `{shell(command)}`",
        node=pod.node_id.name or None if pod.node_id else None,
        evidence=citations(line.origin for line in loop.lines),
    )


def with_restarts(headline: str, restarts: list[Restart]) -> str:
    """Name the restart loops in the headline of a report without findings."""
    if not restarts:
        return headline
    others = f" In all, {len(restarts):,} containers keep restarting." if len(restarts) > 1 else ""
    return f"{headline} {restarts[0].summary}{others}"
