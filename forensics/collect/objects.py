"""Find the API objects that bear on a plan's scope: workloads, their revisions, pods, events and nodes."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from forensics.assemble.selection import Subject
from forensics.collect import strip
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap, Permission
from forensics.collect.kubectl import (
    CONTROLLER_REVISIONS,
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    EVENTS,
    JOBS,
    LIMIT_RANGES,
    NODES,
    PODS,
    QUOTAS,
    REPLICA_SETS,
    SERVICES,
    STATEFUL_SETS,
    VOLUMES,
    WORKLOADS,
    ApiResource,
    Kubectl,
    Listing,
    name_of,
    namespace_of,
)
from forensics.collect.running import Refusal, RefusedError
from forensics.collect.targets import Target, resource_called
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.patterns import regex
from parsers.records.samples import Series
from reports.document import Finding, Report

_REVISIONS = {DEPLOYMENTS: REPLICA_SETS, STATEFUL_SETS: CONTROLLER_REVISIONS, DAEMON_SETS: CONTROLLER_REVISIONS}
_NODE_EVENTS = Listing(EVENTS, "default", fields="involvedObject.kind=Node")
_CONSTRAINTS = (LIMIT_RANGES, QUOTAS)
_NODES_ASKED_SINGLY = 5
_SCHEDULED_JOB = regex(r"(.+)-\d{8,10}")


class Found(NamedTuple):
    """What a target came to. `exists` is None where the cluster would not say."""

    target: Target
    exists: bool | None
    pods: frozenset[str] = frozenset()  # Those that exist, and those that events tell of.
    nodes: tuple[str, ...] = ()

    def concerns(self, finding: Finding) -> bool:
        target = self.target
        if target.resource is NODES:
            return finding.node == target.name
        if finding.namespace != target.namespace:
            return False
        if finding.pod in self.pods or finding.workload == target.workload:
            return True
        # A finding names the top owner, which a Job or a ReplicaSet need not be.
        is_unowned = finding.workload is None or target.resource in (PODS, JOBS, REPLICA_SETS)
        return is_unowned and target.names_pod(finding.namespace, finding.pod)

    def is_shown_by(self, series: Series) -> bool:
        if self.target.resource is NODES:
            return series.node == self.target.name
        return self.target.names_pod(series.namespace, series.pod)

    def subject(self, report: Report) -> Subject:
        target = self.target
        if target.resource is NODES:
            return Subject(node=target.name)
        if target.resource is PODS:
            return Subject(target.namespace, pods=frozenset([target.name]))
        named = {finding.pod for finding in report.findings if finding.pod and self.concerns(finding)}
        return Subject(target.namespace, target.workload, self.pods | named)


def _file(resource: ApiResource) -> str:
    if resource in _CONSTRAINTS:
        return "constraints.json"
    return f"{resource.plural}.json" if not resource.group else "workloads.json"


def _selector(workload: Tree) -> str:
    """Spell a workload's label selector for a request."""
    selector = branch(branch(workload, "spec"), "selector")
    terms = [f"{key}={value}" for key, value in branch(selector, "matchLabels").items()]
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    for term in branches(selector, "matchExpressions"):
        terms.append(forms[term["operator"]].format(term["key"], ",".join(term.get("values") or ())))
    return ",".join(terms)


def _owners(tree: Tree) -> set[str]:
    return {
        f"{owner.get('kind')}/{owner.get('name')}" for owner in branches(branch(tree, "metadata"), "ownerReferences")
    }


def workload_of(pod: Tree) -> Target | None:
    metadata = branch(pod, "metadata")
    for owner in branches(metadata, "ownerReferences"):
        resource, name = resource_called(text(owner, "kind") or ""), text(owner, "name") or ""
        if resource is REPLICA_SETS and (revision := text(branch(metadata, "labels"), "pod-template-hash")):
            return Target(DEPLOYMENTS, name.removesuffix(f"-{revision}"), namespace_of(pod))
        if resource is JOBS and (scheduled := _SCHEDULED_JOB.fullmatch(name)):
            return Target(CRON_JOBS, scheduled[1], namespace_of(pod))
        if resource in WORKLOADS:
            return Target(resource, name, namespace_of(pod))
    return None


