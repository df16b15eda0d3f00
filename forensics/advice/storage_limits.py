"""What to do about a pod that met its own storage limit, or an emptyDir's."""

from msgspec.structs import replace

from forensics.advice import fixes
from forensics.advice.actions import Advice, Step
from forensics.advice.figures import STARTING_POINT
from forensics.advice.fixes import SIZE_LIMIT, STORAGE_LIMIT, Edit, Fix
from forensics.advice.trials import Trials
from forensics.mechanisms.admission import Ask
from forensics.problems.root_causes import RootCause
from reports.causes import Cause
from reports.facts import EvictionFacts


def _empty_dir(trials: Trials, problem: RootCause, hit: int) -> Advice:
    facts, culprit, workload = problem.harms[-1].facts, problem.culprit, trials.workload(problem)
    name, new = facts.volume if isinstance(facts, EvictionFacts) else None, hit * STARTING_POINT
    volume = next((own for own in (workload.template.empty_dirs if workload else ()) if own.name == name), None)
    if not workload or not volume or volume.position is None:
        return Advice(Step.RAISE_STORAGE, culprit, SIZE_LIMIT, hit, new, subject=name)
    if not (now := volume.limit_bytes) or now > hit:
        return Advice(Step.ALREADY_CHANGED, culprit, old=now, workload=workload, subject=SIZE_LIMIT, basis=hit)
    edits: tuple[Edit, ...] = (Edit("volume", SIZE_LIMIT, now, new),)
    container = None
    limited = [own for own in workload.template.containers if own.storage_limit_bytes and own.role == "regular"]
    if limited and not volume.in_memory:  # The volume counts against the sum of their limits too.
        container, ask = limited[0].name, workload.ask(limited[0].name, "ephemeral-storage")
        more = ask._replace(limit=(ask.limit or 0) + new - now)
        outcome = fixes.tried(trials.evidence, workload.pods[-1], container, "ephemeral-storage", more)
        if not isinstance(outcome, Fix):
            return Advice(Step.RAISE_STORAGE, culprit, SIZE_LIMIT, now, subject=name, held_back=outcome)
        edits += outcome.edits
    fix = Fix(workload, fixes.route(trials.evidence, workload, container, edits), container, edits, volume)
    return Advice(Step.RAISE_STORAGE, culprit, SIZE_LIMIT, now, new, fix=fix, subject=name)


def at_storage_limit(trials: Trials, problem: RootCause) -> Advice:
    last, hit, culprit = problem.harms[-1], problem.facts.limit_bytes, problem.culprit
    if last.cause is Cause.EMPTYDIR_LIMIT:
        return _empty_dir(trials, problem, hit) if hit else Advice(Step.RAISE_STORAGE, culprit, SIZE_LIMIT)
    limited = [container.name for container in problem.spec.running if container.storage_limit_bytes]
    name, workload = last.container or next(iter(limited), None), trials.workload(problem)
    if not hit or not workload or not name:
        return Advice(Step.RAISE_STORAGE, culprit, STORAGE_LIMIT, hit, hit and hit * STARTING_POINT)
    ran, ask = problem.spec.container(name), workload.ask(name, "ephemeral-storage")
    had = (ran.storage_limit_bytes if ran else None) or hit
    if ask.limit and ask.limit > had:
        return Advice(Step.ALREADY_CHANGED, culprit, old=ask.limit, workload=workload, subject=STORAGE_LIMIT, basis=had)
    wanted = Ask(ask.request or 0, had + hit * (STARTING_POINT - 1))
    fix, held_back = fixes.largest(trials.evidence, workload.pods[-1], name, "ephemeral-storage", wanted, had)
    new, target = fix.new(STORAGE_LIMIT) if fix else None, replace(culprit, container=name)
    return Advice(Step.RAISE_STORAGE, target, STORAGE_LIMIT, ask.limit or had, new, fix=fix, held_back=held_back)
