"""The records, indexed: every question that the correlator asks of the evidence as a whole."""

import re
from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from forensics.evidence.assumptions import Assumption, Conflict
from forensics.evidence.clocks import Clocks, Hints
from forensics.evidence.coverage import Log, logs_of
from forensics.evidence.identity import Identity
from forensics.evidence.moments import Moment
from forensics.evidence.nodes import NodeId, NodeIds, node_name
from forensics.evidence.pods import PodRecord
from forensics.evidence.settings import Settings
from forensics.evidence.settings_history import SettingsHistory
from forensics.evidence.snapshots import Dated, merged, nearest
from forensics.evidence.source_order import in_content_order
from forensics.evidence.workloads import Workloads, with_real_owners
from forensics.mechanisms import disk
from parsers.records.common import Channel, Kind, Message, Origin
from parsers.records.kernel import OomCounter
from parsers.records.node_logs import Version
from parsers.records.objects import Node, Setting, Usage
from parsers.records.sources import Records
from parsers.values import stamps
from parsers.values.cgroups import version_by_counters

_NODE_FIGURES = (
    "kubelet_version", "runtime_version", "kernel_version", "os_image", "provider", "memory_bytes",
    "allocatable_memory_bytes", "storage_bytes",
)  # fmt: skip
_UNSEEN = Node(Origin("", None, None, ""))


