"""SystemOOM names a process, and a status a container. Where each is the only fit for the other, they are one kill."""

import re
from collections import Counter, defaultdict

from forensics.evidence.containers import Run
from forensics.evidence.index import Evidence
from forensics.evidence.moments import Moment, are_within, is_after
from forensics.evidence.nearby import Nearby
from forensics.evidence.nodes import NodeId, node_name
from forensics.occurrences.oom_kills import OomKill
from parsers.records.common import Kind, Message
from parsers.values.stamps import SECOND_US

_EXIT_LAG_S = 10
_REPORT_LAG_S = 2  # The kubelet reads the kernel's report before the runtime notes the exit, or hardly later.
_HALF_A_HEARTBEAT_US = 150 * SECOND_US  # A node reports its status at least every five minutes.
_CLOSELY_US = 2 * SECOND_US
_PROCESS_NAME_CHARS = 15


def _when(evidence: Evidence, kill: OomKill, event: Message) -> Moment | None:
    """Return when a SystemOOM event happened.

    An age in a node's description counts back from shortly after the heartbeat that it shows.
    """
    moment, age = kill.moment, evidence.when(event)
    if (moment and moment.is_utc) or not age or not event.stamp or event.stamp.age_s is None:
        return moment
    rows = [row for row in evidence.node_rows.get(kill.node_id, ()) if row.origin.source == event.origin.source]
    if len(rows) != 1 or not (beat := evidence.observed(rows[0])):
        return moment
    return Moment(beat.clock, beat.at + _HALF_A_HEARTBEAT_US + age.at, age.text, age.error + _HALF_A_HEARTBEAT_US)


def _bears_its_name(evidence: Evidence, kill: OomKill, run: Run) -> bool:
    container = evidence.spec_at(run.pod, kill.moment).container(run.name)
    image = re.split("[:@]", ((container and container.image) or "").rpartition("/")[2])[0]
    names = {name[:_PROCESS_NAME_CHARS] for name in (run.name, image) if name}
    return bool(kill.victim and kill.victim.process in names)


def _fitting(evidence: Evidence, announced: dict[OomKill, Moment | None]) -> list[tuple[OomKill, Run]]:
    """Return the pairs of kills and runs that fit in time.

    Any container that got SIGKILL then may be the victim: on cgroup v1 the node's own OOM kills flag none.
    """
    on_node: dict[NodeId | None, Nearby[OomKill]] = defaultdict(Nearby)
    for kill, moment in announced.items():
        on_node[kill.node_id].add(kill, moment)
    pairs = []
    for run in evidence.identity.runs if announced else ():
        if (status := run.status) and status.exit_code == 137:
            ended = evidence.when(status)
            pairs += [
                (kill, run)
                for kill in on_node[run.node_id or (run.pod.node_id if run.pod else None)].near(ended, _EXIT_LAG_S)
                if are_within(announced[kill], ended, _EXIT_LAG_S)
                and not is_after(announced[kill], ended, _REPORT_LAG_S)
            ]
    return pairs


def with_statuses_joined(evidence: Evidence, kills: list[OomKill]) -> list[OomKill]:
    announced: dict[OomKill, Moment | None] = {}
    for kill in kills:
        event = next((line for line in kill.corroborations if line.kind is Kind.SYSTEM_OOM), None)
        if (
            event
            and node_name(kill.node_id)
            and not (kill.pod or kill.run or any(report.victim_cgroup for report in kill.reports))
        ):
            announced[kill] = _when(evidence, kill, event)
    pairs = _fitting(evidence, announced)
    fits = Counter(kill for pair in pairs for kill in pair)
    of_run, joined = {kill.run: kill for kill in kills}, set()
    for kill, run in pairs:
        flagged, moment = of_run.get(run), announced[kill]
        if fits[kill] > 1 or fits[run] > 1 or (flagged and (flagged.reports or flagged.victim)):
            continue
        # Time alone is enough only where it is exact and the status says OOMKilled.
        if (flagged and moment and moment.error <= _CLOSELY_US) or _bears_its_name(evidence, kill, run):
            kill.pod, kill.run, kill.run_is_inferred = run.pod, run, True
            kill.corroborations += flagged.corroborations if flagged else ()
            joined.add(flagged)
    return [kill for kill in kills if kill not in joined]
