"""A root cause's title and summary."""

import re
from collections.abc import Iterator

from forensics.evidence.settings import HIGH
from forensics.narration import disks
from forensics.narration.controllers import NAMES
from forensics.narration.memory_history import growth_rate, growth_story, rollout_story, shape_story, since_rollout
from forensics.narration.names import RESOURCE_NAMES, pod_name
from forensics.narration.parties import party_name, unnamed_container, where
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
from reports.spelling import Count, count, duration, listed, sentence, short_ids, size

_MEMORY_KINDS = {"shmem": "shared memory", "file": "page cache", "kernel": "kernel memory", "sock": "socket buffers"}
_SIGNS = {
    Sign.AT_LIMIT_BEFORE: "other kills were at that limit",
    Sign.SEVERAL_REPLICAS: "several replicas died",
    Sign.REPEATED: "it keeps restarting",
    Sign.HEAP_ABOVE_LIMIT: "the heap may fill it",
    Sign.SAMPLES_REACH_LIMIT: "its samples reach it",
    Sign.NODE_HAD_SPARE: "the node had memory to spare",
    Sign.VICTIM_FILLED_IT: "the killed process nearly filled it",
    Sign.TOO_SMALL_TO_START: "it is too small even to start a container",
}
_NODE_IS_LIKELY = (
    "The node's memory is the likely cause: its samples show next to none left, and the container short of any limit."
)
_HELD = {Seen.STATISTICS: "When the evidence was collected it", Seen.TASK_TABLE: "By the kernel's task table it"}
_ONLY_LIMIT = "The only limit in the evidence, {}, is likely its own."
_WAS_HUGE = "The node's size is not shown, but so much makes it the likely culprit."
_WITH_USE = (Cause.MEMORY_PRESSURE, Cause.DISK_PRESSURE)
_MATTERS_BYTES = 100 << 20  # The kubelet's default threshold.
_IMPACTS = (
    (FindingKind.EVICTION, "pod", "evicted"),
    ("refused", "pod", "refused"),
    (FindingKind.KILL, "exit", "with 137"),
    (FindingKind.IMAGE_DELETION, "image", "deleted"),
)
_AT_LIMIT = {"growth": "keeps growing to", "spike": "spiked past", "tight": "runs too close to"}


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number) or f"{number:,} times"


def _impact(problem: RootCause) -> str:
    kinds = ["refused" if blame.cause is Cause.ADMISSION_REJECTED else blame.kind for blame in problem.blames]
    kills = sum(harm.kill.times for harm in problem.harms if isinstance(harm, OomVerdict))
    parts = [Count(kills, None if problem.count_is_rough else kills).of("OOM kill")] if kills else []
    parts += [f"{count(kinds.count(kind), noun)} {fate}" for kind, noun, fate in _IMPACTS if kind in kinds]
    return listed(parts, 5)


def _with_impact(text: str, problem: RootCause) -> str:
    return sentence(f"{text}: {impact}" if (impact := _impact(problem)) else text)


def _culprit(problem: RootCause) -> str:
    if problem.culprit.name or problem.culprit.type != "workload":
        return party_name(problem.culprit)
    if problem.facts.pod_uid:
        return pod_name(problem.blame.pod)
    return unnamed_container(problem)


def _amount(problem: RootCause, amount: int) -> str:
    return f"{amount:,}" if problem.blame.resource in (Resource.INODES, Resource.PIDS) else size(amount)


def _share(problem: RootCause, held: int) -> str:
    capacity = problem.facts.capacity_bytes or problem.facts.capacity_count
    return f"{_amount(problem, held)} of {_amount(problem, capacity)}" if capacity else _amount(problem, held)


def _resource(problem: RootCause) -> str:
    is_either = all(
        isinstance(blame, PressureVerdict) and blame.may_be_inodes
        for blame in problem.blames
        if blame.kind is FindingKind.NODE_PRESSURE
    )
    is_either = is_either and not any(harm.cause is Cause.DISK_PRESSURE for harm in problem.harms)
    if problem.blame.resource is Resource.DISK and problem.blame.shortage and is_either:
        return "disk space or inodes"
    return RESOURCE_NAMES[problem.blame.resource or Resource.MEMORY]


def _fate(harm: Verdict) -> str:
    if harm.cause is Cause.ADMISSION_REJECTED:
        return "refused"
    return "OOM-killed" if harm.kind is FindingKind.OOM_KILL else "evicted"


