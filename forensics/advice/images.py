"""What to do about deleted images."""

from collections.abc import Iterator
from math import floor

from forensics.advice.actions import (
    Advice,
    Step,
)
from forensics.advice.trials import Trials
from forensics.evidence.settings import HIGH
from forensics.mechanisms.disk import DEFAULT_EVICTION_START_PERCENT
from forensics.problems.root_causes import RootCause
from forensics.replays.changes import Changes
from forensics.verdicts.images import MAX_AGE, DeletionVerdict
from reports.facts import GcFacts
from reports.problems import Party

_HIGHEST_PERCENT = 95  # A pull between two passes needs some room.


def _higher_threshold(trials: Trials, problem: RootCause) -> Advice | None:
    """Return the highest threshold that acts before eviction on every node, if it would have kept the images."""
    series = [blame for blame in problem.blames if isinstance(blame.facts, GcFacts)]
    facts = [verdict.facts for verdict in series if isinstance(verdict.facts, GcFacts)]
    evidence = trials.evidence
    starts = (
        evidence.eviction_start(verdict.node_id, evidence.settings_at(verdict.node_id, verdict.at), verdict.at)
        for verdict in series
    )
    new = floor(
        min(_HIGHEST_PERCENT, *(start.used_percent if start else DEFAULT_EVICTION_START_PERCENT for start in starts))
    )
    changes = Changes({HIGH: str(new)})
    if not series or any(replay.fate != "avoided" for replay in trials.replays(series, changes)):
        return None
    last_deletions = {blame.caused_by: blame for blame in problem.blames if blame.caused_by}.values()
    is_shown = all(replay.fate == "avoided" for replay in trials.replays(last_deletions, changes))
    return Advice(
        Step.RAISE_GC_THRESHOLD,
        problem.culprit,
        HIGH,
        facts[-1].high_threshold_percent,
        new,
        "prevents" if is_shown else "unknown",
    )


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
