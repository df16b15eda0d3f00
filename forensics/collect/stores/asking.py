"""Choose the cluster's log store, and put its answers through the allow-list. A cut or failed answer is a gap."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import quote

from forensics.collect import services, strip
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap
from forensics.collect.http import AskError, Named
from forensics.collect.kubectl import Kubectl
from forensics.collect.log_files import journal_lines
from forensics.collect.log_queries import LOST
from forensics.collect.running import RefusedError
from forensics.collect.stores.amazon import Amazon
from forensics.collect.stores.google import Google
from forensics.collect.stores.loki import Loki
from forensics.collect.stores.store import CutShortError, LogStore, StoredLine, Window
from forensics.collect.targets import NAME, Target
from parsers.files.journal import TIME
from parsers.kubectl.tree import Tree

FOLDER = "log-store/"
_GKE = r"gke_([a-z][\w.:-]*)_([a-z0-9-]+)_([a-z0-9-]+)"
_EKS = (
    r"arn:aws[\w-]*:eks:(?P<region>[a-z0-9-]+):\d+:cluster/(?P<name>[\w-]+)",
    r"(?P<name>[\w-]+)\.(?P<region>[a-z0-9-]+)\.eksctl\.io",
)
_FAILURES = (RefusedError, AskError, CutShortError)


def chosen(kubectl: Kubectl, loki: Named | None, listed: list[Tree], cluster_names: frozenset[str]) -> LogStore | None:
    """Return the Loki that the user named, or else the cluster's own, or else its provider's store."""
    if loki:
        return Loki(f"Loki at {loki.name}", loki.ask, cluster_names)
    if service := next(iter(services.candidates(listed, services.LOKIS)), None):
        return Loki(f"Loki at {service}", partial(services.ask, kubectl, service), cluster_names)
    entry = kubectl.config.cluster or ""  # Contexts get renamed, and their clusters' entries seldom do.
    if found := re.fullmatch(_GKE, entry):
        return Google(kubectl.runner, *found.groups())
    if found := next(filter(None, (re.fullmatch(pattern, entry) for pattern in _EKS)), None):
        variables = {name: value for name, value in kubectl.config.variables.items() if name.startswith("AWS_")}
        return Amazon(kubectl.runner, found["region"], found["name"], variables)
    return None


class StoreFetch:
    def __init__(self, store: LogStore, bundle: Bundle) -> None:
        self.store, self._bundle = store, bundle
        self._asked: set[object] = set()

    def _all[Row](self, rows: Iterable[Row], part: str, node: str | None = None) -> tuple[list[Row], bool]:
        """Return what came, and whether that is all."""
        found: list[Row] = []
        try:
            for row in rows:
                found.append(row)
        except _FAILURES as error:
            needs = "a shorter --since" if isinstance(error, CutShortError) else ""
            self._bundle.gaps.append(Gap(part, f"{self.store.name}: {error}", needs, node))
            return found, False
        return found, True

    def _log(self, name: str, node: str, lines: Iterator[StoredLine]) -> set[str] | None:
        """Return the programs whose lines came, or None after a failure."""
        found, is_whole = self._all(lines, name, node)
        entries = (
            {TIME: str(line.time_us), "_HOSTNAME": node, "SYSLOG_IDENTIFIER": line.program, "MESSAGE": line.message}
            | ({"_TRANSPORT": "kernel"} if line.program == "kernel" else {})
            | ({"_BOOT_ID": line.boot} if line.boot and re.fullmatch("[0-9a-f]{32}", line.boot) else {})
            for line in sorted(found, key=lambda line: line.time_us)
        )
        written = [*journal_lines(entries), *([LOST] if found and not is_whole else [])]
        self._bundle.add(f"nodes/{quote(node, safe='')}/{name}", strip.node_lines(written))
        return {line.program for line in found} if found or is_whole else None

    def node_logs(self, node: str, window: Window, *, has_journal: bool) -> bool:
        """Return whether the kernel's lines came."""
        if node in self._asked or not NAME.fullmatch(node):
            return False
        self._asked.add(node)
        said = [self._log("stored-kernel.log", node, self.store.kernel(node, window))]
        if not has_journal or isinstance(self.store, Loki):
            said.append(self._log("stored-journal.log", node, self.store.journal(node, window)))
        has_kernel = any("kernel" in programs for programs in said if programs)
        if not has_kernel and None not in said:
            what = "the kernel's lines" if any(said) or has_journal else "any line of it"
            self._bundle.gaps.append(
                Gap("stored-kernel.log", f"{self.store.name} lacks {what} for that time", "", node)
            )
        return has_kernel

    def _name(self, what: str, target: Target | None) -> str | None:
        name = (
            f"{FOLDER}{what}{f'-{target.namespace or "node"}-{str(target).replace("/", "-")}' if target else ''}.json"
        )
        is_new = name not in self._asked
        self._asked.add(name)
        return name if is_new else None

    def events(self, target: Target | None, namespace: str | None, window: Window) -> None:
        if (name := self._name("events", target)) and (
            found := self._all(self.store.events(target, namespace, window), FOLDER)[0]
        ):
            self._bundle.add(name, [strip.object_list([event | {"kind": "Event"} for event in found])])

    def audit(self, target: Target, window: Window) -> None:
        if name := self._name("audit", target):
            self._bundle.add(name, strip.audit_records(self._all(self.store.audit(target, window), FOLDER)[0]))