def _neighbours(problem: RootCause) -> str:
    """Say who paid for the culprit, and why they went first where the evidence shows it."""
    own = {pod.label for pod in problem.pods}
    for verdict in (harm for harm in problem.harms if isinstance(harm, EvictionVerdict) and harm.pod.label not in own):
        place = verdict.place
        if place and place.decided is Decided.BY_PRIORITY and place.rival and place.rival.pod in own:
            more = (
                f" {count(len(problem.victims) - 1, 'more workload')} suffered too." if len(problem.victims) > 1 else ""
            )
            return (
                f"{verdict.pod.label} went first only because its priority, {verdict.facts.priority}, is below the"
                f" {place.rival.priority} of {place.rival.pod}.{more}"
            )
    if not (named := [party_name(party) for party in problem.victims if party.name]):
        return ""
    others = [harm for harm in problem.harms if not (harm.pod and harm.pod.label in own)]
    fates = sorted({_fate(other) for other in others})
    fate = " or ".join(fates) or "hit"
    return f"{fate[0].upper()}{fate[1:]}: {listed(named)}."


def _bystanders(problem: RootCause) -> str:
    """Name the victims that held too little to have mattered."""
    enough, small = _MATTERS_BYTES if not problem.facts.held_bytes else problem.facts.held_bytes // 20, {}
    for harm, blame in problem.blames.items():
        if isinstance(harm, OomVerdict):
            name, held = harm.facts.victim_name, harm.facts.victim_anon_rss_bytes
            held = held and held + (harm.facts.victim_shmem_rss_bytes or 0)
        elif isinstance(harm, EvictionVerdict) and harm.figures_are_the_pods and harm.cause is Cause.MEMORY_PRESSURE:
            name, held = harm.pod.key, harm.facts.usage_bytes
        else:
            continue
        is_culprits = harm.pod in problem.pods or (blame.holding and blame.holding.process == name)
        if name and held and held < min(enough, _MATTERS_BYTES) and not is_culprits:
            small[name] = f"{name} ({size(held)})"
    if not small:
        return ""
    return (
        f"Too small to matter, {listed([*small.values()])}"
        f" {'were bystanders' if len(small) > 1 else 'was a bystander'}."
    )


def _victims_use(problem: RootCause) -> str:
    """Say what the evicted pods are shown to have used, where no figure is known to be a pod's whole use."""
    evicted = [harm for harm in problem.harms if isinstance(harm, EvictionVerdict) and harm.cause in _WITH_USE]
    if not (uses := [harm.facts.usage_bytes for harm in evicted if harm.facts.usage_bytes]):
        return ""
    is_disk, amounts = (
        problem.blame.resource is Resource.DISK,
        " to ".join(dict.fromkeys(map(size, (min(uses), max(uses))))),
    )
    told = (
        f"By the kubelet's messages, {count(len(uses), 'pod')} used {amounts}{' outside volumes' if is_disk else ''}."
    )
    figures = told if len(problem.harms) > 1 else ""
    if max(uses) >= _MATTERS_BYTES or len(uses) < len(evicted):
        return figures
    unless = "an emptyDir" if is_disk else "a container that the message leaves out"
    who = "they were likely bystanders" if len(uses) > 1 else "it was likely a bystander"
    return f"{figures} That is too little to matter, so {who}, unless {unless} held far more.".strip()


def _joins(problem: RootCause) -> Iterator[str]:
    """Declare what only time joins to a shortage."""
    if problem.blame.shortage and problem.blame.shortage.is_likely:
        yield "Several programs died at unnamed limits within minutes, so it was likely the one that all pods share."
    if tainted := [harm for harm in problem.harms if harm.cause is Cause.TAINT]:
        yield (
            "The node then stopped reporting, likely for want of memory, so the taint manager deleted"
            f" {count(len(tainted), 'pod')}."
        )


