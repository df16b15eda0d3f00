"""A root cause's title and summary."""

import re

from forensics.evidence.settings import HIGH
from forensics.narration.controllers import NAMES
from forensics.narration.courses import growth_rate, growth_story, rollout_story, shape_story, since_rollout
from forensics.narration.names import RESOURCE_NAMES, pod_name
from forensics.narration.parties import party_name, where
from forensics.problems.blame import Sign
from forensics.problems.root_causes import RootCause
from forensics.problems.statuses import runs_hit
from forensics.verdicts.evictions import Decided, EvictionVerdict
from forensics.verdicts.image_gc import GcVerdict
from forensics.verdicts.oom_kills import OomVerdict
from forensics.verdicts.pressure import PressureVerdict
from forensics.verdicts.shortages import Seen
from forensics.verdicts.verdict import Verdict
from reports.causes import Cause, FindingKind, Resource
from reports.facts import DeletionFacts, OomFacts
from reports.spelling import count, duration, listed, sentence, short_ids, size

_MEMORY_KINDS = {"shmem": "shared memory", "file": "page cache", "kernel": "kernel memory", "sock": "socket buffers"}
_SIGNS = {
    Sign.AT_LIMIT_BEFORE: "other kills were at that limit",
    Sign.SEVERAL_REPLICAS: "several replicas died",
    Sign.REPEATED: "it keeps restarting",
    Sign.HEAP_ABOVE_LIMIT: "the heap may fill it",
    Sign.SAMPLES_REACH_LIMIT: "its samples reach it",
    Sign.NODE_HAD_SPARE: "the node had memory to spare",
}
_NODE_IS_LIKELY = (
    "The node's memory is the likely cause: its samples show next to none left, and the container short of any limit."
)
_HELD = {Seen.STATISTICS: "When the evidence was collected it", Seen.TASK_TABLE: "By the kernel's task table it"}
_TOLLS = (
    (FindingKind.EVICTION, "pod", "evicted"),
    ("refused", "pod", "refused"),
    (FindingKind.KILL, "exit", "with 137"),
    (FindingKind.IMAGE_DELETION, "image", "deleted"),
)
_AT_LIMIT = {"growth": "keeps growing to", "spike": "spiked past", "tight": "runs too close to"}


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number) or f"{number:,} times"


def _toll(cause: RootCause) -> str:
    kinds = ["refused" if each.cause is Cause.ADMISSION_REJECTED else each.kind for each in cause.blames]
    kills = kinds.count(FindingKind.OOM_KILL) + (cause.count - len(cause.harms) if cause.count_is_rough else 0)
    parts = [f"{'about ' if cause.count_is_rough else ''}{count(kills, 'OOM kill')}"] if kills else []
    parts += [f"{count(kinds.count(kind), noun)} {fate}" for kind, noun, fate in _TOLLS if kind in kinds]
    return listed(parts, 5)


def _with_toll(text: str, cause: RootCause) -> str:
    return sentence(f"{text}: {toll}" if (toll := _toll(cause)) else text)


def _culprit(cause: RootCause) -> str:
    if cause.culprit.name or cause.culprit.type != "workload":
        return party_name(cause.culprit)
    return pod_name(cause.blame.pod) if cause.facts.pod_uid else "a container"


def _amount(cause: RootCause, amount: int) -> str:
    return f"{amount:,}" if cause.blame.resource in (Resource.INODES, Resource.PIDS) else size(amount)


def _share(cause: RootCause, held: int) -> str:
    capacity = cause.facts.capacity_bytes or cause.facts.capacity_count
    return f"{_amount(cause, held)} of {_amount(cause, capacity)}" if capacity else _amount(cause, held)


def _resource(cause: RootCause) -> str:
    is_either = all(
        isinstance(each, PressureVerdict) and each.may_be_inodes
        for each in cause.blames
        if each.kind is FindingKind.NODE_PRESSURE
    )
    is_either = is_either and not any(each.cause is Cause.DISK_PRESSURE for each in cause.harms)
    if cause.blame.resource is Resource.DISK and cause.blame.shortage and is_either:
        return "disk space or inodes"
    return RESOURCE_NAMES[cause.blame.resource or Resource.MEMORY]


def _fate(harm: Verdict) -> str:
    if harm.cause is Cause.ADMISSION_REJECTED:
        return "refused"
    return "OOM-killed" if harm.kind is FindingKind.OOM_KILL else "evicted"


