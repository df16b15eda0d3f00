"""Map a ReplicaSet or a ControllerRevision to its record."""

import msgspec

from parsers.kubectl.pods import read_pod
from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, branch, branches, moment, number, text
from parsers.records.revisions import Invocation, Renumbered, Revision
from parsers.records.sources import Records
from parsers.values.quantities import integer

_NUMBER, _EARLIER = "deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"


def invocation_of(container: Tree) -> bytes:
    """Return a value that is equal for containers that are started alike. It may hold secrets, and is never kept."""
    return msgspec.json.encode(
        [container.get(key) or [] for key in ("command", "args", "env")], enc_hook=str, order="sorted"
    )


def read_revision(sink: Sink, tree: Tree, pointer: str, kind: str, invocations: dict[bytes, int]) -> bool:
    """Return False for one that no workload owns. `invocations` numbers those seen in the source so far."""
    metadata = branch(tree, "metadata")
    name, annotations = text(metadata, "name"), branch(metadata, "annotations")
    spec = branch(branch(branch(branch(tree, "data") or tree, "spec"), "template"), "spec")
    template = read_pod(Sink(sink.source, Records()), {"metadata": metadata, "spec": spec}, pointer, kind)
    if not template.owner:
        return False
    own_number = number(tree, "revision") or number(annotations, _NUMBER)
    earlier = map(integer, (text(annotations, _EARLIER) or "").split(","))
    said = f"{kind} {name}" + (f", revision {own_number}" if own_number else "")
    sink.records.revisions.append(
        Revision(
            sink.cite(f"{pointer}/metadata/name", said, metadata.get("name")),
            text(metadata, "namespace"),
            template.owner,
            f"{kind}/{name}",
            own_number,
            moment(metadata, "creationTimestamp"),
            template.containers,
            tuple(
                Invocation(text(container, "name"), invocations.setdefault(invocation_of(container), len(invocations)))
                for key in ("containers", "initContainers")
                for container in branches(spec, key)
            ),
            tuple(map(Renumbered, filter(None, earlier))),
        )
    )
    return True
