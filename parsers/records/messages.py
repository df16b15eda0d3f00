"""Which record each kind of message has, and how one is built from fields or read back from storage."""

from collections.abc import Iterable
from typing import Any

import msgspec

from parsers.records import kernel, node_logs
from parsers.records.common import Kind, Message

_KINDS_OF: dict[type[Message], tuple[Kind, ...]] = {
    kernel.OomInvoked: (Kind.OOM_INVOKED,),
    kernel.OomCounter: (Kind.OOM_COUNTER,),
    kernel.OomFigures: (Kind.OOM_CGROUP, Kind.OOM_FIGURES),
    kernel.OomTable: (Kind.OOM_TABLE,),
    kernel.OomTask: (Kind.OOM_TASK,),
    kernel.NoVictim: (Kind.OOM_NO_VICTIM,),
    kernel.OomScope: (Kind.OOM_TASK_IN, Kind.OOM_SUMMARY, Kind.OOM_GROUP),
    kernel.Kill: (Kind.OOM_CHOSE, Kind.OOM_KILLED, Kind.OOM_EXITING, Kind.OOM_REAPED, Kind.KILL_REPORTED),
    kernel.SystemOom: (Kind.SYSTEM_OOM,),
    kernel.UserspaceKill: (Kind.USERSPACE_KILL,),
    node_logs.Version: (Kind.VERSION, Kind.OOM_CPU, Kind.BOOTED),
    node_logs.Edge: (Kind.ROUTINE,),
    node_logs.Section: (Kind.SECTION,),
    node_logs.StartupSetting: (Kind.SETTING,),
    node_logs.Image: (
        Kind.IMAGE_REMOVAL_STARTED, Kind.IMAGE_REMOVAL_REQUESTED, Kind.IMAGE_REMOVAL_DONE, Kind.IMAGE_REMOVAL_FAILED,
        Kind.IMAGE_REFERENCE_DELETED, Kind.IMAGE_NAMED, Kind.PULL_FAILED,
    ),
    node_logs.RuntimeConfig: (Kind.RUNTIME_CONFIGURED,),
    node_logs.Pressure: (
        Kind.RECLAIM_STARTED, Kind.RECLAIM_SUFFICED, Kind.MUST_EVICT, Kind.THRESHOLD_IN_GRACE, Kind.PRESSURE_ON,
        Kind.PRESSURE_OFF, Kind.REJECTED, Kind.NODE_NOT_READY,
    ),
    node_logs.Reclaim: (Kind.IMAGE_RECLAIM_STARTED,),
    node_logs.Freeing: (Kind.GC_TRIGGERED, Kind.GC_FELL_SHORT, Kind.RECLAIM_FAILED),
    node_logs.LowOnResource: (Kind.LOW_ON_RESOURCE,),
    node_logs.StorageOverrun: (Kind.OVER_EMPTYDIR_LIMIT, Kind.OVER_POD_STORAGE, Kind.OVER_CONTAINER_STORAGE),
    node_logs.Disruption: (
        Kind.POD_EVICTED, Kind.PREEMPTED, Kind.KUBELET_PREEMPTED, Kind.TAINT_EVICTED, Kind.API_EVICTED, Kind.SHUT_DOWN,
        Kind.DISRUPTED, Kind.DISRUPTION_ANNOUNCED, Kind.EVICTION_REFUSED,
    ),
    node_logs.PodList: (Kind.PODS_RANKED, Kind.PODS_AWAITED, Kind.PODS_CLEANED),
    node_logs.Deletion: (Kind.POD_DELETED,),
    node_logs.Running: (Kind.CONTAINER_RUNNING,),
    node_logs.Ending: (Kind.CONTAINER_ENDED,),
    node_logs.Stop: (Kind.CONTAINER_STOPPING,),
    node_logs.Probe: (Kind.PROBE_FAILED, Kind.PROBE_RESTART),
    node_logs.PodRow: (Kind.POD_ROW,),
    node_logs.LookAlike: (Kind.LOOK_ALIKE,),
    node_logs.Mention: (Kind.MENTION,),
}  # fmt: skip
RECORDS: tuple[type[Message], ...] = (Message, *_KINDS_OF)
RECORD_OF = dict.fromkeys(Kind, Message) | {kind: record for record, kinds in _KINDS_OF.items() for kind in kinds}
_FIELDS_OF = {kind: frozenset(record.__struct_fields__) for kind, record in RECORD_OF.items()}


def message_of(fields: dict[str, Any]) -> Message:
    """Build the record of `fields["kind"]`. klog's shared keys and an event's subject may give more than it holds."""
    kind = fields["kind"]
    if not (known := _FIELDS_OF[kind]).issuperset(fields):
        fields = {name: value for name, value in fields.items() if name in known}
    return RECORD_OF[kind](**fields)


class _Kinded(msgspec.Struct):
    kind: Kind


def decode_messages(rows: Iterable[bytes | str | msgspec.Raw]) -> list[Message]:
    """Read stored rows, each a JSON object, back into their records."""
    kind_of = msgspec.json.Decoder(_Kinded).decode
    decoders = {kind: msgspec.json.Decoder(record).decode for kind, record in RECORD_OF.items()}
    return [decoders[kind_of(row).kind](row) for row in rows]
