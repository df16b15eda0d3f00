"""Ask one node's kubelet, through the API server, for its settings, statistics and logs."""

from collections.abc import Iterable
from functools import partial
from typing import IO
from urllib.parse import quote

from forensics.collect import disks, strip
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap, Permission
from forensics.collect.kubectl import FIRST_ANSWER_S, Kubectl
from forensics.collect.log_files import LogFiles, journal_lines, names_in
from forensics.collect.log_queries import UnitLog, newest_path
from forensics.collect.plan import Plan, Span
from forensics.collect.running import Refusal, RefusedError
from parsers.records.common import Channel

_LATER_ANSWER_S = 45.0  # A log query may take 30.
KUBELET_UNITS = ("kubelet", "k3s", "k3s-agent", "k0sworker", "k0scontroller")
RUNTIME_UNITS = ("containerd", "crio")
KERNEL_FILES = ("kern.log", "messages", "syslog")

_PROXY = Permission("get", "nodes/proxy", warning=", a grant that also allows running commands in containers")
_ON_THE_NODE = "`why --debug-pod`, or `collect --local` on the node"
_ELSE = f"or else {_ON_THE_NODE}"
_NEEDS = {
    Refusal.NO_ANSWER: "a kubelet that the API server can reach, or else `collect --local` on the node",
    Refusal.NO_LOGIN: "a kubelet that accepts the API server's certificate, or else `collect --local` on the node",
}
_NEEDS_LOGS = f"a kubelet that serves /var/log (enableSystemLogHandler), {_ELSE}"
_KERNEL, _KUBELET, _RUNTIME, _SYSTEM = "kernel.log", "journal/kubelet.log", "journal/runtime.log", "journal/system.log"


def proxied(node: str, path: str) -> str:
    return f"/api/v1/nodes/{quote(node, safe='')}/proxy/{path}"


def is_of_logs(gap: Gap, node: str) -> bool:
    return gap.node == node and gap.part in ("journal/", _KERNEL, _KUBELET, _RUNTIME)


