"""What happened, in a sentence: for one incident, and for a whole report."""

from collections.abc import Sequence

from forensics.narration.gaps import nothing_found, unexplained
from forensics.verdicts.gaps import Gaps
from reports.causes import PRESSURES, Cause, FindingKind, Resource
from reports.document import ContextKind, Finding, Incident
from reports.facts import GcFacts, OomFacts
from reports.problems import Problem
from reports.spelling import (
    KIND_NAMES,
    cause_name,
    cause_of,
    clock,
    count,
    listed,
    owner,
    sentence,
    short_span,
    subject,
    where,
)
from reports.views.families import family, fell_short, harm_counts, may_count_twice
from reports.views.folding import Fold
from reports.views.topics import title as problem_title
from reports.views.trends import cause_sentence, ranked

_MOST_CAUSES = 3
_TITLES = {Resource.MEMORY: "Memory", Resource.DISK: "Disk", Resource.PIDS: "Process IDs"}
_SHORT_OF = {Resource.MEMORY: "memory", Resource.DISK: "disk", Resource.PIDS: "process IDs"}
_THRESHOLDS = {
    Cause.MEMORY_PRESSURE: "memory ",
    Cause.DISK_PRESSURE: "disk ",
    Cause.INODE_PRESSURE: "inode ",
    Cause.PID_PRESSURE: "PID ",
}
_DELETERS = {
    Cause.GC_THRESHOLD: "image GC",
    Cause.EVICTION_RECLAIM: "the eviction manager",
    Cause.EXTERNAL: "another program",
    Cause.MAX_AGE: "the kubelet",
}


def context_sentence(what: ContextKind, node: str, image: str | None) -> str:
    return {
        "reboot": f"{node} booted.",
        "kubelet_start": "The kubelet started.",
        "not_ready": f"{node} was NotReady.",
        "pull_failed": f"A pull of {image} failed.",
    }[what]


def title(findings: Sequence[Finding], workload: str | None) -> str:
    """Name an incident, which is one workload's or else one node's."""
    first = findings[0]
    on_node = f" on {first.node}" if first.node else ""  # Findings that name no node may be of many.
    if which := family(first):
        return f"{_TITLES[which]}{on_node or ' ran short'}"
    plural = "s" if len(findings) > 1 and first.kind is not FindingKind.KILL else ""
    return f"{KIND_NAMES[first.kind]}{plural}{f' in {workload}' if workload else on_node}"


def step_sentence(group: Fold) -> str:
    """Tell like findings that followed one another. The step bears the first one's time."""
    example, many, facts = group.example, len(group.members), group.example.facts
    so = "So " if all(member.caused_by for member in group.members) else ""
    pods = listed(list(dict.fromkeys(map(subject, group.members))), 2)
    cause = listed(list(dict.fromkeys(map(cause_of, group.members))))
    if example.kind is FindingKind.IMAGE_DELETION:
        text = f"{so}{_DELETERS.get(example.cause, 'something')} deleted {pods if many == 1 else count(many, 'image')}"
    elif isinstance(facts, GcFacts) and many == 1:
        full = f" at {facts.usage_percent}% full" if facts.usage_percent else ""
        text = f"Image GC started{full}{' and fell short of its target' if facts.outcome == 'short' else ''}"
    elif isinstance(facts, GcFacts):
        text = f"Image GC started {many:,} times"
    elif example.kind is FindingKind.NODE_PRESSURE:
        times = f" {many:,} times" if many > 1 else ""
        text = f"The node met its {_THRESHOLDS.get(example.cause, '')}eviction threshold{times}"
    elif example.cause is Cause.ADMISSION_REJECTED:
        text = f"{so}the node refused {pods}, which never ran"
    elif example.cause in PRESSURES:
        text = f"{so}the kubelet evicted {pods}"
    else:
        text = f"{KIND_NAMES[example.kind]}{f' x{many:,}' if many > 1 else ''} in {owner(example)}: {cause}"
    return f"{text[0].upper()}{text[1:]}{_until(group.members)}."


def _until(members: Sequence[Finding]) -> str:
    first, last = members[0].time, members[-1].time
    if not first or not last:
        written = members[-1].time_as_written
        return f" (the last: {written})" if written and written != members[0].time_as_written else ""
    if clock(first) == clock(last):
        return ""
    return f" (the last at {last[11:19] if first[:10] == last[:10] else clock(last)})"


def more_steps(left_out: int) -> str:
    return f"{count(left_out, 'more step')} followed."