def _took(problem: RootCause) -> tuple[str, str]:
    blame, facts = problem.blame, problem.facts
    held = facts.held_bytes or facts.held_count or 0
    title = _with_impact(f"{_culprit(problem)} took the {_resource(problem)} of {where(problem)}", problem)
    if blame.share:
        filled = "used up the inodes of" if blame.resource is Resource.INODES else "filled the disk of"
        told = (*disks.culprits_share(problem), _neighbours(problem), rollout_story(problem))
        who = blame.share.process or blame.share.mostly if problem.culprit.type == "host" else None
        return _with_impact(f"{who or _culprit(problem)} {filled} {where(problem)}", problem), " ".join(
            filter(None, told)
        )
    if blame.growth:
        container = problem.container
        unbounded = "It has no limit." if container and problem.spec.lacks_memory_limit(container) else ""
        leaks = f"It never levelled off, at {growth_rate(problem)}." if problem.pattern == "growth" else ""
        doubt = _NODE_IS_LIKELY if problem.basis == "likely" else ""
        parts = (
            growth_story(problem, blame.growth),
            leaks,
            unbounded,
            _neighbours(problem),
            rollout_story(problem),
            doubt,
        )
        return title, " ".join(filter(None, parts))
    if not blame.holding:
        return (
            title,
            f"Pods and images leave {_share(problem, held)} unexplained in the node's statistics."
            f" {_neighbours(problem)}",
        )
    most = "up to " if len({blame.holding for blame in problem.blames.values() if blame.holding}) > 1 else ""
    is_of_pods = blame.shortage and blame.shortage.verdicts[0].cause is Cause.ALLOCATABLE_LIMIT and facts.capacity_bytes
    share = (
        f"{size(held)} of the {size(facts.capacity_bytes or 0)} for all pods" if is_of_pods else _share(problem, held)
    )
    who = _HELD.get(blame.holding.seen) or (
        f"Its process {blame.holding.process}" if blame.holding.process and problem.culprit.type == "workload" else "It"
    )
    text = f"{who} held {most}{share}"
    if blame.holding.beside_container:
        text += f" ({size(held - blame.holding.beside_container)} in container {blame.holding.container})"
    elif blame.holding.container and not problem.culprit.name:
        text += f" in container {blame.holding.container}"
    if problem.culprit.type == "host":
        text += ", outside every pod" if problem.basis != "likely" else ", and seems to be outside every pod"
    elif blame.resource is Resource.MEMORY:
        container, request = problem.container, blame.holding.request
        terms = [] if request is None else [f"requested {size(request) if request else 'nothing'}"]
        if facts.limit_bytes:
            terms.append(f"has a limit of {size(facts.limit_bytes)}")
        elif container and problem.spec.lacks_memory_limit(container):
            terms.append("has no limit")
        text = listed([text, *terms])
    doubt = _WAS_HUGE if problem.basis == "likely" and not (facts.capacity_bytes or facts.capacity_count) else ""
    return title, " ".join(
        filter(None, (f"{text}.", doubt, _neighbours(problem), _bystanders(problem), *_joins(problem)))
    )


def _lifetime(problem: RootCause) -> str:
    if (lifetime := problem.facts.lifetime_seconds) is None:
        return ""
    if problem.pattern == "startup" and len(problem.harms) > 1:
        return ", each time within a minute of starting"
    return f"{', typically' if len(problem.harms) > 1 else ''} {duration(lifetime)} after starting"


def _status_figures(problem: RootCause) -> str:
    """Say what `kubectl describe` would have shown, and more."""
    facts, pods = problem.facts, len({harm.pod for harm in problem.harms})
    if (runs := runs_hit(problem.harms)) < len(problem.harms):
        return (
            f"The kernel killed {len(problem.harms)} of its processes, in {'one run' if runs == 1 else f'{runs} runs'}."
        )
    who = f"{count(pods, 'pod')} on {where(problem)} were" if pods > 1 else "It was"
    if pods > 1 and not problem.nodes:
        who = f"{count(pods, 'pod')} were"
    again = f" {_times(len(problem.harms))}" if len(problem.harms) > pods else ""
    restarted = ""
    if facts.restart_count:
        restarted = f", and {'each has restarted up to' if pods > 1 else 'has restarted'} {_times(facts.restart_count)}"
    if who == "It was" and not again and facts.lifetime_seconds is None and facts.restart_count:
        return f"It has restarted {_times(facts.restart_count)}."
    return f"{who} OOM-killed{again}{_lifetime(problem)}{restarted}."


