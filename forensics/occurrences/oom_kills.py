"""OOM kills: kernel reports, the events that repeat them, and the flags that they leave on containers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from msgspec import Struct, field

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, are_apart, are_within, best, is_after, seconds_between
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import NodeId, may_be_same, node_name
from forensics.evidence.pods import PodRecord
from forensics.occurrences import kernel_memory
from forensics.occurrences.kernel_reports import GLOBAL_PREFIX, KernelReport, kernel_reports
from parsers.records.common import Kind, Message
from parsers.records.kernel import (
    Kill,
    UserspaceKill,
    Victim,
)
from parsers.records.node_logs import (
    Ending,
    PodRow,
)
from parsers.values.cgroups import CgroupPath, most_informative, place
from parsers.values.stamps import SECOND_US

FLAGGED = ("OOMKilled", "StartOOMKilled")
_SAME_UPTIME_US = 60 * SECOND_US  # From a report's first mention of its victim to the reaper's.
_SAME_LINE_S = 1  # Between two copies of one kernel line.
_SAME_KILL_S = 2  # Between the kernel's stamp and that of whoever reports it next.
_PID_REUSE_S = 3600  # A PID and name that recur after this long are another process.
_EVENT_LAG_S = 60
_NEXT_USERSPACE_KILL_S = 0.3  # Talos kills the same cgroup again after half a second.
_UNIT_REPEAT_S = 10  # systemd-oomd may mark a unit before it kills it, and then pauses for 15 s.
_EXIT_LAG_S = 120  # From the kill of a main process to the runtime's exit event.
_NOTICE_LAG_S = 10
_ABOVE_CONTAINERS = ("pod", "qos", "kubepods", "other")


def _lacks(line: Victim) -> tuple[bool, bool]:
    return line.anon_rss_bytes is None, line.oom_score_adj is None


class OomKill(Struct, eq=False):
    node_id: NodeId | None
    reports: list[KernelReport] = []  # The fullest first.
    corroborations: list[Message] = []  # Events, userspace killers and table rows.
    moment: Moment | None = None
    exhausted: kernel_memory.Exhausted | None = None
    where: CgroupPath = field(default_factory=lambda: CgroupPath(None))  # The victim's.
    pod: PodRecord | None = None
    run: Run | None = None
    bystanders: list[Run] = []
    run_is_inferred: bool = False  # No identifier ties the run to it, but no other fits.

    @property
    def victim(self) -> Victim | None:
        lines = [report.victim for report in self.reports if report.victim]
        lines += [line for line in self.corroborations if isinstance(line, Victim) and line.pid]
        return min(lines, key=_lacks, default=None)

    @property
    def times(self) -> int:
        """Return how many kills it stands for at least. An event that names no process counts its repeats."""
        return max((line.count or 1 for line in self.corroborations if not getattr(line, "pid", None)), default=1)

    @property
    def may_be_more(self) -> bool:
        """Return whether several events name no process: each is a copy, or another kill."""
        return not self.victim and sum(line.kind is Kind.SYSTEM_OOM for line in self.corroborations) > 1

    @property
    def refutes_system_oom(self) -> bool:
        is_in_a_cgroup = any(map(kernel_memory.is_in_a_cgroup, self.reports)) or (
            isinstance(self.victim, Kill) and self.victim.prefix not in (None, GLOBAL_PREFIX)
        )
        return is_in_a_cgroup and any(
            line.kind is Kind.SYSTEM_OOM and getattr(line, "pid", None) for line in self.corroborations
        )

    @property
    def level(self) -> str | None:
        return place(self.exhausted.path).level if self.exhausted and self.exhausted.path else None


def _conflict(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def _is_same_boot(evidence: Evidence, known: Victim, line: Victim, apart_us: int) -> bool:
    """Return whether two kills are of one boot.

    A node that boots the same way reaches the same PID at about the same uptime, and so does its twin.
    """
    one, other = evidence.when(known), evidence.when(line)
    if apart_us >= _SAME_UPTIME_US or (known.stamp and line.stamp and apart_us and are_apart(one, other, _PID_REUSE_S)):
        return False
    is_one_log = known.origin.source == line.origin.source and (one and one.clock) == (other and other.clock)
    return is_one_log or known.kind is not line.kind or apart_us <= _SAME_KILL_S * SECOND_US


def _lives_elsewhere(known: str | None, cgroup: str | None) -> bool:
    """Return whether two cgroups show another pod or container."""
    if not cgroup or not known:
        return False
    one, other = place(known), place(cgroup)
    return _conflict(one.pod_uid, other.pod_uid) or _conflict(one.container_id, other.container_id)


def _is_same_process(evidence: Evidence, known: Victim, line: Victim) -> bool:
    if _conflict(known.boot, line.boot) or (
        known.process
        and line.process
        and known.process[:15] != line.process[:15]
        and Kind.OOM_CHOSE not in (known.kind, line.kind)
    ):
        return False
    if known.uptime_us is not None and line.uptime_us is not None:
        return _is_same_boot(evidence, known, line, abs(known.uptime_us - line.uptime_us))
    if known.anon_rss_bytes is not None and line.anon_rss_bytes is not None:
        if known.anon_rss_bytes != line.anon_rss_bytes:
            return are_within(evidence.when(known), evidence.when(line), _SAME_KILL_S)
        # One log is on one clock. Two may be far apart, since `dmesg -T` drifts.
        if known.origin.source != line.origin.source or known.kind is not line.kind:
            return True
    return not are_apart(evidence.when(known), evidence.when(line), _PID_REUSE_S)


def _repeats_oomd(line: Victim) -> bool:
    return isinstance(line, UserspaceKill) and line.role == "echo"


def _with_victims(lines: list[Victim]) -> Iterator[Victim]:
    """Leave out each signal to a cgroup that the next line shows to have been empty."""
    is_empty = [isinstance(line, UserspaceKill) and line.role == "nobody" for line in lines]
    for line, following, own, its in zip_longest(lines, lines[1:], is_empty, is_empty[1:]):
        if not own and not (its and line.kind is Kind.USERSPACE_KILL and 0 < following.position - line.position <= 2):
            yield line


class _Merger:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.identity = evidence, evidence.identity
        self._cgroup_of: dict[OomKill, str | None] = {}  # Its victim's.
        self.kills: list[OomKill] = []
        self._by_pid: dict[int, list[tuple[OomKill, Victim]]] = defaultdict(list)
        self._by_trigger: dict[str | None, list[OomKill]] = defaultdict(list)

    def _new(self, node_id: NodeId | None) -> OomKill:
        self.kills.append(OomKill(node_id))
        return self.kills[-1]

    def _with_process(self, line: Victim, node_id: NodeId | None, cgroup: str | None = None) -> OomKill | None:
        same = {
            kill: known
            for kill, known in self._by_pid.get(line.pid or 0, ())
            if may_be_same(kill.node_id, node_id)
            and not _lives_elsewhere(self._cgroup_of.get(kill), cgroup)
            and _is_same_process(self.evidence, known, line)
        }
        if len({kill.node_id for kill in same}) > 1:
            same = {kill: known for kill, known in same.items() if kill.node_id == node_id}
        moment = self.evidence.when(line) if len(same) > 1 else None
        return min(
            same, key=lambda kill: abs(seconds_between(self.evidence.when(same[kill]), moment) or 0), default=None
        )

    def _with_same_start(self, report: KernelReport) -> OomKill | None:
        """Find the report of which this one, having no victim, is a copy cut short."""
        line = report.first(Kind.OOM_INVOKED, Kind.OOM_TASK_IN, Kind.OOM_SUMMARY, Kind.OOM_GROUP)
        if not line:
            return None
        for kill in self._by_trigger.get(line.origin.text[:60], ()):
            for other in kill.reports if may_be_same(kill.node_id, report.node_id) else ():
                if not (twin := other.first(line.kind)):
                    continue
                if twin.uptime_us is not None and line.uptime_us is not None:
                    is_same = twin.uptime_us == line.uptime_us
                elif twin.origin.source == line.origin.source:
                    is_same = Kind.OOM_INVOKED not in other.lines and twin.stamp == line.stamp
                else:
                    is_same = twin.stamp == line.stamp or are_within(
                        self.evidence.when(twin), self.evidence.when(line), _SAME_LINE_S
                    )
                if is_same:
                    return kill
        return None

    def add_reports(self) -> None:
        reports = sorted(kernel_reports(self.evidence), key=lambda report: (report.victim is None, -len(report.lines)))
        needs_starts = bool(reports) and reports[-1].victim is None
        for report in reports:
            victim, cgroup = report.victim, report.victim_cgroup
            same = self._with_process(victim, report.node_id, cgroup) if victim else self._with_same_start(report)
            kill = same or self._new(report.node_id)
            kill.reports.append(report)
            self._cgroup_of[kill] = most_informative((self._cgroup_of.get(kill), cgroup))
            kill.node_id = kill.node_id if node_name(kill.node_id) else report.node_id
            named = report.messages_as(
                Victim, Kind.OOM_KILLED, Kind.OOM_EXITING, Kind.OOM_SUMMARY, Kind.OOM_CHOSE, Kind.OOM_REAPED
            )
            for pid, line in {line.pid: line for line in reversed(named) if line.pid}.items():
                self._by_pid[pid].append((kill, line))
            for start in (
                report.all(Kind.OOM_INVOKED, Kind.OOM_TASK_IN, Kind.OOM_SUMMARY, Kind.OOM_GROUP) if needs_starts else ()
            ):
                self._by_trigger[start.origin.text[:60]].append(kill)

    def add_corroborations(self) -> None:
        corroborations = self.evidence.messages_as(Victim, Kind.KILL_REPORTED, Kind.SYSTEM_OOM, Kind.USERSPACE_KILL)
        corroborations = list(_with_victims(corroborations))
        without_pid: dict[NodeId | None, Nearby[OomKill]] = defaultdict(Nearby)
        for line in sorted(corroborations, key=lambda line: (not line.pid, _repeats_oomd(line))):
            node_id = self.evidence.node_ids.of(line)
            if line.pid:
                kill = self._with_process(line, node_id) or self._new(node_id)
                self._by_pid[line.pid].append((kill, line))
            else:
                moment, earlier = self.evidence.when(line), without_pid[node_id]
                known: Iterable[OomKill] = self.kills
                if line.kind is Kind.USERSPACE_KILL:
                    known = chain(earlier.near(moment, _UNIT_REPEAT_S), earlier.beyond_compare(moment))
                kill = next((kill for kill in known if self._corroborates(line, node_id, kill)), None) or self._new(
                    node_id
                )
                earlier.add(kill, moment)
            kill.corroborations.append(line)
            kill.node_id = kill.node_id if node_name(kill.node_id) else node_id

    def _corroborates(self, line: Victim, node_id: NodeId | None, kill: OomKill) -> bool:
        """Return whether an event only repeats a known kill.

        An event that names no process adds no kill to those known on its node at that time.
        """
        lines = [
            *(victim for victim in kill.corroborations if isinstance(victim, Victim)),
            *filter(None, (report.victim for report in kill.reports)),
        ]
        moment = self.evidence.when(line)
        if line.kind is Kind.USERSPACE_KILL:
            unit = (line.task_cgroup or "").rpartition("/")[2]
            return any(
                (victim.task_cgroup or "").endswith(unit)
                and not are_apart(
                    self.evidence.when(victim),
                    moment,
                    _UNIT_REPEAT_S if _repeats_oomd(line) else _NEXT_USERSPACE_KILL_S,
                )
                for victim in lines
            )
        return may_be_same(kill.node_id, node_id) and not any(
            are_apart(self.evidence.when(victim), moment, _EVENT_LAG_S) for victim in lines
        )

    def locate(self) -> None:
        """Give each kill its moment, its cgroups and its container."""
        by_main_pid: dict[tuple[NodeId | None, int | None], list[Message]] = defaultdict(list)
        for ending in self.evidence.messages_as(Ending, Kind.CONTAINER_ENDED):
            if ending.pid and ending.exit_code == 137:
                by_main_pid[self.evidence.node_ids.of(ending), ending.pid].append(ending)
        for kill in self.kills:
            lines = [report.dated for report in kill.reports]
            kill.moment = best(self.evidence.when(line) for line in (*lines, *kill.corroborations) if line)
            kill.exhausted = next(filter(None, map(kernel_memory.exhausted, kill.reports)), None)
            paths = (
                *(report.victim_cgroup for report in kill.reports),
                *(line.task_cgroup for line in kill.corroborations if isinstance(line, Victim)),
                kill.exhausted and kill.exhausted.path,
            )
            if (path := most_informative(paths)) and ((where := place(path)).pod_uid or where.qos_class):
                kill.where = where
            if kill.where.pod_uid:
                kill.pod = self.identity.with_uid(kill.where.pod_uid, node_id=kill.node_id)
            container_id = kill.where.container_id
            if not container_id and (victim := kill.victim):
                endings = [
                    message
                    for message in by_main_pid.get((kill.node_id, victim.pid), ())
                    if not are_apart(self.evidence.when(message), kill.moment, _EXIT_LAG_S)
                ]
                container_id = (
                    endings[0].container_id if len({message.container_id for message in endings}) == 1 else None
                )
            if container_id:
                kill.run = self.identity.run(container_id)
                self.identity.adopt(kill.run, kill.pod)
                kill.pod = kill.run.pod


def _during(evidence: Evidence, kill: OomKill, run: Run) -> bool | None:
    """Return whether a kill fell within a run's life, or None where their clocks differ."""
    if status := run.status:
        started, ended = evidence.first_seen(status), evidence.when(status)
        if is_after(started, kill.moment, _SAME_KILL_S) or is_after(kill.moment, ended, _SAME_KILL_S):
            return False
        return True if seconds_between(kill.moment, ended) is not None else None
    notified = [evidence.when(message) for message in run.said(Kind.OOM_NOTIFIED)]
    if not any(seconds_between(kill.moment, moment) is not None for moment in notified):
        return None
    return any(are_within(kill.moment, moment, _NOTICE_LAG_S) for moment in notified)


