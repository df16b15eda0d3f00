"""Give each problem its share and its trend, where many nodes had trouble. Smaller evidence imports no Polars."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from forensics.history.queries import LEAST_FOR_A_DIRECTION
from reports.causes import FindingKind
from reports.document import Coverage, Finding, NodeInfo
from reports.problems import Direction, Problem, Trend, Unit

_LEAST_NODES = 5
_LEAST_DATED = 30
_UNITS: dict[FindingKind, Unit] = {
    FindingKind.EVICTION: "eviction",
    FindingKind.OOM_KILL: "oom_kill",
    FindingKind.KILL: "kill",
    FindingKind.IMAGE_DELETION: "image_deletion",
}


def _counted(findings: Sequence[Finding]) -> list[Finding]:
    """Return the kills and evictions, or the deletions where only images went."""
    harmful = [finding for finding in findings if finding.kind in _UNITS]
    return [finding for finding in harmful if finding.kind is not FindingKind.IMAGE_DELETION] or harmful


def _directions(counted: dict[str, list[Finding]], coverage: Sequence[Coverage]) -> dict[str, Direction | None]:
    if all(len(its) < LEAST_FOR_A_DIRECTION for its in counted.values()):
        return {}
    from forensics.history.trends import Occurrence, Watch, directions

    return directions(
        [
            Occurrence(problem, finding.node, finding.time)
            for problem, its in counted.items()
            for finding in its
            if finding.time
        ],
        [Watch(row.node, row.start, row.end) for row in coverage if row.node and row.start and row.end],
    )


def with_trends(
    problems: list[Problem], findings: Sequence[Finding], coverage: Sequence[Coverage], nodes: Sequence[NodeInfo]
) -> list[Problem]:
    dated = [finding for finding in findings if finding.time and finding.kind in _UNITS]
    if len(dated) < _LEAST_DATED or len({finding.node for finding in dated if finding.node}) < _LEAST_NODES:
        return problems
    by_id = {finding.id: finding for finding in findings}
    counted = {problem.id: _counted([by_id[finding] for finding in problem.findings]) for problem in problems}
    found = _directions(counted, coverage)
    totals: Counter[Unit] = Counter(_UNITS[finding.kind] for finding in findings if finding.kind in _UNITS)
    totals["kill_or_eviction"] = totals["eviction"] + totals["oom_kill"] + totals["kill"]
    fleet_nodes = len(
        {node.name for node in nodes if node.name} | {finding.node for finding in findings if finding.node}
    )

    def trend(problem: Problem) -> Trend | None:
        if not (its := counted[problem.id]):
            return None
        units = {_UNITS[finding.kind] for finding in its}
        unit = units.pop() if len(units) == 1 else "kill_or_eviction"
        # A status keeps only a container's last kill, so a crash loop would always look new.
        is_whole = not problem.count_is_rough and all(finding.time for finding in its)
        return Trend(
            unit=unit,
            count=len(its),
            total=totals[unit],
            fleet_nodes=fleet_nodes,
            direction=found.get(problem.id) if is_whole else None,
            by_day=dict(Counter(sorted(finding.time[:10] for finding in its if finding.time))),
        )

    return [replace(problem, trend=trend(problem)) for problem in problems]
