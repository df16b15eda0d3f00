"""The free text in an object's status, which may speak of an incident that no field states."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, Word, branch, branches, text
from parsers.records.common import Origin
from parsers.values.mentions import may_mention, mention_in
from parsers.wordings.events import read_notice

_DEEPEST = 6
_NAMING = ("podName", "container")


def _note(sink: Sink, said: str, pointer: str, value: Any = None, pod: str | None = None) -> None:
    if mention := mention_in(said):
        sink.mention(mention[0], replace(sink.cite(pointer, "", value), text=mention[1]), pod)


def read_pod_remarks(sink: Sink, tree: Tree, pointer: str) -> None:
    """Read the messages of a pod and of its ended containers. A runtime's last words are often its heap error."""
    status = branch(tree, "status")
    parts = [(status, "")] if "message" in status or "reason" in status else []
    for key in ("containerStatuses", "initContainerStatuses"):
        for index, container in enumerate(branches(status, key)):
            for slot in ("state", "lastState", "someState"):
                if container.get(slot) and "message" in (ended := branch(branch(container, slot), "terminated")):
                    parts.append((ended, f"/{key}/{index}/{slot}/terminated"))
    for part, where in parts:
        reason, message = text(part, "reason"), text(part, "message") or ""
        if reason != "OOMKilled" and (where or not read_notice(reason, message)):
            pod = text(branch(tree, "metadata"), "name")
            for line in (reason or "", *message.split("\n")):
                _note(sink, line, f"{pointer}/status{where}", part.get("message") or part.get("reason"), pod)


def _parts(value: Any, pointer: str, around: Tree, depth: int) -> Iterator[tuple[str, Tree]]:
    """Yield each part of a status that may speak of an incident, with the names that the parts around it give."""
    if isinstance(value, dict) and depth < _DEEPEST:
        around = around | {key: value[key] for key in _NAMING if isinstance(value.get(key), str)}
        own = {key: part for key, part in value.items() if isinstance(part, str | int)}
        if own.get("exitCode") == 137 or any(isinstance(part, str) and may_mention(part) for part in own.values()):
            yield pointer, around | {key: part for key, part in own.items() if key != "name"}
        for key, part in value.items():
            yield from _parts(part, f"{pointer}/{key}", around, depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        for index, part in enumerate(value):
            yield from _parts(part, f"{pointer}/{index}", around, depth + 1)


def read_remarks(sink: Sink, tree: Tree, pointer: str) -> None:
    """Read the status of any other object, such as a Job or a workflow. Its spec says only what should happen."""
    namespace = {"namespace": text(branch(tree, "metadata"), "namespace")}
    if not (parts := list(_parts(tree.get("status"), f"{pointer}/status", namespace, 0))):
        return
    from parsers.quoted.reader import QuotationReader

    def cite(index: int, words: str) -> Origin:
        where, part = parts[index]
        pasted = next((word for word in part.values() if isinstance(word, Word) and words in word.written), None)
        return sink.cite_row(pasted.line, words) if pasted else sink.cite(where, words)

    reader = QuotationReader(sink, cite)
    for index, (where, part) in enumerate(parts):
        # A workflow's other nodes only repeat what its pods say.
        line = json.dumps({str(key): value for key, value in part.items()}, ensure_ascii=False)
        reader.read(
            index, f"\nstatus {line}\n".encode(errors="replace"), [1], where if part.get("type") == "Pod" else None
        )
    reader.finish()
