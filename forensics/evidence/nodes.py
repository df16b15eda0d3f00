"""Which node each observation belongs to."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from forensics.evidence.assumptions import Assumption, PlacedOnNode
from parsers.records.common import Channel, Kind, Message
from parsers.records.kernel import OomFigures, Victim
from parsers.records.node_logs import Freeing
from parsers.records.sources import Records
from parsers.values.cgroups import place

LOG_CHANNELS = frozenset({Channel.KERNEL, Channel.KUBELET, Channel.RUNTIME, Channel.DAEMON})
_NODE_EVENTS = frozenset({
    Kind.SYSTEM_OOM, Kind.KILL_REPORTED, Kind.RECLAIM_STARTED, Kind.GC_FELL_SHORT, Kind.PRESSURE_ON, Kind.PRESSURE_OFF,
    Kind.KUBELET_STARTED,
})  # fmt: skip
_KILLS = frozenset({Kind.OOM_KILLED, Kind.SYSTEM_OOM, Kind.KILL_REPORTED})
_PODS_OF_A_NODE = 4
_MARKS = frozenset({Kind.ELISION, Kind.SEPARATOR})


class NodeId(NamedTuple):
    """A node by its name, or the unnamed node of one folder."""

    name: str
    folder: str = ""


@lru_cache(maxsize=4096)
def folder_of(source: str) -> str:
    """Return the folder or archive that holds a file. A drop-in belongs with the file that it extends."""
    folder = source[: max(source.rfind("/"), source.rfind("!")) + 1]
    return folder_of(folder[:-1]) if folder.endswith(".d/") else folder


def node_name(node: NodeId | None) -> str | None:
    return (node.name or None) if node else None


def may_be_same(one: NodeId | None, other: NodeId | None) -> bool:
    return one == other or not node_name(one) or not node_name(other)


def best_known(*nodes: NodeId | None) -> NodeId | None:
    """Return the first node that has a name, or else the first."""
    return next(filter(node_name, nodes), None) or next(filter(None, nodes), None)


def _identifiers(message: Message) -> Iterator[object]:
    if message.pod_uid:
        yield message.pod_uid
    if message.container_id:
        yield message.container_id
    if isinstance(message, Victim):
        if message.task_cgroup and (where := place(message.task_cgroup)).pod_uid:
            yield where.pod_uid
            yield where.container_id or where.pod_uid
        if message.pid and message.kind in _KILLS:
            yield message.pid, message.process, message.anon_rss_bytes
            yield message.pid, message.process, None
    elif isinstance(message, Freeing) and message.wanted_bytes:
        yield message.wanted_bytes


def _spellings(name: str) -> set[str]:
    name = name.lower()
    return {name, name.replace(".", "-")} | ({name.partition(".")[0]} if not re.match(r"\d+\.", name) else set())


@cache
def _only(host: str) -> frozenset[str]:
    """Nearly every identifier is on one node, so they share that node's set."""
    return frozenset({host})


def _hosts_in(folders: Container[str], messages: list[Message]) -> dict[str, set[str]]:
    """Return the hosts that write the logs in each of these folders."""
    found: dict[str, set[str]] = defaultdict(set)
    for source, host in {
        (message.origin.source, message.node) for message in messages if message.channel in LOG_CHANNELS
    }:
        folder = folder_of(source)
        while folder and folder not in folders:
            folder = folder_of(folder[:-1])
        if host and folder in folders:
            found[folder].add(host)
    return found


