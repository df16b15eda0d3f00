"""What to do about a container that met its own limit."""

from collections.abc import Iterator

from forensics.advice import fixes
from forensics.advice.actions import Advice, Step
from forensics.advice.figures import MIB, STARTING_POINT, round_down, round_up
from forensics.advice.fixes import MEMORY_LIMIT
from forensics.advice.from_history import find_leak, roll_back
from forensics.advice.trials import Trials
from forensics.evidence.workloads import Workload
from forensics.mechanisms.admission import Ask
from forensics.problems.blame import workload_party
from forensics.problems.root_causes import RootCause
from forensics.problems.statuses import CROWDED_HEAP, TINY_LIMIT_BYTES, died_in_runc, heap_limit
from forensics.replays.past import HEADROOM, NEAR_LIMIT
from forensics.verdicts.oom_kills import OomVerdict
from reports.facts import OomFacts
from reports.problems import Effect

_HEAP_SHARE = 0.75  # The rest is for stacks, code and buffers.
_GO_SHARE = 0.9  # GOMEMLIMIT covers those too.
_SMALLEST_LIMIT = 64 * MIB  # That is worth a figure.
_UNPROVEN = (Step.RAISE_LIMIT, Step.FIT_HEAP, Step.BUY_TIME)  # Nothing shows that a node ever gave this much.


def _killed_at(trials: Trials, problem: RootCause) -> int | None:
    """Return the largest limit at which a replica was killed. A figure must not come from a smaller one."""
    limits = []
    for harm in problem.harms:
        container = trials.evidence.spec_at(harm.pod, harm.at).container(problem.culprit.container)
        logged = harm.facts.limit_bytes if isinstance(harm.facts, OomFacts) else None
        declared = container.memory_limit_bytes if container else None
        # The kernel rounds a limit down to a page. A pod that was resized since declares more.
        limits.append(logged if logged and declared and declared - logged >= MIB else declared)
    return max(filter(None, limits), default=problem.facts.limit_bytes)


def _container(problem: RootCause) -> str | None:
    container = problem.container
    return container.name if container else problem.culprit.container


def _limit_now(workload: Workload | None, name: str | None) -> int | None:
    return (workload.ask(name, "memory").limit or workload.template.memory_limit_bytes) if workload else None


def _is_set_on_creation(trials: Trials, problem: RootCause, workload: Workload, killed: int) -> bool:
    """Return whether a webhook such as VPA's gave the pod its limit, and no template did."""
    if problem.spec.shown.vpa_name:
        return True
    revisions = trials.evidence.workloads.revisions.get((workload.namespace, f"{workload.kind}/{workload.name}"), {})
    own = revisions.get(problem.spec.shown.owner or "")
    containers = (container for container in (own.containers if own else ()) if container.name == _container(problem))
    return any((container.memory_limit_bytes or 0) > killed for container in containers)


def _effect(trials: Trials, problem: RootCause, step: Step, limit: int) -> Effect:
    if step in (Step.RAISE_LIMIT, Step.FIT_HEAP):  # No sample shows the demand.
        return "unknown"
    changes = trials.changes(problem.pods, _container(problem), MEMORY_LIMIT, limit)
    fates = {replay.fate for replay in trials.replays(problem.harms, changes)}
    if "still_happens" in fates:
        return "unknown"
    regression = problem.memory_history.regression
    # The revision before is a replay that really ran, if it differed in nothing but its resources.
    has_run = step is Step.RESTORE_LIMIT and regression and regression.is_of_resources_alone
    if has_run or (step is Step.ADD_HEADROOM and "avoided" in fates):
        return "prevents"
    return "delays" if step is Step.BUY_TIME else "unknown"


def set_limit(trials: Trials, problem: RootCause, step: Step, wanted: float) -> Advice:
    """Propose a higher memory limit, as far as the namespace admits it and the smallest node can give it."""
    workload, name, culprit = trials.workload(problem), _container(problem), problem.culprit
    killed = _killed_at(trials, problem)
    old = _limit_now(workload, name) or killed
    new = min(
        round_up(wanted) if wanted % MIB else int(wanted),
        round_down(trials.allocatable(workload.pods if workload else ()) or 2 * wanted),
    )
    if step in _UNPROVEN and (room := trials.room(problem.harms)) is not None and room < new:
        new = round_down(room)
    held = max(
        (harm.facts.victim_anon_rss_bytes or 0 for harm in problem.harms if isinstance(harm.facts, OomFacts)), default=0
    )
    if not old and held >= _SMALLEST_LIMIT:
        return Advice(Step.RAISE_LIMIT, culprit, MEMORY_LIMIT, None, round_up(held * STARTING_POINT), basis=held)
    if not old or new <= max(old, killed or 0):
        return Advice(Step.RAISE_LIMIT, culprit, MEMORY_LIMIT, old)
    fix = held_back = None
    if workload and not problem.blame.lone_spec and (name or workload.template.memory_limit_bytes):
        request = workload.ask(name, "memory").request or 0
        # A request that equalled the limit rises with it, so that the pod stays Guaranteed.
        if workload.newest.shown.qos_class == "Guaranteed":
            if trials.can_schedule(workload, new - old):
                request = new
            elif workload.kind == "Pod":
                return Advice(Step.RAISE_LIMIT, culprit, MEMORY_LIMIT, old)
        above = max(old, killed or 0)
        fix, held_back = fixes.largest(trials.evidence, workload.pods[-1], name, "memory", Ask(request, new), above)
        if not fix:
            return Advice(Step.RAISE_LIMIT, culprit, MEMORY_LIMIT, old, held_back=held_back)
        new = fix.new(MEMORY_LIMIT) or new
    step = step if new >= wanted or step is Step.BUY_TIME else Step.RAISE_LIMIT
    return Advice(step, culprit, MEMORY_LIMIT, old, new, _effect(trials, problem, step, new), fix, held_back=held_back)


