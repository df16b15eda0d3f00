"""Map a pod's tree to its row, and to the messages in its status."""

import marshal
from collections.abc import Iterator

from msgspec.structs import replace

from parsers.kubectl import owners
from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import PROBES, Tree, amount, branch, branches, container_reason, moment, number, text
from parsers.kubectl.volumes import mounts
from parsers.patterns import regex
from parsers.records.common import Channel, Kind, Stamp
from parsers.records.objects import Container, EmptyDir, Heap, Pod, Spelling
from parsers.values.heap import heap_ceiling
from parsers.values.quantities import canonical, usual_spelling
from parsers.values.stamps import stamp
from parsers.wordings.events import read_notice
from parsers.wordings.wording import Fields, container_id

_DEFAULTED = regex(r"[:;] ([\w, -]+) limit for (?:init )?container ([\w-]+)")
_RESIZED = regex(r"updated by ([\w.-]+):.*memory")
_CORES = regex(r"(\d{1,9}(?:\.\d{1,9})?)(m?)")
_CLIENTS = "mongosh mongo redis-cli psql pg_isready mysql mysqladmin curl wget celery python python3 node java beam.smp"
# By the command, the name that the kernel's task table shows.
_PROBE_PROGRAMS = {name: name for name in _CLIENTS.split()} | {
    "rabbitmqctl": "beam.smp", "rabbitmq-diagnostics": "beam.smp", "nodetool": "java",
}  # fmt: skip
_SLOTS = ("state", "lastState", "someState")
_REMEMBERED_CONTAINERS = 4096
_ALIKE: dict[bytes, Container] = {}


def container_heap(spec: Tree) -> Heap | None:
    if not (spec.get("env") or spec.get("args") or spec.get("command")):
        return None
    command, arguments = (
        list(map(str, words)) if isinstance(words := spec.get(key), list) else [] for key in ("command", "args")
    )
    variables = {str(entry.get("name")): str(entry["value"]) for entry in branches(spec, "env") if "value" in entry}
    return heap_ceiling(command, arguments, variables)


def probe_program(spec: Tree) -> str | None:
    """Return the well-known client that an exec probe runs. Any other word of its command may be secret."""
    for key in PROBES:
        if key in spec and isinstance(command := branch(branch(spec, key), "exec").get("command"), list):
            words = (word.rpartition("/")[2] for word in " ".join(map(str, command)).split())
            if program := next(filter(None, map(_PROBE_PROGRAMS.get, words)), None):
                return program
    return None


def _cores(written: str) -> float | None:
    found = _CORES.fullmatch(written)
    return float(found[1]) / (1000 if found[2] else 1) if found else None


def _latest(status: Tree) -> Stamp | None:
    """Return the latest time in a status. The API writes them all alike, so they compare as text."""
    times = [condition.get("lastTransitionTime") for condition in branches(status, "conditions")]
    times.append(status.get("startTime"))
    for container in branches(status, "containerStatuses"):
        for slot in _SLOTS:
            if (states := container.get(slot)) and isinstance(states, dict):
                for state in states.values():
                    times.append(isinstance(state, dict) and (state.get("finishedAt") or state.get("startedAt")))
    written = [time for time in times if isinstance(time, str)]
    if written and (latest := max(written)).endswith("Z") and "".join(written).count("Z") == len(written):
        return stamp(latest)
    return max(filter(None, map(stamp, written)), key=lambda stamp: stamp.wall_us or 0, default=None)


def _container(spec: Tree, status: Tree, is_init: bool) -> Container:
    """Return a container's record. Replicas share one record, which is worked out once."""
    said = spec, status.get("name"), status.get("image"), status.get("resources"), is_init
    try:
        key = marshal.dumps(said, 2)
    except ValueError:  # A paste's values remember their lines, and are few.
        return _new_container(spec, status, is_init)
    if not (known := _ALIKE.get(key)):
        if len(_ALIKE) > _REMEMBERED_CONTAINERS:
            _ALIKE.clear()
        known = _ALIKE[key] = _new_container(spec, status, is_init)
    return known


