"""Gather kernel lines into reports: one for each run of the OOM killer in each source."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.nodes import NodeId
from parsers.records.common import Channel, Kind, Message
from parsers.records.kernel import (
    Kill,
    OomCounter,
    OomScope,
    Victim,
)
from parsers.values.cgroups import most_informative
from parsers.values.stamps import SECOND_US

GLOBAL_PREFIX = "Out of memory"

# The order in which the kernel prints a report.
_STAGES = {
    Kind.OOM_INVOKED: 0, Kind.OOM_CPU: 1, Kind.OOM_CGROUP_FRAME: 1, Kind.OOM_TASK_IN: 2, Kind.OOM_COUNTER: 3,
    Kind.OOM_CGROUP: 4, Kind.OOM_MEM_INFO: 4, Kind.OOM_FIGURES: 4, Kind.OOM_TABLE: 5, Kind.OOM_TASK: 6,
    Kind.OOM_SUMMARY: 7, Kind.OOM_CHOSE: 8, Kind.OOM_NO_VICTIM: 9, Kind.OOM_KILLED: 9, Kind.OOM_EXITING: 9,
    Kind.OOM_GROUP: 10, Kind.OOM_REAPED: 11,
}  # fmt: skip
_MARKS = (Kind.SEPARATOR, Kind.ELISION, Kind.BOOTED)
_STATISTICS = (Kind.OOM_CPU, Kind.OOM_CGROUP_FRAME, Kind.OOM_FIGURES)
_DEATHS = (Kind.OOM_KILLED, Kind.OOM_EXITING)
_ENDINGS = (*_DEATHS, Kind.OOM_REAPED)
_LAST_STAGE = _STAGES[Kind.OOM_GROUP]
_PROVE_A_RUN = (
    Kind.OOM_INVOKED,
    Kind.OOM_TASK_IN,
    Kind.OOM_SUMMARY,
    Kind.OOM_CHOSE,
    *_DEATHS,
    Kind.OOM_GROUP,
    Kind.OOM_REAPED,
    Kind.OOM_NO_VICTIM,
)
_ONE_SWEEP_US = 100  # Only a group kill's lines come so fast: each run of the killer first weighs every task.
_QUIET_US = 15 * SECOND_US  # A slow console stretches a report, but never leaves it silent this long.
_REAPED_WITHIN_US = 60 * SECOND_US
_UNBROKEN_US = 2 * SECOND_US
_CLOCK_CHANGE_US = 2 * 3600 * SECOND_US  # A wall clock that outruns the uptime by more shows a reboot.
_LONGEST_REPORT = 50_000  # Lines.
_LARGEST_GROUP = 200
_BURST, _BURST_US = 10, 5 * SECOND_US  # The kernel's rate limit on whole reports.


class KernelReport(Struct, eq=False):
    node_id: NodeId
    lines: dict[Kind, list[Message]] = {}
    dead: set[int | None] = set()  # The PIDs in its kill lines.
    stage: int = 0
    timed: Message | None = None  # Its latest line with a stamp.
    victim: Victim | None = None  # Set once all its lines are in, as is its cgroup.
    victim_cgroup: str | None = None
    has_gap: bool = False  # Lines were left out after its table began.
    has_early_gap: bool = False
    is_group: bool = False
    was_rate_limited: bool = False  # The kernel printed the kill alone.

    def first(self, *kinds: Kind) -> Message | None:
        for kind in kinds:
            if kind in self.lines:
                return self.lines[kind][0]
        return None

    def all(self, *kinds: Kind) -> list[Message]:
        found: list[Message] = []
        for kind in kinds:
            if kind in self.lines:
                found += self.lines[kind]
        return found

    def messages_as[Record: Message](self, record: type[Record], *kinds: Kind) -> list[Record]:
        return [line for kind in kinds if kind in self.lines for line in self.lines[kind] if isinstance(line, record)]

    def record[Record: Message](self, record: type[Record], *kinds: Kind) -> Record | None:
        return line if isinstance(line := self.first(*kinds), record) else None

    @property
    def deaths(self) -> list[Kill]:
        return self.messages_as(Kill, *_DEATHS)

    @property
    def dated(self) -> Message | None:
        """Return the line that dates the kill."""
        return next(
            filter(_is_timed, self.all(Kind.OOM_KILLED, Kind.OOM_SUMMARY, Kind.OOM_CHOSE, Kind.OOM_INVOKED)), self.timed
        )

    def best_victim(self) -> Victim | None:
        """Return the line that best names the first process killed."""
        deaths = self.deaths
        summary = next((line for line in self.messages_as(OomScope, Kind.OOM_SUMMARY) if line.pid), None)
        if summary and (Kind.OOM_CHOSE not in self.lines or not deaths):
            return next((line for line in deaths if line.pid == summary.pid), summary)
        return deaths[0] if deaths else self.record(Kill, Kind.OOM_REAPED, Kind.OOM_CHOSE)


def _on_the_wall(earlier: Message, later: Message) -> int | None:
    one, other = earlier.stamp, later.stamp
    # `dmesg -H` gives a line the minute above it, which is too coarse to compare.
    if one and other and one.has_year == other.has_year and max(one.precision_us, other.precision_us) <= SECOND_US:
        return (other.wall_us or 0) - (one.wall_us or 0)
    return None


def _microseconds_between(earlier: Message, later: Message) -> int | None:
    wall = _on_the_wall(earlier, later)
    if earlier.uptime_us is not None and later.uptime_us is not None:
        step = later.uptime_us - earlier.uptime_us
        return wall if wall is not None and abs(wall - step) > _CLOCK_CHANGE_US else step
    return later.delta_us if wall is None else wall


def _in_printed_order(lines: list[Message]) -> list[Message]:
    """Undo `journalctl -r` and exports that come newest first or scramble ties."""
    parts = [line for line in lines if line.kind in _STAGES]
    if parts and all(line.stamp and line.uptime_us is not None and line.boot for line in lines):
        return sorted(lines, key=lambda line: (line.boot, line.uptime_us))
    backward = forward = 0
    for earlier, later in pairwise(parts[:2000]):
        step = (later.delta_us is None and _microseconds_between(earlier, later)) or 0
        if not step and earlier.position != later.position:
            step = _STAGES[later.kind] - _STAGES[earlier.kind]
        backward, forward = backward + (step < 0), forward + (step > 0)
    return sorted(lines, key=lambda line: -line.position) if backward > max(1, 2 * forward) else lines


def _streams(evidence: Evidence) -> Iterator[tuple[NodeId, list[Message]]]:
    """Yield each node's kernel lines by source. A rotated log continues the one before it."""
    by_source: dict[tuple[NodeId, str], list[Message]] = defaultdict(list)
    hosts: dict[str, str | None] = {}
    kernel, named = Channel.KERNEL, evidence.node_ids.named
    for message in evidence.records.messages:
        if (message.channel is kernel and message.kind in _STAGES) or message.kind in _MARKS:
            source = message.origin.source
            # A record's further lines carry no host.
            host = hosts[source] = message.node or (None if message.stamp or message.uptime_us else hosts.get(source))
            by_source[named(host, source), source].append(message)
    chains: dict[NodeId, list[list[Message]]] = defaultdict(list)
    ordered = [(node_id, _in_printed_order(lines)) for (node_id, _), lines in by_source.items()]
    for node_id, lines in sorted(ordered, key=lambda pair: _start(pair[1])):
        for chain in chains[node_id]:
            if _extend(chain, lines):
                break
        else:
            chains[node_id].append(lines)
    return ((node_id, chain) for node_id, other in chains.items() for chain in other)


