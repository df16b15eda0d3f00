"""Google Cloud Logging, through the user's own gcloud."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from forensics.collect.kubectl import NODES
from forensics.collect.running import Runner
from forensics.collect.stores.store import MOST_LINES, MOST_OBJECTS, REASONS, CutShortError, StoredLine, Window
from forensics.collect.targets import Target
from parsers.kubectl.events import as_audit_event
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.values.fields import decode_json

_AUDIT = 'log_id("cloudaudit.googleapis.com/activity") OR log_id("cloudaudit.googleapis.com/data_access")'


def _time_us(entry: Tree) -> int:
    return round(datetime.fromisoformat(entry["timestamp"]).timestamp() * 1e6)


class Google(NamedTuple):
    runner: Runner
    project: str
    location: str
    cluster: str

    @property
    def name(self) -> str:
        return f"Google Cloud Logging in project {self.project}"

    def _entries(self, wanted: str, window: Window, most: int, *, is_of_cluster: bool = True) -> Iterator[Tree]:
        """gcloud prints valid JSON even when it fails, and `--limit` cuts without a sign."""
        since, until = window.written
        own = f'resource.labels.cluster_name="{self.cluster}" AND resource.labels.location="{self.location}"'
        terms = [wanted, *[own] * is_of_cluster, f'timestamp>="{since}"', f'timestamp<="{until}"']
        flags = [f"--project={self.project}", "--order=asc", f"--limit={most + 1}", "--format=json", "--quiet"]
        output, refusal = self.runner.partial_output(["gcloud", "logging", "read", " AND ".join(terms), *flags])
        with output:
            entries = branches({"entries": decode_json(output.read())}, "entries")
        yield from (entry for entry in entries[:most] if "timestamp" in entry)
        if refusal or len(entries) > most:
            raise refusal or CutShortError(most)

    def journal(self, node: str, window: Window) -> Iterator[StoredLine]:
        wanted = f'(log_id("kubelet") OR log_id("container-runtime")) AND resource.labels.node_name="{node}"'
        for entry in self._entries(wanted, window, MOST_LINES):
            said = branch(entry, "jsonPayload")
            usual = "kubelet" if (text(entry, "logName") or "").endswith("/kubelet") else "containerd"
            message = text(said, "MESSAGE") or text(entry, "textPayload") or ""
            yield StoredLine(_time_us(entry), text(said, "SYSLOG_IDENTIFIER") or usual, message, text(said, "_BOOT_ID"))

    def kernel(self, node: str, window: Window) -> Iterator[StoredLine]:
        wanted = (
            'log_id("serialconsole.googleapis.com/serial_port_1_output")'
            f' AND labels."compute.googleapis.com/resource_name"="{node}"'
        )
        for entry in self._entries(wanted, window, MOST_LINES, is_of_cluster=False):
            lines = (text(entry, "textPayload") or "").replace("\\r\\n", "\n").splitlines()
            yield from (StoredLine(_time_us(entry), "kernel", line) for line in lines if line.strip())

    def events(self, target: Target | None, namespace: str | None, window: Window) -> Iterator[Tree]:
        about, terms = "jsonPayload.involvedObject", ['log_id("events")']
        if target and target.resource is NODES:
            terms.append(f'({about}.name="{target.name}" OR jsonPayload.source.host="{target.name}")')
        elif target:
            terms += f'{about}.namespace="{target.namespace}"', f'{about}.name=~"^({target.pod_pattern})$"'
        else:
            terms.append(f"jsonPayload.reason=({' OR '.join(f'"{reason}"' for reason in REASONS)})")
            terms += [f'{about}.namespace="{namespace}"'] if namespace else []
        return (branch(entry, "jsonPayload") for entry in self._entries(" AND ".join(terms), window, MOST_OBJECTS))

    def audit(self, target: Target, window: Window) -> Iterator[Tree]:
        pods = f"^core/v1/namespaces/{target.namespace}/pods/({target.pod_pattern})(/eviction|/status)?$"
        wanted = f'({_AUDIT}) AND protoPayload.resourceName=~"{pods}"'
        return map(as_audit_event, self._entries(wanted, window, MOST_OBJECTS))