def summarise(findings: Sequence[Finding]) -> str:
    first, many = findings[0], len(findings)
    node = first.node or ("A node" if many == 1 else "One or more nodes")
    if which := family(first):
        causes, harm = {finding.cause for finding in findings}, listed(harm_counts(findings), 4)
        if causes == {Cause.GC_THRESHOLD}:
            on_node = f" on {first.node}" if first.node else ""
            short = " and fell short" if any(map(fell_short, findings)) else ""
            return f"Image GC{on_node} passed its threshold{short}{f': {harm}' if harm else ''}."
        resource = (
            "inodes" if Cause.INODE_PRESSURE in causes and Cause.DISK_PRESSURE not in causes else _SHORT_OF[which]
        )
        ran = "ran out" if Cause.NODE_MEMORY in causes else "ran short"
        return f"{node} {ran} of {resource}{f': {harm}' if harm else ', and no eviction is shown'}."
    causes_named = listed(list(dict.fromkeys(cause_name(finding.kind, finding.cause) for finding in findings)))
    if isinstance(first.facts, OomFacts):
        zero = ", yet exited 0" if many == 1 and first.facts.exit_code == 0 else ""
        causes_named = (
            "its own memory limit"
            if all(isinstance(finding.facts, OomFacts) and finding.facts.limit_is_containers for finding in findings)
            else causes_named
        )
        return (
            f"{sentence(owner(first))} had {'an OOM kill' if many == 1 else count(many, 'OOM kill')}"
            f" ({causes_named}){zero}."
        )
    if first.kind is FindingKind.IMAGE_DELETION:
        from_node = f" from {first.node}" if first.node else ""
        return f"{count(many, 'image')} {'was' if many == 1 else 'were'} deleted{from_node} ({causes_named})."
    pods = list(dict.fromkeys(map(subject, findings)))
    who = sentence(pods[0]) if len(pods) == 1 else count(len(pods), "pod")
    if first.kind is FindingKind.KILL:
        return f"{who} exited 137{f' {many:,} times' if many > len(pods) else ''} ({causes_named})."
    return f"{who} {'was' if len(pods) == 1 else 'were'} evicted ({causes_named})."


def _of_fleet(problems: Sequence[Problem]) -> str:
    """Rank the causes by what each did."""
    worst = ranked(problems)[:_MOST_CAUSES]
    rest = len(problems) - len(worst)
    more = [f"{count(rest, 'more problem')} {'remains' if rest == 1 else 'remain'}."] if rest else []
    return " ".join([*(cause_sentence(problem, is_first=not at) for at, problem in enumerate(worst)), *more])


def _of_problems(findings: Sequence[Finding], problems: Sequence[Problem]) -> str:
    if len(problems) == 1:
        return f"{problem_title(problems[0])}."
    if any(problem.trend for problem in problems):
        return _of_fleet(problems)
    has_all_nodes, has_all_times = (
        all(problem.nodes for problem in problems),
        all(problem.first for problem in problems),
    )
    nodes = where(sorted({node for problem in problems for node in problem.nodes})) if has_all_nodes else None
    times = [time for problem in problems for time in (problem.first, problem.last) if time]
    period = short_span(min(times), max(times)) if has_all_times else None
    harm = listed(harm_counts(findings), 5)
    is_rough, may_repeat = any(problem.count_is_rough for problem in problems), may_count_twice(findings)
    if is_rough and may_repeat:
        harm = ""  # The total has no bound on either side.
    elif harm and (is_rough or may_repeat):
        harm = f"{'at least' if is_rough else 'up to'} {harm}"
    opening = " ".join(filter(None, [count(len(problems), "problem"), nodes]))
    doubt = "; one that names no pod may be counted twice" if may_repeat else ""
    return f"{opening}{f', {period}' if period else ''}{f': {harm}' if harm else ''}{doubt}."


def _of_incidents(findings: Sequence[Finding], incidents: Sequence[Incident]) -> str:
    if len(incidents) <= 2:
        return " ".join(incident.summary for incident in incidents)
    worst = set(incidents[0].findings)
    rest = listed(harm_counts([finding for finding in findings if finding.id not in worst]), 5)
    return f"{incidents[0].summary} {count(len(incidents) - 1, 'more incident')}{f': {rest}' if rest else ''}."


def headline(
    findings: Sequence[Finding], incidents: list[Incident], gaps: Gaps | None, problems: Sequence[Problem] = ()
) -> str:
    """Speak of the problems, or of the incidents in a report that 0.1.0 saved. A lone problem gives its title."""
    if not findings:
        return nothing_found(gaps)
    said = _of_problems(findings, problems) if problems else _of_incidents(findings, incidents)
    text = next(unexplained(gaps), None) if gaps else None
    return f"{said} Unexplained: {text}." if text else said
