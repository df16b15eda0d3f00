"""The parts of a report around its findings: nodes, coverage, reboots and restarts."""

from forensics.evidence.index import Evidence
from forensics.evidence.moments import ends, utc
from forensics.evidence.nodes import NodeId, node_name
from forensics.evidence.settings import DEFAULT
from forensics.evidence.snapshots import Dated, nearest
from forensics.narration.stories import context_sentence
from forensics.verdicts.verdict import citation
from parsers.records.common import Channel, Kind
from parsers.records.node_logs import Image
from reports.document import ContextEvent, ContextKind, Coverage, Disk, NodeInfo, SettingValue

_CONTEXT: dict[Kind, ContextKind] = {
    Kind.BOOTED: "reboot",
    Kind.KUBELET_STARTED: "kubelet_start",
    Kind.NODE_NOT_READY: "not_ready",
    Kind.PULL_FAILED: "pull_failed",
}
_SAME_EVENT_US = 120_000_000


def node_info(evidence: Evidence, node_id: NodeId) -> NodeInfo:
    node = evidence.node_at(node_id, None)
    versions: dict[str, str | int | None] = {
        "kubelet": evidence.version(node_id, Channel.KUBELET, None),
        "runtime": evidence.version(node_id, Channel.RUNTIME, None),
        "kernel": evidence.version(node_id, Channel.KERNEL, None),
        "cgroup": evidence.cgroup_version(node_id),
        "os": node.os_image,
        "provider": node.provider,
    }
    values = evidence.settings_at(node_id, None).values
    settings = [SettingValue(key, value.text, value.via) for key, value in sorted(values.items()) if value.text]
    settings.sort(key=lambda setting: setting.origin == DEFAULT)
    measured = [
        Dated(row, evidence.observed(row))
        for row in evidence.usage.get(node_id, ())
        if not row.pod
        and row.what not in ("memory", "free", "df", "overlay")
        and row.capacity_bytes
        and row.available_bytes is not None
    ]
    disks = [
        Disk(row.what, row.capacity_bytes or 0, row.available_bytes or 0)
        for what in dict.fromkeys(dated.row.what for dated in measured)
        for row in nearest([dated for dated in measured if dated.row.what == what], None)
    ]
    return NodeInfo(node_name(node_id), versions, settings, list(dict.fromkeys(disks)))


def nodes(evidence: Evidence) -> list[NodeInfo]:
    found = (node_info(evidence, node_id) for node_id in evidence.nodes)
    return [node for node in found if node.name or node.settings or any(node.versions.values())]


def coverage(evidence: Evidence) -> list[Coverage]:
    rows = []
    for (node_id, channel), log in sorted(evidence.logs.items()):
        start, end = ends(map(evidence.when, log.edges))
        is_whole = len({line.position for line in log.unrelated}) > 1
        rows.append(
            Coverage(
                node_name(node_id),
                channel.value,
                utc(start),
                utc(end),
                "filtered" if log.has_gaps else "whole" if is_whole else "unknown",
            )
        )
    events = [line for line in evidence.records.messages if line.channel is Channel.EVENT]
    if any(source.events for source in evidence.records.sources):
        start, end = ends(map(evidence.when, events))
        rows.append(Coverage(None, "events", utc(start), utc(end)))
    return rows


def context(evidence: Evidence) -> list[ContextEvent]:
    found: dict[tuple[object, ...], ContextEvent] = {}
    dated_lines = [(moment, line) for line in evidence.of(*_CONTEXT) if (moment := evidence.when(line))]
    for moment, line in sorted(dated_lines, key=lambda line: (line[0].clock, line[0].at, line[0].text)):
        pod = evidence.identity.pod_of(line)
        node = node_name(evidence.node_ids.of(line) or (pod.node_id if pod else None))
        if not node:
            continue
        what, image = _CONTEXT[line.kind], line.image_name if isinstance(line, Image) else None
        text = context_sentence(what, node, image)
        event = ContextEvent(what, node, utc(moment), moment.text, text, citation(line.origin), image)
        found.setdefault((node, what, image or (moment.clock, moment.at // _SAME_EVENT_US)), event)
    dated = {(event.node, event.what, event.image) for event in found.values() if event.time}
    kept = [event for event in found.values() if event.time or (event.node, event.what, event.image) not in dated]
    return sorted(kept, key=lambda event: (event.time or "~", event.node or "", event.what, event.image or ""))
