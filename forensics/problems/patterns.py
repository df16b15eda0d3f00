"""What a workload's memory did before its trouble, and whether the trouble began with a revision."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, seconds_between
from forensics.evidence.pods import PodRecord
from forensics.history.loading import disk_history_of, history_of
from forensics.history.queries import HOUR_MS, MINUTE_MS, SECOND_MS, RunHistory, Shape, time_ms
from forensics.history.rollouts import Generation, Generations, Rollout, TemplateField, current, rollout_into
from forensics.occurrences.oom_kills import is_flagged
from forensics.problems.disks import Account
from parsers.records.common import Kind
from parsers.records.node_logs import Running

_AGREEING = 2 / 3  # Of the runs that have a shape.
_DECISIVE = 1 / 3  # Of all sampled runs.
# A revision ran without the trouble if it outlived the troubled runs this many times.
_OUTLIVES = 3
_LEAST_LIFE_S = 120
_LONGEST_BACK_OFF_S = 300
_WELL_BELOW = 0.8


class Regression(Struct, frozen=True):
    """A rollout with which trouble began, and how the revision before it ran."""

    rollout: Rollout
    ran_s: float
    level_bytes: int | None
    runs: list[RunHistory]

    @property
    def lowered_limit(self) -> int | None:
        """Return the limit before, if the rollout lowered it or brought the first."""
        limits = (change for change in self.rollout.differences if change.setting is TemplateField.LIMIT)
        return next(
            (old for _, old, new in limits if isinstance(old, int) and isinstance(new, int) and new < old), None
        )

    @property
    def is_of_resources_alone(self) -> bool:
        return all(
            change.setting in (TemplateField.LIMIT, TemplateField.REQUEST) for change in self.rollout.differences
        )


class MemoryHistory(Struct):
    """`runs` are the sampled runs that the trouble ended, and `replicas` every sampled run of their revisions."""

    runs: list[RunHistory] = []
    shape: Shape | None = None
    replicas: list[RunHistory] = []
    regression: Regression | None = None
    newest: Generation | None = None
    is_replaced: bool = False  # The newest revision has no troubled pod, and came after those that have.

    @property
    def decisive(self) -> list[RunHistory]:
        return [history for history in self.runs if history.shape is self.shape and self.shape]

    @property
    def growth_bytes_per_hour(self) -> int | None:
        rates = [history.growth_bytes_per_hour for history in self.decisive if history.growth_bytes_per_hour]
        return round(median(rates)) if rates else None

    @property
    def level_bytes(self) -> int | None:
        """A limit must hold the highest replica. Before a spike, the usual level is what matters."""
        if self.shape is Shape.TIGHT:
            return max(history.level_bytes or 0 for history in (*self.decisive, *self.replicas)) or None
        levels = [history.level_bytes for history in self.decisive if history.level_bytes]
        return round(median(levels)) if levels else None

    @property
    def peak_bytes(self) -> int | None:
        return max((history.peak_bytes for history in (*self.runs, *self.replicas)), default=None)

    @property
    def lifetime_s(self) -> int | None:
        lives = [
            (history.life.until_ms - history.started_ms) / SECOND_MS for history in self.runs if history.started_ms
        ]
        return round(median(lives)) if lives else None


def agreed_shape(runs: Sequence[RunHistory]) -> Shape | None:
    if not runs or not (shapes := Counter(history.shape for history in runs if history.shape)):
        return None
    ((shape, times),) = shapes.most_common(1)
    return shape if times >= _AGREEING * shapes.total() and times >= _DECISIVE * len(runs) else None


class Trouble(NamedTuple):
    """One container's kills, or the shortages that it caused."""

    pods: list[PodRecord]
    container: str | None
    times: int
    first: Moment | None
    last: Moment | None
    lifetime_s: int | None