class NodeIds:
    """Gives each observation its node."""

    def __init__(self, records: Records, notes: set[Assumption]) -> None:
        self._context: dict[str, dict[str, str]] = defaultdict(dict)
        for row in records.context:
            self._context[row.folder][row.key] = row.value
        self._alias: dict[str, str] = {}
        self._of_source: dict[str, str] = {}
        self._named_in: dict[str, set[str]] = defaultdict(set)
        self._known: dict[tuple[str | None, str], NodeId] = {}
        self._with_pods: set[str] = set()  # The sources that name no node, but the UID of a pod.
        self._name_hosts(records)
        self._place_sources(records, notes)

    def bundle_fact(self, source: str, key: str) -> str | None:
        """Return what the nearest bundle folder around a source says."""
        folder = folder_of(source) if self._context else None
        while folder is not None:
            if value := self._context.get(folder, {}).get(key):
                return value
            folder = folder_of(folder[:-1]) if folder else None
        return None

    def canonical(self, host: str) -> str:
        """Return the name that the API has for a log's host."""
        return self._alias.get(host, host)

    def named(self, host: str | None, source: str) -> NodeId:
        """Return the node of a log line, setting or measurement."""
        if (key := (host, source)) not in self._known:
            name = self.canonical(host) if host else self._of_source.get(source)
            self._known[key] = NodeId(name) if name else NodeId("", folder_of(source))
        return self._known[key]

    def of(self, message: Message) -> NodeId | None:
        """Return a message's node. What the API says of a pod may have none."""
        if message.node or message.channel in LOG_CHANNELS:
            return self.named(message.node, message.origin.source)
        return self.where(message) if message.kind in _NODE_EVENTS else None

    def where(self, message: Message) -> NodeId:
        """Return the node of a message that is about one."""
        if message.node or message.channel in LOG_CHANNELS:
            return self.named(message.node, message.origin.source)
        beside = self._named_in[message.origin.source]
        return NodeId(next(iter(beside))) if len(beside) == 1 else NodeId("", folder_of(message.origin.source))

    def _seen_on(self, identifier: object, host: str) -> None:
        known = self._node_of.get(identifier)
        if not known or host not in known:
            self._node_of[identifier] = known | {host} if known else _only(host)

    def _name_hosts(self, records: Records) -> None:
        """A log's host is its node, unless the API or the kubelet names that node otherwise."""
        nodes = {row.node for rows in (records.nodes, records.pods) for row in rows if row.node}
        hosts: set[str] = set()
        self._node_of: dict[object, frozenset[str]] = {}
        said: dict[str, set[str]] = defaultdict(set)
        for pod in records.pods:
            for key in filter(None, (pod.pod_uid, pod.mirror_of)) if pod.node else ():
                self._seen_on(key, pod.node or "")
        for message in records.messages:
            if not message.node:
                continue
            if message.channel not in LOG_CHANNELS:
                nodes.add(message.node)
                for identifier in _identifiers(message):
                    self._seen_on(identifier, message.node)
            elif message.logged_by:
                said[message.logged_by].add(message.node)
            else:
                hosts.add(message.node)
        in_bundle = {folder: values["host"] for folder, values in self._context.items() if "host" in values}
        beside = _hosts_in(in_bundle, records.messages) if set(in_bundle.values()) - hosts else {}
        hosts |= set(in_bundle.values())
        if not (unknown := hosts - nodes):
            return
        for message in records.messages if self._node_of else ():
            # PIDs repeat between nodes.
            if message.node in unknown and not (isinstance(message, Victim) and message.pid):
                for identifier in _identifiers(message):
                    said[message.node or ""] |= self._node_of.get(identifier, frozenset()) - hosts
        by_spelling: dict[str, set[str]] = defaultdict(set)
        for node in nodes | {name for name in hosts if "." in name}:
            for spelling in _spellings(node):
                by_spelling[spelling].add(node)
        for host in unknown:
            by_name = (
                by_spelling[host.lower()] | (by_spelling[host.lower().partition(".")[0]] & {host.partition(".")[0]})
            ) - {host}
            for candidates in (said[host], by_name):
                if len(candidates) == 1:
                    self._alias[host] = next(iter(candidates))
                    break
        folders_of = Counter(host for logged in beside.values() for host in logged)  # Many may be `localhost`.
        for folder, logged in beside.items():
            # One node's folder, whose logs all call it something else. The API's name for it wins, then the logs'.
            given, name = self.canonical(in_bundle[folder]), self.canonical(host := min(logged))
            if len(logged) == folders_of[host] == 1 and given != name and not {given, name} <= nodes:
                self._alias |= {host: given} if given in nodes else {in_bundle[folder]: name}

    def _place_sources(self, records: Records, notes: set[Assumption]) -> None:
        unplaced = {
            row.origin.source: "settings" for rows in (records.settings, records.usage) for row in rows if not row.node
        }
        in_folder: dict[str, set[str]] = defaultdict(set)
        writers = {
            (message.origin.source, message.node, message.channel): None
            for message in records.messages
            if message.node or message.kind not in _MARKS
        }
        for source, host, channel in writers:
            if host:
                self._named_in[source].add(name := self.canonical(host))
                if channel in LOG_CHANNELS:
                    in_folder[folder_of(source)].add(name)
            elif channel in LOG_CHANNELS:
                unplaced[source] = "log"
        for row in records.nodes:
            self._named_in[row.origin.source] |= {row.node} if row.node else set()
        if not unplaced:
            return
        votes = self._votes(records, unplaced)
        for source in unplaced:
            given = self.bundle_fact(source, "host")
            for candidates in (self._named_in[source], {self.canonical(given)} if given else set(), votes[source]):
                if len(candidates) == 1:
                    self._of_source[source] = next(iter(candidates))
                    in_folder[folder_of(source)] |= candidates if unplaced[source] == "log" else set()
                    break
        everywhere = {name for names in self._named_in.values() for name in names}
        everywhere |= {row.node for rows in (records.pods, records.usage) for row in rows if row.node}
        for source, what in unplaced.items():
            beside = in_folder[folder_of(source)]
            candidates = beside or (everywhere if what == "settings" else set())
            is_open = source not in self._of_source and len(candidates) == 1 and not votes[source] - candidates
            if is_open and not (source in self._with_pods and self._knows_its_pods(next(iter(candidates)))):
                self._of_source[source] = node = next(iter(candidates))
                notes.add(PlacedOnNode(source, node, by_folder=bool(beside)))

    def _knows_its_pods(self, node: str) -> bool:
        """Return whether a node shows so many pods that a log with none of them is another node's."""
        uids = (key for key, nodes in self._node_of.items() if node in nodes and isinstance(key, str) and "-" in key)
        return len(list(islice(uids, _PODS_OF_A_NODE))) == _PODS_OF_A_NODE

    def _votes(self, records: Records, unplaced: dict[str, str]) -> dict[str, set[str]]:
        """Return the nodes that share an identifier with each source that names none."""
        votes: dict[str, set[str]] = defaultdict(set)
        voters = [
            message
            for message in (records.messages if "log" in unplaced.values() else ())
            if not message.node and message.channel in LOG_CHANNELS and not isinstance(message, OomFigures)
        ]
        if not voters:
            return votes
        for message in records.messages:
            if message.node and message.channel in LOG_CHANNELS:
                for identifier in _identifiers(message):
                    self._seen_on(identifier, self.canonical(message.node))
        weak: dict[str, set[str]] = defaultdict(set)
        for message in voters:
            for identifier in _identifiers(message):
                if isinstance(identifier, str) and "-" in identifier:
                    self._with_pods.add(message.origin.source)
                if len(nodes := self._node_of.get(identifier, ())) == 1:
                    (votes if isinstance(identifier, str) else weak)[message.origin.source].update(nodes)
        return defaultdict(set, {**weak, **votes})
