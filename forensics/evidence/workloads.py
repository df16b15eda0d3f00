"""A workload as it is now: what its next pod would ask for, and what its namespace would admit."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from forensics.evidence.identity import Identity
from forensics.evidence.pods import PodRecord, PodSpec
from forensics.mechanisms import admission
from forensics.mechanisms.admission import Ask, Bounds, PodAsk, Quota, Violation
from parsers.records.objects import Bounded, Constraint, Container, Pod, Strategy
from parsers.records.revisions import Revision
from parsers.records.sources import Records

# Containers that a webhook adds to each pod, by the start of their names.
INJECTORS = {
    "istio-": "istio", "linkerd-": "linkerd", "vault-agent": "vault", "daprd": "dapr", "consul-dataplane": "consul",
    "kuma-": "kuma",
}  # fmt: skip
_USUAL_STRATEGIES: dict[str, Strategy] = {
    "Deployment": "surge", "StatefulSet": "ordered", "DaemonSet": "replace", "ReplicaSet": "on_delete",
}  # fmt: skip
_Key = tuple[str | None, str | None]


def injector(name: str | None) -> str | None:
    return next((mesh for prefix, mesh in INJECTORS.items() if (name or "").startswith(prefix)), None)


def ask_of(container: Container, resource: Bounded) -> Ask:
    if resource == "memory":
        return Ask(container.memory_request_bytes, container.memory_limit_bytes, container.role)
    return Ask(container.storage_request_bytes, container.storage_limit_bytes, container.role)


class Workload(Struct, eq=False):
    """A pod without an owner is a workload of the kind `Pod`."""

    namespace: str | None
    kind: str
    name: str | None
    pods: list[PodRecord]  # The newest last.
    newest: PodSpec
    template: Pod  # Its own, its newest revision's, or else what its newest pod shows of it.
    is_shown: bool  # So an amount that `template` gives is written there, and is no default.
    injected: tuple[Container, ...]
    constraints: list[Constraint]
    are_constraints_shown: bool  # Or shown to be none.

    @property
    def strategy(self) -> Strategy | None:
        return self.template.strategy or _USUAL_STRATEGIES.get(self.kind)

    @property
    def operator(self) -> str | None:
        """Return KIND/NAME of the resource that controls it."""
        return self.template.owner if self.template.is_template else None

    @property
    def live_pods(self) -> list[PodRecord]:
        return [
            pod
            for pod in self.pods
            if pod.snapshots and not pod.is_gone and pod.last_phase not in ("Succeeded", "Failed")
        ]

    def container(self, name: str | None) -> Container | None:
        return PodSpec(self.template, False).container(name)

    def bounds(self, resource: Bounded) -> list[Bounds]:
        return [
            Bounds(
                row.name,
                row.scope == "Pod",
                *(row.min_bytes, row.max_bytes, row.ratio),
                Ask(row.default_request_bytes, row.default_limit_bytes),
            )
            for row in self.constraints
            if row.resource == resource and row.scope in ("Container", "Pod")
        ]

    def pod_ask(self, resource: Bounded, changed: Mapping[str | None, Ask] | None = None) -> PodAsk:
        """Return what a new pod would ask for. In `changed`, None stands for the pod's own resources."""
        changed, template = changed or {}, self.template
        own = Ask(template.memory_request_bytes, template.memory_limit_bytes) if resource == "memory" else Ask()
        containers = (*template.containers, *self.injected)
        return PodAsk(
            tuple(changed.get(container.name or "", ask_of(container, resource)) for container in containers),
            changed.get(None, own),
        )

    def ask(self, name: str | None, resource: Bounded) -> Ask:
        """Return what a container of a new pod would have, with the defaults filled in."""
        own = self.container(name) or next((other for other in self.injected if other.name == name), None)
        if own and own.is_defaulted:
            own = self.newest.container(name)
        asked = ask_of(own, resource) if own else Ask()
        return admission.defaulted(PodAsk((asked,)), self.bounds(resource)).containers[0]

    def violation(self, resource: Bounded, changed: Mapping[str | None, Ask]) -> Violation | None:
        quotas = [
            Quota(row.name, row.scope == "limits", row.max_bytes or 0, row.used_bytes or 0)
            for row in self.constraints
            if row.resource == resource and row.scope in ("requests", "limits")
            if row.priority_class in (None, self.template.priority_class)
        ]
        live = len(self.live_pods)
        return admission.violation(
            self.pod_ask(resource),
            self.pod_ask(resource, changed),
            self.bounds(resource),
            quotas,
            replicas=max(self.template.replicas or 1, live),
            overlaps=self.strategy in ("surge", "paused") or self.kind == "CronJob" or not live,
        )


