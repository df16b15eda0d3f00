"""Tell whether any program's words speak of an OOM kill, an eviction or an image deletion."""

import re
import unicodedata

from parsers.patterns import regex
from parsers.records.node_logs import Topic

# Every mention, and every status that another program may quote, holds one of these in some case.
NEEDLES = (
    "oomkill", "oom-kill", "oom kill", "oom_kill", "ＯＯＭ", "ｏｏｍ", "out of memory", "out-of-memory", "outofmemory",
    "killed process ", "system oom", "taskoom", "oom event", "was oom", "evicted", "evicting", "eviction of ",
    "evictionby", "node was low on", "node had condition", "ephemeral local storage", "local ephemeral storage",
    "usage of emptydir", "preempted", "preempting", "preemptionby", "deletionbytaint", "terminationbykubelet",
    "node shutdown", "noexecute taint", "removing image", "removed image", "deleting image", "deleted image",
    "imagedelete", "deleted: sha256", "untagged: ", "image removed", "image deleted", "was garbage collected", "oomed",
    "cgroup out of mem", "cancelling deletion", "marking for deletion", "node is shutting", "for node scale down",
    "cannot evict pod", "code=137", "code:137", "code: 137", "code 137", 'code":137', 'code": 137', "code': 137",
    "low\xa0", "must evict",
)  # fmt: skip

# Words that are a mention of each topic, and that say nothing else.
PLAINLY: dict[Topic, str] = {
    "oom_kill": "OOM killed",
    "eviction": "pod evicted",
    "image_deletion": "ImageDelete",
    "heap_error": "OutOfMemoryError",
    "blocked_drain": "Cannot evict pod as it would violate",
}
# Every phrase below holds one of these. Looking for them fails much sooner.
_STEMS = (
    "oom", "of mem", "of-memory", "ofmemory", "evict", "preempt", "killed", "low on", "ephemeral", "ing image",
    "ed image", "image removed", "image deleted", "imagedelete", "deleted: sha", "untagged", "onby", "garbage",
)  # fmt: skip
_REACH_CHARS = 300  # Of the line on each side, for the words that make a verb a pod's or an image's.
_WORDS_QUOTED = 6  # On each side.
_WORD = r"(?<![\w/.-])"
_END = r"(?![\w/-]|\.\w)"
_GAP = r"[^\n]{0,200}?"
_PHRASES: tuple[tuple[Topic, str], ...] = (
    (
        "heap_error",
        r"(?:java\.lang\.)?OutOfMemory(?:Error|Exception)|(?:JavaScript )?heap out of memory|runtime: out of memory",
    ),
    ("blocked_drain", r"Cannot evict pod as it would violate"),
    (
        "oom_kill",
        rf"{_WORD}(?:oom[-_ ]?kill(?:ed|ing)|oomed|oom[- ]kill(?:er)?|was oom|system ?oom|taskoom){_END}"
        r"|\boom_kill[ =:]+[1-9]\d*|Killed process \d+(?= \()|cgroup out of mem\w*|out of memory: kill(?:ed)?"
        rf"|\b(?:killed|terminated)\b{_GAP}out[- ]of[- ]memory|out[- ]of[- ]memory{_GAP}\bkilled\b"
        r"|(?:got|received|container) (?:an |sys )?oom event|oom event (?:received|for)",
    ),
    (
        "eviction",
        rf"{_WORD}(?:evicted|evicting|eviction of|preempted){_END}|node was low on|must evict pod|EvictionByEvictionAPI"
        r"|PreemptionBy\w+|DeletionByTaintManager|TerminationByKubelet|exceeded its local ephemeral"
        r"|ephemeral local storage usage exceeds",
    ),
    (
        "image_deletion",
        r"\b(?:(?:remov|delet)(?:ed|ing) image|image (?:removed|deleted)|was garbage collected)\b|\bImageDelete\b"
        r"|\bDeleted: sha256|\bUntagged(?=: )",
    ),
)
# A cache evicts keys, and a shop deletes images.
_NEEDS = {
    "eviction": r"(?i:\bpods?(?![a-z])|kubelet|\bnode was\b|ephemeral|\bdrain)|[a-z]Pod|By[A-Z]"
    r"""|(?i:reason|status|phase)\W{1,8}Evicted|(?:^|[\t|,;\[(]|  )\W?Evicted\W?(?:$|[\t|,;\])]|  )""",
    "image_deletion": r"sha256|\b[0-9a-f]{12,64}\b|[a-z]/[\w.-]+:\w|[a-z]:(?:v?\d|latest)"
    r"|ImageDelete|(?i:kubelet|prune)",
}
# Commands, queries, alert rules and a probe's output hold the words without saying that anything happened.
_NO_STATEMENT = regex(
    r"""\b(?:[ez]?grep|awk|sed|jq|findstr|Select-String) +[-'"\w]|--field-selector|\{\{|[=!][=~] *\\?['"]|\bdry.run\b"""
    r"|^\W*(?:alert|expr|record|summary|description|runbook_url):|^# (?:HELP|TYPE) |[Pp]robe failed"
    r'|"(?:query|expr)": ?"'
    r"""|\w\{[^}]*reason=\\*"\w+\\*"[^}]*\}(?! +[1-9])"""
)
_DENIED_BEFORE = regex(
    r"(?i)(?:(?<![\w.-])(?:no|not|never|without|0|zero|if|whether|unless|avoid|prevent|cannot|error when"
    r"|skipping)|n't"
    r"|\b(?:will|would|may|might|can|could|should|to) (?:be|get)) (?:[a-z()]+ ){0,3}\W?$"
)
_NAMED = regex(r"""(?i)(?:name|container|pod|namespace)(?:=\\*"?|\\*": ?\\*")$""")
_DENIED_AFTER = regex(
    r"""(?i)\\*["']?(?: pods?)? ?[:=] ?\\*["']?(?:false|0|null|none)\b| (?:(?:is )?(?:en|dis)abled|0 pod)"""
)


