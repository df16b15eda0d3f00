"""A finding's charts, as tables with bars. Each title states its conclusion, and unknown is never drawn as zero."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from reports.causes import Cause
from reports.document import Finding
from reports.facts import DeletionFacts, EvictionFacts, GcFacts, OomFacts, RankedPod
from reports.problems import Problem
from reports.spelling import clock, image_name, party_name, size, subject

_UNKNOWN = "unknown"
_MOST_ROWS = 15
_MOST_DELETIONS = 6
_MOST_TRIED = 200
_IMMUNE = -1000
_HEADROOM = 1.04
_DECIDERS: dict[str | None, tuple[str, str]] = {
    "request": ("Over its request", "it was over its request, and the next pod was not"),
    "priority": ("Priority", "its priority was below the next pod's"),
    "usage": ("Used", "it was further over its request than the next pod"),
}
_CONSUMERS = {
    "images": "images", "logs": "logs", "empty_dir": "emptyDirs", "writable_layer": "the writable layer",
    "claim": "a local claim", "host_path": "a hostPath", "host": "the host's files", "unexplained": "unexplained",
}  # fmt: skip
_MEMORY = {
    "anon": "heap (anon)",
    "shmem": "shared (shmem)",
    "file": "other page cache",
    "kernel": "kernel",
    "sock": "sockets",
}


class Bar(NamedTuple):
    """A span of the row's track in percent. Without a width it is a mark."""

    style: str
    left: float
    width: float | None = None


class Row(NamedTuple):
    cells: list[str]
    bars: list[Bar]
    is_subject: bool = False
    in_place_of_bar: str | None = None


class Chart(NamedTuple):
    title: str
    columns: list[str]
    rows: list[Row]
    legend: dict[str, str]
    decided_by: int | None = None  # The column.


def _percent(amount: float, whole: float) -> float:
    return round(max(0, min(100, 100 * amount / whole)), 2) if whole else 0


def _spelled(value: int | None, *, as_size: bool = False) -> str:
    return _UNKNOWN if value is None else size(value) if as_size else str(value)


def _filled(facts: OomFacts) -> Iterator[Chart]:
    limit, usage = facts.limit_bytes, facts.usage_bytes
    if breakdown := facts.memory_breakdown:
        whole = limit or facts.node_memory_bytes or sum(breakdown.values())
        scale, left, rows = max(whole, sum(breakdown.values())) * _HEADROOM, 0, []
        for kind, amount in breakdown.items():
            bars = [
                Bar(kind if kind in _MEMORY else "anon", _percent(left, scale), _percent(amount, scale)),
                Bar("limit", _percent(whole, scale)),
            ]
            rows.append(Row([_MEMORY.get(kind, kind), size(amount), f"{100 * amount / whole:.0f}%"], bars))
            left += amount
        against = f"the {size(whole)} limit" if limit else f"the node's {size(whole)}"
        title = (
            f"What filled {against}: mostly {_MEMORY[facts.dominant_memory]}"
            if facts.dominant_memory
            else f"The kernel's statistics do not show what filled {against}"
        )
        yield Chart(title, ["Kind", "Size", "Share"], rows, {"limit": against})
    elif limit and usage:
        scale = max(limit, usage) * _HEADROOM
        row = Row(
            [size(usage), size(limit)], [Bar("anon", 0, _percent(usage, scale)), Bar("limit", _percent(limit, scale))]
        )
        yield Chart(
            f"Usage reached {100 * usage / limit:.0f}% of the limit", ["Used", "Limit"], [row], {"limit": "the limit"}
        )


