"""Loki, by its URL or through the API server's proxy."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from forensics.collect.http import Ask, AskError
from forensics.collect.kubectl import NODES
from forensics.collect.stores.store import MOST_LINES, MOST_OBJECTS, REASONS, CutShortError, StoredLine, Window
from forensics.collect.targets import Target
from parsers.exports.store_events import as_object
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.logs.structured import record_entry
from parsers.values.fields import AROUND, decode_json

PAGE_LINES = 5000  # Loki refuses more.
_NODE_LABELS = ("instance", "node", "node_name", "hostname", "host")
_JOURNALS = 'job=~".*(journal|systemd|syslog|kernel|dmesg).*"'
_EVENTS = 'job=~".*(eventhandler|event-exporter|kubernetes.events).*"'
# The kernel's lines have no unit.
_UNITS = r'unit=~"((kubelet|containerd|crio|k3s.*|rke2.*|k0s.*|systemd-oomd|earlyoom)[.]service)?"'


class Loki(NamedTuple):
    name: str
    ask: Ask
    cluster_names: frozenset[str]

    def _data(self, endpoint: str, parameters: dict[str, object]) -> Tree:
        answer = decode_json(self.ask(f"/loki/api/v1/{endpoint}?{urlencode(parameters, doseq=True)}"))
        if not isinstance(answer, dict) or answer.get("status") != "success":
            raise AskError("does not answer as Loki's API does; it may have shown a login page")
        return answer

    def _own(self, matchers: list[str], window: Window) -> str | None:
        """Return the first of these matchers that has streams, narrowed to this cluster."""
        since, until = window.written
        for matcher in matchers:
            streams = branches(
                self._data("series", {"match[]": f"{{{matcher}}}", "start": since, "end": until}), "data"
            )
            if len(names := {text(stream, "cluster") for stream in streams}) == 1 and matcher != _EVENTS:
                return matcher
            if own := sorted(self.cluster_names & names):
                return f"{matcher},cluster={json.dumps(own[0])}"
            if names - {None}:
                shown = ", ".join(sorted(filter(None, names))[:5])
                raise AskError(f"holds lines of cluster {shown}; name this one with --cluster")
            if streams:
                return matcher
        return None

    def _rows(self, query: str, window: Window, most: int) -> Iterator[tuple[int, Tree]]:
        """Yield rows in order. Nothing marks a cut, so a full page is followed by one from its last time on."""
        start_ns, end_ns = (int(time.timestamp()) * 10**9 for time in window)
        given: set[tuple[int, str, str]] = set()
        count = 0
        while True:
            page = {
                "query": query,
                "start": start_ns,
                "end": end_ns + 10**9,
                "limit": PAGE_LINES,
                "direction": "forward",
            }
            rows = [
                ((int(value[0]), str(value[1]), str(stream.get("stream"))), branch(stream, "stream"))
                for stream in branches(branch(self._data("query_range", page), "data"), "result")
                for value in stream.get("values") or ()
            ]
            rows.sort(key=lambda row: row[0][0])
            for (time_ns, line, _), labels in (row for row in rows if row[0] not in given):
                if (count := count + 1) > most:
                    raise CutShortError(most)
                yield time_ns // 1000, {"timestamp": str(time_ns), "line": line, AROUND: {"labels": labels}}
            if len(rows) < PAGE_LINES:
                return
            if rows[-1][0][0] == start_ns:
                raise CutShortError(count)
            start_ns = rows[-1][0][0]
            given = {key for key, _ in rows if key[0] == start_ns}

    def journal(self, node: str, window: Window) -> Iterator[StoredLine]:
        if not (own := self._own([f'{_JOURNALS},{label}="{node}"' for label in _NODE_LABELS], window)):
            return
        for time_us, row in self._rows(f"{{{own},{_UNITS}}}", window, MOST_LINES):
            said, unit = (
                decode_json(row["line"]) if row["line"].startswith("{") else None,
                row[AROUND]["labels"].get("unit"),
            )
            entry = record_entry(row)
            program = (entry and entry.program) or (unit or "kernel").removesuffix(".service")
            message = (text(said, "MESSAGE") or text(said, "message")) if isinstance(said, dict) else None
            yield StoredLine(time_us, program, message or row["line"])

    def kernel(self, node: str, window: Window) -> Iterator[StoredLine]:
        """Its lines are among the journal's."""
        return iter(())

    def events(self, target: Target | None, namespace: str | None, window: Window) -> Iterator[Tree]:
        if not (own := self._own([_EVENTS], window)):
            return
        words = re.escape(target.name[:58]).replace("\\-", "-") if target else "|".join(REASONS)
        for _, row in self._rows(f"{{{own}}} |~ `{words}`", window, MOST_OBJECTS):
            about = branch(event := as_object(row) or {}, "involvedObject")
            place, name = text(about, "namespace"), text(about, "name")
            if target and target.resource is NODES:
                is_wanted = target.name in (name, text(branch(event, "source"), "host"))
            else:
                is_wanted = target.names_pod(place, name) if target else bool(about) and namespace in (None, place)
            if is_wanted:
                yield event

    def audit(self, target: Target, window: Window) -> Iterator[Tree]:
        """No usual chart ships the audit log."""
        return iter(())
