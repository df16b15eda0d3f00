"""The sentences of actions that set a limit, a request or a heap."""

from forensics.advice.actions import Advice, Step
from forensics.advice.fixes import MEMORY_LIMIT, SIZE_LIMIT, STORAGE_LIMIT
from forensics.evidence.index import Evidence
from forensics.evidence.moments import ends, utc
from forensics.evidence.pods import PodRecord
from forensics.narration.delivery import deleting, operator_remark, refusal, stuck_pods, undone_by
from forensics.narration.parties import container_of, party_name, target_of, where
from forensics.narration.patches import kubectl
from forensics.narration.shell import shell
from forensics.problems.root_causes import RootCause
from forensics.problems.statuses import heap_limit
from parsers.values.heap import ARGUMENTS
from parsers.values.quantities import usual_spelling
from reports.spelling import count, listed, sentence, size

_HISTORY = "To see whether it leaks, add --prometheus URL."
_AMOUNTS = {
    MEMORY_LIMIT: "memory limit",
    STORAGE_LIMIT: "ephemeral-storage limit",
    SIZE_LIMIT: "emptyDir sizeLimit",
    "heap": "heap ceiling",
}


def _history_hint(problem: RootCause) -> str:
    is_told = (
        problem.pattern or problem.memory_history.runs or problem.blame.may_be_own_limit or not problem.culprit.name
    )
    return "" if is_told else f" {_HISTORY}"


def _no_cap(advice: Advice, problem: RootCause) -> tuple[str, str | None]:
    who, limit, workload = target_of(advice.target, problem), _AMOUNTS[advice.field or ""], advice.workload
    a_limit = f"{'a' if advice.field == MEMORY_LIMIT else 'an'} {limit}"
    if advice.held_back:
        return f"Give {who} {a_limit}. None that would help is admitted: {refusal(advice.held_back)}.", None
    is_daemon = workload is not None and workload.kind == "DaemonSet" and advice.field == MEMORY_LIMIT
    if advice.basis:
        way = "split it by node pool" if is_daemon else "move it to a larger node"
        no_room = f"{sentence(where(problem))} had no room for the {size(advice.basis)} that {who} normally uses"
        return f"{no_room}, so {way}.", None
    if workload and is_daemon:
        text = (
            f"Limit {who} to twice the most that it normally uses on any node, and write its request out. One node's"
            " spare room says nothing of that, so measure it."
        )
        name = f"{workload.name}-"
        return text, shell(t"{kubectl(workload)} top pods --containers --sort-by=memory | grep -F -e {name}")
    return f"Give {who} {a_limit} that {where(problem)} has room for, or move it to a larger node.", None


_MEASURED_LATE = " The kubelet measures volumes only every minute or two, so a fast writer can still fill the disk."


def cap(advice: Advice, problem: RootCause) -> tuple[str, str | None]:
    if advice.new is None:
        return _no_cap(advice, problem)
    is_memory = advice.field == MEMORY_LIMIT
    limit = f"Limit {target_of(advice.target, problem)} to {usual_spelling(advice.new)}"
    limit += "" if is_memory else " of ephemeral storage"
    normal = f" It normally uses {size(advice.basis)}." if advice.basis else ""
    fate = "OOM-killed" if is_memory else "evicted"
    if advice.effect != "contains":
        text = (
            f"{limit}, as a starting point: it would be {fate} at that size. The evidence does not show that"
            f" {where(problem)} has room for so much."
        )
    else:
        instead = "instead of its neighbours" if problem.victims else "before it puts the node at risk"
        text = f"{limit}, which the node has room for. It would then be {fate} {instead}."
    return f"{text}{normal}{_history_hint(problem) if is_memory else _MEASURED_LATE}", None


def held_back(advice: Advice) -> str:
    return f"More is not admitted: {refusal(advice.held_back)}." if advice.held_back and advice.new else ""


def raise_limit(advice: Advice, problem: RootCause) -> str:
    who = target_of(advice.target, problem)
    if advice.old is None and advice.new:
        held = size(advice.basis or 0)
        return (
            f"Raise the memory limit of {who}. It held {held} when it was killed, so try {usual_spelling(advice.new)}."
        )
    if advice.old is None:
        return f"Raise the memory limit of {who}, or make it use less. A kill never shows how much more it needed."
    if advice.new is None and advice.held_back:
        return (
            f"Make {who} use less than its {size(advice.old)}, or have the namespace's bound raised before its limit:"
            f" {refusal(advice.held_back)}."
        )
    if advice.new is None:
        return (
            f"Make {who} use less than its {size(advice.old)}, or move it to a larger node: this one has no more to"
            " give."
        )
    raised = f"the memory limit of {who} from {usual_spelling(advice.old)} to {usual_spelling(advice.new)}"
    if advice.step is Step.FIT_HEAP:
        return f"Or raise {raised}, which leaves room beside a heap of {size(problem.facts.heap_limit_bytes or 0)}."
    return f"Raise {raised}, as a starting point: a kill never shows how much more was needed.{_history_hint(problem)}"


