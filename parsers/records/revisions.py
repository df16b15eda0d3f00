"""A workload's revisions, as ReplicaSets and ControllerRevisions keep them."""

from msgspec import Struct

from parsers.records.common import Origin, Stamp
from parsers.records.objects import Container
from parsers.records.texts import ContainerText, NamespaceText, WorkloadText


class Invocation(Struct, frozen=True, gc=False):
    """Stands for a container's command, arguments and environment. In one source, equal ones have equal numbers."""

    container: ContainerText | None
    number: int


class Renumbered(Struct, frozen=True, gc=False):
    """A number that a revision bore before a rollback made it the newest again."""

    number: int


class Revision(Struct, gc=False):
    origin: Origin
    namespace: NamespaceText | None
    workload: WorkloadText
    name: WorkloadText  # Its own kind and name, which a Deployment's pods give as their owner.
    number: int | None = None
    created: Stamp | None = None
    containers: tuple[Container, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    earlier: tuple[Renumbered, ...] = ()
