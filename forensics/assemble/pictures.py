"""The figures and titles of a problem's pictures. A problem without samples has none."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from forensics.evidence.index import Evidence
from forensics.evidence.pods import PodRecord
from forensics.history.loading import history_of
from forensics.history.queries import MINUTE_MS, SECOND_MS, Consumer, Shape, time_ms
from forensics.history.rollouts import Generation
from forensics.narration.memory_history import growth_rate
from forensics.narration.parties import party_name
from forensics.problems.root_causes import HARMS, RootCause
from forensics.verdicts.verdict import Verdict
from reports.causes import FindingKind, Resource
from reports.pictures import Layer, Limit, Line, Mark, MemoryPicture, NodePicture
from reports.spelling import qualified, size

if TYPE_CHECKING:
    from forensics.history.index import History

_MOST_KILLS = 12
_MOST_PODS = 4
_LEAST_SPAN_MS = 5 * MINUTE_MS


def _marks(harms: Sequence[Verdict], from_ms: int, to_ms: int) -> list[Mark]:
    return [
        Mark(at_ms // SECOND_MS, "eviction" if harm.kind is FindingKind.EVICTION else "kill", finding=harm.id)
        for harm in harms
        if (at_ms := time_ms(harm.at)) and from_ms <= at_ms <= to_ms
    ]


def _memory_title(problem: RootCause) -> str:
    level, limit = size(problem.facts.level_bytes or 0), size(problem.facts.limit_bytes or 0)
    regression = problem.memory_history.regression
    match problem.memory_history.shape:
        case Shape.GROWTH:
            return f"It grows {growth_rate(problem)}, and never levels off"
        case Shape.SPIKE:
            return f"It holds level at {level}, then spikes between two samples"
        case Shape.TIGHT:
            return f"It holds level at {level}, just under its {limit} limit"
    if regression and regression.level_bytes and regression.lowered_limit:
        return f"It used {size(regression.level_bytes)} before its limit fell to {limit}"
    return (
        "It dies before a run can be sampled" if problem.pattern == "startup" else "Its memory shows no clear pattern"
    )


def _limits(
    history: History,
    pods: Sequence[PodRecord],
    container: str | None,
    spans: dict[str | None, tuple[int, int]],
    before: Generation | None,
) -> list[Limit]:
    """Return each limit over the time in which some pod had it."""
    found: dict[int, tuple[int, int]] = {}
    for pod in pods:
        if not (span := spans.get(pod.name)):
            continue
        earlier = before.container.memory_limit_bytes if before and before.container and pod in before.pods else None
        if limit := history.limit(pod, container, span[1] * SECOND_MS) or earlier:
            start, end = found.get(limit, span)
            found[limit] = min(start, span[0]), max(end, span[1])
    return sorted((Limit(*span, limit) for limit, span in found.items()), key=lambda limit: limit.start)


def memory_picture(evidence: Evidence, problem: RootCause) -> MemoryPicture | None:
    history, memory_history, container = history_of(evidence), problem.memory_history, problem.culprit.container
    if not history or problem.blame.shortage or problem.blame.resource is not Resource.MEMORY or not container:
        return None
    kills = [harm for harm in problem.harms if time_ms(harm.at)]
    pods = list(dict.fromkeys(kill.pod for kill in reversed(kills) if kill.pod))[:_MOST_PODS]
    if not (kills := [kill for kill in kills if kill.pod in pods][-_MOST_KILLS:]):
        return None
    times_ms = [time_ms(kill.at) or 0 for kill in kills]
    sampled = (run.life.until_ms - run.first_ms for run in memory_history.runs)
    run_ms = max(*sampled, (problem.facts.lifetime_seconds or 0) * SECOND_MS, _LEAST_SPAN_MS)
    from_ms, to_ms, marks = min(times_ms) - run_ms, max(times_ms) + run_ms // 4, []
    rollout = memory_history.regression.rollout if memory_history.regression else None
    if rollout and (rolled_ms := time_ms(rollout.after.created)) and rolled_ms >= from_ms - 2 * run_ms:
        from_ms, pods = min(from_ms, rolled_ms - run_ms), [*pods, *rollout.before.pods[:_MOST_PODS]]
        marks.append(
            Mark(rolled_ms // SECOND_MS, "rollout", f"revision {rollout.to_number}" if rollout.to_number else "rollout")
        )
    lines = [
        Line(pod.name, [(at_ms // SECOND_MS, amount) for at_ms, amount in points])
        for pod in pods
        for points in history.lines(pod, container, from_ms, to_ms)
    ]
    if not lines:
        return None
    marks += _marks(kills, from_ms, to_ms)
    moments = [(line.pod, at) for line in lines for at, _ in (line.points[0], line.points[-1])]
    moments += [
        (verdict.pod.name, at_ms // SECOND_MS) for verdict, at_ms in zip(kills, times_ms, strict=True) if verdict.pod
    ]
    spans = {name: (min(own := [at for pod, at in moments if pod == name]), max(own)) for name, _ in moments}
    return MemoryPicture(
        title=_memory_title(problem),
        start=min(at for _, at in moments),
        end=max(at for _, at in moments),
        lines=sorted(lines, key=lambda line: line.points[0]),
        limits=_limits(history, pods, container, spans, rollout.before if rollout else None),
        marks=sorted(marks, key=lambda mark: mark.time),
    )


def _label(holder: Hashable) -> str:
    if not isinstance(holder, Consumer):
        return "other pods"
    return qualified(holder.namespace, (holder.workload or "").partition("/")[2] or holder.pod) or "a pod"


def node_picture(evidence: Evidence, problem: RootCause) -> NodePicture | None:
    history, growth, shortage = history_of(evidence), problem.blame.growth, problem.blame.shortage
    if not history or not growth or not shortage or not (node := shortage.verdicts[0].node):
        return None
    grower = growth.grower
    span_ms = max(grower.to_ms - grower.from_ms, MINUTE_MS)
    # It ends at the last harm. Just after, the series disagree on who has gone.
    to_ms = max(
        [grower.to_ms, *filter(None, (time_ms(verdict.at) for verdict in shortage.verdicts if verdict.kind in HARMS))]
    )
    stack = history.stack(shortage.node_id, growth.moment, grower.from_ms - span_ms // 3, to_ms)
    layers = [
        Layer(_label(holder), list(sizes), holder == grower.holder and holder is not None)
        for holder, sizes in stack.layers
    ]
    if stack.outside_pods:
        layers.insert(0, Layer("outside pods", list(stack.outside_pods), grower.holder is None))
    capacity = stack.capacity_bytes or shortage.capacity
    who = party_name(problem.culprit) if problem.culprit.name else "Memory outside pods"
    # The threshold is on the node's own cgroup, so a stack that is measured otherwise cannot be held against it.
    has_threshold = stack.is_whole and capacity and shortage.evicted
    return NodePicture(
        title=f"{who} grew by {size(grower.to_bytes - grower.from_bytes)} before {node} ran short",
        node=node,
        times=[at_ms // SECOND_MS for at_ms in stack.times_ms],
        layers=sorted(layers, key=lambda layer: layer.is_culprit),
        capacity=capacity,
        threshold=capacity - (shortage.floor or 0) if has_threshold and capacity else None,
        marks=_marks(
            [harm for harm in problem.harms if harm.node_id == shortage.node_id], stack.times_ms[0], stack.times_ms[-1]
        ),
    )
