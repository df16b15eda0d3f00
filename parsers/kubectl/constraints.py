"""What a namespace lets its pods ask for: LimitRanges and ResourceQuotas."""

from contextlib import suppress
from typing import get_args

from parsers.kubectl.sink import Sink
from parsers.kubectl.tree import Tree, amount, branch, branches, text
from parsers.records.objects import Bounded, Constraint

_OF_OTHER_PODS = {"BestEffort", "Terminating", "CrossNamespacePodAffinity"}


def read_limit_range(sink: Sink, tree: Tree, pointer: str) -> str:
    metadata = branch(tree, "metadata")
    namespace, name = text(metadata, "namespace"), text(metadata, "name")
    for index, item in enumerate(branches(branch(tree, "spec"), "limits")):
        for resource in get_args(Bounded) if (scope := item.get("type")) in ("Container", "Pod") else ():
            least, most, limit, request = (
                amount(branch(item, key), resource) for key in ("min", "max", "default", "defaultRequest")
            )
            ratio = None
            with suppress(ValueError):
                written = text(branch(item, "maxLimitRequestRatio"), resource) or ""
                ratio = float(written.removesuffix("m")) / (1000 if written.endswith("m") else 1)
            if least or most or limit or request or ratio:
                origin = sink.cite(f"{pointer}/spec/limits/{index}", f"LimitRange {name}", metadata.get("name"))
                sink.records.constraints.append(
                    Constraint(
                        origin,
                        namespace,
                        name,
                        resource,
                        "Pod" if scope == "Pod" else "Container",
                        *(least, most, ratio, limit, request),
                    )
                )
    return "limit ranges"


def _priority_classes(spec: Tree) -> list[str | None]:
    """Return the classes whose pods a quota counts. None stands for every pod."""
    terms = branches(branch(spec, "scopeSelector"), "matchExpressions")
    scopes = [*(spec["scopes"] if isinstance(spec.get("scopes"), list) else ()), *(t.get("scopeName") for t in terms)]
    if _OF_OTHER_PODS.intersection(map(str, scopes)):
        return []
    for term in terms:
        if term.get("operator") == "In" and isinstance(term.get("values"), list):
            return list(map(str, term["values"]))
    return [None]


def read_quota(sink: Sink, tree: Tree, pointer: str) -> str:
    metadata, spec, used = branch(tree, "metadata"), branch(tree, "spec"), branch(branch(tree, "status"), "used")
    namespace, name = text(metadata, "namespace"), text(metadata, "name")
    for resource in get_args(Bounded):
        for key in (resource, f"requests.{resource}", f"limits.{resource}"):
            if (hard := amount(branch(spec, "hard"), key)) is not None:
                origin = sink.cite(f"{pointer}/spec/hard/{key}", f"ResourceQuota {name}", metadata.get("name"))
                sink.records.constraints += (
                    Constraint(
                        origin,
                        namespace,
                        name,
                        resource,
                        "limits" if key.startswith("limits") else "requests",
                        max_bytes=hard,
                        used_bytes=amount(used, key),
                        priority_class=priority_class,
                    )
                    for priority_class in _priority_classes(spec)
                )
    return "quotas"
