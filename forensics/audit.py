"""What a node's settings and its pods' specs will do, and the traps in them."""

from collections import defaultdict

from forensics.assemble import context
from forensics.checks import filling, forecast, growth, node_checks, pod_checks
from forensics.checks.subjects import AuditedNode, subjects
from forensics.checks.traps import Needs, Raised
from forensics.evidence.clusters import Cluster
from forensics.evidence.index import Evidence
from forensics.evidence.nodes import node_name
from forensics.evidence.pods import PodRecord
from forensics.narration import audit as words
from forensics.narration import history as history_words
from forensics.narration.notes import notes_of
from forensics.verdicts.verdict import citation
from parsers.records.common import Kind
from parsers.wordings.kubelet_config import FLAGS_LOGGED
from reports.document import Audit, Check, NodeAudit, NodeInfo, NotRun, SettingValue


def _live_pods(evidence: Evidence) -> list[PodRecord]:
    templates = [
        PodRecord(None, shown.namespace, shown.pod, snapshots=[shown])
        for shown in evidence.records.pods
        if shown.is_template
    ]
    deleted = {evidence.identity.pod_of(line) for line in evidence.of(Kind.POD_DELETED) if line.pod_uid}
    shown = (pod for pod in (*evidence.identity.pods, *templates) if pod not in deleted)
    pods = (pod for pod in shown if pod.last_phase not in ("Succeeded", "Failed"))
    return [pod for pod in pods if any(container.has_spec for container in evidence.spec_at(pod, None).containers)]


def _folded(checks: list[Check]) -> list[Check]:
    alike: dict[object, Check] = {}
    for check in checks:
        first = alike.setdefault((check.check, check.namespace, check.workload, check.summary), check)
        if first is not check:
            first.nodes += check.nodes
    for check in alike.values():
        check.nodes = sorted(set(check.nodes))
        check.node = check.nodes[0] if len(check.nodes) == 1 else None
    return sorted(alike.values(), key=lambda check: words.SEVERITIES.index(check.severity))


def _check(raised: Raised, node: str | None, who: str = "") -> Check:
    summary, advice = words.describe_trap(raised.trap, who)
    return Check(
        check=raised.check,
        severity=raised.severity,
        nodes=[node] if node else [],
        summary=summary,
        advice=[advice],
        evidence=list(dict.fromkeys(map(citation, raised.origins))),
    )


def _node_check(raised: Raised, subject: AuditedNode) -> Check:
    if not subject.config:
        return _check(raised, node_name(subject.node_id))
    check = _check(raised, None)
    check.summary = f"{words.describe_config(subject.config)}: {check.summary}"
    return check


def _pod_check(raised: Raised, pod: PodRecord) -> Check:
    workload = pod.workload or f"Pod/{pod.name or '(unnamed)'}"
    check = _check(raised, node_name(pod.node_id), words.describe_workload(pod.namespace, workload))
    check.namespace, check.workload = pod.namespace, workload
    return check


def _growth_check(growing: growth.Growing) -> Check:
    namespace, workload, replicas = growing
    return Check(
        check=growth.NAME,
        severity="warning",
        nodes=sorted({replica.node for replica in replicas if replica.node}),
        namespace=namespace,
        workload=workload,
        summary=history_words.forecast(namespace, workload, replicas),
        advice=history_words.forecast_advice(replicas[0]),
        evidence=[history_words.sample_citation(replicas[0].run.last)],
    )


def _filling_check(disk: filling.DiskForecast) -> Check:
    return Check(
        check=filling.NAME,
        severity="warning",
        nodes=[disk.filling.node],
        summary=history_words.disk_forecast(disk),
        advice=["Find what grows, on the node: `du -xh -d 5 / /var | sort -h | tail -50`"],
        evidence=[history_words.sample_citation(disk.filling.end)],
    )


def _node_audit(subject: AuditedNode) -> NodeAudit:
    # Configurations that name no node are not in conflict, so the node's own settings are not asked for.
    is_alone = subject.config or (not subject.settings.rows and not node_name(subject.node_id))
    info = NodeInfo(None, {}, []) if is_alone else context.node_info(subject.evidence, subject.node_id)
    values = sorted(subject.settings.values.items(), key=lambda value: (value[1].origin is None, value[0]))
    evicted, killed = forecast.first_to_go(subject)
    return NodeAudit(
        info.name,
        info.versions,
        [SettingValue(key, value.text, value.via) for key, value in values if value.text],
        info.disks,
        config=words.describe_config(subject.config) if subject.config else None,
        stages=list(map(words.describe_step, forecast.steps(subject))),
        first_evicted=list(map(words.describe_ranked, evicted)),
        first_oom_killed=list(map(words.describe_scored, killed)),
    )


def _of_cluster(evidence: Evidence) -> Audit | None:
    pods = _live_pods(evidence)
    if not pods and not evidence.records.series and all(row.key == FLAGS_LOGGED for row in evidence.records.settings):
        return None
    checks, nodes = [], []
    lacked: dict[str, set[Needs | None]] = defaultdict(set)
    for subject in subjects(evidence, pods):
        for name, outcome in node_checks.run(subject):
            lacked[name].add(outcome if isinstance(outcome, Needs) else None)
            checks += [] if isinstance(outcome, Needs) else [_node_check(raised, subject) for raised in outcome]
        nodes.append(_node_audit(subject))
    checks += [_pod_check(raised, pod) for pod in pods for raised in pod_checks.run(evidence, pod)]
    checks = _folded([*checks, *map(_growth_check, growth.run(evidence)), *map(_filling_check, filling.run(evidence))])
    needs = {
        name: Needs.AGREEMENT if Needs.AGREEMENT in lacked[name] else check.needs
        for name, check in node_checks.CHECKS.items()
        if None not in lacked[name]
    }
    needs |= dict.fromkeys(() if pods else pod_checks.NAMES, Needs.SPECS)
    needs |= {} if evidence.records.series else {growth.NAME: Needs.HISTORY}
    return Audit(
        headline=words.audit_headline(check.severity for check in checks),
        checks=checks,
        not_run=[NotRun(name, words.NEEDS[need]) for name, need in needs.items()],
        nodes=nodes,
        notes=notes_of(evidence),
    )


def audit(clusters: list[tuple[Cluster, Evidence]]) -> Audit | None:
    """Return None where the evidence holds neither settings nor specs."""
    parts = [(cluster, own) for cluster, evidence in clusters if (own := _of_cluster(evidence))]
    for cluster, own in parts:
        for node in own.nodes:
            node.cluster = cluster.name
        for check in own.checks if len(clusters) > 1 else ():
            check.summary = f"In {cluster.label}: {check.summary}"
    if len(parts) < 2:
        return parts[0][1] if parts else None
    checks = _folded([check for _, own in parts for check in own.checks])
    return Audit(
        headline=words.audit_headline(check.severity for check in checks),
        checks=checks,
        not_run=list({skipped.check: skipped for _, own in parts for skipped in own.not_run}.values()),
        nodes=[node for _, own in parts for node in own.nodes],
        notes=list(dict.fromkeys(note for _, own in parts for note in own.notes)),
    )
