"""Choose the observations that a ticket's findings and problems rest on."""

from msgspec.structs import replace

from forensics.analysis import Analysis, ClusterAnalysis
from forensics.evidence.nodes import node_name
from forensics.evidence.pods import PodRecord
from parsers.records.common import Kind, Message
from parsers.records.node_logs import Image
from parsers.records.samples import Series
from parsers.records.sources import ROW_TABLES, Records
from reports.facts import DeletionFacts, EvictionFacts, OomFacts
from reports.spelling import qualified

# Without these, a report with no findings would read as an all-clear.
_UNEXPLAINED = frozenset({Kind.MENTION, Kind.LOOK_ALIKE, Kind.POD_ROW, Kind.CONTAINER_ENDED})


def _pods(analysis: ClusterAnalysis, short_nodes: set[str | None]) -> set[PodRecord]:
    """Return the pods that findings name, the other replicas of a culprit, and all on a node that ran short."""
    labels: set[str | None] = set()
    for finding in analysis.report.findings:
        if isinstance(finding.facts, EvictionFacts):
            labels |= {finding.facts.preemptor, *(row.pod for row in finding.facts.ranking or ())}
        elif isinstance(finding.facts, OomFacts):
            labels |= {name.rpartition("/")[0] for name in finding.facts.also_flagged or ()}
    named = {verdict.pod for verdict in analysis.verdicts} | {
        pod for problem in analysis.root_causes for pod in problem.pods
    }
    labels |= {qualified(loop.namespace, loop.pod) for loop in analysis.report.restarts}
    workloads = {(pod.namespace, pod.workload) for pod in named if pod and pod.workload}
    return {
        pod
        for pod in analysis.evidence.identity.pods
        if pod in named
        or pod.label in labels
        or (pod.node_id and node_name(pod.node_id) in short_nodes)
        or (pod.namespace, pod.workload) in workloads
    }


def _needed(analysis: ClusterAnalysis) -> Records:
    records, identity, findings = analysis.evidence.records, analysis.evidence.identity, analysis.report.findings
    short_nodes = {node_name(shortage.node_id) for shortage in analysis.shortages.values()}
    short_nodes |= {problem.verdicts[0].node for problem in analysis.root_causes if problem.facts.consumers}
    nodes = {finding.node for finding in findings}
    pods = _pods(analysis, short_nodes)
    names = {pod.name for pod in pods}
    workloads = {(pod.namespace, pod.workload) for pod in pods}
    shown = {id(snapshot) for pod in pods for snapshot in pod.snapshots}
    owners = workloads | {(snapshot.namespace, snapshot.owner) for pod in pods for snapshot in pod.snapshots}
    shown |= {id(row) for row in records.pods if row.is_template and (row.namespace, row.workload) in owners}
    namespaces = {pod.namespace for pod in pods}
    images = {
        image
        for finding in findings
        if isinstance(finding.facts, DeletionFacts)
        for image in (finding.image, *(finding.facts.names or ()))
    }

    def is_needed(row: Message) -> bool:
        if isinstance(row, Image) and row.kind in (Kind.IMAGE_NAMED, Kind.PULL_FAILED):
            return row.image in images or row.image_name in images
        if row.kind is Kind.MENTION or (not findings and row.kind in _UNEXPLAINED):
            return True
        run = identity.by_id.get(row.container_id or row.sandbox_id or "")
        pod = identity.pod_of(row) or (run.pod if run else None)
        return pod is None or pod in pods

    def is_charted(row: Series) -> bool:
        if row.node in short_nodes:
            return True
        return row.pod in names if row.pod else bool(findings) and (row.node in nodes or not row.node)

    return replace(
        records,
        messages=list(filter(is_needed, records.messages)),
        pods=[snapshot for snapshot in records.pods if id(snapshot) in shown],
        usage=[row for row in records.usage if not row.pod or row.pod in names or row.node in short_nodes],
        revisions=[row for row in records.revisions if (row.namespace, row.workload) in workloads],
        constraints=[row for row in records.constraints if row.namespace in namespaces],
        volumes=[row for row in records.volumes if row.namespace in namespaces],
        series=list(filter(is_charted, records.series)),
    )


def needed_records(analysis: Analysis) -> Records:
    """Leave out the pods, containers, images and series that nothing is about."""
    parts = list(map(_needed, analysis.clusters))
    tables = {name: [row for part in parts for row in getattr(part, name)] for name in ROW_TABLES}
    return replace(analysis.evidence.records, **tables)
