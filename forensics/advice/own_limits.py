"""What to do about a container that met its own limit."""

from collections.abc import Iterator

from msgspec.structs import replace

from forensics.advice.actions import (
    MEMORY_LIMIT,
    MEMORY_REQUEST,
    STORAGE_LIMIT,
    Advice,
    Amounts,
    Step,
    round_down,
    round_up,
)
from forensics.advice.from_history import find_leak, roll_back
from forensics.advice.trials import Trials
from forensics.problems.blame import workload_party
from forensics.problems.root_causes import RootCause
from forensics.replays.past import HEADROOM, NEAR_LIMIT
from reports.causes import Cause
from reports.facts import OomFacts
from reports.problems import Effect

_STARTING_POINT = 2  # Times the limit that did not do.
_HEAP_SHARE = 0.75  # The rest is for stacks, code and buffers.
_CROWDED_HEAP = 0.9
_UNPROVEN = (Step.RAISE_LIMIT, Step.FIT_HEAP, Step.BUY_TIME)  # Nothing shows that a node ever gave this much.


def _largest_limit(trials: Trials, problem: RootCause) -> int | None:
    """Return the largest limit that a killed replica had.

    Replicas of two revisions may differ, and a figure must not come from the smaller.
    """
    specs = (trials.evidence.spec_at(pod, None).container(problem.culprit.container) for pod in problem.pods)
    return max(
        filter(None, [problem.facts.limit_bytes, *(container.memory_limit_bytes for container in specs if container)]),
        default=None,
    )


def set_limit(trials: Trials, problem: RootCause, step: Step, wanted: float, effect: Effect = "unknown") -> Advice:
    """Propose a higher memory limit, as far as the smallest of the culprit's nodes can give it."""
    old, spec = _largest_limit(trials, problem), problem.spec
    new = min(
        round_up(wanted) if wanted % (1 << 20) else int(wanted),
        round_down(trials.allocatable(problem.pods) or 2 * wanted),
    )
    if step in _UNPROVEN and (room := trials.room(problem.harms)) is not None and room < new:
        new = round_down(room)
    step = step if new >= wanted or step is Step.BUY_TIME else Step.RAISE_LIMIT
    if not old or new <= old:
        return Advice(Step.RAISE_LIMIT, problem.culprit, MEMORY_LIMIT, old)
    container, pod_limit = spec.container(problem.culprit.container), spec.shown.memory_limit_bytes
    own = container.memory_limit_bytes if container else None
    name = container.name if container else problem.culprit.container
    # A request that equalled the limit rises with it, so that the pod stays Guaranteed.
    fields = (MEMORY_LIMIT, MEMORY_REQUEST) if spec.shown.qos_class == "Guaranteed" else (MEMORY_LIMIT,)
    of_container = tuple((field, new) for field in fields) if name and (own or not pod_limit) else ()
    of_pod = tuple((field, pod_limit + new - old) for field in fields) if pod_limit else ()
    is_init = container is not None and container.role != "regular"
    amounts = (
        Amounts(problem.pods[-1], name, is_init, of_container, of_pod)
        if problem.pods and (of_container or of_pod)
        else None
    )
    return Advice(step, problem.culprit, MEMORY_LIMIT, old, new, effect if new >= wanted else "unknown", amounts)


def at_memory_limit(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    kills = [harm.facts for harm in problem.harms if isinstance(harm.facts, OomFacts)]
    limit, heap = _largest_limit(trials, problem) or 0, problem.facts.heap_limit_bytes or 0
    kinds, regression = {facts.dominant_memory for facts in kills} - {None}, problem.memory_history.regression
    earlier = regression.lowered_limit if regression and not problem.memory_history.is_replaced else None
    if regression and earlier and regression.is_of_resources_alone:
        yield set_limit(trials, problem, Step.RESTORE_LIMIT, earlier, "prevents")
        yield from roll_back(problem)
        return
    rolled_back = list(roll_back(problem))
    yield from rolled_back
    if len(kinds) == 1 and (kind := kinds.pop()) != "anon":
        yield Advice(Step.BOUND_OTHER_MEMORY, problem.culprit, subject=kind)
    elif limit and heap >= limit * _CROWDED_HEAP:
        yield Advice(Step.LOWER_HEAP, problem.culprit, None, heap, int(limit * _HEAP_SHARE) >> 20 << 20)
        container = problem.spec.container(problem.culprit.container)
        if container and container.heap and container.heap.limit_bytes:  # A percentage would rise with the limit.
            yield set_limit(trials, problem, Step.FIT_HEAP, heap / _HEAP_SHARE)
    elif problem.pattern == "growth":
        yield from find_leak(problem)
        if not rolled_back and (more := set_limit(trials, problem, Step.BUY_TIME, limit * _STARTING_POINT)).new:
            yield replace(more, effect="delays")
    elif problem.pattern == "tight":
        yield set_limit(
            trials,
            problem,
            Step.ADD_HEADROOM,
            HEADROOM * max(problem.facts.peak_bytes or 0, NEAR_LIMIT * limit),
            "prevents",
        )
    elif earlier:
        yield set_limit(trials, problem, Step.RESTORE_LIMIT, earlier)
    else:
        yield set_limit(trials, problem, Step.RAISE_LIMIT, limit * _STARTING_POINT)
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


def at_storage_limit(problem: RootCause) -> Advice:
    last, old = problem.harms[-1], problem.facts.limit_bytes
    running = problem.spec.running
    name = last.container or (running[0].name if len(running) == 1 else None)
    if last.cause is Cause.EMPTYDIR_LIMIT:
        return Advice(Step.RAISE_STORAGE, problem.culprit, None, old)
    new = old * _STARTING_POINT if old else None
    amounts = (
        Amounts(problem.pods[-1], name, of_container=((STORAGE_LIMIT, new),)) if new and name and problem.pods else None
    )
    return Advice(Step.RAISE_STORAGE, problem.culprit, STORAGE_LIMIT, old, new, amounts=amounts)