class MemoryHistories:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._history, self._generations = evidence, history_of(evidence), Generations(evidence)

    def _runs_of(self, pods: Sequence[PodRecord], container: str | None) -> list[RunHistory]:
        return self._history.runs_of(pods, container) if self._history and container else []

    def _still_running_s(self, pod: PodRecord, trouble: Trouble) -> float:
        """Return how long an old pod ran on after the trouble began.

        A stalled rollout leaves the old pods running, and their statuses show that they never restarted.
        """
        runs = (run for run in self._evidence.identity.runs_of.get(pod, ()) if run.name == trouble.container)
        counts = {
            running.restart_count
            for run in runs
            for running in run.said(Kind.CONTAINER_RUNNING)
            if isinstance(running, Running)
        }
        is_untouched = pod.last_phase == "Running" and counts == {0}
        return (seconds_between(pod.created, trouble.last) or 0) if is_untouched else 0

    def _regression(self, rollout: Rollout, memory_history: MemoryHistory, trouble: Trouble) -> Regression | None:
        before, sampled_s = (
            rollout.before.pods,
            [(history.life.until_ms - history.first_ms) / SECOND_MS for history in memory_history.runs],
        )
        lifetime_s = trouble.lifetime_s if trouble.lifetime_s is not None else max(sampled_s, default=None)
        delay_s = seconds_between(rollout.after.created, trouble.first)
        # A revision that ran well for long before the first kill did not bring the trouble.
        if lifetime_s is None or delay_s is None or delay_s > 2 * trouble.times * (lifetime_s + _LONGEST_BACK_OFF_S):
            return None
        if any(is_flagged(run) for pod in before for run in self._evidence.identity.runs_of.get(pod, ())):
            return None
        runs = self._runs_of(before, trouble.container)
        spans_s = [(history.last.time_ms - history.first_ms) / SECOND_MS for history in runs]
        ran_s = max([0, *spans_s, *(self._still_running_s(pod, trouble) for pod in before)])
        level = max((history.level_bytes or 0 for history in runs), default=0) or None
        found = Regression(rollout, ran_s, level, runs)
        outlived = ran_s >= max(_OUTLIVES * lifetime_s, _LEAST_LIFE_S)
        if memory_history.shape is Shape.GROWTH:
            was_level = level and ran_s >= lifetime_s / 2 and all(history.shape is not Shape.GROWTH for history in runs)
            return found if was_level or (outlived and not runs) else None
        if memory_history.shape is Shape.TIGHT and level and ran_s >= _LEAST_LIFE_S:
            return found if found.lowered_limit or level < _WELL_BELOW * (memory_history.level_bytes or 0) else None
        # One kill soon after a rollout may be chance.
        return found if outlived and (trouble.times > 1 or found.lowered_limit) else None

    def of(self, runs: list[RunHistory], trouble: Trouble) -> MemoryHistory:
        memory_history, pod = MemoryHistory(runs, agreed_shape(runs)), trouble.pods[-1] if trouble.pods else None
        generations = (
            self._generations.of(pod.namespace, pod.workload, trouble.container) if pod and pod.workload else []
        )
        own = set(trouble.pods)
        troubled = [generation for generation in generations if own.intersection(generation.pods)]
        if memory_history.shape is Shape.TIGHT:
            replicas = [pod for generation in troubled for pod in generation.pods]
            memory_history.replicas = self._runs_of(list(dict.fromkeys([*trouble.pods, *replicas])), trouble.container)
        if troubled:
            memory_history.newest = current(generations)
            memory_history.is_replaced = memory_history.newest not in troubled
        if rollout := rollout_into(generations, trouble.pods):
            memory_history.regression = self._regression(
                rollout,
                memory_history,
                trouble._replace(
                    lifetime_s=trouble.lifetime_s if trouble.lifetime_s is not None else memory_history.lifetime_s
                ),
            )
        return memory_history

    def of_disk(self, pods: list[PodRecord], container: str | None, account: Account) -> MemoryHistory:
        """Return the rollout with which a disk began to fill, if the revision before is shown to have left it alone."""
        found, pod, filling = MemoryHistory(), pods[-1], account.filling
        generations = self._generations.of(pod.namespace, pod.workload, container) if pod.workload else []
        rollout, disks = rollout_into(generations, pods), disk_history_of(self._evidence)
        if not (rollout and disks and filling and account.grower and (rolled_ms := time_ms(rollout.after.created))):
            return found
        earlier, names = (rolled_ms - 24 * HOUR_MS, rolled_ms + MINUTE_MS), {old.name for old in rollout.before.pods}
        sampled = (
            disks.logs(filling.node, *earlier)
            if account.grower.what == "logs"
            else disks.writers(filling.node, filling.device, *earlier)
        )
        before = [amount for amount in sampled if amount.pod.name in names]
        began_then = abs(filling.start.time_ms - rolled_ms) <= max(
            5 * MINUTE_MS, (filling.end.time_ms - rolled_ms) / 10
        )
        if began_then and before and 10 * max(amount.amount for amount in before) < account.grower.amount:
            ran_s = max(amount.last.time_ms - amount.first_ms for amount in before) / SECOND_MS
            found.regression, found.newest = Regression(rollout, ran_s, None, []), current(generations)
            found.is_replaced = not set(pods) & set(found.newest.pods)
        return found