def _neighbours(cause: RootCause) -> str:
    """Say who paid for the culprit, and why they went first where the evidence shows it."""
    own = {pod.label for pod in cause.pods}
    for each in (each for each in cause.harms if isinstance(each, EvictionVerdict) and each.pod.label not in own):
        place = each.place
        if place and place.decided is Decided.BY_PRIORITY and place.rival and place.rival.pod in own:
            more = f" {count(len(cause.victims) - 1, 'more workload')} suffered too." if len(cause.victims) > 1 else ""
            return (
                f"{each.pod.label} went first only because its priority, {each.facts.priority}, is below the"
                f" {place.rival.priority} of {place.rival.pod}.{more}"
            )
    if not (named := [party_name(each) for each in cause.victims if each.name]):
        return ""
    others = [each for each in cause.harms if not (each.pod and each.pod.label in own)]
    fates = sorted({_fate(each) for each in others})
    fate = " or ".join(fates) or "hit"
    return f"{fate[0].upper()}{fate[1:]}: {listed(named)}."


def _took(cause: RootCause) -> tuple[str, str]:
    blame, facts = cause.blame, cause.facts
    held = facts.held_bytes or facts.held_count or 0
    title = _with_toll(f"{_culprit(cause)} took the {_resource(cause)} of {where(cause)}", cause)
    if blame.growth:
        container = cause.spec.container(cause.culprit.container)
        unbounded = "It has no limit." if container and cause.spec.lacks_memory_limit(container) else ""
        leaks = f"It never levelled off, at {growth_rate(cause)}." if cause.pattern == "growth" else ""
        doubt = _NODE_IS_LIKELY if cause.basis == "likely" else ""
        parts = growth_story(cause, blame.growth), leaks, unbounded, _neighbours(cause), rollout_story(cause), doubt
        return title, " ".join(filter(None, parts))
    if not blame.holding:
        return (
            title,
            f"Pods and images leave {_share(cause, held)} unexplained in the node's statistics. {_neighbours(cause)}",
        )
    most = "up to " if len({each.holding for each in cause.blames.values() if each.holding}) > 1 else ""
    is_of_pods = blame.shortage and blame.shortage.verdicts[0].cause is Cause.ALLOCATABLE_LIMIT and facts.capacity_bytes
    share = f"{size(held)} of the {size(facts.capacity_bytes or 0)} for all pods" if is_of_pods else _share(cause, held)
    text = f"{_HELD.get(blame.holding.seen, 'It')} held {most}{share}"
    if cause.culprit.type == "host":
        text += ", outside every pod"
    elif blame.resource is Resource.MEMORY:
        container, request = cause.spec.container(cause.culprit.container), blame.holding.request
        terms = [] if request is None else [f"requested {size(request) if request else 'nothing'}"]
        if facts.limit_bytes:
            terms.append(f"has a limit of {size(facts.limit_bytes)}")
        elif container and cause.spec.lacks_memory_limit(container):
            terms.append("has no limit")
        text = listed([text, *terms])
    return title, f"{text}. {_neighbours(cause)}"


def _lifetime(cause: RootCause) -> str:
    if (lifetime := cause.facts.lifetime_seconds) is None:
        return ""
    if cause.pattern == "startup" and len(cause.harms) > 1:
        return ", each time within a minute of starting"
    return f"{', typically' if len(cause.harms) > 1 else ''} {duration(lifetime)} after starting"


def _status_figures(cause: RootCause) -> str:
    """Say what `kubectl describe` would have shown, and more."""
    facts, pods = cause.facts, len({each.pod for each in cause.harms})
    if (runs := runs_hit(cause.harms)) < len(cause.harms):
        return (
            f"The kernel killed {len(cause.harms)} of its processes, in {'one run' if runs == 1 else f'{runs} runs'}."
        )
    who = f"{count(pods, 'pod')} on {where(cause)} were" if pods > 1 else "It was"
    if pods > 1 and not cause.nodes:
        who = f"{count(pods, 'pod')} were"
    again = f" {_times(len(cause.harms))}" if len(cause.harms) > pods else ""
    restarted = ""
    if facts.restart_count:
        restarted = f", and {'each has restarted up to' if pods > 1 else 'has restarted'} {_times(facts.restart_count)}"
    if who == "It was" and not again and facts.lifetime_seconds is None and facts.restart_count:
        return f"It has restarted {_times(facts.restart_count)}."
    return f"{who} OOM-killed{again}{_lifetime(cause)}{restarted}."


