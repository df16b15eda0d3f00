"""Consistent stand-ins for names and identifiers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b

import msgspec

from parsers.patterns import regex
from parsers.records.node_logs import Controller
from parsers.values.workloads import owner_by_name, top_owner

MAP_VERSION = 2  # Version 1 has no `ids`.

# Names that say nothing of their owner, and that a reader or the analysis needs.
_PUBLIC = {
    "namespace": {"kube-system"},
    "process": {
        "pause", "pod", "conmon", "kubelet", "containerd", "containerd-shim", "dockerd", "crio", "systemd", "sh",
        "bash", "runc", "runc:[2:INIT]", "java", "node", "nodejs", "deno", "bun", "dotnet", "mono", "python",
        "python2", "python3", *(f"python3.{minor}" for minor in range(5, 20)), "ruby", "php", "php-fpm", "perl",
        "beam.smp", "mysqld", "haproxy",
    },
    "taint": {
        f"node.kubernetes.io/{name}"
        for name in (
            "not-ready",
            "unreachable",
            "memory-pressure",
            "disk-pressure",
            "pid-pressure",
            "unschedulable",
            "out-of-service",
        )
    },
    "priority-class": {"system-node-critical", "system-cluster-critical"},
    "user": {*(controller.value for controller in Controller), "systemd-oomd", "earlyoom", "Talos"},
}  # fmt: skip
_COMMAND_CHARS = 15  # The kernel cuts a process's name here, and others do not.
_GENERATED_ALPHABET = "bcdfghjklmnpqrstvwxz"
_FIRST_SCHEDULED_MINUTE = 20_000_000
_CGROUP_WORDS = frozenset({
    "kubepods", "burstable", "besteffort", "slice", "scope", "service", "cri", "containerd", "crio", "conmon",
    "docker", "system", "user", "init", "kubelet", "container", "pod",
})  # fmt: skip
UID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"
_CGROUP_PART = regex(rf"(pod)?({UID}|[0-9a-f]{{32,64}})(?![0-9a-z])|[^/.:…-]+")
_IMAGE = regex(r"(?P<repository>.*?)(?::(?P<tag>[^:/@]+))?(?:@(?P<digest>.*))?", re.DOTALL)


class _MapVersion(msgspec.Struct):
    kube_inquest_map: int


class PseudonymMap(msgspec.Struct):
    """The saved map: for each type of name, the real ones and their stand-ins, and the real id behind a ticket's."""

    kube_inquest_map: int = MAP_VERSION
    names: dict[str, dict[str, str]] = {}
    ids: dict[str, str] = {}


