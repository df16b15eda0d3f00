"""An episode of node pressure, and what it cost."""

from typing import ClassVar

from forensics.evidence.moments import utc
from forensics.occurrences.pressure import Episode
from forensics.verdicts.verdict import Verdict
from parsers.records.common import Channel, Kind
from reports.causes import Basis, Cause, FindingKind
from reports.facts import PressureFacts

_MINUTE_US = 60_000_000


class PressureVerdict(Verdict, kw_only=True):
    kind: ClassVar[FindingKind] = FindingKind.NODE_PRESSURE

    facts: PressureFacts
    may_be_inodes: bool = False  # Only the condition is shown, and both raise it.
    is_logged: bool = False  # Events alone may leave out pods that it cost.
    stayed_in_grace: bool = False
    reclaim_sufficed: bool = False
    reclaim_failed: bool = False
    exempt: tuple[str, ...] = ()  # The critical pods that were ranked and passed over.
    found_nobody: bool = False


def judge_pressure(episode: Episode) -> PressureVerdict:
    kinds = {line.kind for line in episode.lines}
    is_logged = any(line.channel is Channel.KUBELET and line.kind is not Kind.PRESSURE_ON for line in episode.lines)
    may_be_inodes = kinds <= {Kind.PRESSURE_ON, Kind.IMAGE_RECLAIM_STARTED} and episode.cause is Cause.DISK_PRESSURE
    verdict = PressureVerdict(
        node_id=episode.node_id,
        cause=episode.cause,
        basis=Basis.INFERRED if may_be_inodes else Basis.STATED,
        facts=PressureFacts(
            evicted=len(episode.evicted) if episode.evicted or is_logged else None,
            rejected=len(episode.rejected) or None,
            last_time=utc(episode.end),
            recovered=True if episode.recovery else None,
        ),
        may_be_inodes=may_be_inodes,
        is_logged=is_logged,
        stayed_in_grace=kinds == {Kind.THRESHOLD_IN_GRACE},
        reclaim_sufficed=Kind.RECLAIM_SUFFICED in kinds and Kind.MUST_EVICT not in kinds,
        reclaim_failed=Kind.RECLAIM_FAILED in kinds,
        exempt=tuple(
            sorted({"/".join(filter(None, (line.namespace, line.pod))) for line in episode.spared if line.pod})
        ),
        found_nobody=any(line.kind is Kind.NOBODY_EVICTED for line in episode.spared),
    )
    verdict.cite([episode.lines[0], episode.lines[-1], episode.recovery])
    if not episode.evicted:
        verdict.cite([*episode.spared[:1], *episode.spared[-1:]])
    verdict.cite([next((line for line in episode.lines if line.kind is Kind.RECLAIM_FAILED), None)])
    verdict.date(episode.start, episode.start, episode.end)
    verdict.identify(verdict.node, episode.cause.value, episode.start and episode.start.at // _MINUTE_US)
    return verdict