def with_real_owners(records: Records) -> Records:
    """Return the records with each pod under the owner of its ReplicaSet or Job, where that is shown."""
    above: dict[_Key, str | None] = {(row.namespace, row.name): row.workload for row in records.revisions}
    above |= {
        (row.namespace, row.workload): row.owner if (row.owner or "").startswith("CronJob/") else row.workload
        for row in records.pods
        if row.is_template and row.pod_uid and (row.workload or "").startswith(("Job/", "ReplicaSet/"))
    }
    if not above:
        return records
    tops = ((row, above.get((row.namespace, row.owner), row.workload)) for row in records.pods)
    pods = [row if row.is_template or top == row.workload else replace(row, workload=top) for row, top in tops]
    return replace(records, pods=pods)


class Workloads:
    def __init__(self, records: Records, identity: Identity) -> None:
        self._identity = identity
        self._known: dict[object, Workload] = {}
        templates = sorted((row for row in records.pods if row.is_template), key=lambda row: row.resource_version or 0)
        self._templates: dict[_Key, Pod] = {(row.namespace, row.workload): row for row in templates}
        self.revisions: dict[_Key, dict[str, Revision]] = defaultdict(dict)
        # Of two saved copies, the one with the higher number is the later.
        for revision in sorted(records.revisions, key=lambda revision: revision.number or 0):
            self.revisions[revision.namespace, revision.workload][revision.name] = revision
        self._constraints: dict[str | None, list[Constraint]] = defaultdict(list)
        self._were_listed = any(source.source.endswith("evidence/constraints.json") for source in records.sources)
        for row in records.constraints:
            self._constraints[row.namespace].append(row)

    @cached_property
    def _pods(self) -> dict[_Key, list[PodRecord]]:
        found = defaultdict(list)
        for pod in self._identity.pods:
            found[pod.namespace, pod.workload].append(pod)
        return found

    def pods(self, namespace: str | None, workload: str | None) -> list[PodRecord]:
        return self._pods.get((namespace, workload), []) if workload else []

    def of(self, pod: PodRecord) -> Workload:
        key = (pod.namespace, pod.workload) if pod.workload else pod
        if key not in self._known:
            self._known[key] = self._workload(pod)
        return self._known[key]

    def _template(self, pod: PodRecord, newest: Pod) -> Pod | None:
        key = pod.namespace, pod.workload
        # A manifest need not name its namespace.
        if (own := self._templates.get(key) or self._templates.get((None, pod.workload))) and own.containers:
            return own
        revisions = [row for row in self.revisions.get(key, {}).values() if row.containers]
        if not revisions or (len(revisions) > 1 and not all(row.number for row in revisions)):
            return None
        return replace(newest, containers=max(revisions, key=lambda row: row.number or 0).containers)

    def _workload(self, pod: PodRecord) -> Workload:
        def age(other: PodRecord) -> tuple[bool, int, int]:
            spec = self._identity.spec_at(other, None)
            has_spec = any(container.has_spec or container.memory_limit_bytes for container in spec.containers)
            return has_spec, other.created.at if other.created else 0, spec.memory_limit or 0

        pods = sorted(self.pods(pod.namespace, pod.workload) or [pod], key=age)
        newest = self._identity.spec_at(pods[-1], None)
        kind, _, name = (pod.workload or f"Pod/{pod.name or ''}").partition("/")
        shown = self._template(pod, newest.shown) if pod.workload else None
        if shown:
            written = {container.name for container in shown.containers}
            injected = tuple(container for container in newest.containers if container.name not in written)
        else:
            injected = tuple(container for container in newest.containers if pod.workload and injector(container.name))
        template = shown or replace(
            newest.shown, containers=tuple(container for container in newest.containers if container not in injected)
        )
        if not template.managed_by and (marks := newest.shown).managed_by:
            template = replace(
                template, managed_by=marks.managed_by, manager_name=marks.manager_name, chart=marks.chart
            )
        is_shown, constraints = bool(shown) or kind == "Pod", self._constraints.get(pod.namespace, [])
        are_shown = bool(constraints) or self._were_listed
        return Workload(
            pod.namespace, kind, name or None, pods, newest, template, is_shown, injected, constraints, are_shown
        )