class Kubelet:
    def __init__(self, kubectl: Kubectl, bundle: Bundle, plan: Plan, node: str, machine_id: str | None) -> None:
        self._kubectl, self._bundle, self._plan = kubectl, bundle, plan
        self._node, self._machine_id = node, machine_id
        self._beside = kubectl.runner.beside

    def _get(self, path: str, patience_s: float = _LATER_ANSWER_S) -> IO[bytes]:
        return self._kubectl.get(proxied(self._node, path), patience_s)

    def _add(self, name: str, content: Iterable[bytes]) -> bool:
        return self._bundle.add(f"nodes/{quote(self._node, safe='')}/{name}", content)

    def _lacks(self, name: str, reason: str | RefusedError, needs: str) -> None:
        if isinstance(reason, RefusedError):
            needs = _NEEDS.get(reason.kind, needs)
        self._bundle.gaps.append(Gap(name, str(reason), needs, self._node))

    def fetch(self, span: Span) -> bool:
        """Fetch what the kubelet gives, and return whether the kernel's log is among it."""
        try:
            with self._get("configz", FIRST_ANSWER_S) as answer:
                self._keep_document("configz.json", answer)
        except RefusedError as error:
            if needs := self._needed_for_anything(error):
                self._bundle.gaps.append(Gap("", str(error), needs, self._node))
                return False
            self._lacks(
                "configz.json", error, "enableDebuggingHandlers on the kubelet, or else `collect --local` on the node"
            )
        return self._beside(partial(self._logs, span), self._statistics)

    def _needed_for_anything(self, error: RefusedError) -> str | Permission | None:
        """Name the permission only where it was refused, so that nobody grants it to mend a network."""
        if error.kind is Refusal.FORBIDDEN:
            return _PROXY
        if f'nodes "{self._node}" not found' in str(error):
            return "the name of a node in this cluster"
        return _NEEDS.get(error.kind)

    def _keep_document(self, name: str, answer: IO[bytes]) -> None:
        if not self._add(name, strip.api_objects(answer)):
            raise RefusedError("the answer was no JSON")

    def _statistics(self) -> None:
        try:
            with self._get("stats/summary") as answer:
                self._keep_document("stats-summary.json", answer)
        except RefusedError as error:
            self._lacks("stats-summary.json", error, "a kubelet that reaches its runtime")

    def writes(self) -> None:
        try:
            with self._get("metrics/cadvisor") as answer:
                self._add("cadvisor.txt", disks.filesystem_series(answer))
        except RefusedError as error:
            self._lacks("cadvisor.txt", error, "a kubelet that serves /metrics/cadvisor")

    def _logs(self, span: Span) -> bool:
        files = LogFiles(self._get, span, self._plan.now)
        try:
            unit = self._unit(KUBELET_UNITS)
            if isinstance(unit, UnitLog):
                has_kernel = self._beside(
                    partial(self._kernel, files, span),
                    partial(self._queried, _KUBELET, unit, span),
                    partial(self._runtime, span),
                )
            else:
                has_kernel = self._whole_system(files, files.listed() if unit is None else unit, span)
        except RefusedError as error:
            self._lacks("journal/", error, _NEEDS_LOGS)
            return False
        for failure in files.failures:
            self._lacks("journal/", failure, f"a shorter --since or another try, {_ELSE}")
        return has_kernel

    def _unit(self, units: tuple[str, ...]) -> UnitLog | list[str] | None:
        """Return the first of the units that logs. With queries off, the answer is the listing of /var/log."""
        for unit in units:
            with self._get(newest_path(unit)) as answer:
                newest = answer.read()
            if (names := names_in(newest)) is not None:
                return names
            if (log := UnitLog(self._get, unit, newest, self._plan.now)).end:
                return log
        return None

    def _queried(self, name: str, log: UnitLog, span: Span) -> None:
        try:
            self._add(name, strip.node_lines(log.lines(span.start)))
        except RefusedError as error:
            self._lacks(name, error, f"another try, {_ELSE}")
        if log.cut_at:
            reason = f"the kubelet cut its answer, so lines after {log.cut_at:%Y-%m-%d %H:%M:%S} UTC may be missing"
            self._lacks(name, reason, f"a shorter --since, {_ELSE}")

    def _runtime(self, span: Span) -> None:
        try:
            if not isinstance(log := self._unit(RUNTIME_UNITS), UnitLog):
                raise RefusedError("neither containerd nor CRI-O logs to the journal")
        except RefusedError as error:
            self._lacks(_RUNTIME, error, _ON_THE_NODE)
        else:
            self._queried(_RUNTIME, log, span)

    def _journal(self, name: str, files: LogFiles, span: Span, only: tuple[Channel, ...] | None = None) -> bool:
        lines = journal_lines(files.journal_entries(self._machine_id, min(span.start, self._plan.start)))
        return self._add(name, strip.node_lines(lines, only))

    def _kernel(self, files: LogFiles, span: Span) -> bool:
        """Return whether the kernel's lines were fetched from a file.

        A query selects units, so it cannot give the kernel's lines.
        """
        names = files.listed()
        if log := next((name for name in KERNEL_FILES if name in names), None):
            self._add(_KERNEL, strip.node_lines(files.text_lines(log, names)))
            return True
        if "journal/" in names and self._journal(_KERNEL, files, span, (Channel.KERNEL, Channel.DAEMON)):
            return True
        self._lacks(_KERNEL, "/var/log holds no journal or syslog file for that time", _ON_THE_NODE)
        return False

    def _whole_system(self, files: LogFiles, names: list[str], span: Span) -> bool:
        if "journal/" in names and self._journal(_SYSTEM, files, span):
            return True
        log = next((name for name in reversed(KERNEL_FILES) if name in names), None)
        has_kernel = bool(log and self._add(_KERNEL, strip.node_lines(files.text_lines(log, names))))
        if not has_kernel or log == "kern.log":
            reason = "log queries are off, and /var/log holds no journal or syslog file for that time"
            self._lacks(_KUBELET if has_kernel else "journal/", reason, _ON_THE_NODE)
        return has_kernel