def _letters(number: int, length: int) -> str:
    """Spell a number as controllers spell their random suffixes.

    >>> _letters(1, 5), _letters(21, 5)
    ('bbbbc', 'bbbcc')
    """
    base = len(_GENERATED_ALPHABET)
    return "".join(_GENERATED_ALPHABET[number // base**place % base] for place in reversed(range(length)))


class Pseudonyms:
    """Stand-ins are numbered, since a hashed name can be guessed.

    A generated name keeps its form, since that may be all that shows a pod's workload. A version 1 map gave such
    names plain stand-ins, which are used again unless `reshapes` is set.
    """

    def __init__(
        self, saved: PseudonymMap, *, keep_names: bool, redact: Sequence[re.Pattern[str]], reshapes: bool = False
    ) -> None:
        self.map = PseudonymMap(names={kind: dict(known) for kind, known in saved.names.items()}, ids=dict(saved.ids))
        self.names, self.keeps_names, self._redact, self._reshapes = self.map.names, keep_names, redact, reshapes
        self._namesakes: dict[str, str | None] = {}
        self.used: dict[str, set[str]] = {}
        self.dropped: Counter[str] = Counter()
        self.words: dict[str, str] = {}  # Every name met, for finding it again in a quoted line.

    def afresh(self, *, reshapes: bool) -> Pseudonyms:
        """Return a copy for one attempt, so that a failed one leaves nothing in the map."""
        return Pseudonyms(self.map, keep_names=self.keeps_names, redact=self._redact, reshapes=reshapes)

    def is_redacted(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self._redact)

    def _keeps(self, kind: str, real: str) -> bool:
        return (self.keeps_names or real in _PUBLIC.get(kind, ())) and not self.is_redacted(real)

    def numbered(self, kind: str, real: str) -> str:
        known = self.names.setdefault(kind, {})
        self.used.setdefault(kind, set()).add(real)
        return known.get(real) or known.setdefault(real, f"{kind}-{len(known) + 1}")

    def name(self, kind: str, real: str | None) -> str | None:
        if not real:
            return None
        stand_in = real if self._keeps(kind, real) else self.numbered(kind, real)
        self.words.setdefault(real, stand_in)
        return stand_in

    def given(self, kind: str, real: str) -> str:
        """Return the stand-in that a name was given in this ticket, or else the name."""
        return self.names[kind][real] if real in self.used.get(kind, ()) else real

    def keep_alike(self, processes: set[str], containers: Iterable[str]) -> None:
        """Keep showing that these processes bear a container's or an image's name, which can tie a kill to it."""
        self._namesakes = dict.fromkeys(process[:_COMMAND_CHARS] for process in processes)
        for container in sorted(containers, reverse=True):
            if container[:_COMMAND_CHARS] in self._namesakes:
                self._namesakes[container[:_COMMAND_CHARS]] = container

    def container(self, real: str) -> str | None:
        is_public = real in self._namesakes and self._keeps("process", real)
        return self.name("process" if is_public else "container", real)

    def process(self, real: str) -> str | None:
        if self._keeps("process", real):
            return self.name("process", real)
        if container := self._namesakes.get(real[:_COMMAND_CHARS]):
            return self.container(container)
        is_whole = self.keeps_names or real in self.names.get("process", ())
        return self.name("process", real if is_whole else real[:_COMMAND_CHARS])

    def _generated(self, kind: str, real: str, stem: str, suffix: Callable[[int], str]) -> str:
        known = self.names.setdefault(kind, {})
        self.used.setdefault(kind, set()).add(real)
        stand_in = known.get(real) or known.setdefault(real, f"{stem}-{suffix(len(known) + 1)}")
        self.words.setdefault(real, stand_in)
        return stand_in

    def _revision(self, real: str, workload: str) -> str:
        """Return the stand-in of a ReplicaSet's or a scheduled Job's name."""
        kind, _, name = workload.partition("/")
        stem = self.numbered("workload", name)
        if kind == "CronJob":
            return self._generated("revision", real, stem, lambda number: str(_FIRST_SCHEDULED_MINUTE + number))
        return self._generated("revision", real, stem, lambda number: _letters(number, 8))

    def workload(self, kind: str, real: str) -> str | None:
        owner = top_owner(f"{kind}/{real}")
        if owner == f"{kind}/{real}" or self._keeps("workload", real):
            return self.name("workload", real)
        return self._revision(real, owner)

    def pod(self, real: str) -> str | None:
        is_plain = (
            real in self.names.get("pod", ()) and real not in self.names.get("replica", ()) and not self._reshapes
        )
        if is_plain or self._keeps("pod", real) or not (workload := owner_by_name(real)):
            return self.name("pod", real)
        stem = self._revision(real.rpartition("-")[0], workload)
        return self._generated("replica", real, stem, lambda number: _letters(number, 5))

    def id(self, real: str | None) -> str | None:
        """Return an identifier of the same shape. Its short forms and other spellings still match it."""
        if not real or self._keeps("id", real):
            return real
        digits = re.sub("[-_]", "", real)
        is_hex = re.fullmatch("[0-9a-f]{1,128}", digits)
        key = digits[:12] if is_hex and len(digits) != 32 else digits
        known = self.names.setdefault("id", {})
        self.used.setdefault("id", set()).add(key)
        stand_in = known.get(key) or known.setdefault(key, blake2b(f"id-{len(known) + 1}".encode()).hexdigest()[:64])
        if len(digits) > len(self.map.ids.get(stand_in, key)):
            self.map.ids[stand_in] = digits
        remaining = iter(stand_in * 2)
        return "".join(char if char in "-_" else next(remaining) for char in real) if is_hex else stand_in[:32]

    def image(self, real: str | None) -> str | None:
        if not real or self._keeps("image", real):
            return real
        if found := re.fullmatch(r"(sha256:)?([0-9a-f]{64}|(?<=:)[0-9a-f]+)([.…]*)", real):
            return f"{found[1] or ''}{self.id(found[2])}{found[3]}"
        part = _IMAGE.fullmatch(real.removeprefix("docker.io/").removeprefix("library/"))
        if not part:
            return self.numbered("image", real)
        is_pause = re.search(r"(?:^|/)(?:mirrored-)?pause(?:-\w+)?$", part["repository"])
        last = part["repository"].rpartition("/")[2][:_COMMAND_CHARS]
        ending = "/pause" if is_pause else ""
        if last in self._namesakes and not is_pause:
            ending = f"/{self.process(last)}"
        tag = f":{self.numbered('tag', part['tag'])}" if part["tag"] else ""
        digest = f"@sha256:{self.id(part['digest'].removeprefix('sha256:'))}" if part["digest"] else ""
        return f"{self.numbered('image', part['repository'])}{ending}{tag}{digest}"

    def cgroup(self, real: str | None) -> str | None:
        def part(found: re.Match[str]) -> str:
            if found[2]:
                return f"{found[1] or ''}{self.id(found[2])}"
            if re.fullmatch(r"(?:pod)?[xX_*]*", found[0]):  # Its id was masked already.
                return found[0]
            return (
                found[0]
                if found[0] in _CGROUP_WORDS or self._keeps("unit", real or "")
                else self.numbered("unit", found[0]).replace("-", "")
            )

        return real and _CGROUP_PART.sub(part, real)


def load_map(data: bytes) -> PseudonymMap:
    version = msgspec.json.decode(data, type=_MapVersion).kube_inquest_map
    if version > MAP_VERSION:
        raise ValueError(f"it is in format version {version}; upgrade kube-inquest to open it")
    return msgspec.json.decode(data, type=PseudonymMap)
