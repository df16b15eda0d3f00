"""What a record's text field holds. A ticket treats the field by this, and drops one that does not say."""

from enum import Enum, auto
from typing import Annotated


class Holds(Enum):
    NODE = auto()
    NODE_GROUP = auto()
    CLUSTER = auto()
    ADDRESS = auto()  # A host's address, or its name.
    NAMESPACE = auto()
    POD = auto()
    CONTAINER = auto()
    WORKLOAD = auto()  # KIND/NAME.
    VOLUME = auto()
    RELEASE = auto()  # A Helm release or chart, an application, or a policy object such as a LimitRange.
    PROCESS = auto()
    PRIORITY_CLASS = auto()
    ACTOR = auto()  # A pod, a user or a controller that asked for something.
    TAINT = auto()
    IMAGE = auto()
    PATH = auto()  # On a node.
    CGROUP = auto()
    ID = auto()  # One identifier, or several with spaces between them.
    LEGEND = auto()  # Free text, of which only the names of pods and containers count.
    VERSION = auto()
    TERM = auto()  # Ought to be one of Kubernetes' or the kernel's own words.
    AMOUNT = auto()  # A number, a quantity, a duration or a term.
    OWN = auto()  # Made by a parser from a fixed choice or from digits, so it can name nothing.
    PRIVATE = auto()  # Never leaves the machine.


NodeText = Annotated[str, Holds.NODE]
NodeGroupText = Annotated[str, Holds.NODE_GROUP]
ClusterText = Annotated[str, Holds.CLUSTER]
AddressText = Annotated[str, Holds.ADDRESS]
NamespaceText = Annotated[str, Holds.NAMESPACE]
PodText = Annotated[str, Holds.POD]
ContainerText = Annotated[str, Holds.CONTAINER]
WorkloadText = Annotated[str, Holds.WORKLOAD]
VolumeText = Annotated[str, Holds.VOLUME]
ReleaseText = Annotated[str, Holds.RELEASE]
ProcessText = Annotated[str, Holds.PROCESS]
PriorityClassText = Annotated[str, Holds.PRIORITY_CLASS]
ActorText = Annotated[str, Holds.ACTOR]
TaintText = Annotated[str, Holds.TAINT]
PathText = Annotated[str, Holds.PATH]
ImageText = Annotated[str, Holds.IMAGE]
CgroupText = Annotated[str, Holds.CGROUP]
IdText = Annotated[str, Holds.ID]
LegendText = Annotated[str, Holds.LEGEND]
VersionText = Annotated[str, Holds.VERSION]
TermText = Annotated[str, Holds.TERM]
AmountText = Annotated[str, Holds.AMOUNT]
OwnText = Annotated[str, Holds.OWN]
PrivateText = Annotated[str, Holds.PRIVATE]