def lower_heap(advice: Advice, problem: RootCause) -> str:
    container = problem.container
    heap, mib = container.heap if container else None, (advice.new or 0) >> 20
    assert heap  # noqa: S101
    setting = {
        # Java 8 refuses a percentage without a decimal point.
        "jvm": f"-Xmx{mib}m" if heap.limit_bytes else "-XX:MaxRAMPercentage=75.0",
        "node": f"--max-old-space-size={mib}",
        "go": f"GOMEMLIMIT={mib}MiB",
        "dotnet": f"{heap.setting}={(advice.new or 0) if heap.limit_bytes else 75:#x}",
    }[heap.runtime]
    if (heap.initial_bytes or 0) > (advice.new or 0):
        setting += f" and -Xms{mib}m"
    place = {None: "for", ARGUMENTS: "in the arguments of"}.get(heap.place, f"in {heap.place} of")
    text = (
        f"Set {setting} {place} {target_of(advice.target, problem)}, so that it collects garbage before the"
        " limit is met."
    )
    if "-Xms" in setting:
        text += " A heap is never smaller than its -Xms."
    if workload := advice.workload:
        text += f" {operator_remark(workload) if workload.operator else undone_by(workload)}"
    return text.rstrip()


def raise_vpa_floor(advice: Advice, problem: RootCause) -> tuple[str, str]:
    name, who, limit = problem.spec.shown.vpa_name, target_of(advice.target, problem), usual_spelling(advice.basis or 0)
    setter = f"VerticalPodAutoscaler {name}" if name else "Something, usually a VerticalPodAutoscaler,"
    floor, container = usual_spelling(advice.new or 0), advice.target.container or "'*'"
    text = (
        f"{setter} gave {who} its limit of {limit}, so a patch to the template would not last. Raise minAllowed in its"
        f" resourcePolicy to {floor}, as a starting point; the limit keeps its ratio to that request."
    )
    return text, f"containerPolicies: [{{containerName: {container}, minAllowed: {{memory: {floor}}}}}]"


def raise_storage(advice: Advice) -> str:
    who = container_of(advice.target)
    what = f"the sizeLimit of emptyDir {advice.subject or ''}".strip()
    what = what if advice.field == SIZE_LIMIT else "its ephemeral-storage limit"
    if advice.held_back and not advice.new:
        return f"Make {who} write less. Raising {what} is not admitted: {refusal(advice.held_back)}."
    figures = f" {'from' if advice.new else 'above'} {usual_spelling(advice.old)}" if advice.old else ""
    figures += f" to {usual_spelling(advice.new)}, as a starting point" if advice.new else ""
    return f"Make {who} write less, or raise {what}{figures}. An eviction never shows how much it needed."


def _has_it(evidence: Evidence, pod: PodRecord, advice: Advice) -> bool:
    spec = evidence.spec_at(pod, None)
    if advice.subject == SIZE_LIMIT:
        return any(volume.limit_bytes == advice.old for volume in spec.shown.empty_dirs)
    if not (container := spec.container(advice.target.container)) or not container.has_spec:
        return False
    amounts = {
        MEMORY_LIMIT: container.memory_limit_bytes or spec.shown.memory_limit_bytes,
        STORAGE_LIMIT: container.storage_limit_bytes,
        "heap": heap_limit(container, spec),
    }
    return amounts[advice.subject or ""] == advice.old


def already_changed(evidence: Evidence, advice: Advice) -> tuple[str, str | None]:
    """Say that the fix is in, and whether it has held. The command deletes pods that are stuck without it."""
    workload, what = advice.workload, _AMOUNTS[advice.subject or ""]
    assert workload  # noqa: S101
    now, then = (usual_spelling(amount) if amount else "none" for amount in (advice.old, advice.basis))
    text = f"The change is in already: the {what} of {party_name(advice.target)} is now {now}, and was {then} then."
    changed = [pod for pod in workload.pods if _has_it(evidence, pod, advice)]
    if down := [
        pod.label for pod in changed if evidence.spec_at(pod, None).shown.is_down and pod.last_phase == "Running"
    ]:
        text += f" That has not been enough so far: {listed(down)} has it, and is not ready."
    elif changed:
        since = utc(ends(pod.created for pod in changed)[0]) if workload.kind != "Pod" else None
        oldest = f", since {since[:10]} {since[11:16]} UTC" if since else ""
        text += f" It has held so far: {count(len(changed), 'pod')} ran with it{oldest}, and no repeat is shown."
    else:
        text += " No pod is shown to have run with it, so whether it holds is unknown."
    if stuck := [name for name in stuck_pods(workload) if name not in {pod.name for pod in changed}]:
        text += f" Delete {listed(stuck)}, which the {workload.kind} does not replace by itself."
    return text, deleting(workload, stuck) if stuck else None