def _extend(chain: list[Message], lines: list[Message]) -> bool:
    """Add a file that starts inside the report in which a chain ends. What both hold is kept once."""
    at = next((at for at, line in enumerate(lines) if _is_timed(line)), None)
    end = next(filter(_is_timed, reversed(chain)), None)
    if at is None or not end or (start := lines[at]).kind is Kind.OOM_INVOKED or bool(end.stamp) != bool(start.stamp):
        return False
    step = _microseconds_between(end, start)
    if step is None or not -_QUIET_US <= step <= _UNBROKEN_US or _start(chain) > _start(lines):
        return False
    rest = lines[at:]
    for repeated in range(min(len(chain), len(rest), _LONGEST_REPORT), 0, -1):
        if all(_is_copy(chain[index - repeated], rest[index]) for index in range(repeated)):
            chain[-repeated:] = rest
            return True
    if step < 0 or chain[0].origin.text == lines[0].origin.text:
        return False
    chain += lines
    return True


def _is_copy(line: Message, whole: Message) -> bool:
    """Return whether one line repeats another. A file's last line may be cut short."""
    is_same_moment = line.uptime_us == whole.uptime_us and line.stamp == whole.stamp
    return is_same_moment and line.kind is whole.kind and whole.origin.text.startswith(line.origin.text)


