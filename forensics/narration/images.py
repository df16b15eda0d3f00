"""Image GC and image deletions in words."""

from collections.abc import Iterator

from forensics.evidence.settings import HIGH, LOW
from forensics.narration import missing
from forensics.narration.choices import either
from forensics.narration.names import Narrative, the_node
from forensics.verdicts.image_gc import GcVerdict
from forensics.verdicts.images import MAX_AGE, DeletionVerdict, Ground
from reports.causes import Cause
from reports.parts import Detail
from reports.spelling import Count, short_ids, size

_DELETERS = {
    Cause.GC_THRESHOLD: "image GC at its threshold",
    Cause.EVICTION_RECLAIM: "disk pressure",
    Cause.MAX_AGE: "the maximum image age",
}
_NOT_THE_KUBELET = {
    Ground.ASKED_BY_NAME: "It was asked for by name, as `crictl rmi` can, and the kubelet only ever uses IDs",
    Ground.NOT_IN_KUBELET_LOG: "The kubelet logs every removal, and its log covers this moment without one",
    Ground.NO_CRI_CALL: "No CRI call came with it, so the client spoke to containerd directly, as `ctr` does",
}


def _fullness(usage_percent: int | None, high_percent: int | None) -> str:
    threshold = f"{HIGH} ({high_percent})" if high_percent else f"the kubelet's {HIGH}"
    return f"was {usage_percent}% full, which reaches {threshold}" if usage_percent else f"had reached {threshold}"


def _gc_details(verdict: GcVerdict) -> Iterator[Detail]:
    facts, last = verdict.facts, verdict.facts.passes[-1]
    if last.bytes_to_free:
        got = ""
        if last.freed_bytes:
            got = f", and deleted {size(last.freed_bytes)}"
        elif last.freed_bytes == 0:
            got = ", and freed nothing" if verdict.runtime_refused else ", and found no image that it could delete"
        if verdict.runtime_refused:
            got += ". The runtime refused at least one deletion"
        down_to = "" if facts.low_threshold_percent is None else f" to get down to {LOW} {facts.low_threshold_percent}"
        yield Detail(
            "Target", f"{'The last pass' if facts.runs > 1 else 'It'} wanted {size(last.bytes_to_free)}{down_to}{got}"
        )
    if facts.capacity_min_bytes:
        most = f"to {size(facts.capacity_max_bytes)}" if facts.capacity_max_bytes else "or more"
        yield Detail("Disk", f"Its figures fit a filesystem of {size(facts.capacity_min_bytes)} {most}")


def describe_gc(verdict: GcVerdict) -> Narrative:
    facts, usage = verdict.facts, verdict.first_usage_percent
    state = _fullness(usage, facts.high_threshold_percent)
    runs = Count(facts.runs_at_least or facts.runs, None if facts.runs_at_least else facts.runs)
    times = "once" if runs.at_most == 1 else runs.of("time")
    result = {"reached": " and freed its target", "short": " and fell short of its target", "unknown": ""}[
        facts.outcome
    ]
    disk = f"{size(verdict.disk_bytes)} " if verdict.disk_bytes else ""
    summary = f"The {disk}image filesystem on {the_node(verdict)} {state}. Image GC ran {times}{result}."
    if verdict.images_were_in_use:
        summary += (
            " The runtime refused to delete images that are in use by containers which the kubelet does not count."
        )
    if verdict.lowered_imagefs:
        summary += (
            f" Lowering evictionHard imagefs.available to {verdict.lowered_imagefs} does not affect image GC, which has"
            " its own thresholds."
        )
    return Narrative(summary, list(_gc_details(verdict)), [])


def _deletion(verdict: DeletionVerdict, image: str) -> str:
    facts, node = verdict.facts, the_node(verdict)
    if verdict.cause is Cause.EVICTION_RECLAIM:
        return (
            f"The eviction manager deleted {image}: {node} was under disk pressure, which deletes every unused image"
            " before any pod is evicted."
        )
    if verdict.cause is Cause.GC_THRESHOLD:
        state = _fullness(facts.usage_percent, facts.high_threshold_percent)
        return f"Image GC deleted {image}: the image filesystem on {node} {state}."
    if verdict.cause is Cause.MAX_AGE:
        age = f" ({verdict.max_age_as_set})" if verdict.max_age_as_set else ""
        return (
            f"The kubelet deleted {image} for going unused longer than {MAX_AGE}{age}. No disk threshold came before"
            " it."
        )
    if verdict.ground in _NOT_THE_KUBELET:
        return f"A program other than the kubelet deleted {image} from {node}. {_NOT_THE_KUBELET[verdict.ground]}."
    if verdict.ground is Ground.BOTH_LOOPS:
        return (
            f"The kubelet deleted {image} while image GC and the eviction manager were both at work. They log the same"
            " line, so either may have."
        )
    if verdict.ground is Ground.NAMES_ALONE:
        return (
            f"The runtime deleted {image} while the kubelet was removing images by their IDs. Probably it is one of"
            " those, but the line that would give its ID is not in the evidence."
        )
    if verdict.ground is Ground.TRIGGER_NOT_SHOWN:
        usual, *others = (_DELETERS[cause] for cause in verdict.causes_that_fit)
        return (
            f"The kubelet deleted {image}, but the line that would say why is not in the evidence. Usually it is"
            f" {usual}{f'; {either(others)} also fits' if others else ''}."
        )
    return (
        f"The runtime deleted {image}, and no kubelet log covers that moment. Usually it is the kubelet's image GC;"
        " disk pressure or another program also fit."
    )


def describe_deletion(verdict: DeletionVerdict) -> Narrative:
    facts, details = verdict.facts, []
    image = facts.names[0] if facts.names else short_ids(verdict.image or "an image")
    if facts.sandbox_image:
        which = "Every pod starts from this pause image, so"
        which = which if verdict.sandbox_is_stated else "This is a pause image. If it is the one that pods start from,"
        details.append(
            Detail("Sandbox", f"{which} the runtime pulls it again, and no pod starts while that pull fails")
        )
    if facts.pull_failed_after:
        details.append(Detail("After", "A pod later needed this image and could not pull it"))
    summary = _deletion(verdict, f"{image} ({size(facts.size_bytes)})" if facts.size_bytes else image)
    return Narrative(summary, details, missing.kubelet_log(verdict) if verdict.cause is Cause.UNDETERMINED else [])
