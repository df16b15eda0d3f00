"""What a node runs, as far as that decides where its logs are."""

from collections import defaultdict
from enum import Enum
from typing import NamedTuple

from forensics.evidence.index import Evidence
from forensics.evidence.nodes import NodeId
from forensics.evidence.snapshots import agreed
from parsers.records.common import Kind
from parsers.records.kernel import OomScope, UserspaceKill
from parsers.records.node_logs import Edge, Version


class Distribution(Enum):
    """Each with the word that marks it in a version, an OS image or a program's name."""

    TALOS = "talos"
    K3S = "k3s"
    RKE2 = "rke2"
    K0S = "k0s"
    OPENSHIFT = "red hat enterprise linux coreos"


class Runtime(Enum):
    CRIO = "crio"
    DOCKER = "docker"
    CONTAINERD = "containerd"


class System(NamedTuple):
    distribution: Distribution | None = None
    runtime: Runtime | None = None
    is_gone: bool = False


def _marked[Marked: (Distribution, Runtime)](choices: type[Marked], signs: set[str]) -> Marked | None:
    text = " ".join(signs).lower().replace("cri-o", "crio")
    return next((choice for choice in choices if choice.value in text), None)


def _signs(evidence: Evidence) -> dict[NodeId | None, set[str]]:
    signs: dict[NodeId | None, set[str]] = defaultdict(set)
    for node_id, rows in evidence.node_rows.items():
        for row in rows:
            runtime = (row.runtime_version or "").partition("://")[0]  # RKE2's containerd has a k3s version.
            signs[node_id] |= set(filter(None, (row.kubelet_version, row.os_image, row.kernel_version, runtime)))
    for line in evidence.of(Kind.VERSION, Kind.OOM_CPU, Kind.BOOTED, Kind.ROUTINE, Kind.USERSPACE_KILL):
        if isinstance(line, Version | Edge | UserspaceKill):
            said = (
                line.version if isinstance(line, Version) else line.program if isinstance(line, Edge) else line.killer
            )
            signs[evidence.node_ids.of(line)].add(said or "")
    for scope in evidence.messages_as(OomScope, Kind.OOM_SUMMARY, Kind.OOM_TASK_IN):
        if "/crio-" in (scope.task_cgroup or ""):
            signs[evidence.node_ids.of(scope)].add(Runtime.CRIO.value)
    return signs


class Systems:
    def __init__(self, evidence: Evidence) -> None:
        self._of = {
            node_id: System(_marked(Distribution, signs), _marked(Runtime, signs))
            for node_id, signs in _signs(evidence).items()
        }
        self._gone = evidence.gone("node")
        shown = [system for system in self._of.values() if any(system)]
        self._of_all = agreed(shown)[0] or System()

    def of(self, node_id: NodeId | None) -> System:
        """Return a node's distribution and runtime.

        A node that shows nothing is taken to be like the others, where those are all alike.
        """
        own = self._of.get(node_id, System())
        system = own if any(own) else self._of_all
        return system._replace(is_gone=True) if node_id and node_id.name in self._gone else system