def _about(event: Tree) -> tuple[str | None, str | None, str | None]:
    subject = branch(event, "involvedObject")
    return text(subject, "kind"), text(subject, "namespace"), text(subject, "name")


def _node_of(pod_or_event: Tree) -> str | None:
    reporter = branch(pod_or_event, "source")
    by_kubelet = text(reporter, "host") if text(reporter, "component") == "kubelet" else None
    return text(branch(pod_or_event, "spec"), "nodeName") or by_kubelet


def _nodes_of(trees: Iterable[Tree]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, map(_node_of, trees)))))


class Objects:
    """Lists each thing once, however many targets need it, and keeps what bears on them."""

    def __init__(self, kubectl: Kubectl, bundle: Bundle, namespace: str | None) -> None:
        self._kubectl, self._bundle, self._namespace = kubectl, bundle, namespace
        self._together = kubectl.runner.side_by_side
        self._answers: dict[Listing, list[Tree] | RefusedError] = {}
        self._locks: dict[Listing, threading.Lock] = {}
        self._kept: dict[str, dict[tuple[str, str, str], Tree]] = defaultdict(dict)
        self._written: dict[str, int] = {}
        self.nodes: dict[str, Tree | None] = {}  # None for a node that is shown to be gone.

    @property
    def refusals(self) -> list[RefusedError] | None:
        """Return every refusal, if nothing else has come."""
        refused = [refusal for refusal in self._answers.values() if isinstance(refusal, RefusedError)]
        return refused if len(refused) == len(self._answers) else None

    @property
    def pods(self) -> list[Tree]:
        return list(self._kept.get("pods.json", {}).values())

    def _answer(self, listing: Listing) -> list[Tree] | RefusedError:
        with self._locks.setdefault(listing, threading.Lock()):
            if listing not in self._answers:
                try:
                    self._answers[listing] = self._kubectl.items(listing)
                except RefusedError as error:
                    self._answers[listing] = error
        return self._answers[listing]

    def _listed(self, listing: Listing) -> list[Tree] | None:
        """Return the objects. Where the whole cluster is forbidden, those of the user's own namespace will do."""
        if not isinstance(answer := self._answer(listing), RefusedError):
            return answer
        resource, reason, found = listing.resource, str(answer), None
        is_forbidden = answer.kind is Refusal.FORBIDDEN
        if is_forbidden and not listing.namespace and resource not in (NODES, VOLUMES):
            self._namespace = self._namespace or self._kubectl.namespace()
            if isinstance(own := self._answer(listing._replace(namespace=self._namespace)), list):
                reason, found = f"other namespaces: {reason}", own
        needs = Permission("list", resource.plural, resource.group) if is_forbidden else "an API server that answers"
        self._bundle.gaps.append(Gap(_file(resource), reason, needs))
        return found

    def _all(self, *listings: Listing) -> list[list[Tree] | None]:
        return self._together([partial(self._listed, listing) for listing in listings])

    def _keep(self, resource: ApiResource, trees: Iterable[Tree] | None) -> list[Tree]:
        if trees is None:
            return []
        trees = list(trees)
        self._kept[_file(resource)].update(((resource.kind, namespace_of(tree), name_of(tree)), tree) for tree in trees)
        return trees

    def write(self) -> None:
        for name, kept in self._kept.items():
            if self._written.get(name) != len(kept) and (kept or name != "workloads.json"):
                self._written[name] = len(kept)
                self._bundle.add(name, [strip.object_list([kept[key] for key in sorted(kept)])])

    def everything(self, namespace: str | None) -> tuple[str, ...]:
        """Fetch a namespace or the cluster, and return the nodes that its pods ran on."""
        resources = (PODS, EVENTS, *WORKLOADS, CONTROLLER_REVISIONS, *_CONSTRAINTS)
        answers = self._all(
            *(Listing(resource, namespace) for resource in resources), _NODE_EVENTS if namespace else Listing(NODES)
        )
        pods, events, *_ = [self._keep(*pair) for pair in zip(resources, answers, strict=False)]
        if namespace:
            return _nodes_of([*pods, *events])
        self.nodes.update((name_of(node_object), node_object) for node_object in self._keep(NODES, answers[-1]))
        return tuple(self.nodes) or _nodes_of(pods)

    def target(self, target: Target) -> Found:
        if target.resource is NODES:
            return self._node(target)
        named = f"involvedObject.name={target.name}" if target.resource is PODS else None
        listing = Listing(EVENTS, target.namespace, fields=named)
        found = self._kubectl.runner.beside(
            partial(self.pod if named else self.workload, target),
            partial(self._answer, listing),
            partial(self._answer, _NODE_EVENTS),
        )
        listed = self._listed(listing)
        events = self._keep(EVENTS, listed and [event for event in listed if self._is_about(event, found)])
        gone = {name for kind, _, name in map(_about, events) if kind == "Pod" and name}
        return found._replace(pods=found.pods | gone, nodes=tuple(sorted({*found.nodes, *_nodes_of(events)})))

    def _is_about(self, event: Tree, found: Found) -> bool:
        kind, namespace, name = _about(event)
        if kind == "Pod":
            return name in found.pods or found.target.names_pod(namespace, name)
        return (kind, namespace, name) in self._kept["workloads.json"]

    def pod(self, target: Target) -> Found:
        listed = self._listed(Listing(PODS, target.namespace, fields=f"metadata.name={target.name}"))
        pods = self._keep(PODS, listed)
        if pods and (owner := workload_of(pods[0])):  # Its replicas and revisions tell why.
            self.workload(owner)
        return Found(target, None if listed is None else bool(pods), frozenset(map(name_of, pods)), _nodes_of(pods))

    def workload(self, target: Target) -> Found:
        """Fetch a workload with its revisions and its pods, dead ones too."""
        resource, namespace = target.resource, target.namespace
        listed = self._listed(Listing(resource, namespace, fields=f"metadata.name={target.name}"))
        workloads = self._keep(resource, listed)
        labels = _selector(workloads[0]) if workloads else None
        between = JOBS if resource is CRON_JOBS else _REVISIONS.get(resource)
        pod_labels = "job-name" if resource is CRON_JOBS else labels
        candidates, *revisions = self._all(
            Listing(PODS, namespace, pod_labels), *([Listing(between, namespace, labels)] if between else [])
        )
        owners = {target.workload}
        if between:
            own = self._keep(
                between, (revision for revision in revisions[0] or () if target.workload in _owners(revision))
            )
            owners |= {f"{between.kind}/{name_of(item)}" for item in own}

        def is_own(pod: Tree) -> bool:
            if owners & _owners(pod):
                return True
            return workload_of(pod) in (target, None) and target.names_pod(namespace, name_of(pod))

        pods = self._keep(PODS, candidates and filter(is_own, candidates))
        return Found(
            target, None if listed is None else bool(workloads), frozenset(map(name_of, pods)), _nodes_of(pods)
        )

    def constraints(self, namespaces: Iterable[str]) -> None:
        """Fetch the LimitRanges and quotas that a fix must fit."""
        listings = [Listing(resource, namespace) for namespace in namespaces for resource in _CONSTRAINTS]
        listings = [listing for listing in listings if Listing(listing.resource) not in self._answers]
        for listing, listed in zip(listings, self._all(*listings), strict=True):
            self._keep(listing.resource, listed)

    def _node(self, target: Target) -> Found:
        self.describe_nodes([target.name])
        if self.is_gone(target.name):
            # An alert may give an address, and a log the short form of a name.
            same = [node for node in self._listed(Listing(NODES)) or () if target.name in _other_names(node)]
            if len(same) == 1:
                del self.nodes[target.name]
                return self._node(target._replace(name=name_of(same[0])))
        exists = bool(self.nodes[target.name]) if target.name in self.nodes else None
        pods = self.neighbours([target.name])
        has_traces = pods or self.node_events([target.name])
        return Found(target, exists, pods, (target.name,) if has_traces or exists is not False else ())

    def describe_nodes(self, names: Iterable[str]) -> None:
        wanted = [name for name in names if name not in self.nodes]
        is_few = len(wanted) <= _NODES_ASKED_SINGLY and Listing(NODES) not in self._answers
        listings = [Listing(NODES, fields=f"metadata.name={name}" if is_few else None) for name in wanted]
        for name, listed in zip(wanted, self._all(*listings), strict=True):
            if listed is not None:
                same = self._keep(NODES, (item for item in listed if name_of(item) == name))
                self.nodes[name] = same[0] if same else None

    def has(self, workload: Target) -> bool:
        return (workload.resource.kind, workload.namespace, workload.name) in self._kept["workloads.json"]

    def is_gone(self, node: str) -> bool:
        return node in self.nodes and not self.nodes[node]

    def any_node(self) -> Tree:
        answer = self._answer(Listing(NODES))
        return answer[0] if isinstance(answer, list) and answer else {}

    def any_uids(self) -> list[str]:
        """Return the UIDs of some pods, by which a shared store's series are known for this cluster's."""
        listings = (
            Listing(PODS, namespace, fields="status.phase=Running") for namespace in (self._namespace, "kube-system")
        )
        pods = next((answer for answer in map(self._answer, listings) if isinstance(answer, list) and answer), [])
        return [uid for pod in pods if (uid := text(branch(pod, "metadata"), "uid"))]

    def services(self, *, is_needed: bool) -> list[Tree]:
        if not isinstance(answer := self._answer(Listing(SERVICES)), RefusedError):
            return answer
        needs = Permission("list", "services") if answer.kind is Refusal.FORBIDDEN else "--prometheus URL"
        self._bundle.gaps += [Gap("metrics/", str(answer), needs)] if is_needed else []
        return []

    def volumes(self) -> None:
        """Fetch the volumes of the claims that the pods have, which say whether those lie on the node's own disk."""
        claims = {
            (namespace_of(pod), name)
            for pod in self.pods
            for volume in branches(branch(pod, "spec"), "volumes")
            if (name := text(branch(volume, "persistentVolumeClaim"), "claimName"))
        }
        listed = self._listed(Listing(VOLUMES)) if claims else None
        bound = ((volume, branch(branch(volume, "spec"), "claimRef")) for volume in listed or ())
        self._keep(
            VOLUMES, [it for it, claim in bound if (claim.get("namespace"), claim.get("name")) in claims] or None
        )

    def node_events(self, names: Iterable[str]) -> list[Tree]:
        wanted = {("Node", name) for name in names}
        listing = Listing(EVENTS) if Listing(EVENTS) in self._answers else _NODE_EVENTS
        listed = self._listed(listing) if wanted else None
        return self._keep(EVENTS, listed and [event for event in listed if _about(event)[::2] in wanted])

    def neighbours(self, nodes: list[str]) -> frozenset[str]:
        """Fetch every pod on these nodes with its events, and return the names of all that ran there."""
        if not nodes:
            return frozenset()
        events, *listed = self._all(Listing(EVENTS), *(Listing(PODS, fields=f"spec.nodeName={node}") for node in nodes))
        ran = {("Pod", namespace_of(pod), name_of(pod)) for answer in listed for pod in self._keep(PODS, answer)}
        there = {
            _about(event) for event in events or () if _node_of(event) in nodes and _about(event)[0] == "Pod"
        } | ran
        self._keep(EVENTS, events and [event for event in events if _about(event) in there])
        return frozenset(name for _, _, name in there if name)


def _other_names(node: Tree) -> set[str | None]:
    addresses = (text(entry, "address") for entry in branches(branch(node, "status"), "addresses"))
    return {name_of(node).partition(".")[0], *addresses}