def _new_container(spec: Tree, status: Tree, is_init: bool) -> Container:
    # After an in-place resize, the status holds what the container really runs with.
    resources = branch(status, "resources") or branch(spec, "resources")
    requests, limits = branch(resources, "requests"), branch(resources, "limits")
    return Container(
        text(spec, "name") or text(status, "name"),
        ("sidecar" if spec.get("restartPolicy") == "Always" else "init") if is_init else "regular",
        text(spec, "image") or text(status, "image"),
        has_spec="resources" in spec or "image" in spec,
        memory_request_bytes=amount(requests, "memory"),
        memory_limit_bytes=amount(limits, "memory"),
        storage_request_bytes=amount(requests, "ephemeral-storage"),
        storage_limit_bytes=amount(limits, "ephemeral-storage"),
        heap=container_heap(spec),
        spellings=_spellings(resources),
        has_limits=bool(limits),
        cpu_limit=_cores(text(limits, "cpu") or ""),
        probe_program=probe_program(spec),
    )


def _spelling(field: str, tree: Tree, key: str) -> tuple[Spelling, ...]:
    if (value := amount(tree, key)) is None or (written := text(tree, key) or "") == usual_spelling(value):
        return ()
    return (Spelling(field, stored),) if (stored := canonical(written)) != usual_spelling(value) else ()


def _spellings(resources: Tree) -> tuple[Spelling, ...]:
    return tuple(
        spelling
        for part in ("requests", "limits")
        for key in ("memory", "ephemeral-storage")
        for spelling in _spelling(f"{part}.{key}", branch(resources, part), key)
    )


def _with_defaults_marked(containers: tuple[Container, ...], spec: Tree, said: str) -> Iterator[Container]:
    """`said` is as "LimitRanger plugin set: cpu request for container a; cpu, memory limit for container a"."""
    added = {name: set(keys.split(", ")) for keys, name in _DEFAULTED.findall(said)}
    limited = {
        text(item, "name"): set(branch(branch(item, "resources"), "limits"))
        for item in (*branches(spec, "containers"), *branches(spec, "initContainers"))
    }
    for container in containers:
        keys = added.get(container.name or "", set())
        yield replace(
            container, is_defaulted="memory" in keys, has_limits=bool(limited.get(container.name, keys) - keys)
        )


def _empty_dirs(spec: Tree, pod: str | None) -> Iterator[EmptyDir]:
    # A StatefulSet puts its claims before the volumes of its template.
    volumes = (
        volume
        for volume in branches(spec, "volumes")
        if text(branch(volume, "persistentVolumeClaim"), "claimName") != f"{volume.get('name')}-{pod}"
    )
    for position, volume in enumerate(volumes):
        if isinstance(source := volume.get("emptyDir"), dict):
            in_memory, spellings = text(source, "medium") == "Memory", _spelling("sizeLimit", source, "sizeLimit")
            yield EmptyDir(text(volume, "name"), in_memory, amount(source, "sizeLimit"), position, spellings)


def _containers(spec: Tree, status: Tree) -> tuple[Container, ...]:
    found = []
    for specs, statuses in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        if specs not in spec and statuses not in status:
            continue
        shown = {text(item, "name"): item for item in branches(status, statuses)}
        is_init = specs != "containers"
        found += [_container(item, shown.pop(text(item, "name"), {}), is_init) for item in branches(spec, specs)]
        found += [_container({}, status, is_init) for status in shown.values()]
    return tuple(found)