def _flags_bystanders(kill: OomKill) -> bool:
    """Return whether this kill marks other containers OOMKilled.

    On cgroup v1, an OOM in a cgroup notifies every container below it.
    """
    if (level := kill.level) not in _ABOVE_CONTAINERS or 2 in map(kernel_memory.cgroup_version, kill.reports):
        return False
    return level != "other" or "kubepods" in (kill.reports[0].victim_cgroup or "")


def _explain_flags(evidence: Evidence, kills: list[OomKill]) -> None:
    """Give each flagged container to the kill that explains it, or else a kill of its own."""
    explained = {kill.run for kill in kills}
    of_pod: dict[PodRecord | None, list[OomKill]] = defaultdict(list)
    wide: list[OomKill] = []
    for kill in kills:
        of_pod[kill.pod].append(kill)
        if kill.level != "pod" and _flags_bystanders(kill):
            wide.append(kill)
    flagged = [run for run in evidence.identity.runs if run not in explained and is_flagged(run)]
    at_pod_level = [kill for kill in kills if flagged and kill.level == "pod" and _flags_bystanders(kill)]
    notified_in: dict[PodRecord | None, list[Run]] = defaultdict(list)
    for run in sorted(flagged, key=lambda run: run.is_sandbox):
        node_id = run.node_id or (run.pod.node_id if run.pod else None)
        own = [kill for kill in of_pod.get(run.pod, ()) if _during(evidence, kill, run) is not False] if run.pod else []
        if victim := next((kill for kill in reversed(own) if _may_be_victim(kill, run)), None):
            _take_over(victim, run)
            continue
        above = [kill for kill in own if kill.level == "pod" and _flags_bystanders(kill)]
        candidates = wide if run.pod or run.status else wide + at_pod_level
        above += (kill for kill in candidates if kill.node_id == node_id and _during(evidence, kill, run))
        if above:
            above[0].bystanders.append(run)
        elif not (run.is_sandbox and (notified_in[run.pod] or own)):
            moment = best(map(evidence.when, run.said(Kind.OOM_NOTIFIED)[:1]))
            kills.append(OomKill(node_id, moment=moment, pod=run.pod, run=run))
            notified_in[run.pod].append(run)