def narrow(text: str) -> str:
    """Undo the full-width letters of an East Asian keyboard."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def may_mention(line: str) -> bool:
    return any(map(narrow(line).lower().__contains__, _STEMS))


def is_statement(line: str) -> bool:
    return not _NO_STATEMENT.search(line)


def is_denied(line: str, start: int, end: int) -> bool:
    """Return whether the words around a span say that it did not happen, or only might."""
    before = _DENIED_BEFORE.search(line, max(0, start - 60), start)
    is_a_name = line[start:end].islower() and _NAMED.search(line, max(0, start - 20), start)
    return bool(before or is_a_name or _DENIED_AFTER.match(line, end))


def _quote(line: str, start: int, end: int) -> str:
    """Add the plain words on each side. Anything else on the line may be a secret."""
    before = re.search(
        rf"(?<![^\s\"'\[(,;])(?:[A-Za-z][a-z]*[:,]? ){{1,{_WORDS_QUOTED}}}$", line[max(0, start - 120) : start]
    )
    after = re.match(rf"(?:,? [A-Za-z][a-z]*(?![^\s\"'\])\\,.])){{1,{_WORDS_QUOTED}}}", line[end : end + 120])
    return f"{before[0] if before else ''}{line[start:end]}{after[0] if after else ''}"


def mention_in(line: str, at: int = 0) -> tuple[Topic, str] | None:
    """Return what a line speaks of, and in which words. Of a long line, only the part around `at` is read.

    >>> mention_in("WARN job 7: the build container got OOM killed, token=hunter2")
    ('oom_kill', 'the build container got OOM killed')
    >>> mention_in("evicted 500 keys from the cache"), mention_in('"OOMKilled": false')
    (None, None)
    """
    if len(line) > 8 * _REACH_CHARS:
        line = line[max(0, at - _REACH_CHARS) : at + _REACH_CHARS]
    written, line = line, narrow(line)
    if not may_mention(line):
        return None
    for topic, phrase in _PHRASES:
        for found in re.finditer(phrase, line, re.IGNORECASE):
            if is_denied(line, *found.span()) or not re.search(_NEEDS.get(topic, ""), line):
                continue
            return (
                (topic, _quote(written if len(written) == len(line) else line, *found.span()))
                if is_statement(line)
                else None
            )
    return None