def _own_memory(problem: RootCause, latest_summary: str) -> tuple[str, str]:
    facts, kills = problem.facts, [harm for harm in problem.harms if isinstance(harm, OomVerdict)]
    limit = f"{size(facts.limit_bytes)} " if facts.limit_bytes else ""
    verb = _AT_LIMIT.get(problem.pattern or "", "outgrew")
    title = _with_impact(f"{_culprit(problem)} {verb} its {limit}memory limit{since_rollout(problem)}", problem)
    if problem.pattern == "growth" and problem.memory_history.regression:
        title = _with_impact(f"{_culprit(problem)} has leaked{since_rollout(problem)}", problem)
    story = " ".join(filter(None, (shape_story(problem), rollout_story(problem))))
    is_alone = len(kills) == 1 and facts.lifetime_seconds is None and not facts.restart_count
    lived_on = all(kill.facts.main_process_killed is False for kill in kills)
    if is_alone and problem.basis != "likely" and not (facts.heap_limit_bytes or story or lived_on):
        return title, latest_summary
    parts = [] if problem.pattern == "growth" and len(problem.pods) == 1 else [_status_figures(problem)]
    if is_alone and (victim := kills[0].facts.victim_name) and (held := kills[0].facts.victim_anon_rss_bytes):
        parts = [f"The kernel killed {victim}, which held {size(held)}."]
    if lived_on:
        victim, codes = kills[-1].facts.victim_name or "a process", {kill.facts.exit_code for kill in kills}
        exited = f" and exited {code}" if len(codes) == 1 and (code := codes.pop()) is not None else ""
        times = f" {_times(len(kills))}" if len(kills) > 1 else ""
        if len({kill.facts.victim_name for kill in kills}) > 1:
            victim = "a process"
        parts = [f"The kernel killed {victim}{times}, but the container's main process lived on{exited}."]
    parts += filter(None, [story])
    if not problem.culprit.container and len(problem.spec.running) > 1 and kills[-1].cause is Cause.POD_LIMIT:
        parts.append(f"The limit is the pod's, which its {len(problem.spec.running)} containers share.")
    kinds = {kill.facts.dominant_memory for kill in kills} - {None}
    if len(kinds) == 1 and (kind := _MEMORY_KINDS.get(kinds.pop() or "")):
        parts.append(f"Most of it was {kind}.")
    container = problem.container
    if container and container.heap and facts.heap_limit_bytes and facts.limit_bytes:
        share = facts.heap_limit_bytes / facts.limit_bytes
        against = f"{share:.2g} times the limit" if share > 1.05 else f"{share:.0%} of the limit"
        parts.append(f"{container.heap.setting} lets the heap grow to {size(facts.heap_limit_bytes)}, {against}.")
    elif facts.request_bytes and facts.request_bytes != facts.limit_bytes and not story:
        parts.append(f"It requests {size(facts.request_bytes)}.")
    if problem.blame.lone_spec:
        parts.append(_ONLY_LIMIT.format(size(facts.limit_bytes or 0)))
    if problem.basis == "likely":
        signs = [_SIGNS[sign] for sign in problem.signs]
        if Sign.NODE_HAD_SPARE not in problem.signs:
            signs.append("nothing shows the node short of memory")
        parts.append(f"Its limit is the likely cause: {listed(signs, 6)}.")
    return title, " ".join(parts)


def _own_other(problem: RootCause, latest_summary: str) -> tuple[str, str]:
    causes, limit = {harm.cause for harm in problem.harms}, problem.facts.limit_bytes
    if problem.blame.resource is Resource.DISK:
        bound = "emptyDir sizeLimit" if causes == {Cause.EMPTYDIR_LIMIT} else "storage limit"
        what = f"wrote more than its {f'{size(limit)} ' if limit else ''}{bound}"
    else:
        what = "failed its probe" if Cause.PROBE_FAILURE in causes else "outlasted its grace period"
    return _with_impact(f"{_culprit(problem)} {what}", problem), latest_summary


def _setting(problem: RootCause, latest_summary: str) -> tuple[str, str]:
    if problem.culprit.name != HIGH:
        return _with_impact(
            f"Images on {where(problem)} went unused longer than {problem.culprit.name}", problem
        ), latest_summary
    series = [blame for blame in problem.blames if isinstance(blame, GcVerdict)]
    highs = sorted({high for verdict in series if (high := verdict.facts.high_threshold_percent)})
    usages = [usage for verdict in series if (usage := verdict.facts.highest_usage_percent)]
    sizes = [blame.facts.size_bytes for blame in problem.blames if isinstance(blame.facts, DeletionFacts)]
    full = f"was {'up to ' if len(usages) > 1 else ''}{max(usages)}% full, at or" if usages else "was"
    text = f"The image filesystem {full} over {HIGH}{f' ({listed(list(map(str, highs)))})' if highs else ''}"
    text += (
        f", so the kubelet deleted {size(sum(filter(None, sizes)))} of unused images." if sizes and all(sizes) else "."
    )
    if series[-1].facts.outcome == "short":
        text += " Too few images were unused to reach its target."
    return _with_impact(f"Image GC on {where(problem)} passed its threshold", problem), text


