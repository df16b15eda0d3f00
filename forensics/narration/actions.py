"""An action's sentence, patch and command."""

from forensics.advice.actions import Advice, RequestAlone, Step
from forensics.evidence.index import Evidence
from forensics.evidence.settings import HIGH, LOW
from forensics.mechanisms.disk import DEFAULT_EVICTION_START_PERCENT
from forensics.narration import disks, resources
from forensics.narration.controllers import controller_advice
from forensics.narration.delivery import delivery
from forensics.narration.finding_out import on_the_node, usual_fix
from forensics.narration.memory_history import history_step, lasts
from forensics.narration.parties import container_of, party_name, where
from forensics.narration.shell import shell
from forensics.narration.signatures import FIXES
from forensics.problems.root_causes import RootCause
from forensics.verdicts.image_gc import GcVerdict
from parsers.values.quantities import usual_spelling
from reports.facts import GcFacts, OomFacts
from reports.parts import Missing
from reports.problems import Action

_TOO_CLOSE = 5  # Points of the disk.
_FAR_BELOW = 25  # A low threshold this far under the high one makes a pass delete nearly everything.
_ON_THE_NODE = (Step.FIX_SHARE, Step.LIMIT_HOST, Step.FREE_DISK, Step.FIND_CLEANER, Step.GROW_DISK)
_OTHER_MEMORY = {
    "shmem": (
        "Bound the shared memory of {}: set sizeLimit on memory-backed emptyDirs and clean /dev/shm. Its files outlive"
        " the killed process, so shrinking the heap would not help."
    ),
    "sock": (
        "Bound the socket buffers of {}, with fewer connections or smaller buffers: they filled its limit, not the"
        " heap."
    ),
    "kernel": (
        "Find what makes {} use kernel memory, such as many files, threads or mounts: that filled its limit, not the"
        " heap."
    ),
    "file": (
        "Find what keeps the page cache of {} from being freed, such as fast writes: that filled its limit, not the"
        " heap."
    ),
}
_PLAIN = {
    Step.RAISE_UNIT_LIMIT: (
        "Raise the limit where that cgroup is defined, such as MemoryMax in a systemd unit or docker's --memory. No"
        " pod's limit is"
        " involved."
    ),
    Step.MEND_PROBE: (
        "Find why the probe failed, or give it more time with failureThreshold or a startup probe. More memory would"
        " not help."
    ),
    Step.STOP_ON_SIGTERM: (
        "Make the process stop on SIGTERM, or raise terminationGracePeriodSeconds if it needs longer."
    ),
    Step.KEEP_LONGER: "Raise imageMaximumGCAge, or set it to 0s, to keep unused images.",
    Step.MATCH_CGROUP_DRIVER: (
        "Set SystemdCgroup = true in containerd: a container ran outside kubepods, beyond the reach of the limit for"
        " all pods."
    ),
}


def _host(advice: Advice, problem: RootCause) -> tuple[str, str | None]:
    if not (name := advice.target.name):
        found = on_the_node(problem)
        return (
            f"No pod's setting would help. On {where(problem)}, find what took it, and limit or remove that.",
            found.command,
        )
    text = (
        f"No pod's limit would help. Limit {name} on {where(problem)}, with MemoryMax in its systemd unit. This names"
        " the unit."
    )
    return text, shell(t"ps -o pid,rss,unit -C {name}")


def _gc_series(problem: RootCause) -> list[GcFacts]:
    return [blame.facts for blame in problem.blames if isinstance(blame.facts, GcFacts)]


def _gc(advice: Advice, problem: RootCause) -> tuple[str, str]:
    series = _gc_series(problem)
    new, low = advice.new or 0, series[-1].low_threshold_percent
    starts = [facts.eviction_used_percent for facts in series if facts.eviction_used_percent]
    before = f"eviction, which starts above {min(starts):g}% used" if starts else "eviction's default threshold"
    was = f" from {advice.old}" if advice.old else ""
    text, snippet = (
        f"To keep the images, raise {HIGH}{was} to {new}, which is still well before {before}.",
        f"{HIGH}: {new}",
    )
    if advice.subject == "flag":
        return f"{text} The kubelet's flag outranks its file, so change that.", f"--image-gc-high-threshold={new}"
    if low is not None and new - low > _FAR_BELOW:
        return f"{text} Raise {LOW} with it.", f"{snippet}\n{LOW}: {new - 5}"
    return text, snippet