def _holders(facts: OomFacts) -> Iterator[Chart]:
    if not (holders := facts.holders):
        return
    largest = max(holders, key=lambda holder: holder.bytes)
    rows = []
    for holder in holders:
        is_victim = holder.pid == facts.victim_pid
        cells = [
            f"{holder.name} (pid {holder.pid}{', killed' if is_victim else ''})",
            size(holder.bytes),
            str(holder.oom_score_adj),
            "immune" if holder.oom_score_adj == _IMMUNE else _spelled(holder.score),
        ]
        rows.append(
            Row(cells, [Bar("victim" if is_victim else "other", 0, _percent(holder.bytes, largest.bytes))], is_victim)
        )
    title = f"Who held memory: {largest.name} was the largest {'process' if facts.table_complete else 'process shown'}"
    if largest.pid == facts.victim_pid:
        title += ", and was killed"
    elif facts.victim_name:
        title += f", but {'another ' if facts.victim_name == largest.name else ''}{facts.victim_name} was killed"
    yield Chart(title, ["Process", "Memory", "Score adj.", "Score"], rows, {}, 3 if facts.victim_reproduced else None)


def _use(pod: RankedPod) -> int | None:
    return pod.sampled_bytes if pod.usage_bytes is None else pod.usage_bytes


def _ranked_row(pod: RankedPod, scale: float | None, *, weighs_requests: bool) -> Row:
    usage, request = _use(pod), pod.request_bytes
    name = pod.pod + (" (evicted)" if pod.evicted else " (exempt)" if pod.exempt else "")
    if not weighs_requests:
        return Row([name, _spelled(pod.priority)], [], pod.evicted)
    over = {True: "yes", False: "no", None: _UNKNOWN}[pod.over_request]
    used = f"{'about ' if usage and not pod.usage_bytes else ''}{_spelled(usage, as_size=True)}"
    if pod.over_request is None and usage and request is not None:
        over = "likely" if usage > request else "likely not"
    cells = [name, over, _spelled(pod.priority), used, _spelled(request, as_size=True)]
    if not scale or usage is None:
        return Row(cells, [], pod.evicted, "use unknown" if scale else None)
    bars = [Bar("victim" if pod.evicted else "other", 0, _percent(usage, scale))]
    bars += [Bar("limit", _percent(request, scale))] if request is not None else []
    return Row(cells, bars, pod.evicted)


def _ranking(finding: Finding, facts: EvictionFacts) -> Iterator[Chart]:
    if not facts.ranking:
        return
    ranking = facts.ranking[:_MOST_ROWS]
    weighs_requests = finding.cause in (Cause.MEMORY_PRESSURE, Cause.DISK_PRESSURE)
    scale = None
    if weighs_requests and sum(_use(pod) is not None for pod in ranking) > 1:  # A lone bar looks the largest.
        scale = max(amount or 0 for pod in ranking for amount in (_use(pod), pod.request_bytes)) * _HEADROOM
    columns = ["Over its request", "Priority", "Used", "Requested"] if weighs_requests else ["Priority"]
    column, reason = _DECIDERS.get(facts.ranked_by, (None, None))
    place = "first" if facts.rank == 1 else f"number {facts.rank}" if facts.rank else "listed"
    title = f"Why {subject(finding)}: {reason or f'it was {place} in the order of eviction'}"
    yield Chart(
        title,
        ["The kubelet's order", *columns],
        [_ranked_row(pod, scale, weighs_requests=weighs_requests) for pod in ranking],
        {"limit": "request"} if scale else {},
        columns.index(column) + 1 if column in columns else None,
    )


def _disk(facts: GcFacts) -> Iterator[Chart]:
    marks, legend = [], {}
    if high := facts.high_threshold_percent:
        marks.append(Bar("limit", min(high, 100)))
        legend["limit"] = f"image GC at {high}%"
    if (start := facts.eviction_used_percent) is not None:
        marks.append(Bar("eviction", start))
        legend["eviction"] = f"eviction above {start:g}%"
    rows = [
        Row(
            [
                clock(gc_pass.time) if gc_pass.time else gc_pass.time_as_written or _UNKNOWN,
                f"{usage}%" if (usage := gc_pass.usage_percent) else _UNKNOWN,
                _spelled(gc_pass.bytes_to_free, as_size=True),
                _spelled(gc_pass.freed_bytes, as_size=True),
            ],
            [Bar("other", 0, min(usage, 100)), *marks] if usage else [],
        )
        for gc_pass in facts.passes[-_MOST_ROWS:]
    ]
    usage = facts.highest_usage_percent
    state = f"reached {usage}%, at or over the GC threshold" if usage else "was over the GC threshold"
    below = ", but under the eviction threshold" if usage and "eviction" in legend and usage <= marks[-1].left else ""
    yield Chart(f"The disk {state}{below}", ["Pass", "Used", "Wanted", "Freed"], rows, legend if usage else {})