def _is_timed(line: Message) -> bool:
    return line.uptime_us is not None or line.stamp is not None


def _start(lines: list[Message]) -> tuple[int, int]:
    line = next(filter(_is_timed, lines), None)
    if not line:
        return 0, 0
    return (line.stamp and line.stamp.wall_us) or line.uptime_us or 0, _STAGES.get(line.kind, 0)


def _is_of_another_log(earlier: Message, line: Message) -> bool:
    """Return whether two lines tell the time in different ways, as where two logs were pasted together."""
    if earlier.stamp and line.stamp:
        return earlier.stamp.has_year != line.stamp.has_year
    clocks = [(message.stamp is not None, message.uptime_us is not None) for message in (earlier, line)]
    return sorted(clocks) == [(False, True), (True, False)]


def _continues(report: KernelReport, line: Message, following: Message | None, mark: Kind | None) -> bool:
    kind, stage = line.kind, _STAGES[line.kind]
    step = _microseconds_between(report.timed, line) if report.timed else line.delta_us
    is_separated = mark is Kind.SEPARATOR
    if is_separated if step is None else not -SECOND_US <= step <= (_UNBROKEN_US if is_separated else _QUIET_US):
        return False
    if kind is Kind.OOM_INVOKED or (report.timed and _is_of_another_log(report.timed, line)):
        return False
    if isinstance(line, Kill) and kind in _DEATHS:
        return _is_its_death(report, line, following, step)
    if kind is Kind.OOM_REAPED:
        return report.is_group or report.first(*_DEATHS) is None
    if isinstance(line, OomCounter) and any(
        counter.counter == line.counter for counter in report.messages_as(OomCounter, kind)
    ):
        return False
    if kind is Kind.OOM_SUMMARY and (summary := report.record(OomScope, kind)):
        return report.stage == stage and not summary.pid and not summary.task_cgroup
    return stage > report.stage or (
        stage == report.stage and kind not in (Kind.OOM_TASK_IN, Kind.OOM_CHOSE, Kind.OOM_GROUP)
    )


def _is_its_death(report: KernelReport, line: Kill, following: Message | None, step: int | None) -> bool:
    if line.pid in report.dead:
        return True
    if report.is_group:  # A rate-limited report starts at its kill line, and its own group line follows.
        return (step or 0) <= _UNBROKEN_US and not (following and following.kind is Kind.OOM_GROUP)
    if report.dead and line.uptime_us is not None and step is not None and 0 < step <= _ONE_SWEEP_US:
        return Kind.OOM_CHOSE not in report.lines
    summary = report.record(OomScope, Kind.OOM_SUMMARY)
    if report.dead or (summary and summary.pid not in (None, line.pid) and Kind.OOM_CHOSE not in report.lines):
        return False
    in_a_cgroup = report.first(Kind.OOM_TASK_IN, Kind.OOM_COUNTER, Kind.OOM_CGROUP)
    return not (line.prefix == GLOBAL_PREFIX and in_a_cgroup)


