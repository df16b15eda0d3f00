"""What to do where samples or revisions show how the trouble came about."""

from collections.abc import Iterator

from forensics.advice.actions import Advice, Step
from forensics.history.queries import Shape
from forensics.problems.root_causes import RootCause

REVISION = "revision"
_ROLLED_OUT = ("Deployment/", "StatefulSet/", "DaemonSet/")


def roll_back(problem: RootCause) -> Iterator[Advice]:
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
    if newest and (rollout.before.number or newest is rollout.after):
        yield Advice(Step.ROLL_BACK, problem.culprit, REVISION, newest.number, rollout.before.number, "prevents")


def find_leak(problem: RootCause) -> Iterator[Advice]:
    if problem.memory_history.shape is Shape.GROWTH:
        yield Advice(Step.FIND_LEAK, problem.culprit)
