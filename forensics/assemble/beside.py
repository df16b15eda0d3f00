"""What else the evidence shows where and when a problem struck."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from forensics.evidence.index import Evidence
from forensics.problems.root_causes import RootCause
from reports.causes import Resource
from reports.document import ContextEvent
from reports.problems import Problem
from reports.spelling import listed, qualified, size

_NEAR = timedelta(minutes=10)
_MOST = 3
_SIGNALS = {Resource.MEMORY: "memory.available", Resource.DISK: "fs.available"}
_CHECKS = {
    Resource.MEMORY: ("eviction-defaults-dropped", "threshold-without-percent", "eviction-disabled"),
    Resource.DISK: ("eviction-defaults-dropped", "threshold-reads-as-usage", "eviction-disabled"),
}


class Surroundings:
    def __init__(self, evidence: Evidence, events: Sequence[ContextEvent]) -> None:
        self._evidence = evidence
        self._events: dict[str | None, list[ContextEvent]] = defaultdict(list)
        for event in events:
            if event.what in ("not_ready", "pull_failed"):
                self._events[event.node].append(event)
        self._printed = [row for row in evidence.records.usage if row.what in ("free", "top")]
        self._traps: dict[str | None, list[tuple[str, str]]] | None = None

    def _events_near(self, problem: Problem) -> Iterator[str]:
        for event in (event for node in problem.nodes for event in self._events.get(node, ())):
            if event.what == "pull_failed" and problem.resource is not Resource.DISK:
                continue
            if event.time and problem.first and problem.last:
                first, time, last = map(datetime.fromisoformat, (problem.first, event.time, problem.last))
                if not first <= time <= last + _NEAR:
                    continue
            yield event.text

    def _traps_on(self, node: str | None) -> list[tuple[str, str]]:
        if self._traps is None:
            from forensics.checks import node_checks
            from forensics.checks.subjects import subjects
            from forensics.narration.audit import describe_trap

            self._traps = defaultdict(list)
            for subject in subjects(self._evidence, []):
                for name, outcome in node_checks.run(subject):
                    for raised in outcome if isinstance(outcome, list) else ():
                        where = subject.node_id.name or None if subject.node_id else None
                        self._traps[where].append((name, describe_trap(raised.trap, "")[0]))
        return self._traps.get(node, [])

    def _settings(self, cause: RootCause, problem: Problem) -> Iterator[str]:
        is_the_nodes = cause.blame.shortage or problem.culprit.type in ("unknown", "setting")
        if is_the_nodes and self._evidence.records.settings and problem.resource in _CHECKS:
            for node in (*problem.nodes[:_MOST], None):
                for name, text in self._traps_on(node):
                    if name in _CHECKS[problem.resource] and _SIGNALS[problem.resource] in text:
                        yield f"{text} The audit command has the fix."

    def _memory(self, problem: Problem) -> Iterator[str]:
        """Tell what `free` and `kubectl top` printed, which is of the moment they were run."""
        if problem.resource is not Resource.MEMORY:
            return
        rows = self._printed
        for row in rows:
            if row.what == "free" and (not row.node or row.node in problem.nodes):
                left = size(row.available_bytes or 0)
                yield f"When free was run, {left} of {size(row.capacity_bytes or 0)} was available."
        if largest := sorted((row for row in rows if row.pod), key=lambda row: -(row.used_bytes or 0))[:_MOST]:
            pods = [f"{qualified(row.namespace, row.pod)} ({size(row.used_bytes or 0)})" for row in largest]
            yield f"When kubectl top was run, it showed {listed(pods)} on top."

    def of(self, cause: RootCause, problem: Problem) -> list[str]:
        said = (*self._settings(cause, problem), *self._memory(problem), *self._events_near(problem))
        return list(dict.fromkeys(said))[:_MOST]
