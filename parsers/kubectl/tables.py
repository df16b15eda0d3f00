"""Rows of kubectl's tables of pods and nodes, and of its drain. `layout` has put titled columns in their order."""

from collections.abc import Sequence

from msgspec import Struct

from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Line, container_reason
from parsers.patterns import regex
from parsers.records.common import Channel, Kind
from parsers.records.node_logs import PodRow
from parsers.records.objects import Node, Pod
from parsers.values.quantities import integer
from parsers.values.workloads import owner_by_name
from parsers.wordings.events import read_notice
from parsers.wordings.wording import NAME
from parsers.wordings.wrapping import as_written

AGE = r"(?:\d{1,4}[ydhms]){1,2}"
POD_ROW = regex(
    rf"\s*(?:(?P<namespace>{NAME})\s+)?(?:pod/)?(?P<pod>{NAME})\s+(?:●\s+)?\d+/\d+\s+(?P<status>[A-Z][\w:/-]+\.?|(?i:oomkilled)|ＯＯＭ\w+)"
    rf"(?:\s+(?P<restarts>\d{{1,9}})(?: \([^)]{{1,20}}\))?(?:\s+(?:{AGE}|<\w+>)(?:\s+\S+\s+(?P<node>{NAME}))?)?)?"
    r"(?=\s|$)"
)
_SHORT_POD = regex(
    rf"\s*(?:(?P<namespace>{NAME})\s+)?(?P<pod>[a-z0-9][a-z0-9.-]*)\s+(?:(?:Failed|Running|Succeeded)\s+)?(?P<status>Evicted|OOMKilled)"
    r"(?:\s\s+(?P<node>[a-z][a-z0-9]*[.-][a-z0-9.-]+|[a-z]{3,}\d+)(?=\s\s|\s*$)|\s*$|\s\s|\t|\s\d)"
)
_NODE = regex(rf"\s*({NAME})\s+(?:Not)?Ready(?:,\w+)?\s+\S+\s+{AGE}\s+(v\d\S+)(?:.*\s(\d+\.\d+\.\S+)\s+(\S+://\S+))?")
_DRAIN = regex(
    rf"""\s*(?:node[/ ]"?(?P<node>{NAME})"? (?:already cordoned|cordoned|(?P<drained>drained|evicted))"""
    rf"""|evicting pod "?(?:(?P<namespace>{NAME})/)?(?P<asked>{NAME})"?"""
    rf"""|pod[/ ]"?(?P<evicted>{NAME})"? evicted)(?P<dry>.*dry run)?"""
)
_HEALTHY = frozenset({"Running", "Completed"})
_ROW_STATUSES = frozenset(
    {"Evicted", "OOMKilled", "ContainerStatusUnknown", "Error", "Terminating", "CrashLoopBackOff"}
)


class Asked(Struct):
    """What the command above some output asked for."""

    namespace: str | None = None
    kind: str | None = None
    name: str | None = None
    is_a_command: bool = False
    program: str | None = None  # If it was not kubectl.
    arguments: str = ""
    folder: str | None = None  # Where its prompt shows it to have been run.


def _is_name_first(lines: Sequence[Line]) -> bool:
    """Tell the order of two untitled columns. Pods' names are generated and differ, and namespaces repeat."""
    ended = (_SHORT_POD.match(line) for _, line in lines if "Evicted" in line or "OOMKilled" in line)
    if not (rows := [(row["namespace"], row["pod"]) for row in ended if row and row["namespace"]]):
        return False
    first, second = (
        (sum(bool(owner_by_name(name)) for name in column), len(set(column))) for column in zip(*rows, strict=True)
    )
    return first[0] > second[0] or (first[0] == second[0] and first[1] > second[1] and len(rows) > 2)


class RowReader(Struct):
    sink: Sink
    asked: Asked
    _draining: str | None = None
    _asked_to_leave: dict[str, str | None] = {}
    _drained_from: int = 0
    _is_name_first: bool = False

    def read(self, lines: Sequence[Line]) -> list[Line]:
        """Read the rows among these lines, and return the other lines."""
        rest: list[Line] = []
        self._is_name_first = _is_name_first(lines)
        for number, line in lines:
            if name := line and (self._pod(number, line) or self._drain(number, line) or self._node(number, line)):
                self.sink.formats[name] = None
            else:
                rest.append((number, line))
        return rest

    def _pod(self, number: int, line: str) -> str | None:
        if not (row := POD_ROW.match(line) or _SHORT_POD.match(line)):
            return None
        part = row.groupdict()
        written, pod, restarts, node = part["namespace"], part["pod"], part.get("restarts"), part.get("node")
        if self._is_name_first and written and "restarts" not in part:
            written, pod = pod, written
        namespace, end = written if written and not written.isdigit() else self.asked.namespace, row.end("status")
        origin, status = self.sink.cite_row(number, line[:end]), container_reason(part["status"].removeprefix("Init:"))
        self.sink.records.pods.append(Pod(origin, node, namespace, pod))
        if status in _HEALTHY:
            return "pod table"
        if (reading := read_notice(status, line[end:])) and reading[0]["kind"] is not Kind.DISRUPTED:
            fields = {"node": node, "namespace": namespace, "pod": pod, **reading[0]}
            self.sink.say(fields, Channel.STATUS, self.sink.cite_row(number, as_written(reading[1], line)))
        elif status in _ROW_STATUSES:
            said = PodRow(Kind.POD_ROW, Channel.TABLE, origin, number, node=node, namespace=namespace, pod=pod)
            said.status, said.restart_count = status, integer(restarts) if restarts else None
            self.sink.records.messages.append(said)
        return "pod table"

    def _drain(self, number: int, line: str) -> str | None:
        if not (row := _DRAIN.match(line)):
            return None
        messages = self.sink.records.messages
        if row["drained"]:
            for message in messages[self._drained_from :]:
                if message.channel is Channel.KUBECTL:
                    message.node = row["node"]
            self._drained_from, self._draining = len(messages), None
        elif row["node"]:
            # Several nodes are cordoned first and drained in turn, so only a lone one is sure.
            self._draining = row["node"] if self._draining is None else ""
        elif row["asked"]:
            self._asked_to_leave[row["asked"]] = row["namespace"]
            if not row["dry"]:  # Only a later line tells what came of it.
                self.sink.mention("eviction", self.sink.cite_row(number, row[0]), row["asked"])
        elif not row["dry"]:
            node = self._draining or (self.asked.name if self.asked.kind == "Node" else None)
            fields = {"kind": Kind.API_EVICTED, "pod": row["evicted"], "node": node, "reason": "kubectl drain"}
            fields["namespace"] = self._asked_to_leave.get(row["evicted"])
            self.sink.say(fields, Channel.KUBECTL, self.sink.cite_row(number, row[0]))
        return "drain output"

    def _node(self, number: int, line: str) -> str | None:
        if not (row := _NODE.match(line)):
            return None
        self.sink.records.nodes.append(Node(self.sink.cite_row(number, row[1]), row[1], None, row[2], row[4], row[3]))
        return "node table"