class Evidence:
    """A question that takes a moment is about the present where it is given None."""

    def __init__(self, records: Records, hints: Hints) -> None:
        self.records = records = with_real_owners(in_content_order(records))
        self.hints = hints
        self.notes: set[Assumption] = set()
        self.node_ids = NodeIds(records, self.notes)
        self.clocks = Clocks(records, self.node_ids, hints, self.notes)
        self.identity = Identity(records, self.node_ids, self.clocks, self.notes)
        self.when, self.spec_at = self.clocks.when, self.identity.spec_at
        self._by_kind: dict[Kind, list[Message]] = defaultdict(list)
        for message in records.messages:
            self._by_kind[message.kind].append(message)
        self._settings: dict[NodeId | None, SettingsHistory] = {}
        self.node_rows = self._by_node(records.nodes)
        self.setting_rows = self._by_node(records.settings)
        self.usage = self._by_node(records.usage)
        for pod in self.identity.pods if (gone := self.gone("pod")) else ():
            pod.is_gone = pod.key in gone

    def gone(self, what: str) -> set[str]:
        """Return the nodes or the pods that the cluster no longer had when it was asked."""
        return {row.value for row in self.records.context if row.key == f"gone_{what}"}

    def _by_node[Row: (Node, Setting, Usage)](self, rows: list[Row]) -> dict[NodeId | None, list[Row]]:
        found: dict[NodeId | None, list[Row]] = {}
        for row in rows:
            found.setdefault(self.node_ids.named(row.node, row.origin.source), []).append(row)
        return found

    def of(self, *kinds: Kind) -> list[Message]:
        return [message for kind in kinds for message in self._by_kind.get(kind, ())]

    def messages_as[Record: Message](self, record: type[Record], *kinds: Kind) -> list[Record]:
        """Return the messages of these kinds, as the record that they have."""
        return [message for message in self.of(*kinds) if isinstance(message, record)]

    @cached_property
    def said_at(self) -> dict[Origin, Message]:
        return {message.origin: message for message in self.records.messages if message.stamp or message.uptime_us}

    def first_seen(self, message: Message) -> Moment | None:
        """Return when a repeated event began, or when a container started."""
        return self.clocks.read(message.first, message.origin.source)

    def observed(self, row: Node | Setting | Usage) -> Moment | None:
        """Return when a snapshot was taken: by its own stamp, or else by its bundle's."""
        if isinstance(row, Setting) and (row.observed or row.inner):
            line = Message(
                Kind.SETTING, Channel.KUBELET, row.origin, row.position, row.observed, row.inner, node=row.node
            )
            return self.clocks.resolve(line)
        source = row.origin.source
        return self.clocks.read(
            row.observed or stamps.stamp(self.node_ids.bundle_fact(source, "collected") or ""), source
        )

    def node_at(self, node_id: NodeId | None, moment: Moment | None) -> Node:
        """Return what the Node objects say of a moment. A figure in conflict is unknown."""
        if len(rows := self.node_rows.get(node_id, [])) < 2:
            return rows[0] if rows else _UNSEEN
        dated = [Dated(row, self.observed(row)) for row in rows]
        values, conflicts = merged(dated, moment, _NODE_FIGURES)
        if conflicts:
            sources = tuple(sorted({row.origin.source for row in rows}))
            self.notes.add(Conflict("node", node_name(node_id), tuple(conflicts), sources))
        near = nearest(dated, moment)
        taints = tuple(dict.fromkeys(taint for row in near for taint in row.taints))
        latest = max(near, key=lambda row: (row.observed and row.observed.wall_us) or 0)
        return replace(latest, taints=taints, **values)

    @cached_property
    def _logged_versions(self) -> dict[tuple[NodeId | None, Channel], list[Version]]:
        found: dict[tuple[NodeId | None, Channel], dict[str, Version]] = defaultdict(dict)
        for line in self.messages_as(Version, Kind.VERSION, Kind.OOM_CPU, Kind.BOOTED):
            if line.version:
                found[self.node_ids.of(line), line.channel].setdefault(line.version, line)
        return {key: list(lines.values()) for key, lines in found.items()}

    def version_origins(self, node_id: NodeId | None) -> list[Origin]:
        """Return where a kubelet's version was read."""
        rows: list[Node | Version] = [
            *self.node_rows.get(node_id, ()),
            *self._logged_versions.get((node_id, Channel.KUBELET), ()),
        ]
        return [row.origin for row in rows]

    def version(self, node_id: NodeId | None, component: Channel, moment: Moment | None) -> str | None:
        """Return a component's version at a moment.

        What a log says outranks the Node object, which may have been upgraded since.
        """
        if len(lines := self._logged_versions.get((node_id, component), [])) == 1:
            return lines[0].version
        if lines:  # Each holds from its first line on.
            dated = [Dated(line, self.when(line)) for line in lines]
            since = [other for other in dated if not (moment and other.observed and other.observed.at > moment.at)]
            near = nearest(since or dated, moment)
            return near[0].version if len(near) == 1 else None
        node = self.node_at(node_id, moment)
        versions = {Channel.KUBELET: node.kubelet_version, Channel.RUNTIME: node.runtime_version}
        return versions.get(component, node.kernel_version)

    def minor(self, node_id: NodeId | None, moment: Moment | None) -> int | None:
        found = re.match(r"v?1\.(\d{1,3})\b", self.version(node_id, Channel.KUBELET, moment) or "")
        return int(found[1]) if found else None

    @cached_property
    def counters(self) -> dict[NodeId | None, list[OomCounter]]:
        """Return one line of each memory counter by node. Their names tell the cgroup version."""
        every = self.messages_as(OomCounter, Kind.OOM_COUNTER)
        lines: dict[NodeId | None, list[OomCounter]] = {}
        for line in {(line.node, line.origin.source, line.counter): line for line in every}.values():
            lines.setdefault(self.node_ids.of(line), []).append(line)
        return lines

    @cached_property
    def system_ooms(self) -> dict[NodeId | None, Message]:
        """Return one SystemOOM event of each node that has any."""
        return {self.node_ids.of(line): line for line in self.of(Kind.SYSTEM_OOM)}

    def cgroup_version(self, node_id: NodeId | None) -> int | None:
        return version_by_counters(line.counter for line in self.counters.get(node_id, ()))

    def settings_at(self, node_id: NodeId | None, moment: Moment | None) -> Settings:
        if node_id not in self._settings:
            rows = self.setting_rows.get(node_id, ())
            self._settings[node_id] = SettingsHistory(rows, self.observed, self.minor(node_id, None))
        settings = self._settings[node_id].at(moment)
        if settings.unknown:
            sources = tuple(sorted({row.origin.source for row in settings.rows}))
            self.notes.add(Conflict("settings", node_name(node_id), tuple(sorted(settings.unknown)), sources))
        return settings

    @cached_property
    def _measured(self) -> dict[tuple[NodeId | None, str], list[Dated[Usage]]]:
        found = defaultdict(list)
        for node_id, rows in self.usage.items():
            for row in rows:
                if not row.pod:
                    found[node_id, row.what].append(Dated(row, self.observed(row)))
        return found

    def measured_on(self, node_id: NodeId | None) -> list[Usage]:
        """Return a node's measurements. Where the evidence names no node at all, they are all one node's."""
        if node_name(node_id) or any(map(node_name, self.usage)):
            return self.usage.get(node_id, [])
        return self.usage.get(node_id) or self.records.usage

    def _measured_capacity(self, node_id: NodeId | None, what: str, moment: Moment | None) -> int | None:
        rows = self._measured.get((node_id, what), [])
        sizes = {row.capacity_bytes for row in nearest(rows, moment) if row.capacity_bytes}
        if len(sizes) > 1:
            sources = tuple(sorted({row.row.origin.source for row in rows}))
            self.notes.add(Conflict("node", node_name(node_id), (f"{what}_capacity_bytes",), sources))
        return sizes.pop() if len(sizes) == 1 else None

    def capacity(self, node_id: NodeId | None, signal: str, moment: Moment | None) -> int | None:
        """Return the capacity that a signal's percentage applies to."""
        what, _, measure = signal.partition(".")
        if measure != "available" or what == "pid":
            return None
        node = self.node_at(node_id, moment)
        if what == "memory" and node.memory_bytes:
            return node.memory_bytes
        return self._measured_capacity(node_id, what, moment) or (node.storage_bytes if what == "nodefs" else None)

    def eviction_start(
        self, node_id: NodeId | None, settings: Settings, moment: Moment | None
    ) -> disk.EvictionStart | None:
        """Return where eviction starts on the image filesystem under these settings, or None where that is unknown."""
        thresholds = settings.all_thresholds()
        is_shown = "evictionHard" in settings.values or "evictionHard.imagefs.available" in thresholds
        if not is_shown or any(key.endswith("fs.available") for key in settings.unknown):
            return None
        sizes = (self.capacity(node_id, f"{name}.available", moment) for name in ("imagefs", "nodefs"))
        return disk.eviction_start(thresholds, *sizes)

    @cached_property
    def workloads(self) -> Workloads:
        return Workloads(self.records, self.identity)

    @cached_property
    def logs(self) -> dict[tuple[NodeId, Channel], Log]:
        return logs_of(self.records.messages, self.of(Kind.ELISION, Kind.SEPARATOR), self.node_ids)

    @cached_property
    def pods_on(self) -> dict[NodeId | None, list[PodRecord]]:
        """Ask for this once the occurrences are merged, since that can give a pod its node."""
        found: dict[NodeId | None, list[PodRecord]] = {}
        for pod in self.identity.pods:
            if pod.node_id:
                found.setdefault(pod.node_id, []).append(pod)
        return found

    @property
    def nodes(self) -> list[NodeId]:
        """Return the nodes of which an object, settings or a log is shown."""
        described = (node for node, rows in self.node_rows.items() if any(row.node for row in rows))
        return sorted(filter(None, {*described, *self.setting_rows, *(node for node, _ in self.logs)}))

    @cached_property
    def _asked(self) -> set[str]:
        refused = (
            re.match("nodes/([^/]+)/", context.value) for context in self.records.context if context.key == "missing"
        )
        fetched = (re.search("evidence/nodes/([^/]+)/", source.source) for source in self.records.sources)
        return {found[1] for found in (*refused, *fetched) if found}

    def was_asked(self, node: str | None) -> bool:
        """Return whether the evidence comes from `why` or `collect`, which have tried this node already."""
        return node in self._asked or "*" in self._asked

    def is_whole(self, node_id: NodeId | None, channel: Channel, moment: Moment | None, *, after: bool = True) -> bool:
        """Return whether a line missing at this moment was really never logged."""
        log = self.logs.get((node_id, channel)) if node_id else None
        return bool(moment and log and log.is_whole(self.clocks, moment, after=after))
