"""Carry out a plan. Each round fetches side by side, and what it shows decides what the next one asks for."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from forensics.collect import kubelet, last_logs, present
from forensics.collect.bundle import Bundle, NothingCollectedError
from forensics.collect.debug_pod import DebugPod, Errand
from forensics.collect.gaps import Gap, sentence, worded
from forensics.collect.http import Named
from forensics.collect.kubectl import NODES, PODS, WORKLOADS, Kubectl, name_of, namespace_of
from forensics.collect.metrics import history
from forensics.collect.objects import Objects
from forensics.collect.plan import MOST_NODES, Plan
from forensics.collect.review import Review, is_of_the_disk, is_shortage, time_of
from forensics.collect.running import Refusal
from forensics.collect.stores import asking, printed
from forensics.collect.stores.store import Window
from forensics.collect.targets import NAME, Target, resource_called
from forensics.narration.live import Checked, describe_state
from parsers.kubectl.tree import branch, text
from parsers.patterns import regex
from parsers.records.sources import Records
from reports.causes import Cause, FindingKind
from reports.document import Finding
from reports.spelling import count, listed

_NODES_AT_ONCE = 8
_ORDINAL = regex(r"[a-z0-9.-]+-\d{1,4}")
_MOST_CULPRITS = 10
_EVENTS_LAST = timedelta(hours=1)
_AROUND = timedelta(minutes=30)  # Of a gone node's incidents.


class Sources(NamedTuple):
    """What the user named, beside the cluster."""

    prometheus: Named | None
    loki: Named | None
    recorded: Records


class Fetch:
    def __init__(
        self, plan: Plan, kubectl: Kubectl, bundle: Bundle, say: Callable[[str], None], named: Sources
    ) -> None:
        self.plan, self.kubectl, self.bundle, self._say, self._named = plan, kubectl, bundle, say, named
        self._together, self._beside = kubectl.runner.side_by_side, kubectl.runner.beside
        self._objects = Objects(kubectl, bundle, plan.namespace or next((t.namespace for t in plan.targets), None))
        self.review = Review(plan, bundle, named.recorded)
        self._prometheus = named.prometheus
        self._logs: asking.StoreFetch | None = None
        self._has_kernel: dict[str, bool] = {}  # Of each node that was asked.
        self._crowded: set[str] = set()  # The nodes whose other pods were fetched.
        self._own_pods = 0
        self.history: str | None = None  # The server that gave some.
        self.log_store: str | None = None  # The store that was asked.

    def run(self) -> None:
        plan = self.plan
        self._scope()
        self._stop_if_nothing_came()
        if plan.asks_every_node:
            self._beside(partial(self._ask_nodes, list(plan.nodes or self.review.hosts)), self._find_stores)
        else:
            self._beside(self._chosen_nodes, self._find_stores)
        self._stored_objects()
        self._history()
        if not plan.asks_every_node:
            self._chosen_nodes()  # Logs and history may tell of pods and nodes that the API has forgotten.
        self._stored_logs()
        if plan.debug_image:
            self._debug_pods()
        if not plan.asks_every_node:
            self._neighbours()
        self._disks()
        if not plan.asks_every_node:
            self._culprits()
            self._last_logs()
        self._name_what_is_left()

    @property
    def is_empty(self) -> bool:
        """Whether the API server answered, and nothing lies in the scope."""
        return not self.review.report and not any(gap.part.endswith(".json") for gap in self.bundle.gaps)

    def unknown(self) -> list[Target]:
        """Return the targets that do not exist, and that nothing tells of."""
        findings = self.review.report.findings if self.review.report else []
        return [
            found.target
            for found in self.review.found
            if found.exists is False
            and not (found.pods or found.nodes or any(map(found.concerns, findings)))
            and not any(found.is_shown_by(series) for series in self.review.series)
        ]

    def states(self) -> list[str]:
        states = (present.state_of(found, self._objects) for found in self.review.found)
        return [describe_state(state) for state in states if state]

    def checked(self) -> Checked:
        plan, lacking, review = self.plan, {gap.part for gap in self.bundle.gaps}, self.review
        unowned = {it.node for it in review.findings() if it.node and not it.pod and it.pod_uid}
        targets = [f"{it}{f' in {it.namespace}' if it.namespace else ''}" for it in (it.target for it in review.found)]
        return Checked(
            scope=targets or [f"namespace {plan.namespace}" if plan.namespace else "the cluster"],
            pods=None if "pods.json" in lacking and not self._own_pods else self._own_pods,
            has_events="events.json" not in lacking,
            logged_nodes=sorted(node for node, has_kernel in self._has_kernel.items() if has_kernel),
            unlogged_nodes=sorted(node for node in review.hosts if not self._has_kernel.get(node)),
            history=self.history,
            unowned_nodes=sorted(unowned),
            log_store=None if asking.FOLDER in lacking else self.log_store,
            records=len(self._named.recorded.sources) > 0,
        )

    def _scope(self) -> None:
        review = self.review
        if self.plan.targets:
            review.found = self._together([partial(self._objects.target, target) for target in self.plan.targets])
            review.hosts = tuple(dict.fromkeys(node for found in review.found for node in found.nodes))
            self._crowded = {found.target.name for found in review.found if found.target.resource is NODES}
        else:
            review.hosts = self._objects.everything(self.plan.namespace)
        self._own_pods = len(self._objects.pods)
        self._objects.node_events(review.hosts)

    def _stop_if_nothing_came(self) -> None:
        if refusals := self._objects.refusals:
            if all(refusal.kind is not Refusal.FORBIDDEN for refusal in refusals):  # No kubectl, no server or no login.
                raise NothingCollectedError(f"Nothing could be collected: {sentence(str(refusals[0]))}")
            if not self.plan.nodes and not self._prometheus:
                raise NothingCollectedError("\n  ".join(["Nothing could be collected.", *worded(self.bundle.gaps)]))

    def _troubles(self) -> dict[str, list[Finding]]:
        self._objects.write()
        self.review.refresh()
        return self.review.troubles()

    def _worth_asking(self) -> list[str]:
        """Return the nodes that bear on the scope and are not gone, those that bear most first."""
        troubles = self._troubles()
        if self.plan.nodes:
            self._objects.describe_nodes(self.plan.nodes)
            return [node for node in self.plan.nodes if not (self._logs and self._objects.is_gone(node))]
        is_located = any(self.review.is_own(finding) for on_node in troubles.values() for finding in on_node)
        wanted = list(
            dict.fromkeys([*self.review.named_nodes(), *troubles, *(() if is_located else self.review.hosts)])
        )
        self._objects.describe_nodes(wanted)
        return [node for node in wanted if not self._objects.is_gone(node)]

    def _chosen_nodes(self) -> None:
        chosen = self._worth_asking()[: len(self.plan.nodes) or MOST_NODES]
        self._ask_nodes([node for node in chosen if node not in self._has_kernel])

    def _kubelet(self, node: str) -> kubelet.Kubelet:
        machine_id = text(branch(branch(self._objects.nodes.get(node) or {}, "status"), "nodeInfo"), "machineID")
        return kubelet.Kubelet(self.kubectl, self.bundle, self.plan, node, machine_id)

    def _ask_nodes(self, nodes: list[str]) -> None:
        def ask(node: str) -> None:
            self._has_kernel[node] = self._kubelet(node).fetch(self.review.span(node, troubles.get(node, [])))

        troubles, nodes = self.review.troubles(), list(dict.fromkeys(nodes))
        if nodes and not self.plan.asks_every_node:
            self._say(f"Reading the logs of {listed(nodes, MOST_NODES)}.")
        self._together([partial(ask, node) for node in nodes], _NODES_AT_ONCE)

    def _find_stores(self) -> None:
        plan, finds_prometheus = self.plan, self.plan.finds_prometheus and not self._prometheus
        finds_loki = plan.asks_log_store and not self._named.loki
        services = self._objects.services(is_needed=finds_prometheus) if finds_prometheus or finds_loki else []
        if finds_prometheus:
            self._prometheus = history.found_in_cluster(self.kubectl, services, self.bundle)
        names = frozenset(filter(None, (plan.cluster, *self.kubectl.config.names)))
        if plan.asks_log_store and (store := asking.chosen(self.kubectl, self._named.loki, services, names)):
            self._logs = asking.StoreFetch(store, self.bundle)

    def _ask_store(self, logs: asking.StoreFetch, jobs: list[Callable[[], object]]) -> None:
        if jobs and not self.log_store:
            self.log_store = logs.store.name
            self._say(f"Asking {self.log_store}.")
        self._together(jobs, MOST_NODES)

    def _stored_objects(self) -> None:
        """Ask for the events and the last statuses that the cluster no longer has."""
        plan = self.plan
        if not (logs := self._logs):
            return
        self._troubles()
        window, findings = Window(plan.start, min(plan.until or plan.now, plan.now)), self.review.findings()
        have_expired = plan.start < plan.now - _EVENTS_LAST
        jobs: list[Callable[[], object]] = []
        for found in self.review.found:
            own = list(filter(found.concerns, findings))
            is_open = not own or self.review.is_unsettled(own) or any(it.cause is Cause.API_EVICTION for it in own)
            jobs += [partial(logs.events, found.target, None, window)] if have_expired and is_open else []
            jobs += [partial(logs.audit, found.target, window)] if is_open and found.target.namespace else []
        if have_expired and not plan.targets:
            jobs.append(partial(logs.events, None, plan.namespace, window))
        self._ask_store(logs, jobs)

    def _window(self, node: str, findings: list[Finding]) -> Window:
        plan, times = self.plan, list(filter(None, map(time_of, findings)))
        if not times or node in self.review.named_nodes():
            return Window(plan.start, min(plan.until or plan.now, plan.now))
        return Window(max(min(times), max(times) - timedelta(days=1)) - _AROUND, min(max(times) + _AROUND, plan.now))

    def _untold(self) -> list[str]:
        """Return the nodes that are gone, or whose own logs left something open."""
        troubles = self._troubles()
        nodes = list(
            dict.fromkeys(
                [
                    *self.plan.nodes,
                    *(it.target.name for it in self.review.found if it.target.resource is NODES),
                    *troubles,
                ]
            )
        )
        self._objects.describe_nodes(nodes[: 10 * MOST_NODES])
        return [
            node
            for node in nodes
            if (self._objects.is_gone(node) and (node in troubles or self._logs or node in self.review.named_nodes()))
            or (node in self._has_kernel and self.review.is_unsettled(troubles.get(node, [])))
        ][:MOST_NODES]

    def _stored_logs(self) -> None:
        if not (logs := self._logs):
            return

        def ask(node: str, window: Window) -> None:
            has_journal = self._has_kernel.get(node, False) and not self.review.is_unsettled(troubles.get(node, []))
            self._has_kernel[node] = logs.node_logs(node, window, has_journal=has_journal) or self._has_kernel.get(
                node, False
            )

        jobs: list[Callable[[], object]] = []
        nodes, troubles = self._untold(), self.review.troubles()
        for node in nodes:
            window, own = self._window(node, troubles.get(node, [])), troubles.get(node, [])
            jobs += partial(ask, node, window), partial(logs.events, Target(NODES, node), None, window)
            ended = [
                it for it in own if it.pod and it.namespace and NAME.fullmatch(it.pod) and NAME.fullmatch(it.namespace)
            ]
            pods = [
                Target(PODS, it.pod or "", it.namespace)
                for it in ended
                if not self.plan.namespace or not self.plan.targets
            ]
            jobs += (partial(logs.audit, pod, window) for pod in list(dict.fromkeys(pods))[:2])
        self._ask_store(logs, jobs)

    def _debug_pods(self) -> None:
        troubles = self._troubles()
        for node, has_kernel in sorted(self._has_kernel.items()):
            own = troubles.get(node, [])
            kills = [finding for finding in own if finding.kind is FindingKind.OOM_KILL]
            errand = Errand(
                span=self.review.span(node, own) if not has_kernel or self.review.is_unsettled(kills) else None,
                measures_disk=any(map(is_of_the_disk, own)),
                counts_inodes=any(finding.cause is Cause.INODE_PRESSURE for finding in own),
            )
            if any(errand) and not self._objects.is_gone(node):
                pod = DebugPod(
                    self.kubectl, self.plan, self._objects.nodes.get(node) or {"metadata": {"name": node}}, self._say
                )
                if pod.fetch(errand, self.bundle) and errand.span:
                    self._has_kernel[node] = True
                    self.bundle.gaps = [gap for gap in self.bundle.gaps if not kubelet.is_of_logs(gap, node)]

    def _neighbours(self) -> None:
        """Where a node ran short, the culprit may be any pod on it."""
        short = [
            node for node, own in self._troubles().items() if any(is_shortage(it) or is_of_the_disk(it) for it in own)
        ]
        if new := [node for node in short[:MOST_NODES] if node not in self._crowded]:
            self._beside(partial(self._objects.neighbours, new), partial(self._objects.node_events, new))
            self._crowded.update(new)

    def _disks(self) -> None:
        """The kubelet charges a claim or a hostPath to no pod, but counts what each container writes."""
        full = [node for node, own in self._troubles().items() if any(map(is_of_the_disk, own))]
        answering = [node for node in full if f"nodes/{node}/stats-summary.json" in self.bundle.names]
        jobs = [self._kubelet(node).writes for node in answering[: None if self.plan.asks_every_node else MOST_NODES]]
        # A StatefulSet deletes its evicted pod, whose successor waits on no node and has the same claims.
        there = {name_of(pod) for pod in self._objects.pods}
        evicted = (it for node in full for it in self.review.troubles()[node] if it.pod not in there and it.namespace)
        names = {Target(PODS, it.pod, it.namespace): None for it in evicted if it.pod and _ORDINAL.fullmatch(it.pod)}
        successors = [partial(self._objects.pod, pod) for pod in list(names)[:_MOST_CULPRITS] if self.plan.targets]
        self._together(jobs, _NODES_AT_ONCE)
        self._together(successors)
        if full:
            self._objects.volumes()

    def _culprits(self) -> None:
        """A fix is applied to the culprit's workload, and may be to roll it back."""
        self._troubles()
        problems, wanted = self.review.problems(), dict[Target, None]()
        for problem in problems:
            kind, _, name = (problem.culprit.name or "").partition("/")
            is_placed = problem.culprit.type == "workload" and problem.culprit.namespace and NAME.fullmatch(name)
            if is_placed and (resource := resource_called(kind)) in WORKLOADS:
                wanted[Target(resource, name, problem.culprit.namespace)] = None
        lacking = [target for target in wanted if not self._objects.has(target)][:_MOST_CULPRITS]
        self._together([partial(self._objects.workload, target) for target in lacking])
        if self._prometheus and self.history and (others := [it for it in lacking if it not in self.plan.targets]):
            history.of_culprits(self._prometheus, self._history_scope(), others, self.bundle)
        targets = (action.target for problem in problems for action in problem.actions)
        namespaces = {it.namespace: None for it in targets if it.namespace and NAME.fullmatch(it.namespace)}
        self._objects.constraints(list(namespaces)[:_MOST_CULPRITS])

    def _history_scope(self) -> history.Scope:
        findings = [finding for on_node in self._troubles().values() for finding in on_node]
        uids = [uid for pod in self._objects.pods if (uid := text(branch(pod, "metadata"), "uid"))]
        name = self.plan.cluster or self.kubectl.config.context
        return history.scope_for(self.plan, self.review.found, findings, uids or self._objects.any_uids(), name)

    def _history(self) -> None:
        if server := self._prometheus:
            self._say(f"Reading history from {server.name}.")
            self.history = server.name if history.fetch(server, self._history_scope(), self.bundle) else None

    def _last_logs(self) -> None:
        review = self.review
        loops = review.report.restarts if review.report and self.plan.reads_logs else []
        own = [loop for loop in loops if not review.found or any(loop.pod in found.pods for found in review.found)]
        self._together([partial(last_logs.fetch, self.kubectl, self.bundle, loop) for loop in own[:_MOST_CULPRITS]])

    def _name_what_is_left(self) -> None:
        """Name what is gone and what was not asked, and give a log store's query where no store was asked."""
        bundle, nodes = self.bundle, self._objects.nodes
        if not self.plan.asks_every_node and (
            left := [it for it in self._worth_asking() if it not in self._has_kernel]
        ):
            reason = f"the logs of {count(len(left), 'more node')} were not asked for: {listed(left)}"
            bundle.gaps.append(Gap("nodes/", reason, "--node NAME"))
        troubles, failed = self._troubles(), {gap.node for gap in bundle.gaps if gap.part.startswith("stored-")}
        for node in (node for node in self._untold() if not self.log_store or node in failed):
            if self._named.recorded.sources and not self.review.is_unsettled(troubles.get(node, [])):
                continue
            # A node that is gone was most likely of the same provider as those that remain.
            sample = nodes.get(node) or next(filter(None, nodes.values()), None) or self._objects.any_node()
            span = self.review.span(node, troubles.get(node, []))
            end = min(span.end or self.plan.now, self.plan.now)
            if query := printed.log_query(node, text(branch(sample, "spec"), "providerID"), span.start, end):
                is_gone = self._objects.is_gone(node)
                reason = "the node is gone" if is_gone else "the node gave no log that settles what happened"
                bundle.gaps.append(Gap("", reason, f"a log store's copy, for `analyze`: `{query}`", node))
        bundle.gone_nodes = sorted(filter(self._objects.is_gone, nodes))
        if not any(gap.part == "pods.json" for gap in bundle.gaps):
            listed_ = [it for it in self.review.findings() if self.review.is_own(it) or it.node in self._crowded]
            there = {(namespace_of(pod), name_of(pod)) for pod in self._objects.pods}
            named = {(it.namespace, it.pod) for it in listed_ if it.namespace and it.pod}
            bundle.gone_pods = sorted(f"{namespace}/{pod}" for namespace, pod in named - there)
        self._objects.write()