def _free_disk(problem: RootCause) -> str:
    text = f"To keep the images, free other data on {where(problem)} or grow the disk."
    series = _gc_series(problem)
    for facts in series:
        if (start := facts.eviction_used_percent) and (facts.highest_usage_percent or 0) >= start:
            return f"{text} Raising {HIGH} alone would not do: eviction deletes them too, above {start:g}% used."
    if all(facts.eviction_used_percent for facts in series):
        start = min((facts.eviction_used_percent or 100 for facts in series), default=100)
        if start - max((facts.highest_usage_percent or 0 for facts in series), default=0) <= _TOO_CLOSE:
            return f"{text} A higher {HIGH} would come too close to eviction, which starts above {start:g}% used."
        return f"{text} The evidence does not show that a higher {HIGH} would be enough."
    default = f"by default above {DEFAULT_EVICTION_START_PERCENT}% used"
    return f"{text} Raising {HIGH} helps only up to where eviction deletes them too, {default}."


def _check_work(advice: Advice, problem: RootCause) -> str:
    exited = any(isinstance(harm.facts, OomFacts) and harm.facts.exit_code == 0 for harm in problem.harms)
    after = "still reported success" if exited else "went on without it"
    return f"Check that the work of {party_name(advice.target)} is whole: a process died, and the container {after}."


def _see(needed: Missing, purpose: str) -> str:
    return f"{purpose}, see {needed.what[0].lower()}{needed.what[1:]}."


def _words(
    evidence: Evidence, advice: Advice, problem: RootCause, needed: list[Missing]
) -> tuple[str, str | None, str | None]:
    """Return the sentence, and the command or the kubelet's YAML that goes with it."""
    target, node, new = advice.target, where(problem), advice.new
    match advice.step:
        case Step.CAP_CULPRIT:
            return *resources.cap(advice, problem), None
        case Step.ROLL_BACK | Step.FIND_LEAK | Step.BUY_TIME | Step.RESTORE_LIMIT | Step.ADD_HEADROOM:
            return *history_step(advice, problem), None
        case Step.CAP_PIDS:
            text = (
                f"Find why {party_name(target)} starts so many processes, and cap each pod at {new} with the"
                " kubelet's podPidsLimit, as a starting point."
            )
            return text, None, f"{advice.field}: {new}"
        case Step.WRITE_FEWER_FILES:
            return (
                f"Make {party_name(target)} keep fewer files, or give it a volume of its own. No limit covers inodes.",
                None,
                None,
            )
        case Step.FIX_SHARE:
            return disks.fix_share(advice, problem)
        case Step.GROW_DISK:
            return disks.grow_disk(evidence, advice, problem), None, None
        case Step.LIMIT_HOST:
            return *_host(advice, problem), None
        case Step.RESERVE:
            text = (
                f"If it needs that memory, reserve {usual_spelling(new) if new else 'it'} with systemReserved, so"
                " that the scheduler leaves room for it."
            )
            return text, None, f"systemReserved: {{memory: {usual_spelling(new)}}}" if new else None
        case Step.RAISE_LIMIT | Step.FIT_HEAP:
            return resources.raise_limit(advice, problem), None, None
        case Step.ALREADY_CHANGED:
            return *resources.already_changed(evidence, advice), None
        case Step.RAISE_VPA_FLOOR:
            text, snippet = resources.raise_vpa_floor(advice, problem)
            return text, None, snippet
        case Step.GC_ALREADY_RAISED:
            text = f"The change is in already: {HIGH} is now {advice.old}, and was {advice.basis} then."
            return f"{text} No pass is shown since.", None, None
        case Step.LOWER_HEAP:
            return resources.lower_heap(advice, problem), None, None
        case Step.BOUND_OTHER_MEMORY:
            return _OTHER_MEMORY[advice.subject or "shmem"].format(container_of(target)), None, None
        case Step.CHECK_WORK:
            return _check_work(advice, problem), None, None
        case Step.RAISE_STORAGE:
            return resources.raise_storage(advice), None, None
        case Step.RAISE_GC_THRESHOLD:
            text, snippet = _gc(advice, problem)
            return text, None, snippet
        case Step.FREE_DISK:
            return _free_disk(problem), on_the_node(problem).command, None
        case Step.KEEP_LONGER:
            return _PLAIN[advice.step], None, f"{advice.field}: 0s"
        case Step.FIND_CLEANER:
            return (
                f"Look on {node} for a cron job, a cleaner DaemonSet or a person running crictl or ctr. No kubelet"
                " setting applies.",
                None,
                None,
            )
        case Step.PIN_SANDBOX:
            return (
                f"Upgrade the runtime so that it pins {advice.subject}, its sandbox image: containerd does from"
                " 1.6.22 and 1.7.3.",
                None,
                None,
            )
        case Step.MIRROR_IMAGE:
            return (
                f"{advice.subject} could not be pulled again: pin it in the runtime, or mirror it where {node} can"
                " reach it.",
                None,
                None,
            )
        case Step.ADJUST_CONTROLLER:
            return controller_advice(problem), None, None
        case Step.FIND_SHUTDOWN if problem.facts.reason:
            return "Run pods that cannot bear this on nodes that the provider does not take back.", None, None
        case Step.FIND_SHUTDOWN:
            return (
                f"Find who shut {node} down, in the provider's audit log: an upgrade, an autoscaler or a reclaimed"
                " spot instance.",
                None,
                None,
            )
        case Step.FIND_CULPRIT:
            usual = usual_fix(problem)
            return f"{usual} {_see(needed[0], 'To tell' if usual else 'To settle it')}".strip(), needed[0].command, None
        case Step.FOLLOW_SIGNATURE:
            return FIXES[advice.subject or ""], None, None
        case Step.RAISE_REQUEST:
            text = (
                f"If what {container_of(target)} used is normal for it, request {usual_spelling(new or 0)}, so that the"
                " scheduler"
                " leaves it that much room."
            )
            return text, None, None
    return _PLAIN[advice.step], None, None


