"""Replay every finding under other settings, and gather the side effects."""

from collections.abc import Iterator, Sequence

from forensics.analysis import Analysis, ClusterAnalysis
from forensics.evidence.settings import DEFAULT, HIGH, LOW, MERGE, SWITCHED_OFF, Settings
from forensics.mechanisms.eviction import default_hard_thresholds
from forensics.narration.notes import notes_of
from forensics.narration.replays import describe_side_effect, describe_why, what_if_headline
from forensics.replays.case import applied
from forensics.replays.changes import Changes, InvalidChangeError, parse_changes
from forensics.replays.reasons import DropsDefaults, SideEffect, StillOmits
from forensics.replays.replay import replays
from reports.document import Finding, Outcome, WhatIf
from reports.facts import GcFacts
from reports.spelling import subject


def _check_together(after: Settings, logged: GcFacts | None, changes: Changes) -> None:
    """Refuse what is valid alone but not beside the node's other settings."""
    high = after.number(HIGH) if HIGH in after.values or not logged else logged.high_threshold_percent
    low = after.number(LOW) if LOW in after.values or not logged else logged.low_threshold_percent
    if {HIGH, LOW} & changes.settings.keys() and high is not None and low is not None and low >= high:
        raise InvalidChangeError(f"the kubelet would refuse to start: {LOW} ({low}) must be below {HIGH} ({high})")
    for key in changes.settings:
        grace, floor = key.replace("evictionSoft.", "evictionSoftGracePeriod."), after.all_thresholds().get(key)
        has_grace = grace in after.values or grace in after.unknown
        if key.startswith("evictionSoft.") and not has_grace and floor and after.text(key) not in SWITCHED_OFF:
            raise InvalidChangeError(f"the kubelet would refuse to start: {key} needs {grace} too")


def _dropped_defaults(before: Settings, changes: Changes) -> Iterator[SideEffect]:
    given = [key.partition(".")[2] for key in changes.settings if key.startswith("evictionHard.")]
    after = applied(before, changes)
    # A switch that is given is taken to go into the main file.
    after.rows = [row for row in before.rows if row.key not in changes.settings.keys() & {MERGE}]
    if not given or after.merges_defaults or "evictionHard" in before.unknown:
        return
    defaults, hard = default_hard_thresholds(before.minor), before.values.get("evictionHard")
    if hard is None or hard.via == DEFAULT or (hard.via != "file" and before.entries("evictionHard") == defaults):
        if others := tuple((signal, value) for signal, value in defaults.items() if signal not in given):
            yield DropsDefaults(others)
    elif dropped := tuple(signal for signal in before.dropped_defaults if signal not in given):
        yield StillOmits(dropped)


def _replayed(
    analysis: ClusterAnalysis, changes: Changes, shown: Sequence[Finding]
) -> tuple[list[Outcome], list[SideEffect]]:
    evidence, verdicts = analysis.evidence, analysis.verdicts
    side_effects = list(changes.surprises)
    logged = {verdict.node_id: verdict.facts for verdict in verdicts if isinstance(verdict.facts, GcFacts)}
    for node_id in dict.fromkeys([verdict.node_id for verdict in verdicts] or [*evidence.setting_rows]):
        settings = evidence.settings_at(node_id, None)
        _check_together(applied(settings, changes), logged.get(node_id), changes)
        side_effects += _dropped_defaults(settings, changes)
    outcomes, by_id = [], {verdict.id: verdict for verdict in verdicts}
    shown = [finding for finding in shown if finding.id in by_id]
    replayed = replays(evidence, analysis.shortages, (by_id[finding.id] for finding in shown), changes)
    for finding, (fate, why, side_effect) in zip(shown, replayed, strict=True):
        side_effects += filter(None, [side_effect])
        outcomes.append(
            Outcome(
                finding=finding.id,
                kind=finding.kind,
                cause=finding.cause,
                subject=subject(finding),
                verdict=fate,
                summary=describe_why(why),
            )
        )
    return outcomes, side_effects


def what_if(analysis: Analysis, assignments: Sequence[str], shown: Sequence[Finding]) -> WhatIf:
    """Replay each cluster in which the changes name something."""
    outcomes, side_effects, refusals = [], [], []
    for part in analysis.clusters:
        try:
            changes = parse_changes(assignments, part.evidence)
        except InvalidChangeError as refusal:
            refusals.append(refusal)
            changes = Changes()
        own, effects = _replayed(part, changes, shown)
        outcomes += own
        side_effects += effects
    if len(refusals) == len(analysis.clusters):
        raise refusals[0]
    return WhatIf(
        headline=what_if_headline([outcome.verdict for outcome in outcomes]),
        changes=list(assignments),
        outcomes=outcomes,
        side_effects=[describe_side_effect(risk) for risk in dict.fromkeys(side_effects)],
        notes=list(dict.fromkeys(note for part in analysis.clusters for note in notes_of(part.evidence))),
        routine_notes=analysis.report.routine_notes,
    )
