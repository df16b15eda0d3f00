"""A problem's part in the trouble of many nodes, in words."""

from collections.abc import Sequence

from reports.problems import Problem, Trend
from reports.spelling import count, party_name, sentence, short_span

UNITS = {
    "eviction": "evictions",
    "oom_kill": "OOM kills",
    "kill": "exits with 137",
    "kill_or_eviction": "kills and evictions",
    "image_deletion": "image deletions",
}


def ranked(problems: Sequence[Problem]) -> list[Problem]:
    """Return the problems that have a share, the largest first. Those that touched only images come last."""

    def order(problem: Problem) -> tuple[bool, int]:
        return (problem.trend.unit == "image_deletion", -problem.trend.count) if problem.trend else (True, 0)

    return sorted((problem for problem in problems if problem.trend), key=order)


def share(trend: Trend) -> str:
    return f"{trend.count:,} of {trend.total:,} {UNITS[trend.unit]}"


def percent(trend: Trend) -> str:
    """Spell a share, never rounding it to none or all."""
    exact = 100 * trend.count / trend.total
    return "under 1%" if exact < 1 else "over 99%" if 99 < exact < 100 else f"{exact:.0f}%"


def _reach(problem: Problem, trend: Trend) -> list[str]:
    nodes = f"on {len(problem.nodes):,} of {count(trend.fleet_nodes, 'node')}" if problem.nodes else None
    since = f"since {short_span(problem.first, None)}" if problem.first else None
    return [*filter(None, [nodes, since])]


def trend_sentence(problem: Problem) -> str | None:
    if not (trend := problem.trend):
        return None
    figures = ", ".join([f"{share(trend)} ({percent(trend)})", *_reach(problem, trend)])
    if trend.direction == "over":
        return f"{figures}. Over: the last was {short_span(problem.last, None)}."
    return f"{figures}. {trend.direction.capitalize()}." if trend.direction else f"{figures}."


def cause_sentence(problem: Problem, *, is_first: bool) -> str:
    """Say what a culprit caused, or where none is known, what the problem is."""
    if not (trend := problem.trend):
        return f"{problem.title}."
    figures = ", ".join([share(trend), *_reach(problem, trend)]) if is_first else share(trend)
    figures += f" ({'now over' if trend.direction == 'over' else trend.direction})" if trend.direction else ""
    if problem.culprit.type == "unknown" or not (name := party_name(problem.culprit)):
        return f"{problem.title}: {figures}."
    return f"{sentence(name)} {'likely ' if problem.basis == 'likely' else ''}caused {figures}."