def read_pod(sink: Sink, tree: Tree, pointer: str, template_of: str | None = None) -> Pod:
    metadata, spec, status = branch(tree, "metadata"), branch(tree, "spec"), branch(tree, "status")
    name, resources = text(metadata, "name"), branch(spec, "resources")
    owner, annotations, containers = (
        owners.controller(metadata),
        branch(metadata, "annotations"),
        _containers(spec, status),
    )
    if defaults := text(annotations, "kubernetes.io/limit-ranger"):
        containers = tuple(_with_defaults_marked(containers, spec, defaults))
    resized = "vpaUpdates" in annotations and _RESIZED.search(str(annotations["vpaUpdates"]))
    subject: Fields = {
        "node": text(spec, "nodeName"),
        "namespace": text(metadata, "namespace"),
        "pod": name,
        "pod_uid": text(metadata, "uid"),
        "snapshot": str(len(sink.records.pods)),
    }
    pod = Pod(
        sink.cite(f"{pointer}/metadata/name", f"name: {name}", metadata.get("name")),
        **subject,
        mirror_of=text(annotations, "kubernetes.io/config.mirror"),
        workload=f"{template_of}/{name}" if template_of else owner and owners.workload_of(metadata, owner),
        is_template=template_of is not None,
        phase=text(status, "phase"),
        qos_class=text(status, "qosClass"),
        priority=number(spec, "priority"),
        priority_class=text(spec, "priorityClassName"),
        grace_s=number(spec, "terminationGracePeriodSeconds"),
        memory_request_bytes=amount(branch(resources, "requests"), "memory") if resources else None,
        memory_limit_bytes=amount(branch(resources, "limits"), "memory") if resources else None,
        created=moment(status, "startTime") or moment(metadata, "creationTimestamp"),
        observed=_latest(status),
        resource_version=number(metadata, "resourceVersion"),
        owner=owner,
        owner_uid=owners.uid_of(metadata, owner) if owner else None,
        has_metadata=bool(subject["pod_uid"] and "containers" in spec),
        **owners.managed(metadata)._asdict(),
        vpa_name=resized[1] if resized else None,
        spellings=_spellings(resources) if resources else (),
        is_down=any(
            item.get("ready") in (False, "False") or "waiting" in branch(item, "state")
            for key in ("containerStatuses", "initContainerStatuses")
            for item in branches(status, key)
        ),
        memory_overhead_bytes=amount(branch(spec, "overhead"), "memory") if "overhead" in spec else None,
        containers=containers,
        mounts=tuple(mounts(spec)) if "volumes" in spec else (),
        empty_dirs=tuple(_empty_dirs(spec, name)) if "volumes" in spec else (),
    )
    sink.records.pods.append(pod)
    _read_ending(sink, tree, pod, subject, pointer)
    for key in ("containerStatuses", "initContainerStatuses"):
        for index, container in enumerate(branches(status, key)):
            _read_states(sink, container, subject, f"{pointer}/status/{key}/{index}")
    return pod


def read_workload(sink: Sink, tree: Tree, pointer: str, kind: str) -> str:
    spec = branch(tree, "spec")
    template = branch(branch(branch(spec, "jobTemplate"), "spec") or spec, "template")
    pod = read_pod(sink, {"metadata": tree.get("metadata"), "spec": template.get("spec")}, pointer, kind)
    pod.strategy = owners.strategy(kind, spec)
    pod.replicas = number(spec, "replicas") or number(branch(tree, "status"), "desiredNumberScheduled")
    return "manifest"