def _own_memory(cause: RootCause, told: str) -> tuple[str, str]:
    facts, kills = cause.facts, [each for each in cause.harms if isinstance(each, OomVerdict)]
    limit = f"{size(facts.limit_bytes)} " if facts.limit_bytes else ""
    verb = _AT_LIMIT.get(cause.pattern or "", "outgrew")
    title = _with_toll(f"{_culprit(cause)} {verb} its {limit}memory limit{since_rollout(cause)}", cause)
    if cause.pattern == "growth" and cause.course.regression:
        title = _with_toll(f"{_culprit(cause)} has leaked{since_rollout(cause)}", cause)
    story = " ".join(filter(None, (shape_story(cause), rollout_story(cause))))
    is_alone = len(kills) == 1 and facts.lifetime_seconds is None and not facts.restart_count
    lived_on = all(each.facts.main_process_killed is False for each in kills)
    if is_alone and cause.basis != "likely" and not (facts.heap_limit_bytes or story or lived_on):
        return title, told
    parts = [] if cause.pattern == "growth" and len(cause.pods) == 1 else [_status_figures(cause)]
    if lived_on:
        victim, codes = kills[-1].facts.victim_name or "a process", {each.facts.exit_code for each in kills}
        exited = f" and exited {code}" if len(codes) == 1 and (code := codes.pop()) is not None else ""
        times = f" {_times(len(kills))}" if len(kills) > 1 else ""
        if len({each.facts.victim_name for each in kills}) > 1:
            victim = "a process"
        parts = [f"The kernel killed {victim}{times}, but the container's main process lived on{exited}."]
    parts += filter(None, [story])
    if not cause.culprit.container and len(cause.spec.running) > 1 and kills[-1].cause is Cause.POD_LIMIT:
        parts.append(f"The limit is the pod's, which its {len(cause.spec.running)} containers share.")
    kinds = {each.facts.dominant_memory for each in kills} - {None}
    if len(kinds) == 1 and (kind := _MEMORY_KINDS.get(kinds.pop() or "")):
        parts.append(f"Most of it was {kind}.")
    container = cause.spec.container(cause.culprit.container)
    if container and container.heap and facts.heap_limit_bytes and facts.limit_bytes:
        share = facts.heap_limit_bytes / facts.limit_bytes
        against = f"{share:.2g} times the limit" if share > 1.05 else f"{share:.0%} of the limit"
        parts.append(f"{container.heap.setting} lets the heap grow to {size(facts.heap_limit_bytes)}, {against}.")
    elif facts.request_bytes and facts.request_bytes != facts.limit_bytes and not story:
        parts.append(f"It requests {size(facts.request_bytes)}.")
    if cause.basis == "likely":
        signs = [_SIGNS[sign] for sign in cause.signs]
        if Sign.NODE_HAD_SPARE not in cause.signs:
            signs.append("nothing shows the node short of memory")
        parts.append(f"Its limit is the likely cause: {listed(signs, 6)}.")
    return title, " ".join(parts)


def _own_other(cause: RootCause, told: str) -> tuple[str, str]:
    causes, limit = {each.cause for each in cause.harms}, cause.facts.limit_bytes
    if cause.blame.resource is Resource.DISK:
        bound = "emptyDir sizeLimit" if causes == {Cause.EMPTYDIR_LIMIT} else "storage limit"
        what = f"wrote more than its {f'{size(limit)} ' if limit else ''}{bound}"
    else:
        what = "failed its probe" if Cause.PROBE_FAILURE in causes else "outlasted its grace period"
    return _with_toll(f"{_culprit(cause)} {what}", cause), told


def _setting(cause: RootCause, told: str) -> tuple[str, str]:
    if cause.culprit.name != HIGH:
        return _with_toll(f"Images on {where(cause)} went unused longer than {cause.culprit.name}", cause), told
    series = [each for each in cause.blames if isinstance(each, GcVerdict)]
    highs = sorted({high for each in series if (high := each.facts.high_threshold_percent)})
    usages = [usage for each in series if (usage := each.facts.highest_usage_percent)]
    sizes = [each.facts.size_bytes for each in cause.blames if isinstance(each.facts, DeletionFacts)]
    full = f"was {'up to ' if len(usages) > 1 else ''}{max(usages)}% full, at or" if usages else "was"
    text = f"The image filesystem {full} over {HIGH}{f' ({listed(list(map(str, highs)))})' if highs else ''}"
    text += (
        f", so the kubelet deleted {size(sum(filter(None, sizes)))} of unused images." if sizes and all(sizes) else "."
    )
    if series[-1].facts.outcome == "short":
        text += " Too few images were unused to reach its target."
    return _with_toll(f"Image GC on {where(cause)} passed its threshold", cause), text


