"""Carry out a plan. Each round fetches side by side, and what it shows decides what the next one asks for."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial

from forensics.analysis import NothingRecognisedError, analyse
from forensics.collect import history, kubelet, providers
from forensics.collect.bundle import Bundle, NothingCollectedError
from forensics.collect.debug_pod import DebugPod
from forensics.collect.gaps import Gap, sentence, worded
from forensics.collect.kubectl import NODES, WORKLOADS, Kubectl
from forensics.collect.objects import Found, Objects
from forensics.collect.plan import Plan, Span
from forensics.collect.running import Refusal
from forensics.collect.targets import NAME, Target, resource_called
from forensics.evidence.clocks import Hints
from forensics.narration.live import Checked
from parsers.kubectl.tree import branch, text
from parsers.records.samples import Series
from reports.causes import CAUSES, Basis, Cause, FindingKind
from reports.document import Finding, Report
from reports.spelling import count, listed

MOST_NODES = 5  # Whose logs `why` reads unless they are named. Each may take a hundred megabytes.
_NODES_AT_ONCE = 8
_MOST_CULPRITS = 10


def _time(finding: Finding) -> datetime | None:
    written = finding.time or finding.time_latest or finding.time_earliest
    return datetime.fromisoformat(written) if written else None


class Fetch:
    def __init__(
        self,
        plan: Plan,
        kubectl: Kubectl,
        bundle: Bundle,
        say: Callable[[str], None],
        store: history.Store | None = None,
    ) -> None:
        self._plan, self._kubectl, self._bundle, self._say, self._store = plan, kubectl, bundle, say, store
        self._together, self._beside = kubectl.runner.side_by_side, kubectl.runner.beside
        self._objects = Objects(kubectl, bundle, plan.namespace or next((t.namespace for t in plan.targets), None))
        self._hosts: tuple[str, ...] = ()  # The nodes that the scope's pods ran on.
        self._has_kernel: dict[str, bool] = {}  # Of each node that was asked.
        self._crowded: set[str] = set()  # The nodes whose other pods were fetched.
        self._own_pods = self._reviewed = 0
        self._series: list[Series] = []
        self._report: Report | None = None
        self.found: list[Found] = []
        self.history: str | None = None  # The store that gave some.

    def run(self) -> None:
        plan = self._plan
        self._scope()
        self._stop_if_nothing_came()
        if plan.asks_every_node:
            self._beside(partial(self._ask_nodes, list(plan.nodes or self._hosts)), self._find_store)
            self._history()
            self._objects.write()
            return
        self._beside(self._chosen_nodes, self._find_store)
        self._history()
        self._chosen_nodes()  # Logs and history may tell of pods and nodes that the API has forgotten.
        if plan.debug_image:
            self._debug_pods()
        self._neighbours()
        self._culprits()
        self._name_what_is_left()

    @property
    def is_empty(self) -> bool:
        """Whether the API server answered, and nothing lies in the scope."""
        return not self._report and not any(gap.part.endswith(".json") for gap in self._bundle.gaps)

    def unknown(self) -> list[Target]:
        """Return the targets that do not exist, and that nothing tells of."""
        findings = self._report.findings if self._report else []
        return [
            found.target
            for found in self.found
            if found.exists is False
            and not (found.pods or found.nodes or any(map(found.concerns, findings)))
            and not any(found.is_shown_by(series) for series in self._series)
        ]

    def checked(self) -> Checked:
        plan, lacking = self._plan, {gap.part for gap in self._bundle.gaps}
        whole = [f"namespace {plan.namespace}" if plan.namespace else "the cluster"]
        unowned = {finding.node for finding in self._findings() if finding.node and not finding.pod and finding.pod_uid}
        return Checked(
            scope=[
                f"{found.target}" + (f" in {found.target.namespace}" if found.target.namespace else "")
                for found in self.found
            ]
            or whole,
            pods=None if "pods.json" in lacking and not self._own_pods else self._own_pods,
            has_events="events.json" not in lacking,
            logged_nodes=sorted(node for node, has_kernel in self._has_kernel.items() if has_kernel),
            unlogged_nodes=sorted(node for node in self._hosts if not self._has_kernel.get(node)),
            history=self.history,
            unowned_nodes=sorted(unowned),
        )

    def _scope(self) -> None:
        if self._plan.targets:
            self.found = self._together([partial(self._objects.target, target) for target in self._plan.targets])
            self._hosts = tuple(dict.fromkeys(node for found in self.found for node in found.nodes))
            self._crowded = {found.target.name for found in self.found if found.target.resource is NODES}
        else:
            self._hosts = self._objects.everything(self._plan.namespace)
        self._own_pods = self._objects.pod_count
        self._objects.node_events(self._hosts)

    def _stop_if_nothing_came(self) -> None:
        if refusals := self._objects.refusals:
            if all(refusal.kind is not Refusal.FORBIDDEN for refusal in refusals):  # No kubectl, no server or no login.
                raise NothingCollectedError(f"Nothing could be collected: {sentence(str(refusals[0]))}")
            if not self._plan.nodes and not self._store:
                raise NothingCollectedError("\n  ".join(["Nothing could be collected.", *worded(self._bundle.gaps)]))

    def _review(self) -> None:
        """Analyse what has come so far."""
        self._objects.write()
        if self._reviewed != self._bundle.additions:
            records = self._bundle.records()
            self._series = records.series
            with suppress(NothingRecognisedError):
                self._report = analyse(records, Hints()).report
            self._reviewed = self._bundle.additions

    def _findings(self) -> list[Finding]:
        """Return the findings that may lie in the time asked for."""
        since, until = self._plan.since, self._plan.until
        return [
            finding
            for finding in (self._report.findings if self._report else ())
            if not (since and finding.time_latest and datetime.fromisoformat(finding.time_latest) < since)
            and not (until and finding.time_earliest and datetime.fromisoformat(finding.time_earliest) > until)
        ]

    def is_own(self, finding: Finding) -> bool:
        if self.found:
            return any(found.concerns(finding) for found in self.found)
        return self._plan.namespace in (None, finding.namespace)

    def _troubles(self) -> dict[str, list[Finding]]:
        """Return what befell the scope, or ran short beside it, by node. Its own and the latest come first."""
        relevant = [
            finding
            for finding in self._findings()
            if self.is_own(finding) or (finding.node in self._hosts and _is_shortage(finding))
        ]
        by_node = defaultdict(list)
        for finding in sorted(
            relevant, key=lambda finding: (self.is_own(finding), finding.time_latest or ""), reverse=True
        ):
            if finding.node:
                by_node[finding.node].append(finding)
        return by_node

    def _named_nodes(self) -> list[str]:
        return [found.target.name for found in self.found if found.target.resource is NODES and found.nodes]

    def _worth_asking(self) -> list[str]:
        """Return the nodes that bear on the scope and are not gone, those that bear most first."""
        if self._plan.nodes:
            self._objects.describe_nodes(self._plan.nodes)
            return list(self._plan.nodes)
        troubles = self._troubles()
        is_located = any(self.is_own(finding) for on_node in troubles.values() for finding in on_node)
        wanted = list(dict.fromkeys([*self._named_nodes(), *troubles, *(() if is_located else self._hosts)]))
        self._objects.describe_nodes(wanted)
        return [node for node in wanted if not self._objects.is_gone(node)]

    def _chosen_nodes(self) -> None:
        self._review()
        chosen = self._worth_asking()[: len(self._plan.nodes) or MOST_NODES]
        self._ask_nodes([node for node in chosen if node not in self._has_kernel])

    def _span(self, node: str, troubles: dict[str, list[Finding]]) -> Span:
        findings, plan = troubles.get(node, []), self._plan
        times = list(filter(None, map(_time, findings)))
        if times and (node in self._named_nodes() or not any(map(self.is_own, findings))):
            times += [plan.start, plan.until or plan.now]
        return plan.span(times)

    def _ask_nodes(self, nodes: list[str]) -> None:
        def ask(node: str) -> None:
            machine_id = text(branch(branch(self._objects.nodes.get(node) or {}, "status"), "nodeInfo"), "machineID")
            asked = kubelet.Kubelet(self._kubectl, self._bundle, self._plan, node, machine_id)
            self._has_kernel[node] = asked.fetch(self._span(node, troubles))

        troubles, nodes = self._troubles(), list(dict.fromkeys(nodes))
        if nodes and not self._plan.asks_every_node:
            self._say(f"Reading the logs of {listed(nodes, MOST_NODES)}.")
        self._together([partial(ask, node) for node in nodes], _NODES_AT_ONCE)

    def _is_unsettled(self, findings: list[Finding]) -> bool:
        return any(finding.basis is Basis.UNDETERMINED and self.is_own(finding) for finding in findings)

    def _debug_pods(self) -> None:
        self._review()
        troubles = self._troubles()
        for node, has_kernel in sorted(self._has_kernel.items()):
            kills = [finding for finding in troubles.get(node, []) if finding.kind is FindingKind.OOM_KILL]
            if (not has_kernel or self._is_unsettled(kills)) and not self._objects.is_gone(node):
                pod = DebugPod(self._kubectl, self._plan, node, self._say)
                if pod.fetch(self._span(node, troubles), self._bundle):
                    self._has_kernel[node] = True
                    self._bundle.gaps = [gap for gap in self._bundle.gaps if not kubelet.is_of_logs(gap, node)]

    def _neighbours(self) -> None:
        """Where a node ran short, the culprit may be any pod on it."""
        self._review()
        short = [node for node, findings in self._troubles().items() if any(map(_is_shortage, findings))]
        if new := [node for node in short[:MOST_NODES] if node not in self._crowded]:
            self._beside(partial(self._objects.neighbours, new), partial(self._objects.node_events, new))
        self._review()

    def _culprits(self) -> None:
        """A fix is applied to the culprit's workload, and may be to roll it back."""
        own = {finding.id for on_node in self._troubles().values() for finding in on_node}
        wanted: dict[Target, None] = {}
        for problem in self._report.problems if self._report else ():
            kind, _, name = (problem.culprit.name or "").partition("/")
            is_placed = problem.culprit.type == "workload" and problem.culprit.namespace and NAME.fullmatch(name)
            if is_placed and (resource := resource_called(kind)) in WORKLOADS and own.intersection(problem.findings):
                wanted[Target(resource, name, problem.culprit.namespace)] = None
        lacking = [target for target in wanted if not self._objects.has(target)]
        self._together([partial(self._objects.workload, target) for target in lacking[:_MOST_CULPRITS]])
        problems = (
            [problem for problem in self._report.problems if own.intersection(problem.findings)] if self._report else []
        )
        targets = (action.target for problem in problems for action in problem.actions)
        namespaces = {
            target.namespace: None for target in targets if target.namespace and NAME.fullmatch(target.namespace)
        }
        self._objects.constraints(list(namespaces)[:_MOST_CULPRITS])

    def _find_store(self) -> None:
        if self._plan.finds_prometheus and not self._store:
            self._store = history.found_in_cluster(self._kubectl, self._bundle)

    def _history(self) -> None:
        if store := self._store:
            self._review()
            self._say(f"Reading history from {store.name}.")
            findings = [finding for on_node in self._troubles().values() for finding in on_node]
            if history.fetch(store, self._plan, self.found, findings, self._bundle):
                self.history = store.name

    def _name_what_is_left(self) -> None:
        """Name the nodes that were not asked, and give the log store's query for those that could not tell."""
        if left := [node for node in self._worth_asking() if node not in self._has_kernel]:
            reason = f"the logs of {count(len(left), 'more node')} were not asked for: {listed(left)}"
            self._bundle.gaps.append(Gap("nodes/", reason, "--node NAME"))
        self._objects.write()
        troubles, nodes = self._troubles(), self._objects.nodes
        for node in list(dict.fromkeys([*self._named_nodes(), *troubles]))[:MOST_NODES]:
            is_gone, is_open = self._objects.is_gone(node), self._is_unsettled(troubles.get(node, []))
            if not is_gone and not (is_open and node in self._has_kernel):
                continue
            # A node that is gone was most likely of the same provider as those that remain.
            sample = nodes.get(node) or next(filter(None, nodes.values()), None) or self._objects.any_node()
            span = self._span(node, troubles)
            end = min(span.end or self._plan.now, self._plan.now)
            if query := providers.log_query(node, text(branch(sample, "spec"), "providerID"), span.start, end):
                reason = "the node is gone" if is_gone else "the node gave no log that settles what happened"
                self._bundle.gaps.append(Gap("", reason, f"a log store's copy, for `analyze`: `{query}`", node))


def _is_shortage(finding: Finding) -> bool:
    if finding.kind is FindingKind.EVICTION and finding.cause in (Cause.ADMISSION_REJECTED, Cause.UNDETERMINED):
        return True
    return CAUSES[finding.cause].is_node_wide
