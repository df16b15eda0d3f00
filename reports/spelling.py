"""Units, counts and names as every output spells them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from reports.causes import CAUSES, KINDS, Cause, FindingKind
from reports.document import Finding, Stage, StoryLine
from reports.facts import DeletionFacts, OomFacts
from reports.problems import Party

KIND_NAMES = {kind: about.name for kind, about in KINDS.items()}
_OUR_OPENINGS = tuple(f"{word} " for word in "a an the something one container pod process image all it its".split())
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
# Control characters, and those that reorder or hide text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Keep text from evidence from acting on a terminal or breaking a line."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", _COLOUR.sub("", text))


@lru_cache(maxsize=1024)
def size(amount: float) -> str:
    """Spell bytes in binary units.

    >>> size(134217728), size(1290842112), size(290816), size(90), size(0)
    ('128 MiB', '1.2 GiB', '284 KiB', '90 bytes', '0')
    """
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if (scaled := amount / 1024**power) >= 1:
            return f"{scaled:.{0 if scaled >= 100 and power < 3 else 1}f}".removesuffix(".0") + f" {unit}"
    return f"{amount:.0f} bytes" if amount else "0"


def duration(seconds: float) -> str:
    """Spell a length of time.

    >>> duration(8), duration(300), duration(9000)
    ('8 s', '5 minutes', '2.5 hours')
    """
    for unit_s, unit in ((86_400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.{int(unit_s > 60)}f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.0f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


class Count(NamedTuple):
    """How many there were, as far as the evidence bounds it."""

    at_least: int
    at_most: int | None

    def of(self, noun: str = "") -> str:
        """Spell it.

        >>> Count(7, None).of("OOM kill"), Count(1, 1).of("pod"), Count(2, 3).of()
        ('at least 7 OOM kills', '1 pod', '2 to 3')
        """
        most = count(self.at_most or self.at_least, noun) if noun else f"{self.at_most or self.at_least:,}"
        if self.at_most is None:
            return f"at least {most}"
        return most if self.at_most == self.at_least else f"{self.at_least:,} to {most}"


def listed(items: Sequence[str], most: int = 3) -> str:
    """Join names, counting those past `most`.

    >>> listed(["a", "b"]), listed(list("abcde"))
    ('a and b', 'a, b, c and 2 more')
    """
    if len(items) == 1:
        return items[0]
    shown = list(items) if len(items) <= most + 1 else [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def sentence(text: str) -> str:
    """Capitalise an opening that is ours. A name from the evidence keeps its spelling."""
    return text[0].upper() + text[1:] if text.startswith(_OUR_OPENINGS) else text


def cause_name(kind: FindingKind, cause: Cause) -> str:
    is_some_limit = (kind, cause) == (FindingKind.OOM_KILL, Cause.UNDETERMINED)
    return "which limit is unknown" if is_some_limit else CAUSES[cause].name


def cause_of(finding: Finding) -> str:
    """Name a finding's cause. A pod's limit that is simply its one container's is "its memory limit"."""
    if finding.cause is Cause.POD_LIMIT and isinstance(finding.facts, OomFacts) and finding.facts.limit_is_containers:
        return "its memory limit"
    return cause_name(finding.kind, finding.cause)


def short_ids(text: str) -> str:
    """Cut container and image IDs to the twelve digits that tools print."""
    return re.sub(r"((?<=sha256:)[0-9a-f]{12}|[0-9a-f]{12}(?=[0-9a-f]{52}))[0-9a-f]+", r"\1", text)


def qualified(namespace: str | None, name: str | None) -> str | None:
    return f"{namespace}/{name}" if namespace and name else name


def image_name(finding: Finding) -> str:
    names = finding.facts.names if isinstance(finding.facts, DeletionFacts) else None
    return names[0] if names else short_ids(finding.image or "an unnamed image")


def subject(finding: Finding) -> str:
    """Name what a finding is about."""
    if finding.kind is FindingKind.IMAGE_DELETION:
        return image_name(finding)
    if finding.kind in (FindingKind.IMAGE_GC, FindingKind.NODE_PRESSURE):
        return finding.node or "an unnamed node"
    if finding.pod:
        return qualified(finding.namespace, finding.pod) or ""
    if finding.pod_uid:
        return f"pod {finding.pod_uid[:8]}"
    if isinstance(finding.facts, OomFacts) and finding.facts.victim_name:
        return f"process {finding.facts.victim_name}"
    return (
        "an unnamed process" if finding.kind is FindingKind.OOM_KILL and not finding.container_id else "an unnamed pod"
    )


