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


def _higher_threshold(trials: Trials, cause: RootCause) -> Advice | None:
    """Return the highest threshold that acts before eviction on every node, if it would have kept the images."""
    series = [each for each in cause.blames if isinstance(each.facts, GcFacts)]
    facts = [each.facts for each in series if isinstance(each.facts, GcFacts)]
    evidence = trials.evidence
    starts = (
        evidence.eviction_start(each.machine, evidence.settings_at(each.machine, each.at), each.at) for each in series
    )
    new = floor(
        min(_HIGHEST_PERCENT, *(each.used_percent if each else DEFAULT_EVICTION_START_PERCENT for each in starts))
    )
    changes = Changes({HIGH: str(new)})
    if not series or any(each.fate != "avoided" for each in trials.replays(series, changes)):
        return None
    last_deletions = {each.caused_by: each for each in cause.blames if each.caused_by}.values()
    is_shown = all(each.fate == "avoided" for each in trials.replays(last_deletions, changes))
    return Advice(
        Step.RAISE_GC_THRESHOLD,
        cause.culprit,
        HIGH,
        facts[-1].high_threshold_percent,
        new,
        "prevents" if is_shown else "unknown",
    )


def keep_images(trials: Trials, cause: RootCause) -> Advice:
    if cause.culprit.name == MAX_AGE:
        fates = {each.fate for each in trials.replays(cause.blames, Changes({MAX_AGE: "0s"}))}
        return Advice(
            Step.KEEP_LONGER, cause.culprit, MAX_AGE, None, 0, "prevents" if fates == {"avoided"} else "unknown"
        )
    return _higher_threshold(trials, cause) or Advice(Step.FREE_DISK, cause.culprit)


def images_still_needed(cause: RootCause) -> Iterator[Advice]:
    deletions = [each for each in cause.blames if isinstance(each, DeletionVerdict) and each.facts.names]
    for step, needed in (
        (Step.PIN_SANDBOX, [each for each in deletions if each.facts.sandbox_image]),
        (Step.MIRROR_IMAGE, [each for each in deletions if each.facts.pull_failed_after]),
    ):
        for each in needed[:1]:
            yield Advice(step, Party("host", node=each.node), subject=next(iter(each.facts.names or ())))
