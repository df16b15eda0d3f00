"""CloudWatch Logs, through the user's own aws. Logs Insights is billed by what it scans, so it is never used."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from forensics.collect.kubectl import PODS
from forensics.collect.running import RefusedError, Runner
from forensics.collect.stores.store import MOST_LINES, MOST_OBJECTS, CutShortError, StoredLine, Window
from forensics.collect.targets import Target
from parsers.kubectl.tree import Tree, branch, branches, number, text
from parsers.values.fields import decode_json

_UNITS = ("kubelet", "containerd")


class Amazon(NamedTuple):
    runner: Runner
    region: str
    cluster: str
    variables: dict[str, str]  # With which kubectl logs in.

    @property
    def name(self) -> str:
        return f"CloudWatch Logs in {self.region}"

    def _rows(self, group: str, chosen: list[str], window: Window, most: int) -> Iterator[tuple[Tree, Tree]]:
        """Yield each row, with the JSON object that is its message."""
        start_ms, end_ms = (int(time.timestamp() * 1000) for time in window)
        command = ["aws", "logs", "filter-log-events", f"--region={self.region}", f"--log-group-name={group}", *chosen]
        command += f"--start-time={start_ms}", f"--end-time={end_ms}", f"--max-items={most}", "--output=json"
        with self.runner.output(command, variables=self.variables | {"AWS_PAGER": ""}) as output:
            answer = decode_json(output.read())
        if not isinstance(answer, dict):
            raise RefusedError("aws printed no JSON")
        for row in branches(answer, "events"):
            said = decode_json(text(row, "message") or "")
            yield row, said if isinstance(said, dict) else {"message": text(row, "message")}
        if answer.get("NextToken"):
            raise CutShortError(most)

    def _lines(self, group: str, streams: list[str], window: Window) -> Iterator[StoredLine]:
        group = f"/aws/containerinsights/{self.cluster}/{group}"
        for row, said in self._rows(group, ["--log-stream-names", *streams], window, MOST_LINES):
            unit = re.search(r"\.systemd\.(\w+)\.service$", text(row, "logStreamName") or "")
            message = text(said, "message") or text(said, "MESSAGE") or text(said, "log") or ""
            yield StoredLine((number(row, "timestamp") or 0) * 1000, unit[1] if unit else "kernel", message)

    def journal(self, node: str, window: Window) -> Iterator[StoredLine]:
        return self._lines("dataplane", [f"{node}-dataplane.systemd.{unit}.service" for unit in _UNITS], window)

    def kernel(self, node: str, window: Window) -> Iterator[StoredLine]:
        return self._lines("host", [f"{node}.host.dmesg"], window)

    def events(self, target: Target | None, namespace: str | None, window: Window) -> Iterator[Tree]:
        """EKS keeps none."""
        return iter(())

    def audit(self, target: Target, window: Window) -> Iterator[Tree]:
        name = target.name if target.resource is PODS else f"{target.name[:58]}*"
        terms = {"resource": "pods", "namespace": target.namespace, "name": name}
        pattern = " && ".join(f'$.objectRef.{key} = "{value}"' for key, value in terms.items())
        chosen = ["--log-stream-name-prefix=kube-apiserver-audit", f'--filter-pattern={{{pattern} && $.verb != "get"}}']
        for _, record in self._rows(f"/aws/eks/{self.cluster}/cluster", chosen, window, MOST_OBJECTS):
            about = branch(record, "objectRef")
            if target.names_pod(text(about, "namespace"), text(about, "name")):
                yield record