def describe_action(evidence: Evidence, advice: Advice, problem: RootCause, needed: list[Missing]) -> Action:
    text, command, snippet = _words(evidence, advice, (advice.is_conditional and problem.usual) or problem, needed)
    if advice.is_conditional and advice.step is not Step.ALREADY_CHANGED:
        text = f"If its own limit ran out, as is usual, {text[0].lower()}{text[1:]}"
    patch = note = None
    if advice.step in _ON_THE_NODE and advice.target.type != "workload" and problem.verdicts[-1].system.is_gone:
        text, command = f"{text} That node is gone, so this is for the others of its pool.", None
    if advice.fix:
        remark, snippet, patch, command, note = delivery(advice.fix)
        text = " ".join(filter(None, (text, resources.held_back(advice), remark)))
    if advice.is_conditional and not command and not snippet:
        text, command = f"{text} {_see(needed[0], 'To confirm it')}", needed[0].command
    return Action(
        target=advice.target,
        field=advice.field,
        old=advice.old,
        new=advice.new,
        effect=advice.effect,
        text=text,
        patch=patch,
        command=command,
        command_note=note,
        snippet=snippet,
    )


def cautions(problem: RootCause, request_alone: RequestAlone | None) -> list[str]:
    if (share := problem.blame.share) and share.what in ("claim", "host_path"):
        return [f"An ephemeral-storage limit: it does not count {'claims' if share.claim else 'hostPaths'}."]
    if request_alone:
        return [
            f"Raising the request of {party_name(problem.culprit)} alone: {request_alone.displaced} would be evicted"
            " instead."
        ]
    if (
        problem.pattern == "growth"
        and problem.memory_history.regression
        and not problem.blame.shortage
        and problem.facts.limit_bytes
    ):
        return [f"Doubling the limit: {lasts(problem, problem.facts.limit_bytes)}."]
    if problem.culprit.name == HIGH and any(
        isinstance(blame, GcVerdict) and blame.lowered_imagefs for blame in problem.blames
    ):
        return ["Lowering evictionHard's imagefs.available further: image GC ignores it."]
    return []
