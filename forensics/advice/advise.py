"""At most three actions for a root cause, best first. The first is aimed at the culprit, or else at the usual one."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from forensics.advice import disks, from_history, images, own_limits, shortages, storage_limits
from forensics.advice.actions import (
    Advice,
    Step,
)
from forensics.advice.trials import Trials
from forensics.problems.root_causes import RootCause
from forensics.problems.signatures import Signature
from reports.causes import Cause, Resource
from reports.facts import OomFacts
from reports.problems import Party

_MOST_ACTIONS = 3


def _for_workload(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    causes = {harm.cause for harm in problem.harms}
    if problem.blame.holding:
        yield from from_history.roll_back(trials, problem)
        yield from (disks.for_culprit if problem.blame.account else shortages.limit_culprit)(trials, problem)
        yield from from_history.find_leak(problem)
        if problem.basis == "likely":
            yield from shortages.raise_requests(trials, problem)
    elif problem.blame.resource is Resource.MEMORY:
        yield from own_limits.at_memory_limit(trials, problem)
    elif problem.blame.resource is Resource.DISK:
        yield storage_limits.at_storage_limit(trials, problem)
    else:
        if Cause.PROBE_FAILURE in causes:
            yield Advice(Step.MEND_PROBE, problem.culprit)
        yield Advice(Step.STOP_ON_SIGTERM, problem.culprit)


def _for_host(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    if problem.blame.shortage:
        yield from (disks.for_culprit if problem.blame.share else shortages.limit_host)(trials, problem)
        return
    steps = {
        Cause.EXTERNAL: Step.FIND_CLEANER,
        Cause.NODE_SHUTDOWN: Step.FIND_SHUTDOWN,
        Cause.OTHER_CGROUP_LIMIT: Step.RAISE_UNIT_LIMIT,
    }
    yield from (
        Advice(steps[cause], problem.culprit) for cause in dict.fromkeys(blame.cause for blame in problem.blames)
    )


def _for_culprit(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    match problem.culprit.type:
        case "workload":
            yield from _for_workload(trials, problem)
        case "host":
            yield from _for_host(trials, problem)
        case "setting":
            yield (keep := images.keep_images(trials, problem))
            yield from disks.for_largest_share(problem) if keep.step is Step.FREE_DISK else ()
        case "controller":
            yield Advice(Step.ADJUST_CONTROLLER, problem.culprit)
        case "unknown":
            if problem.usual:
                first = next(own_limits.at_memory_limit(trials, problem.usual))
                yield replace(first, effect="unknown", is_conditional=True)
            else:
                yield from disks.for_largest_share(problem)
                yield Advice(Step.FIND_CULPRIT, problem.culprit)
            yield from shortages.raise_requests(trials, problem)
            yield from own_limits.check_work(problem)
    if any(isinstance(harm.facts, OomFacts) and harm.facts.outside_kubepods for harm in problem.harms):
        yield Advice(Step.MATCH_CGROUP_DRIVER, Party("setting", "cgroupDriver"))


def advise(trials: Trials, problem: RootCause, signature: Signature | None) -> list[Advice]:
    steps = list(islice(chain(_for_culprit(trials, problem), images.images_still_needed(problem)), _MOST_ACTIONS))
    if signature and signature.place is not None:
        target = (problem.usual or problem).culprit
        # What history shows, and a change that is in already, outrank a pattern.
        is_outranked = steps[0].step in (Step.ROLL_BACK, Step.RESTORE_LIMIT, Step.ALREADY_CHANGED)
        is_outranked |= bool(problem.blame.shortage) and problem.culprit.type != "unknown" and not signature.is_culprits
        steps = [advice for advice in steps if advice.step is not Step.BOUND_OTHER_MEMORY or signature.place]
        steps.insert(signature.place or is_outranked, Advice(Step.FOLLOW_SIGNATURE, target, subject=signature.name))
    return steps[:_MOST_ACTIONS]
