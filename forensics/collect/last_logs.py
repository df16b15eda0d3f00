"""`why --logs`: look for a runtime's heap error in a restarted container's last lines. Only the phrase is kept."""

from urllib.parse import quote, urlencode

import msgspec

from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap, Permission
from forensics.collect.kubectl import Kubectl
from forensics.collect.running import Refusal, RefusedError
from reports.document import Restart

_PHRASES = (
    "java.lang.OutOfMemoryError", "JavaScript heap out of memory", "System.OutOfMemoryException",
    "runtime: out of memory",
)  # fmt: skip
_LINES = 200
_FOLDER = "last-logs/"


def fetch(kubectl: Kubectl, bundle: Bundle, loop: Restart) -> None:
    if not (loop.namespace and loop.pod and loop.container):
        return
    namespace, pod, container = (quote(name, safe="") for name in (loop.namespace, loop.pod, loop.container))
    query = urlencode({"container": loop.container, "previous": "true", "tailLines": _LINES, "limitBytes": 1 << 20})
    try:
        with kubectl.get(f"/api/v1/namespaces/{namespace}/pods/{pod}/log?{query}") as answer:
            log = answer.read().decode(errors="replace")
    except RefusedError as error:
        needs = Permission("get", "pods/log") if error.kind is Refusal.FORBIDDEN else ""
        bundle.gaps.append(Gap(_FOLDER, str(error), needs))
        return
    if phrase := next((phrase for phrase in _PHRASES if phrase in log), None):
        said = {"kind": "LastLog", "namespace": loop.namespace, "pod": loop.pod, "container": loop.container}
        bundle.add(f"{_FOLDER}{namespace}_{pod}_{container}.json", [msgspec.json.encode(said | {"phrase": phrase})])
