"""Whether a problem that has not recurred is fixed, or merely quiet."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import ends, utc
from forensics.evidence.pods import PodRecord
from forensics.history.rollouts import TemplateField
from forensics.problems.statuses import heap_limit
from parsers.records.common import Kind
from parsers.values import stamps
from reports.causes import Resource
from reports.problems import Party, Problem

TIMES_AS_LONG = 3


class Earlier(NamedTuple):
    problem: Problem
    suspect: Party  # Its culprit, or the usual one.
    limit_bytes: int | None
    longest_pause_s: float | None  # Between its failures.


class Alteration(NamedTuple):
    setting: TemplateField | None  # None for a revision that differs in something else.
    old: int | str | None = None
    new: int | str | None = None


class Silent(Struct, frozen=True):
    """No pod of the culprit is shown."""


class Untouched(Struct, frozen=True):
    pass


class NotReady(Struct, frozen=True):
    change: Alteration
    pod: str


class TooEarly(Struct, frozen=True):
    change: Alteration
    ran_s: float
    needed_s: float | None


class Fixed(Struct, frozen=True):
    change: Alteration
    ran_s: float
    longest_pause_s: float


Outcome = Silent | Untouched | NotReady | TooEarly | Fixed


def _is_revised(evidence: Evidence, earlier: Earlier, pod: PodRecord) -> bool:
    """Return whether a pod is of a revision that differs from the one that failed. A restart differs in nothing."""
    revisions = evidence.workloads.revisions.get((pod.namespace, pod.workload), {})
    made = {name: utc(evidence.clocks.read(row.created, row.origin.source)) or "~" for name, row in revisions.items()}
    last = earlier.problem.last or ""
    failed = max((name for name in revisions if made[name] <= last), key=made.__getitem__, default=None)
    own = revisions.get(pod.snapshots[-1].owner or "")
    if not own and revisions and (utc(pod.created) or "") >= max(made.values()):
        own = max(revisions.values(), key=lambda row: row.number or 0)
    if not own or not (old := revisions.get(failed or "")):
        return False
    is_comparable = own.origin.source == old.origin.source
    return own.containers != old.containers or (is_comparable and own.invocations != old.invocations)


def _difference(evidence: Evidence, earlier: Earlier, pod: PodRecord) -> Alteration | None:
    problem, spec = earlier.problem, evidence.spec_at(pod, None)
    if not (container := spec.container(earlier.suspect.container)) or not container.has_spec:
        return None
    if problem.resource is Resource.MEMORY:
        limit, heap = container.memory_limit_bytes or spec.memory_limit, heap_limit(container, spec)
        had_none = any(
            action.field == TemplateField.LIMIT and action.new and not action.old for action in problem.actions
        )
        if limit != earlier.limit_bytes and (earlier.limit_bytes or had_none):
            return Alteration(TemplateField.LIMIT, earlier.limit_bytes, limit)
        if heap and problem.facts.heap_limit_bytes not in (None, heap):
            return Alteration(TemplateField.HEAP, problem.facts.heap_limit_bytes, heap)
    for blamed in problem.change.fields if problem.change else ():
        if blamed.field == TemplateField.IMAGE and container.image not in (None, blamed.new):
            return Alteration(TemplateField.IMAGE, blamed.new, container.image)
    return Alteration(None) if _is_revised(evidence, earlier, pod) else None


def _ran_s(evidence: Evidence, pods: list[PodRecord], earlier: Earlier) -> float:
    """Return how long the longest-running of these containers is shown to have run since the last failure."""
    running = [line for line in evidence.of(Kind.CONTAINER_RUNNING) if evidence.identity.pod_of(line) in pods]
    own = [line for line in running if earlier.suspect.container in (None, line.container)]
    sources = {line.origin.source for line in own}
    saved = [(row.observed, row.origin.source) for row in evidence.records.pods if row.origin.source in sources]
    for source in sources:
        collected = evidence.hints.collected_at or evidence.node_ids.bundle_fact(source, "collected")
        saved.append((stamps.stamp(collected or ""), source))
    start = utc(ends(map(evidence.first_seen, own))[0])
    end = utc(ends(evidence.clocks.read(*pair) for pair in saved)[1])
    if not start or not end or not earlier.problem.last:
        return 0
    return max(
        0, (datetime.fromisoformat(end) - datetime.fromisoformat(max(start, earlier.problem.last))).total_seconds()
    )


def what_became_of(evidence: Evidence, earlier: Earlier) -> Outcome:
    suspect = earlier.suspect
    kind, _, name = (suspect.name or "").partition("/") if suspect.type == "workload" else ("", "", "")
    known = (
        evidence.identity.named(suspect.namespace, name)
        if kind == "Pod"
        else evidence.workloads.pods(suspect.namespace, name and suspect.name)
    )
    if not (pods := [pod for pod in known if pod.last_phase == "Running" and not pod.is_gone]):
        return Silent()
    changes = [_difference(evidence, earlier, pod) for pod in pods]
    if not all(changes) or not (change := changes[-1]):
        return Untouched()
    if down := next((pod for pod in pods if evidence.spec_at(pod, None).shown.is_down), None):
        return NotReady(change, down.label)
    ran_s, pause_s = _ran_s(evidence, pods, earlier), earlier.longest_pause_s
    if pause_s and ran_s >= TIMES_AS_LONG * pause_s:
        return Fixed(change, ran_s, pause_s)
    return TooEarly(change, ran_s, pause_s and TIMES_AS_LONG * pause_s)