def owner(finding: Finding) -> str:
    """Name the workload that a finding's repeats share."""
    kind, _, name = (finding.workload or "").partition("/")
    return f"{kind} {qualified(finding.namespace, name)}" if name else subject(finding)


def stage_level(stage: Stage) -> str:
    used = f"over {stage.used_percent:.4g}% used" if stage.used_percent is not None else None
    free = f"{size(stage.free_bytes)} free" if stage.free_bytes is not None else None
    return ", ".join(filter(None, [used, free])) or "full"


def clock(time: str) -> str:
    return f"{time[:10]} {time[11:19]}"


def span(start: str | None, end: str | None) -> str | None:
    """Spell a span of UTC times, without repeating the day.

    >>> span("2026-03-14T02:10:00.000000Z", "2026-03-14T06:21:09.000000Z")
    '2026-03-14 02:10:00 to 06:21:09 UTC'
    """
    if not start or not end or clock(start) == clock(end):
        return f"{clock(start)} UTC" if start else None
    return f"{clock(start)} to {end[11:19] if start[:10] == end[:10] else clock(end)} UTC"


def short_span(start: str | None, end: str | None) -> str | None:
    """Spell a span of UTC times to the minute.

    >>> short_span("2026-03-14T02:10:00Z", "2026-03-14T06:21:09Z"), short_span("2026-03-14T02:10:00Z", None)
    ('2026-03-14 02:10 to 06:21 UTC', '2026-03-14 02:10 UTC')
    """
    if not start or not end or start[:16] == end[:16]:
        return f"{clock(start)[:16]} UTC" if start else None
    return f"{clock(start)[:16]} to {end[11:16] if start[:10] == end[:10] else clock(end)[:16]} UTC"


def epoch_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def when(finding: Finding) -> str | None:
    """Say when a finding happened, and how well that is known."""
    if finding.time:
        return span(finding.time, finding.facts.last_time)
    if written := finding.time_as_written:
        last = finding.facts.last_time_as_written
        return f"{written}{f' to {last}' if last and last != written else ''} (as written)"
    if finding.time_earliest and finding.time_latest:
        return f"some time from {span(finding.time_earliest, finding.time_latest)}"
    return None


def step_time(step: StoryLine) -> str:
    return span(step.time, None) or step.time_as_written or "undated"


def where(nodes: Sequence[str]) -> str | None:
    """Name one or two nodes, and count more.

    >>> where(["a", "b"]), where(["a", "b", "c"])
    ('on a and b', 'on 3 nodes')
    """
    if not nodes:
        return None
    return f"on {listed(nodes) if len(nodes) <= 2 else count(len(nodes), 'node')}"


def party_name(party: Party) -> str | None:
    """Name a culprit, a victim or the target of an action.

    >>> party_name(Party("workload", "Deployment/api", "shop")), party_name(Party("workload", "Pod/cart", "shop"))
    ('Deployment shop/api', 'shop/cart')
    """
    if party.type == "workload" and party.name:
        kind, _, name = party.name.rpartition("/")
        return " ".join(filter(None, [kind if kind != "Pod" else None, qualified(party.namespace, name)]))
    if party.type == "host":
        return f"{party.name or 'something outside pods'}{f' on {party.node}' if party.node else ''}"
    return party.name


def owner_of(target: Party, nodes: Sequence[str]) -> str:
    """Say whose an action is: a workload's, a controller's, or that of whoever runs the nodes."""
    if target.type in ("workload", "controller") and (name := party_name(target)):
        return name
    if target.type in ("host", "setting") and (named := [target.node] if target.node else nodes):
        return f"Node {named[0]}" if len(named) == 1 else count(len(named), "node")
    return "Whoever is on call"


def in_natural_order(name: str) -> str:
    """Return a sort key that puts numbers in order.

    >>> sorted(["worker-10", "worker-2"], key=in_natural_order)
    ['worker-2', 'worker-10']
    """
    return re.sub(r"\d+", lambda found: found[0].zfill(12), name)
