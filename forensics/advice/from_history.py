"""What to do where samples or revisions show how the trouble came about."""

from collections.abc import Iterator

from forensics.advice.actions import Advice, Step
from forensics.advice.trials import Trials
from forensics.evidence.workloads import ask_of
from forensics.history.queries import Shape
from forensics.problems.root_causes import RootCause

REVISION = "revision"
_ROLLED_OUT = ("Deployment/", "StatefulSet/", "DaemonSet/")


def roll_back(trials: Trials, problem: RootCause) -> Iterator[Advice]:
    """Yield the step back to the revision that ran well.

    Without numbers, only the revision just before the newest can be named.
    """
    memory_history = problem.memory_history
    if (
        not memory_history.regression
        or memory_history.is_replaced
        or not (problem.culprit.name or "").startswith(_ROLLED_OUT)
    ):
        return
    rollout, newest = memory_history.regression.rollout, memory_history.newest
    workload, before = trials.evidence.workloads.of(problem.pods[-1]), rollout.before.container
    if before and before.has_spec and workload.violation("memory", {before.name: ask_of(before, "memory")}):
        return
    if newest and (rollout.before.number or newest is rollout.after):
        numbers = newest.number, rollout.before.number
        yield Advice(Step.ROLL_BACK, problem.culprit, REVISION, *numbers, "prevents", workload=workload)


def find_leak(problem: RootCause) -> Iterator[Advice]:
    if problem.memory_history.shape is Shape.GROWTH:
        yield Advice(Step.FIND_LEAK, problem.culprit)
