"""The gaps in the evidence, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from forensics.evidence.moments import utc
from forensics.narration.shell import shell
from forensics.verdicts.gaps import EvidencePart, Gaps
from parsers.records.common import Message, Origin
from parsers.records.node_logs import Mention
from reports.parts import Detail
from reports.spelling import count, listed, span

NO_LOGS = "Logs"
_PARTS = {
    EvidencePart.KERNEL_LOG: ("the kernel log", "killed child processes"),
    EvidencePart.KUBELET_LOG: ("the kubelet log", "image deletions"),
    EvidencePart.STATUSES: ("pod statuses", "exit codes"),
    EvidencePart.EVENTS: ("events", "drains or preemptions of deleted pods"),
}
_TOPICS = {
    "oom_kill": "an OOM kill",
    "eviction": "an eviction",
    "image_deletion": "an image deletion",
    "heap_error": "a runtime's own heap error",
    "blocked_drain": "a drain that a disruption budget blocked",
}
# A container that a signal ends exits with 128 more than the signal's number.
SIGNALS = {
    129: "a hang-up signal",
    130: "an interrupt signal",
    131: "a quit signal",
    132: "an illegal instruction",
    133: "a trap signal",
    134: "an abort",
    135: "a bus error",
    136: "an arithmetic fault",
    139: "a segmentation fault",
    141: "a broken pipe",
}


def _place(origin: Origin) -> str:
    return f"{origin.source}:{origin.line}" if origin.line else f"{origin.source} at {origin.pointer}"


def _quoted(mention: Mention) -> str:
    about = f" (pod {mention.pod})" if mention.pod else ""
    return f'{_place(mention.origin)}{about} says "{mention.origin.text}"'


def _counted(mentions: Sequence[Mention]) -> str:
    lines = sum(mention.count or 1 for mention in mentions)
    topics = listed([name for topic, name in _TOPICS.items() if any(mention.topic == topic for mention in mentions)])
    return f"{count(lines, 'line')} {'speaks' if lines == 1 else 'speak'} of {topics}"


def mention_notes(messages: Sequence[Message]) -> list[str]:
    """Say what is spoken of in input of which nothing was understood."""
    mentions = [mention for mention in messages if isinstance(mention, Mention)]
    return [f"{_counted_and_quoted(mentions)}."] if mentions else []


def _counted_and_quoted(mentions: Sequence[Mention]) -> str:
    return f"{_counted(mentions)}, without saying enough for a finding: {_quoted(mentions[0])}"


def unexplained(gaps: Gaps) -> Iterator[str]:
    """Yield what speaks of an incident although no finding accounts for it."""
    if gaps.mentions:
        yield f"{_counted(gaps.mentions)} that no finding accounts for"
    yield from _signs(gaps)


def _signs(gaps: Gaps) -> Iterator[str]:
    if rows := gaps.unexplained_rows:
        shown = listed(sorted({row.status or "" for row in rows.values()}))
        yield (
            f"{count(len({pod.key for pod in rows}), 'pod')} in a table as {shown}, as evicted pods mostly are;"
            " `kubectl get pods -A -o json` would settle it"
        )
    if drains := gaps.drains_announced:
        nodes = listed(sorted({line.node for line in drains if line.node}), 2) or "a node"
        yield (
            f"the removal of {nodes} was announced, but no pod that it evicted is shown;"
            " `kubectl get events -A -o json` would settle it"
        )
    if gaps.was_choosing_pods:
        yield (
            "the kubelet was choosing pods to evict, but these lines name neither the resource nor a victim;"
            " `journalctl -u kubelet` would settle it"
        )


def nothing_found(gaps: Gaps | None) -> str:
    """Return the headline of a report without findings. It is no all-clear while a line speaks of an incident."""
    text = next(unexplained(gaps), None) if gaps else None
    if gaps and (gaps.mentions or gaps.was_choosing_pods):
        return f"Not settled: {text}."
    thin = ", but it is thin" if gaps and (gaps.absent or gaps.unlogged) else ""
    rows = f" Unexplained: {text}." if text else ""
    return f"No eviction, image deletion or OOM kill is shown in this evidence{thin}.{rows}"


def _look_alikes(gaps: Gaps) -> list[str]:
    seen: dict[str, set[str | None]] = defaultdict(set, gaps.look_alikes)
    for code, pods in gaps.other_exits.items():
        seen[f"{SIGNALS[code]}, exit {code}" if code in SIGNALS else f"a failure with exit {code}"] = pods
    for mention in gaps.mentioned_look_alikes:
        seen[_TOPICS[mention.topic or ""]].add(mention.pod or _place(mention.origin))
    if gaps.refused_evictions:
        seen["an eviction that was refused"] = gaps.refused_evictions
    removals = ["an image removal that failed"] if gaps.had_failed_removals else []
    return removals + [
        f"{what} ({listed(sorted(filter(None, pods)), 2) or 'no pod named'})" for what, pods in sorted(seen.items())
    ]


def describe_gaps(gaps: Gaps, *, has_findings: bool) -> Iterator[Detail]:
    amounts = {"node": len(gaps.nodes), "pod": gaps.pods, "event": gaps.events, "line": gaps.lines}
    read = listed([count(amount, noun) for noun, amount in amounts.items() if amount], 4) or "Settings only"
    period = span(utc(gaps.start), utc(gaps.end))
    yield Detail("Read", f"{read} ({period})" if period else read)
    if gaps.absent:
        parts, losses = zip(*(_PARTS[part] for part in gaps.absent), strict=True)
        yield Detail("Absent", f"{listed(parts, 4).capitalize()}. So {listed(losses, 4)} may not show")
    if gaps.unlogged:
        share = f"{len(gaps.unlogged):,} of the {count(len(gaps.nodes), 'node')}"
        yield Detail(NO_LOGS, f"None is shown to be from {share}: {listed(gaps.unlogged)}")
    if gaps.mentions:
        yield Detail("Unexplained", _counted_and_quoted(gaps.mentions))
    yield from (Detail("Unexplained", text) for text in _signs(gaps))
    if alike := _look_alikes(gaps):
        yield Detail("Also seen", f"Neither a kill nor an eviction: {listed(alike, 5)}")
    if gaps.absent and not has_findings:
        node = shell(t" --node {gaps.nodes[0]}") if len(gaps.nodes) == 1 else ""
        yield Detail("Next", f"Gather the rest: `kube-inquest collect{node} --output-file evidence.tar.gz`")