def _assemble(node_id: NodeId, lines: list[Message]) -> list[KernelReport]:
    reports: list[KernelReport] = []
    by_pid: dict[int | None, KernelReport] = {}
    report: KernelReport | None = None
    mark: Kind | None = None
    for at, line in enumerate(lines):
        kind = line.kind
        if (stage := _STAGES.get(kind)) is None:
            mark = kind
            if kind is Kind.BOOTED:
                report, by_pid = None, {}
            continue
        pid = line.pid if isinstance(line, Victim) else None
        earlier = by_pid.get(pid) if kind in _ENDINGS else None
        if earlier and earlier.timed and abs(_microseconds_between(earlier.timed, line) or 0) < _REAPED_WITHIN_US:
            if kind is Kind.OOM_REAPED:
                earlier.lines.setdefault(kind, []).append(line)
                continue
            report = _rejoin_group(reports, earlier, line) or report
        if kind in _STATISTICS and (report is None or stage < report.stage):
            continue  # Other kernel warnings print these too.
        if report is None or not _continues(report, line, lines[at + 1] if at + 1 < len(lines) else None, mark):
            reports.append(report := KernelReport(node_id))
        elif mark and stage <= _STAGES[Kind.OOM_KILLED]:
            report.has_gap |= _STAGES[Kind.OOM_TABLE] <= report.stage <= _STAGES[Kind.OOM_TASK]
            report.has_early_gap |= report.stage <= _STAGES[Kind.OOM_CGROUP]
        report.lines.setdefault(kind, []).append(line)
        mark = None
        if kind in _DEATHS:
            report.dead.add(pid)
        if stage > report.stage:
            report.stage = min(stage, _LAST_STAGE)
        report.is_group |= stage == _LAST_STAGE
        report.timed = line if line.uptime_us is not None or line.stamp else report.timed
        if pid:
            by_pid[pid] = report
    for report in reports:
        scopes = report.messages_as(OomScope, Kind.OOM_SUMMARY, Kind.OOM_TASK_IN, Kind.OOM_GROUP)
        report.victim, report.victim_cgroup = (
            report.best_victim(),
            most_informative([scope.task_cgroup for scope in scopes]),
        )
    _mark_rate_limited(reports)
    return reports


def _mark_rate_limited(reports: list[KernelReport]) -> None:
    headers: deque[Message] = deque(maxlen=_BURST)
    for report in reports:
        if header := report.first(Kind.OOM_INVOKED):
            headers.append(header)
        elif len(headers) == _BURST and (death := report.first(*_DEATHS)) and Kind.OOM_SUMMARY not in report.lines:
            step = _microseconds_between(headers[0], death)
            report.was_rate_limited = step is not None and 0 <= step <= _BURST_US


def _rejoin_group(reports: list[KernelReport], earlier: KernelReport, line: Message) -> KernelReport | None:
    """Return the earlier report that a kill line belongs to.

    A group kill names its first victim twice. That gives it away where grep dropped the group's own line.
    """
    if earlier is reports[-1] or not earlier.first(*_DEATHS) or earlier not in reports[-_LARGEST_GROUP:]:
        return None
    start = len(reports) - reports[: -_LARGEST_GROUP - 1 : -1].index(earlier)
    step = _microseconds_between(earlier.timed, line) if earlier.timed else None
    if (
        step is None
        or not 0 <= step <= SECOND_US
        or any(report.lines.keys() - {*_DEATHS, Kind.OOM_REAPED} for report in reports[start:])
    ):
        return None
    for member in reports[start:]:
        for kind, lines in member.lines.items():
            earlier.lines.setdefault(kind, []).extend(lines)
        earlier.dead |= member.dead
    del reports[start:]
    earlier.is_group = True
    return earlier


def kernel_reports(evidence: Evidence) -> list[KernelReport]:
    reports = (report for node_id, lines in _streams(evidence) for report in _assemble(node_id, lines))
    return [report for report in reports if report.first(*_PROVE_A_RUN)]
