"""What to do about deleted images."""

from collections.abc import Iterator
from math import ceil, floor

from forensics.advice.actions import (
    Advice,
    Step,
)
from forensics.advice.trials import Trials
from forensics.evidence.settings import HIGH
from forensics.mechanisms.disk import DEFAULT_EVICTION_START_PERCENT
from forensics.problems.root_causes import RootCause
from forensics.replays.changes import Changes
from forensics.verdicts.image_gc import GcVerdict
from forensics.verdicts.images import MAX_AGE, DeletionVerdict
from reports.problems import Effect, Party

_BEFORE_EVICTION = 5  # Points of the disk. Image GC looks every five minutes, and pulls go on meanwhile.
_SPARE = 3  # Points over the highest usage seen.
_HIGHEST_PERCENT = 95


def _higher_threshold(trials: Trials, problem: RootCause) -> Advice | None:
    """Return the lowest threshold that would have kept the images, if it acts well before eviction on every node."""
    series = [blame for blame in problem.blames if isinstance(blame, GcVerdict)]
    evidence, nodes = trials.evidence, {verdict.node_id for verdict in series}
    if not series or not (usage := max(verdict.facts.highest_usage_percent or 0 for verdict in series)):
        return None
    now = {node_id: evidence.settings_at(node_id, None) for node_id in nodes}
    starts = (evidence.eviction_start(node_id, settings, None) for node_id, settings in now.items())
    eviction = min(start.used_percent if start else DEFAULT_EVICTION_START_PERCENT for start in starts)
    then = series[-1].facts.high_threshold_percent
    written = (settings.number(HIGH) for settings in now.values() if settings.origins(HIGH))
    old = min(filter(None, written), default=then)
    if old and then and old > max(then, usage):
        return Advice(Step.GC_ALREADY_RAISED, problem.culprit, old=old, basis=then)
    new = min(ceil((usage + _SPARE) / 5) * 5, floor(eviction) - _BEFORE_EVICTION, _HIGHEST_PERCENT)
    changes = Changes({HIGH: str(new)})
    if any(replay.fate != "avoided" for replay in trials.replays(series, changes)):
        return None
    last_deletions = {blame.caused_by: blame for blame in problem.blames if blame.caused_by}.values()
    is_shown = all(replay.fate == "avoided" for replay in trials.replays(last_deletions, changes))
    is_a_flag = any(HIGH in settings.values and settings.values[HIGH].via == "flag" for settings in now.values())
    effect: Effect = "prevents" if is_shown else "unknown"
    via = "flag" if is_a_flag else None
    return Advice(Step.RAISE_GC_THRESHOLD, problem.culprit, HIGH, old, new, effect, subject=via)


def keep_images(trials: Trials, problem: RootCause) -> Advice:
    if problem.culprit.name == MAX_AGE:
        fates = {replay.fate for replay in trials.replays(problem.blames, Changes({MAX_AGE: "0s"}))}
        return Advice(
            Step.KEEP_LONGER, problem.culprit, MAX_AGE, None, 0, "prevents" if fates == {"avoided"} else "unknown"
        )
    return _higher_threshold(trials, problem) or Advice(Step.FREE_DISK, problem.culprit)


def images_still_needed(problem: RootCause) -> Iterator[Advice]:
    deletions = [blame for blame in problem.blames if isinstance(blame, DeletionVerdict) and blame.facts.names]
    for step, needed in (
        (Step.PIN_SANDBOX, [deletion for deletion in deletions if deletion.facts.sandbox_image]),
        (Step.MIRROR_IMAGE, [deletion for deletion in deletions if deletion.facts.pull_failed_after]),
    ):
        for verdict in needed[:1]:
            yield Advice(step, Party("host", node=verdict.node), subject=next(iter(verdict.facts.names or ())))