def _controller(problem: RootCause, latest_summary: str) -> tuple[str, str]:
    name, reason = problem.culprit.name or "", f" ({problem.facts.reason})" if problem.facts.reason else ""
    verb = "preempted" if name in ("scheduler", "kubelet") else "evicted"
    title = (
        f"{NAMES.get(name, name)}{reason} {verb}"
        f" {count(len(problem.harms), 'pod')}{f' on {where(problem)}' if problem.nodes else ''}"
    )
    if len(problem.harms) == 1:
        return title, latest_summary
    victims = listed([party_name(party) for party in problem.victims if party.name]) or "no pod that the evidence names"
    return title, f"It removed {victims}. No eviction threshold or limit played a part."


def _unknown(problem: RootCause, latest_summary: str) -> tuple[str, str]:
    last, blame = problem.telling, problem.blame
    in_shortages = [blame.shortage is not None for blame in problem.blames.values()]
    if any(in_shortages) and blame.resource:
        title = _with_impact(f"{where(problem)} ran short of {_resource(problem)}", problem)
        if holding := blame.holding:
            taker = (
                f"{holding.process} held {_share(problem, holding.amount)}, but the evidence does not show whose"
                " process that is."
            )
        elif blame.account and blame.account.has_du:
            taker = "No one owner stands out."
        else:
            taker = f"The evidence does not show who took the {_resource(problem)}."
        told = (len(problem.harms) > 1 and _neighbours(problem)) or latest_summary
        return title, " ".join(
            filter(None, (told, _bystanders(problem) or _victims_use(problem), taker, *_joins(problem)))
        )
    if not problem.harms:
        fell_short = not isinstance(last, GcVerdict) or last.facts.outcome != "reached"
        what = (
            f"image GC on {where(problem)} {'could not free the disk' if fell_short else 'met errors'}"
            if blame.resource
            else f"{_impact(problem)} on {where(problem)}; why is unknown"
        )
        return _with_impact(what, problem) if blame.resource else what, latest_summary
    who = (
        party_name(problem.victims[0])
        if problem.victims and problem.victims[0].name
        else pod_name(last.pod)
        if last.pod
        else None
    )
    if not isinstance(last.facts, OomFacts):
        what = "exited 137" if last.kind is FindingKind.KILL else "was evicted"
        times = f" {_times(problem.count)}" if problem.count > 1 else ""
        return sentence(
            f"{who or 'a pod'} {what}{times}; {'who asked' if last.cause is Cause.API_EVICTION else 'why'} is unknown"
        ), latest_summary
    who = who or (
        f"process {last.facts.victim_name}" if last.facts.victim_name else "a container" if last.run else "a process"
    )
    limit = last.facts.container_limit_bytes
    figures = [f"Its limit is {size(limit)}." if limit and size(limit) not in latest_summary else ""]
    if problem.usual and blame.lone_spec:
        figures.append(_ONLY_LIMIT.format(size(problem.usual.facts.limit_bytes or 0)))
    if problem.facts.lifetime_seconds is not None or problem.facts.restart_count:
        figures.append(_status_figures(problem))
    return sentence(f"{who} had {_impact(problem)}; which limit ran out is unknown"), " ".join(
        filter(None, [latest_summary, *figures])
    )


def describe_problem(problem: RootCause, latest_summary: str) -> tuple[str, str]:
    """Return a title and a summary. `latest_summary` is the summary of its latest finding."""
    latest = (
        latest_summary
        if len(problem.harms or problem.verdicts) == 1 or problem.telling is not (problem.harms or problem.verdicts)[-1]
        else f"The latest: {re.sub(r'^(The|An?|Container|Pod) ', lambda found: found[0].lower(), latest_summary)}"
    )
    culprit, blame = problem.culprit, problem.blame
    if culprit.type == "unknown":
        title, summary = _unknown(problem, latest)
    elif blame.shortage:
        title, summary = _took(problem)
    elif culprit.type == "workload":
        title, summary = (
            _own_memory(problem, latest_summary) if blame.resource is Resource.MEMORY else _own_other(problem, latest)
        )
    elif culprit.type == "setting":
        title, summary = _setting(problem, latest)
    elif culprit.type == "controller":
        title, summary = _controller(problem, latest)
    else:
        what = {
            Cause.EXTERNAL: f"a program other than the kubelet removed images on {where(problem)}",
            Cause.NODE_SHUTDOWN: (
                f"{where(problem)} was shut down{f' ({problem.facts.reason})' if problem.facts.reason else ''}"
            ),
            Cause.OTHER_CGROUP_LIMIT: (
                f"{short_ids(party_name(culprit))} on {where(problem)} outgrew its own memory limit"
            ),
        }[problem.verdicts[-1].cause]
        title, summary = _with_impact(what, problem), latest
    return title, " ".join([summary.strip(), *disks.the_rest(problem)])
