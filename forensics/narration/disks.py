"""The account of a disk, and the fix for each thing that fills one, in words."""

from collections.abc import Iterator
from math import ceil

from forensics.advice.actions import Advice
from forensics.advice.disks import LOG_SIZE
from forensics.evidence.index import Evidence
from forensics.narration.history import roughly
from forensics.narration.parties import party_name, where
from forensics.narration.shell import shell
from forensics.problems.blame import workload_party
from forensics.problems.folders import Share
from forensics.problems.root_causes import RootCause
from forensics.verdicts.evictions import EvictionVerdict
from parsers.records.objects import Usage
from parsers.values.quantities import usual_spelling
from reports.causes import Cause, Resource
from reports.spelling import count, listed, size

_PARTS = {
    "images": "images and their layers", "logs": "logs", "empty_dir": "emptyDirs", "claim": "local claims",
    "writable_layer": "writable layer", "host_path": "a hostPath", "unexplained": "what nothing explains",
}  # fmt: skip
_DISK_SETTINGS = {
    "aws": "blockDeviceMappings[].ebs.volumeSize in Karpenter's EC2NodeClass, or volumeSize in eksctl",
    "gce": "diskSizeGb of the node pool",
    "azure": "osDiskSizeGB, in a new node pool",
}
_TOLD = 3
_NEXT_TO_NOTHING = 1 / 50  # Of the disk.
_FULL = 0.8


def _amount(problem: RootCause, amount: int) -> str:
    return f"{amount:,} inodes" if problem.blame.resource is Resource.INODES else size(amount)


def _percent(row: Usage) -> int:
    """Return the share that df prints, which leaves the filesystem's reserve out."""
    used = row.used_bytes or 0
    return ceil(100 * used / (used + (row.available_bytes or 0) or 1))


def _part(share: Share) -> str:
    if share.process:
        return f"deleted files that {share.process} holds open"
    if share.claim:
        return f"claim {share.claim}"
    if share.what == "writable_layer" and share.is_likely:
        return "writable layer and logs"
    if share.what == "host_path":
        return f"hostPath {share.path}"
    return (share.mostly or share.path or "the host's files") if share.what == "host" else _PARTS[share.what]


def _named(share: Share) -> str:
    owner = party_name(workload_party(share.pod)) if share.pod and share.pod.name else None
    return f"the {_part(share)} of {owner}" if owner else _part(share)


def culprits_share(problem: RootCause) -> Iterator[str]:
    account, share = problem.blame.account, problem.blame.share
    if not account or not share:
        return
    whole = f" of {_amount(problem, account.capacity)}" if account.capacity else ""
    holds = "likely held about" if share.is_likely and share.what not in ("logs", "writable_layer") else "held"
    inside = (
        f", mostly in {share.mostly.rpartition('/')[2]}"
        if share.mostly and share.what in ("claim", "host_path")
        else ""
    )
    opening = f"Its {_part(share)}" if share.pod else _part(share).replace("deleted files", "Deleted files")
    yield f"{opening} {holds} {_amount(problem, share.amount)}{whole}{inside}."
    if share.what in ("claim", "host_path"):
        yield "That is a folder on the node's own disk, which the kubelet charges to no pod."
    elif share.what == "empty_dir" and share.is_likely:
        yield "No message counts those, but the disk emptied by that much when the pod went."
    filling, samples = account.filling, account.samples
    if filling and samples and filling.grown_bytes > 0:
        during = (
            f"The disk grew by {size(filling.grown_bytes)} in {roughly(filling.end.time_ms - filling.start.time_ms)}"
        )
        yield f"{during}{'' if share.what == 'logs' else f', while it wrote {size(samples.amount)}'}."
    elif samples:
        yield f"It has written {size(samples.amount)}, about as much as is unexplained."