def _controller(cause: RootCause, told: str) -> tuple[str, str]:
    name, reason = cause.culprit.name or "", f" ({cause.facts.reason})" if cause.facts.reason else ""
    verb = "preempted" if name in ("scheduler", "kubelet") else "evicted"
    title = (
        f"{NAMES.get(name, name)}{reason} {verb}"
        f" {count(len(cause.harms), 'pod')}{f' on {where(cause)}' if cause.nodes else ''}"
    )
    if len(cause.harms) == 1:
        return title, told
    victims = listed([party_name(each) for each in cause.victims if each.name]) or "no pod that the evidence names"
    return title, f"It removed {victims}. No eviction threshold or limit played a part."


def _unknown(cause: RootCause, told: str) -> tuple[str, str]:
    last, blame = (cause.harms or cause.verdicts)[-1], cause.blame
    in_shortages = [each.shortage is not None for each in cause.blames.values()]
    if all(in_shortages) and blame.resource:
        title = _with_toll(f"{where(cause)} ran short of {_resource(cause)}", cause)
        if holding := blame.holding:
            taker = (
                f"{holding.process} held {_share(cause, holding.amount)}, but the evidence does not show whose"
                " process that is."
            )
        else:
            taker = f"The evidence does not show who took the {_resource(cause)}."
        return title, f"{(len(cause.harms) > 1 and _neighbours(cause)) or told} {taker}"
    if not cause.harms:
        what = (
            f"image GC on {where(cause)} could not free the disk"
            if blame.resource
            else f"{_toll(cause)} on {where(cause)}; why is unknown"
        )
        return _with_toll(what, cause) if blame.resource else what, told
    who = (
        party_name(cause.victims[0])
        if cause.victims and cause.victims[0].name
        else pod_name(last.pod)
        if last.pod
        else None
    )
    if not isinstance(last.facts, OomFacts):
        what = "exited 137" if last.kind is FindingKind.KILL else "was evicted"
        times = f" {_times(cause.count)}" if cause.count > 1 else ""
        return sentence(
            f"{who or 'a pod'} {what}{times}; {'who asked' if last.cause is Cause.API_EVICTION else 'why'} is unknown"
        ), told
    who = who or (
        f"process {last.facts.victim_name}" if last.facts.victim_name else "a container" if last.run else "a process"
    )
    some = "for some, " if any(in_shortages) else ""
    figures = [f"Its limit is {size(last.facts.container_limit_bytes)}." if last.facts.container_limit_bytes else ""]
    if cause.facts.lifetime_seconds is not None or cause.facts.restart_count:
        figures.append(_status_figures(cause))
    return sentence(f"{who} had {_toll(cause)}; {some}which limit ran out is unknown"), " ".join(
        filter(None, [told, *figures])
    )


def tell_problem(cause: RootCause, told: str) -> tuple[str, str]:
    """Return a title and a summary. `told` is the summary of its latest finding."""
    latest = (
        told
        if len(cause.harms or cause.verdicts) == 1
        else f"The latest: {re.sub(r'^(The|An?|Container|Pod) ', lambda found: found[0].lower(), told)}"
    )
    culprit, blame = cause.culprit, cause.blame
    if culprit.type == "unknown":
        title, summary = _unknown(cause, latest)
    elif blame.shortage:
        title, summary = _took(cause)
    elif culprit.type == "workload":
        title, summary = _own_memory(cause, told) if blame.resource is Resource.MEMORY else _own_other(cause, latest)
    elif culprit.type == "setting":
        title, summary = _setting(cause, latest)
    elif culprit.type == "controller":
        title, summary = _controller(cause, latest)
    else:
        what = {
            Cause.EXTERNAL: f"a program other than the kubelet removed images on {where(cause)}",
            Cause.NODE_SHUTDOWN: (
                f"{where(cause)} was shut down{f' ({cause.facts.reason})' if cause.facts.reason else ''}"
            ),
            Cause.OTHER_CGROUP_LIMIT: (
                f"{short_ids(party_name(culprit))} on {where(cause)} outgrew its own memory limit"
            ),
        }[cause.verdicts[-1].cause]
        title, summary = _with_toll(what, cause), latest
    return title, summary.strip()
