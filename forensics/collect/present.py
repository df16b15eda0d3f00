"""A target's state at the time of asking."""

from collections import Counter

from forensics.collect.kubectl import NODES, name_of, namespace_of
from forensics.collect.objects import Found, Objects
from forensics.narration.live import NodeNow, PodsNow
from parsers.kubectl.nodes import PRESSURES
from parsers.kubectl.tree import Tree, branch, branches, number, text


def _conditions(tree: Tree) -> dict[str | None, str | None]:
    return {text(it, "type"): text(it, "status") for it in branches(branch(tree, "status"), "conditions")}


def state_of(found: Found, objects: Objects) -> NodeNow | PodsNow | None:
    target = found.target
    if found.exists is None:
        return None
    if target.resource is NODES:
        shown = _conditions(objects.nodes.get(target.name) or {})
        pressures = [name for name in PRESSURES if shown.get(name) == "True"]
        return NodeNow(str(target), found.exists, {"True": True, None: None}.get(shown.get("Ready"), False), pressures)
    pods = [pod for pod in objects.pods if namespace_of(pod) == target.namespace and name_of(pod) in found.pods]
    live = [pod for pod in pods if text(branch(pod, "status"), "phase") not in ("Succeeded", "Failed")]
    statuses = [status for pod in live for status in branches(branch(pod, "status"), "containerStatuses")]
    waiting = Counter(text(branch(branch(status, "state"), "waiting"), "reason") for status in statuses)
    return PodsNow(
        str(target),
        found.exists,
        ready=sum(_conditions(pod).get("Ready") == "True" for pod in live),
        live=len(live),
        ended=len(pods) - len(live),
        restarts=sum(number(status, "restartCount") or 0 for status in statuses),
        waiting=[reason for reason, _ in waiting.most_common() if reason and reason.isalpha()],
    )