def the_rest(problem: RootCause) -> Iterator[str]:
    """Tell the account without the culprit's share, and what `df` showed."""
    if not (account := problem.blame.account):
        return
    others = [share for share in account.shares if share is not problem.blame.share][:_TOLD]
    others.sort(key=lambda share: share.what == "unexplained")
    if any(share.what != "unexplained" and (share.path or not share.is_likely) for share in others):
        parts = listed([f"{_named(share)} ({_amount(problem, share.amount)})" for share in others])
        yield f"{'The rest' if problem.blame.share else 'On the disk'}: {parts}."
    evicted = [
        harm for harm in problem.harms if isinstance(harm, EvictionVerdict) and harm.cause is Cause.DISK_PRESSURE
    ]
    freed = [harm.facts.usage_bytes for harm in evicted]
    is_uncounted = problem.blame.share and problem.blame.share.what in ("claim", "host_path", "host")
    if is_uncounted and freed and None not in freed:
        total = sum(filter(None, freed))
        if total < _NEXT_TO_NOTHING * (account.capacity or account.used or (problem.facts.held_bytes or 0)):
            yield f"Evicting {count(len(evicted), 'pod')} freed only {size(total)}, outside volumes."
    if problem.culprit.type == "unknown" and account.suspects and not account.has_du:
        names = listed(list(dict.fromkeys(party_name(workload_party(pod)) for pod, _ in account.suspects)))
        yield f"{names} can write to a claim or a hostPath, which the kubelet charges to no pod."
    if account.disks and not account.shares and problem.blame.resource is Resource.DISK:
        full, root = account.disks[0], next((row for row in account.disks if row.path == "/"), None)
        rows = [full, root] if root and root is not full and root.capacity_bytes != full.capacity_bytes else [full]
        shown = [
            f"{row.path or 'the image filesystem'} {_percent(row)}% full, of {size(row.capacity_bytes or 0)}"
            for row in rows
        ]
        yield f"When df was run, it showed {listed(shown)}."
        if len(rows) > 1 and (full.used_bytes or 0) >= _FULL * (full.capacity_bytes or 0):
            yield (
                f"If the kubelet or the runtime keeps its files on {full.path or 'it'}, that is the one that ran short."
            )


def _rotation(advice: Advice, who: str) -> tuple[str, str | None, str | None]:
    if not advice.new:
        return f"Make {who} log less: it writes faster than the kubelet rotates, which looks every 10 s.", None, None
    was = f" from {usual_spelling(advice.old)}" if advice.old else ""
    text = (
        f"Rotate logs sooner: lower the kubelet's {LOG_SIZE}{was} to {usual_spelling(advice.new)}, and make"
        f" {who} log less."
    )
    return text, None, f"{LOG_SIZE}: {usual_spelling(advice.new)}"


def fix_share(advice: Advice, problem: RootCause) -> tuple[str, str | None, str | None]:
    """Return the sentence, the command and the setting for what filled a disk."""
    share, account = advice.share, problem.blame.account
    assert share  # noqa: S101
    who = party_name(workload_party(share.pod)) if share.pod else "the pod that writes there"
    place = share.mostly or share.path
    if not share.pod and share.what != "host" and not share.claim:
        return (
            f"Find whose {_part(share)} are the largest, and bound those.",
            shell(t"du -xh -d 2 {place or '/var'} | sort -h | tail"),
            None,
        )
    match share.what:
        case "logs":
            return _rotation(advice, who)
        case "claim":
            asked = account and account.volume and account.volume.size_bytes
            unenforced = f" Its size of {usual_spelling(asked)} is not enforced." if asked else ""
            inside = f" in {share.mostly.rpartition('/')[2]}" if share.mostly else ""
            return (
                f"Move claim {share.claim} of {who} to a storage class with its own disk, or bound what it"
                f" keeps{inside}.{unenforced}",
                None,
                None,
            )
        case "host_path":
            return (
                f"Bound what {who} keeps in {place}, such as a buffer or a cache, or give it a volume on another disk.",
                None,
                None,
            )
        case "empty_dir" | "writable_layer":
            return f"If {who} needs that much scratch space, give it a volume with its own disk.", None, None
    if share.process:
        return (
            f"Restart {share.process} on {where(problem)}: a deleted file's space comes back only when it is closed.",
            None,
            None,
        )
    if (place or "").startswith("/var/log/journal"):
        text = f"Cap the journal on {where(problem)} with SystemMaxUse=1G in journald.conf. This frees the space now."
        return text, "journalctl --rotate && journalctl --vacuum-size=1G", None
    if "coredump" in (place or ""):
        return (
            "Stop the crash that leaves these core dumps, and cap them with MaxUse in coredump.conf.",
            "coredumpctl list",
            None,
        )
    way = "Rotate" if (place or "").startswith("/var/log/") else "Clear, bound or move"
    return f"{way} what {where(problem)} keeps in {place}. No pod that is shown writes there.", None, None


def grow_disk(evidence: Evidence, advice: Advice, problem: RootCause) -> str:
    provider = evidence.node_at(problem.verdicts[-1].node_id, None).provider
    setting = f", with {_DISK_SETTINGS[provider]}" if provider in _DISK_SETTINGS else ""
    was = f" from {size(advice.old)}" if advice.old else ""
    return (
        f"Grow the disk of {where(problem)}{was} to {size(advice.new or 0)}{setting}: images and the system"
        " take most of it."
    )