def _since_changed(trials: Trials, problem: RootCause) -> Advice | None:
    """Return the advice for a workload whose template is not what the killed containers ran with."""
    workload, name, killed = trials.workload(problem), _container(problem), _killed_at(trials, problem)
    if not workload or not killed:
        return None
    now, culprit, ran = _limit_now(workload, name), problem.culprit, problem.spec.container(name)
    if _is_set_on_creation(trials, problem, workload, killed):
        share = ((ran.memory_request_bytes if ran else None) or killed) / killed  # VPA keeps this ratio.
        floor = round_up(max(now or 0, STARTING_POINT * killed) * share)
        return Advice(Step.RAISE_VPA_FLOOR, culprit, "minAllowed.memory", None, floor, workload=workload, basis=killed)
    is_from_the_server = workload.template.is_template and workload.template.pod_uid and workload.container(name)
    was_removed = not now and is_from_the_server and ran and not ran.is_defaulted
    if (now and now > killed) or was_removed:
        return Advice(Step.ALREADY_CHANGED, culprit, old=now, workload=workload, subject=MEMORY_LIMIT, basis=killed)
    heap, heap_now = problem.facts.heap_limit_bytes, heap_limit(workload.container(name), workload.newest)
    if heap and heap_now and heap_now < killed * CROWDED_HEAP <= heap and now == killed:
        return Advice(Step.ALREADY_CHANGED, culprit, old=heap_now, workload=workload, subject="heap", basis=heap)
    return None


def at_memory_limit(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    kills = [harm.facts for harm in problem.harms if isinstance(harm.facts, OomFacts)]
    limit, heap = _killed_at(trials, problem) or 0, problem.facts.heap_limit_bytes or 0
    container = problem.container
    ceiling = container.heap if container else None
    is_go = ceiling is not None and ceiling.runtime == "go"
    if changed := _since_changed(trials, problem):
        yield changed
        yield from find_leak(problem)
        return
    kinds, regression = {facts.dominant_memory for facts in kills} - {None}, problem.memory_history.regression
    earlier = regression.lowered_limit if regression and not problem.memory_history.is_replaced else None
    if regression and earlier and regression.is_of_resources_alone:
        yield set_limit(trials, problem, Step.RESTORE_LIMIT, earlier)
        yield from roll_back(trials, problem)
        return
    rolled_back = list(roll_back(trials, problem))
    yield from rolled_back
    if len(kinds) == 1 and (kind := kinds.pop()) != "anon":
        yield Advice(Step.BOUND_OTHER_MEMORY, problem.culprit, subject=kind)
    elif limit and heap >= limit * (1 if is_go else CROWDED_HEAP):
        share = _GO_SHARE if is_go else _HEAP_SHARE
        lower = int(limit * share) // MIB * MIB
        yield Advice(Step.LOWER_HEAP, problem.culprit, None, heap, lower, workload=trials.workload(problem))
        if ceiling and ceiling.limit_bytes:  # A percentage would rise with the limit.
            yield set_limit(trials, problem, Step.FIT_HEAP, heap / share)
    elif problem.pattern == "growth":
        yield from find_leak(problem)
        if not rolled_back and (more := set_limit(trials, problem, Step.BUY_TIME, limit * STARTING_POINT)).new:
            yield more
    elif problem.pattern == "tight":
        yield set_limit(
            trials, problem, Step.ADD_HEADROOM, HEADROOM * max(problem.facts.peak_bytes or 0, NEAR_LIMIT * limit)
        )
    elif earlier:
        yield set_limit(trials, problem, Step.RESTORE_LIMIT, earlier)
    else:
        is_tiny = 0 < limit <= TINY_LIMIT_BYTES and any(
            isinstance(harm, OomVerdict) and died_in_runc(harm) for harm in problem.harms
        )
        meant = limit * MIB if _SMALLEST_LIMIT <= limit * MIB <= 1 << 36 else _SMALLEST_LIMIT  # `512` for `512Mi`.
        yield set_limit(trials, problem, Step.RAISE_LIMIT, meant if is_tiny else limit * STARTING_POINT)
    yield from check_work(problem)


def check_work(problem: RootCause) -> Iterator[Advice]:
    """Yield a check of the container's work where a child process died. A child's death can go unnoticed."""
    for harm in problem.harms:
        if (
            isinstance(harm.facts, OomFacts)
            and harm.facts.main_process_killed is False
            and harm.facts.exit_code in (0, None)
        ):
            yield Advice(Step.CHECK_WORK, workload_party(harm.pod, harm.container))
            return
