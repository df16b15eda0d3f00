"""Choose the observations that a ticket's findings and problems rest on."""

from msgspec.structs import replace

from forensics.analysis import Analysis
from forensics.evidence.nodes import node_name
from forensics.evidence.pods import PodRecord
from parsers.frames.common import Kind, Message
from parsers.frames.node_logs import Image
from parsers.frames.samples import Series
from parsers.frames.tables import Frames
from reports.facts import DeletionFacts, EvictionFacts, OomFacts

# Without these, a report with no findings would read as an all-clear.
_UNEXPLAINED = frozenset({Kind.MENTION, Kind.LOOK_ALIKE, Kind.POD_ROW, Kind.CONTAINER_ENDED})


def _pods(analysis: Analysis, short_nodes: set[str | None]) -> set[PodRecord]:
    """Return the pods that findings name, the other replicas of a culprit, and all on a node that ran short."""
    labels: set[str | None] = set()
    for each in analysis.report.findings:
        if isinstance(each.facts, EvictionFacts):
            labels |= {each.facts.preemptor, *(row.pod for row in each.facts.ranking or ())}
        elif isinstance(each.facts, OomFacts):
            labels |= {name.rpartition("/")[0] for name in each.facts.also_flagged or ()}
    named = {each.pod for each in analysis.verdicts} | {pod for cause in analysis.causes for pod in cause.pods}
    workloads = {(pod.namespace, pod.workload) for pod in named if pod and pod.workload}
    return {
        pod
        for pod in analysis.evidence.identity.pods
        if pod in named
        or pod.label in labels
        or (pod.machine and node_name(pod.machine) in short_nodes)
        or (pod.namespace, pod.workload) in workloads
    }


def needed_frames(analysis: Analysis) -> Frames:
    """Leave out the pods, containers, images and series that nothing is about."""
    frames, identity, findings = analysis.evidence.frames, analysis.evidence.identity, analysis.report.findings
    short_nodes = {node_name(each.machine) for each in analysis.shortages.values()}
    nodes = {each.node for each in findings}
    pods = _pods(analysis, short_nodes)
    shown = {id(snapshot) for pod in pods for snapshot in pod.snapshots}
    names = {pod.name for pod in pods}
    workloads = {(pod.namespace, pod.workload) for pod in pods}
    images = {
        image
        for each in findings
        if isinstance(each.facts, DeletionFacts)
        for image in (each.image, *(each.facts.names or ()))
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
        if row.host in short_nodes:
            return True
        return row.pod in names if row.pod else bool(findings) and (row.host in nodes or not row.host)

    return replace(
        frames,
        messages=list(filter(is_needed, frames.messages)),
        pods=[snapshot for snapshot in frames.pods if id(snapshot) in shown],
        usage=[row for row in frames.usage if not row.pod or row.pod in names or row.host in short_nodes],
        revisions=[row for row in frames.revisions if (row.namespace, row.workload) in workloads],
        series=list(filter(is_charted, frames.series)),
    )