def is_flagged(run: Run) -> bool:
    return any(
        message.reason in FLAGGED if isinstance(message, Ending) else message.kind is Kind.OOM_NOTIFIED
        for message in run.messages
    )


def _may_be_victim(kill: OomKill, run: Run) -> bool:
    """Return whether a run may be this kill's victim.

    The kill is in this pod during this run, and one of the two gives no container ID to disagree with.
    """
    if run.is_sandbox or (kill.run and (kill.run.status or (kill.run.id and run.id))):
        return False
    return not (kill.run and _conflict(kill.run.name, run.name))


def _take_over(kill: OomKill, run: Run) -> None:
    if kill.run:
        kill.run.absorb(run)
    else:
        kill.run = run


def _add_remaining(evidence: Evidence, kills: list[OomKill]) -> None:
    """Table rows and start errors add a kill only to a pod that has none."""
    of_pod: dict[object, OomKill] = {kill.pod: kill for kill in kills if kill.pod}
    of_pod |= {run.pod: kill for kill in kills for run in kill.bystanders if run.pod and run.pod not in of_pod}
    lines = evidence.of(Kind.POD_ROW, Kind.START_OOM_KILLED)
    for line in sorted(lines, key=lambda line: not line.pod):
        if line.kind is Kind.START_OOM_KILLED or (isinstance(line, PodRow) and line.status == "OOMKilled"):
            pod = evidence.identity.pod_of(line)
            kill = of_pod.get(pod) or (None if pod and pod.name else next(filter(_was_at_start, kills), None))
            if not kill:
                node_id = (pod.node_id if pod else None) or evidence.node_ids.of(line)
                kills.append(kill := OomKill(node_id, moment=evidence.when(line), pod=pod))
                of_pod[pod] = kill
            if kill.pod is pod:
                kill.corroborations.append(line)


def _was_at_start(kill: OomKill) -> bool:
    lines = [*kill.corroborations, *(kill.run.messages if kill.run else ()), *filter(None, [kill.victim])]
    return any(
        line.kind is Kind.START_OOM_KILLED
        or (isinstance(line, Ending) and line.reason == FLAGGED[1])
        or (isinstance(line, Victim) and (line.process or "").startswith("runc"))
        for line in lines
    )


def oom_kills(evidence: Evidence) -> list[OomKill]:
    merger = _Merger(evidence)
    merger.add_reports()
    merger.add_corroborations()
    merger.locate()
    _explain_flags(evidence, merger.kills)
    _add_remaining(evidence, merger.kills)
    return merger.kills
