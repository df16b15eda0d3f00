"""Rebuild each row from what its type allows. A field or word with no policy does not reach the ticket."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from posixpath import basename
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from forensics.evidence.clusters import CLUSTER, is_name
from forensics.evidence.index import Evidence
from forensics.evidence.nodes import folder_of
from forensics.share.policy import Policy, policies
from forensics.share.pseudonyms import Pseudonyms
from forensics.share.quotes import NUMBER, Quoter
from forensics.share.vocabulary import is_known, public_version
from forensics.verdicts.eviction_requests import controller_of
from parsers.records.common import Kind, Origin
from parsers.records.kernel import SystemOom
from parsers.records.node_logs import Controller
from parsers.records.samples import Samples, joined
from parsers.records.sources import ROW_TABLES, Context, FileError, Records
from parsers.records.texts import Holds
from parsers.values.paths import PUBLIC_FOLDERS, RULES
from parsers.wordings.wording import UID

_Plan = tuple[dict[str, object], list[tuple[str, Callable[[Any], object]]]]

_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ControllerRevision", "Job", "CronJob")
_IN_PATHS = {
    "namespace": Holds.NAMESPACE, "pod": Holds.POD, "pod_uid": Holds.ID, "container_id": Holds.ID,
    "volume_id": Holds.ID, "claim": Holds.VOLUME,
}  # fmt: skip
_BUNDLE_FACTS = ("host", "zone", "collected", "booted", "given_year", "given_zone")
_GONE = {"gone_node": Holds.NODE, "gone_pod": Holds.ACTOR}
_EXCERPT_HEADER = "# kube-inquest excerpt. `analyze` reads these lines from frames.json."


class Scrubber:
    def __init__(self, evidence: Evidence, pseudonyms: Pseudonyms) -> None:
        self.evidence, self.names = evidence, pseudonyms
        self.excerpts: dict[str, list[str]] = {}
        self.text, self._plan = cache(self._text), cache(self._plan_of)
        self._folders: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._nodes = {node.name for node in evidence.nodes}
        announced = {line.process for line in evidence.messages_as(SystemOom, Kind.SYSTEM_OOM) if line.process}
        containers = {container.name for pod in evidence.records.pods for container in pod.containers}
        containers |= {line.container for line in evidence.records.messages}
        pseudonyms.keep_alike(announced, filter(None, containers))
        drop_ins = {row.origin.source for row in evidence.records.settings if row.via == "drop-in"}
        in_order = sorted(set(map(basename, drop_ins)))
        self._drop_ins = {source: in_order.index(basename(source)) + 1 for source in drop_ins}

    def source(self, real: str) -> str:
        """Number the file. Which files share a folder can tie them to a node, and drop-ins apply in order."""
        if real not in self._sources:
            folder = self._folders.setdefault(folder_of(real), f"folder-{len(self._folders) + 1}/")
            ending = f".d/{self._drop_ins[real]:04}.conf" if real in self._drop_ins else ".txt"
            self._sources[real] = f"{folder}source-{len(self._sources) + 1}{ending}"
        return self._sources[real]

    def _term(self, real: str) -> str:
        """Keep one of Kubernetes' own terms. Of any other, only that it recurs is kept."""
        return real if is_known(real) else self.names.numbered("term", real)

    def _node(self, host: str) -> str | None:
        stand_in = self.names.name("node", self.evidence.node_ids.canonical(host))
        self.names.words.update({host: stand_in} if stand_in else {})
        return stand_in

    def _actor(self, real: str) -> str | None:
        if re.fullmatch(r"[a-z0-9.-]+/[a-z0-9.-]+", real):
            namespace, _, pod = real.partition("/")
            return f"{self.text(Holds.NAMESPACE, namespace)}/{self.text(Holds.POD, pod)}"
        if (controller := controller_of(real)) in set(Controller):
            return self.names.name("user", controller)
        return self.names.id(real) if re.fullmatch(UID, real) else self.names.name("user", real)

    def _workload(self, real: str) -> str:
        kind, _, name = real.partition("/")
        if kind in ("Pod", "Node"):
            return f"{kind}/{self.text(Holds[kind.upper()], name)}"
        return f"{kind if kind in _WORKLOAD_KINDS else 'Workload'}/{self.names.workload(kind, name)}"

    def _path(self, real: str) -> str:
        """Return a path with its private parts replaced. Those that name an owner get that owner's stand-in."""
        found = next(filter(None, (rule.match(real) for _, rule in RULES)), None)
        named = {found.span(key): self.text(_IN_PATHS[key], found[key]) for key in found.groupdict()} if found else {}

        def folder(part: re.Match[str]) -> str:
            if not (own := [span for span in named if part.start() <= span[0] < part.end()]):
                is_public = part[0] in PUBLIC_FOLDERS and not self.names.is_redacted(part[0])
                return part[0] if is_public else self.names.name("path", part[0]) or ""
            return ("pvc-" if found and "volume_id" in found.groupdict() else "") + "_".join(
                named[span] or "" for span in own
            )

        return re.sub("[^/]+", folder, real)

    def _legend(self, real: str) -> str:
        """Return a series' legend with its names replaced.

        Series are scrubbed last, so the names that the analysis looks for in a legend have been met.
        """
        words = re.findall(r"[\w.-]*\w", real)
        return " ".join(self.names.words.get(word) or self.names.numbered("term", word) for word in words)

    def _text(self, holds: Holds, real: str) -> str | None:
        names = self.names
        match holds:
            case Holds.CONTAINER:
                return names.container(real.strip())
            case Holds.POD:
                return names.pod(real.strip())
            case Holds.PROCESS:
                return names.process(real.strip())
            case Holds.NODE:
                return self._node(real)
            case Holds.ADDRESS:
                is_node = self.evidence.node_ids.canonical(real) in self._nodes
                return self._node(real) if is_node else names.numbered("address", real)
            case Holds.WORKLOAD:
                return self._workload(real)
            case Holds.ACTOR:
                return self._actor(real)
            case Holds.IMAGE:
                return names.image(real)
            case Holds.PATH:
                return self._path(real)
            case Holds.CGROUP:
                return names.cgroup(real)
            case Holds.ID:
                return " ".join(names.id(word) or "" for word in real.split())
            case Holds.LEGEND:
                return self._legend(real)
            case Holds.VERSION:
                return None if names.is_redacted(real) else public_version(real)
            case Holds.TERM:
                return self._term(real)
            case Holds.AMOUNT:
                return real if NUMBER.fullmatch(real.removeprefix("-")) else self._term(real)
            case Holds.OWN:
                return real
            case Holds.PRIVATE:
                return None
        return names.name(holds.name.lower().replace("_", "-"), real.strip())

    def _scrubbing(self, policy: Policy | Holds) -> Callable[[Any], object]:
        if isinstance(policy, Holds):
            return cache(partial(self.text, policy))
        if policy is Policy.RECORD:
            return self.row
        return self.source if policy is Policy.PATH else lambda rows: tuple(map(self.row, rows))

    def _plan_of(self, record: type[Struct]) -> _Plan:
        """Return the fields that are dropped, and how to scrub each that does not stay as it is."""
        fields = [policy for policy in policies(record) if policy.policy not in (Policy.KEEP, Policy.QUOTE, Holds.OWN)]
        dropped = {name: blank for name, policy, blank in fields if policy is None}
        return dropped, [(name, self._scrubbing(policy)) for name, policy, _ in fields if policy]

    def row[Row: Struct](self, real: Row) -> Row:
        """Return a record of the same type. Its origin is still the real one, until `records` quotes it again."""
        dropped, steps = self._plan(type(real))
        safe = {name: scrub(value) for name, scrub in steps if (value := getattr(real, name)) is not None}
        return replace(real, **safe, **dropped)

    def _context(self, source: str) -> Iterator[Context]:
        folder = folder_of(self.source(source))
        for key in _BUNDLE_FACTS:
            if (value := self.evidence.node_ids.bundle_fact(source, key)) and re.fullmatch(r"[\w :./+-]+", value):
                yield Context(folder, key, (self._node(value) if key == "host" else value) or "", folder)

    def cluster(self, key: str | None, real: Records) -> Iterator[Context]:
        """Yield the cluster of each of its files, and what it no longer had. Series carry their own label."""
        labelled = {series.origin.source for series in real.series if series.cluster}
        sources = [self.source(row.source) for row in real.sources if row.formats and row.source not in labelled]
        for source in sources if key else ():
            safe = self.text(Holds.CLUSTER, key) if key and is_name(key) else key
            yield Context(source, CLUSTER, safe or "", source)
        for row in (row for row in real.context if row.key in _GONE and sources):
            yield Context(sources[0], row.key, self.text(_GONE[row.key], row.value) or "", sources[0])

    def _place(self, origin: Origin, text: str, prefix: str) -> Origin:
        """Add a line to its source's excerpt file, and cite it there."""
        lines = self.excerpts.setdefault(source := self.source(origin.source), [_EXCERPT_HEADER])
        lines.append(f"{prefix}{text}")
        return Origin(source, len(lines), None, text)

    def records(self, real: Records) -> Records:
        safe = Records()
        for name in ROW_TABLES:
            setattr(safe, name, list(map(self.row, getattr(real, name))))
        # Lines are quoted last, once every name is known.
        quoter = Quoter(self.names)
        for name in ROW_TABLES:
            for before, after in zip(getattr(real, name), getattr(safe, name), strict=True):
                after.origin = self._place(before.origin, *quoter.line(before, after))
        if real.series:
            safe.samples = _samples_of(real)
        for source in (source for source in real.sources if source.formats):
            safe.sources.append(self.row(source))
            safe.context += self._context(source.source)
        if real.problems:
            what = f"comes from evidence with {len(real.problems):,} file(s) skipped or partly read"
            safe.problems.append(FileError("frames.json", what))
        return safe


def _samples_of(real: Records) -> list[Samples]:
    """Return the samples of the series that are kept. They are numbers alone."""
    import polars as pl

    table = joined(samples.table for samples in real.samples)
    kept = table.filter(pl.col("key").is_in([series.key for series in real.series]))
    return [Samples(kept.select("key", "time_ms", "value"))]
