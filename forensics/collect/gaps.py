"""What could not be fetched, why, and what it needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_REPEATS_SHOWN = 3


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    warning: str = ""


class Gap(NamedTuple):
    """`part` is a file of the bundle. With a `node` it lies in that node's folder, and empty stands for all of it."""

    part: str
    reason: str
    needs: str | Permission
    node: str | None = None


def sentence(reason: str) -> str:
    return reason if reason.endswith((".", "?")) else f"{reason}."


def _place(gap: Gap) -> str:
    return f"nodes/{gap.node}/{gap.part}" if gap.node else gap.part


def _refused_alike(gaps: list[Gap], permissions: list[Permission]) -> str:
    first, resources = permissions[0], ", ".join(sorted({permission.resource for permission in permissions}))
    nodes = {gap.node for gap in gaps}
    place = _place(gaps[0]._replace(node="*") if len(nodes) > 1 else gaps[0])
    rule = f"{{apiGroups: [{first.group or repr('')}], resources: [{resources}], verbs: [{first.verb}]}}"
    return f"{place}: {sentence(gaps[0].reason)} It needs {first.verb} on {resources}{first.warning}: {rule}."


def worded(gaps: Iterable[Gap], *, folded: bool = False) -> Iterator[str]:
    """Name each permission once. `folded` counts what many nodes lack alike, so that it does not bury the rest."""
    refused: dict[tuple[str, str, str], list[tuple[Gap, Permission]]] = defaultdict(list)
    others: dict[tuple[str, str], list[Gap]] = defaultdict(list)
    for gap in sorted(set(gaps), key=lambda gap: (gap.node or "", gap.part, gap.reason)):
        if isinstance(gap.needs, Permission):
            refused[gap.part, gap.needs.verb, gap.needs.group].append((gap, gap.needs))
        else:
            others[gap.part, gap.needs].append(gap)
    for pairs in refused.values():
        yield _refused_alike([gap for gap, _ in pairs], [permission for _, permission in pairs])
    for (part, needs), alike in others.items():
        shown = alike[:1] if folded and len(alike) > _REPEATS_SHOWN else alike
        yield from (f"{_place(gap)}: {sentence(gap.reason)}{_needing(needs)}" for gap in shown)
        if len(shown) < len(alike):
            yield f"{part or 'The files'} of {len(alike) - 1} more nodes, which need the same."


def _needing(needs: str) -> str:
    if not needs:
        return ""
    return f" It needs {needs}" if needs.endswith("`") else f" It needs {needs}."  # A command is there to be copied.
