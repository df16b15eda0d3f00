"""What the node checks look at: each node, and each of several configurations by itself."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from forensics.evidence.index import Evidence
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.pods import PodRecord
from forensics.evidence.settings import Settings
from forensics.evidence.settings_history import Config, SettingsHistory, rival_configs
from forensics.mechanisms.disk import EvictionStart
from parsers.records.common import Kind, Message
from parsers.records.objects import Setting, Via

_READ_KINDS = Kind.OOM_SUMMARY, Kind.OOM_TASK_IN, Kind.RUNTIME_CONFIGURED, Kind.GC_TRIGGERED


def _settings_of(rows: list[Setting], minor: int | None) -> Settings:
    return SettingsHistory(rows, lambda _: None, minor).at(None)


class AuditedNode(Struct, dict=True):
    evidence: Evidence
    node_id: NodeId
    settings: Settings
    config: Config | None = None  # Set where this is one of several, of which none is known to be the node's.
    pods: list[PodRecord] = []
    lines: list[Message] = []

    def settings_from(self, *vias: Via) -> Settings:
        return _settings_of([row for row in self.settings.rows if row.via in vias], self.settings.minor)

    @cached_property
    def eviction_start(self) -> EvictionStart | None:
        start = self.evidence.eviction_start(self.node_id, self.settings, None)
        return start if start and start.key else None


def subjects(evidence: Evidence, pods: list[PodRecord]) -> Iterator[AuditedNode]:
    on_node: dict[NodeId | None, list[PodRecord]] = defaultdict(list)
    for pod in pods:
        on_node[pod.node_id].append(pod)
    lines: dict[NodeId | None, list[Message]] = defaultdict(list)
    for line in evidence.of(*_READ_KINDS):
        lines[evidence.node_ids.of(line)].append(line)
    for node_id in sorted(filter(None, {*evidence.setting_rows, *on_node})):
        rivals, minor = rival_configs(evidence.setting_rows.get(node_id, [])), evidence.minor(node_id, None)
        if node_name(node_id) or not rivals:
            settings = evidence.settings_at(node_id, None)
            yield AuditedNode(evidence, node_id, settings, None, on_node[node_id], lines[node_id])
            # Dates may have settled which of them holds now.
            current = {id(row) for row in settings.rows} if settings.unknown else set()
            rivals = [rival for rival in rivals if id(rival.rows[0]) in current]
        elif on_node[node_id] or lines[node_id]:
            yield AuditedNode(evidence, node_id, Settings(minor=minor), None, on_node[node_id], lines[node_id])
        for config in rivals:
            yield AuditedNode(evidence, node_id, _settings_of(config.rows, minor), config)