def _read_ending(sink: Sink, tree: Tree, pod: Pod, subject: Fields, pointer: str) -> None:
    metadata, status = branch(tree, "metadata"), branch(tree, "status")
    if deleted := text(metadata, "deletionTimestamp"):
        fields = {"kind": Kind.POD_DELETED, "stamp": moment(metadata, "deletionTimestamp")}
        fields["grace_s"] = number(metadata, "deletionGracePeriodSeconds")  # type: ignore[assignment]
        origin = sink.cite(
            f"{pointer}/metadata/deletionTimestamp", f"deletionTimestamp: {deleted}", metadata["deletionTimestamp"]
        )
        sink.say(subject | fields, Channel.STATUS, origin)
    said = [(status, "/status")] if status.get("reason") or status.get("message") else []
    # The control plane takes back a condition that no deletion followed.
    is_stale = pod.pod_uid is not None and pod.phase == "Running" and not deleted
    for index, condition in enumerate(branches(status, "conditions")):
        is_set = (
            condition.get("type", "DisruptionTarget") == "DisruptionTarget" and text(condition, "status") != "False"
        )
        is_disrupted = is_set and (not is_stale or condition.get("reason") == "TerminationByKubelet")
        if is_disrupted or condition.get("type") == "PodResizePending":
            said.append((condition, f"/status/conditions/{index}"))
    for part, where in said:
        reason = text(part, "reason")
        reading = read_notice(reason, text(part, "message") or "")
        if not reading and not reason and part.get("type") == "DisruptionTarget":
            reading = {"kind": Kind.DISRUPTED, "reason": "DisruptionTarget"}, "DisruptionTarget"
        if not reading:
            continue
        fields = subject | reading[0] | {"stamp": moment(part, "lastTransitionTime")}
        if fields["kind"] is Kind.REJECTED:
            fields["stamp"] = pod.created
        has_words = reading[1] != reason
        value = (part.get("message") if has_words else None) or part.get("reason") or part.get("type")
        quoted = f"{reason}: {reading[1]}" if has_words and reason else reading[1]
        sink.say(fields, Channel.STATUS, sink.cite(f"{pointer}{where}", quoted, value))


def _read_states(sink: Sink, container: Tree, subject: Fields, pointer: str) -> None:
    current_id = container_id(text(container, "containerID") or "")
    subject = subject | {"container": text(container, "name"), "restart_count": number(container, "restartCount")}
    state = branch(container, "state")
    if current_id and "running" in state:
        fields: Fields = {"kind": Kind.CONTAINER_RUNNING, "container_id": current_id}
        fields["first"] = moment(branch(state, "running"), "startedAt")
        origin = sink.cite(f"{pointer}/state", f"running: {current_id}", container["containerID"])
        sink.say(subject | fields, Channel.STATUS, origin)
    waiting = branch(state, "waiting")
    reading = read_notice(None, text(waiting, "message") or "") if waiting else None
    if reading and reading[0]["kind"] in (Kind.PULL_FAILED, Kind.START_OOM_KILLED):
        origin = sink.cite(f"{pointer}/state/waiting", reading[1], waiting["message"])
        sink.say(subject | reading[0], Channel.STATUS, origin)
    for slot in _SLOTS:
        if not container.get(slot) or not (ended := branch(branch(container, slot), "terminated")):
            continue
        reason, exit_code = text(ended, "reason"), number(ended, "exitCode")
        reason = reason and container_reason(reason)
        said, value = f"reason: {reason}, exitCode: {exit_code}", ended.get("reason") or ended.get("exitCode")
        if reason != "OOMKilled" and "OOM-killed" in (text(ended, "message") or ""):
            reason, said, value = "StartOOMKilled", "message: OOM-killed", ended["message"]
        elif reason != "OOMKilled" and exit_code == 137:
            value = ended["exitCode"]
        # The status names the last container while it waits, and its replacement once that runs.
        is_current = slot == "state" or (slot == "lastState" and waiting.get("reason") == "CrashLoopBackOff")
        fields = {
            "kind": Kind.CONTAINER_ENDED,
            "container_id": container_id(text(ended, "containerID") or "") or (current_id if is_current else None),
            "reason": reason,
            "exit_code": exit_code,
            "slot": slot,
            "first": moment(ended, "startedAt"),
            "stamp": moment(ended, "finishedAt"),
        }
        if value is not None:
            sink.say(subject | fields, Channel.STATUS, sink.cite(f"{pointer}/{slot}/terminated", said, value))