def _deletions(findings: Sequence[Finding]) -> Iterator[Chart]:
    sizes = [
        (finding.facts.size_bytes, image_name(finding))
        for finding in findings
        if isinstance(finding.facts, DeletionFacts)
    ]
    ordered = sorted(sizes, key=lambda bar: -(bar[0] or 0))[:_MOST_DELETIONS]
    if len(sizes) > 1 and (most := ordered[0][0]):
        rows = [
            Row([name, _spelled(amount, as_size=True)], [Bar("other", 0, _percent(amount, most))] if amount else [])
            for amount, name in ordered
        ]
        total = size(sum(amount or 0 for amount, _ in sizes))
        title = f"{len(sizes):,} images went, {'' if all(amount for amount, _ in sizes) else 'at least '}{total} in all"
        yield Chart(title, ["Image" if len(ordered) == len(sizes) else "The largest", "Size"], rows, {})


def charts(finding: Finding) -> list[Chart]:
    match facts := finding.facts:
        case OomFacts():
            return [*_filled(facts), *_holders(facts)]
        case EvictionFacts():
            return list(_ranking(finding, facts))
        case GcFacts():
            return list(_disk(facts))
    return []


def _decisive_chart(finding: Finding) -> Chart | None:
    """Return the chart that best explains a finding.

    At a container's own limit that is what filled it, and where processes competed it is who held memory.
    """
    if not (its := charts(finding)):
        return None
    facts = finding.facts
    is_about_kind = isinstance(facts, OomFacts) and facts.dominant_memory not in ("anon", None)
    return its[0] if is_about_kind or (isinstance(facts, OomFacts) and len(facts.holders or ()) < 2) else its[-1]


def _account(problem: Problem) -> Iterator[Chart]:
    if not (consumers := (problem.facts.consumers or [])[:_MOST_ROWS]):
        return
    amounts = [consumer.bytes or consumer.inodes or 0 for consumer in consumers]
    whole = max(problem.facts.capacity_bytes or problem.facts.capacity_count or 0, sum(amounts))
    names = [(it.what == "host" and it.path) or _CONSUMERS[it.what] for it in consumers]
    rows = []
    for at, (consumer, name, amount) in enumerate(zip(consumers, names, amounts, strict=True)):
        owner = party_name(consumer.owner) if consumer.owner and consumer.owner.type == "workload" else None
        is_culprits = bool(owner) and owner == party_name(problem.culprit)
        bar = Bar("victim" if is_culprits else "other", _percent(sum(amounts[:at]), whole), _percent(amount, whole))
        rows.append(Row([name, owner or "–", size(amount) if consumer.bytes else f"{amount:,}"], [bar], is_culprits))
    title = f"What filled the disk: the largest part is {names[0]}" + (
        f" of {rows[0].cells[1]}" if rows[0].cells[1] != "–" else ""
    )
    yield Chart(title, ["What", "Owner", "Size" if consumers[0].bytes else "Inodes"], rows, {})


def problem_charts(problem: Problem, findings: Sequence[Finding]) -> list[tuple[Chart, Finding | None]]:
    """Return the charts that stand for a problem, each with the one finding that it shows, if it shows just one."""
    drawn = ((chart, finding) for finding in findings[:_MOST_TRIED] if (chart := _decisive_chart(finding)))
    account = [(chart, None) for chart in _account(problem)]
    return [*(account or islice(drawn, 1)), *((chart, None) for chart in _deletions(findings))]
