"""Gather evidence through the user's own kubectl, or from this machine. Every command only reads."""

import glob
import io
import os
import re
import shlex
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import IO, NamedTuple
from urllib.parse import quote

from forensics import stripping
from forensics.files import written_whole
from parsers.records import decode_json
from parsers.trees import branch, branches, text
from reports.document import to_json

FORMAT_VERSION = 1

_TIMEOUT_S = 600
_NODES_AT_ONCE = 8
_PROXY = "get on nodes/proxy, a grant that also allows running commands in containers"
_UNITS = (
    "kubelet",
    "containerd",
    "crio",
    "docker",
    "k3s",
    "k3s-agent",
    "rke2-agent",
    "rke2-server",
    "snap.microk8s.daemon-kubelite",
    "systemd-oomd",
    "earlyoom",
)
_SETTINGS_FILES = (
    "/var/lib/kubelet/config.yaml",
    "/etc/kubernetes/kubelet/config.json",
    "/etc/kubernetes/kubelet/kubelet-config.json",
)
_DROP_INS = ("/etc/kubernetes/kubelet.conf.d/*.conf", "/etc/kubernetes/kubelet/config.json.d/*.conf")


class NothingCollectedError(Exception):
    """Not one item could be collected."""


class Plan(NamedTuple):
    since: datetime
    context: str | None
    kubeconfig: str | None
    nodes: tuple[str, ...]
    local: bool


class Item(NamedTuple):
    """One file of the bundle. Its commands are tried in order until one gives something."""

    name: str
    commands: list[list[str]]
    needs: str
    strip: Callable[[IO[bytes]], Iterable[bytes]]


def start_time(age_s: float | None, typed: Callable[[], str | None]) -> datetime:
    if age_s is not None:
        return datetime.now(UTC) - timedelta(seconds=min(age_s, 1e9))
    return datetime.fromisoformat(typed() or "1970-01-01T00:00Z")


def _kubectl(plan: Plan, *arguments: str) -> list[str]:
    chosen = [
        f"--{name}={value}" for name, value in (("kubeconfig", plan.kubeconfig), ("context", plan.context)) if value
    ]
    return ["kubectl", *chosen, "--request-timeout=120s", "get", *arguments]


def _api_items(plan: Plan) -> list[Item]:
    scopes: dict[str, list[list[str]]] = {
        "nodes": [[]],
        "pods": [["--all-namespaces"], []],
        "events": [["--all-namespaces"], []],
    }
    return [
        Item(
            f"{kind}.json",
            [_kubectl(plan, kind, *scope, "--output=json") for scope in tries],
            f"list on {kind}",
            stripping.api_objects,
        )
        for kind, tries in scopes.items()
    ]


def _node_items(plan: Plan, node: str) -> list[Item]:
    def raw(*paths: str) -> list[list[str]]:
        return [_kubectl(plan, "--raw", f"/api/v1/nodes/{quote(node, safe='')}/proxy/{path}") for path in paths]

    folder, since = f"nodes/{quote(node, safe='')}", plan.since.strftime("%Y-%m-%dT%H:%M:%SZ")
    query = f"enableSystemLogQuery on the kubelet and {_PROXY}; or run `collect --local` on the node"
    return [
        Item(f"{folder}/configz.json", raw("configz"), _PROXY, stripping.api_objects),
        Item(f"{folder}/stats-summary.json", raw("stats/summary"), _PROXY, stripping.api_objects),
        Item(
            f"{folder}/journal/kubelet.log", raw(f"logs/?query=kubelet&sinceTime={since}"), query, stripping.node_lines
        ),
        Item(
            f"{folder}/journal/runtime.log",
            raw(*(f"logs/?query={unit}&sinceTime={since}" for unit in ("containerd", "crio"))),
            query,
            stripping.node_lines,
        ),
        Item(
            f"{folder}/kernel.log",
            raw("logs/kern.log", "logs/messages", "logs/syslog"),
            f"a syslog file on the node and {_PROXY}; or run `collect --local` there",
            stripping.node_lines,
        ),
    ]


def _local_items(plan: Plan) -> list[Item]:
    journal = [
        "journalctl",
        "--no-pager",
        "--quiet",
        "--output=short-iso-precise",
        f"--since=@{plan.since.timestamp():.0f}",
    ]
    journal_access = "root or the systemd-journal group"
    files = [
        path
        for path in (*_SETTINGS_FILES, *(path for pattern in _DROP_INS for path in sorted(glob.glob(pattern))))
        if os.path.exists(path)
    ]
    return [
        Item("journal.log", [[*journal, *(f"--unit={unit}" for unit in _UNITS)]], journal_access, stripping.node_lines),
        Item("kernel.log", [[*journal, "_TRANSPORT=kernel"]], journal_access, stripping.node_lines),
        Item("dmesg.txt", [["dmesg"]], "root", stripping.node_lines),
        *(
            Item(f"settings{path}", [["cat", path]], "root", stripping.kubelet_config)
            for path in files or _SETTINGS_FILES[:1]
        ),
        Item(
            "kubelet-flags.txt",
            [["ps", "-ww", "-o", "args=", "-C", "kubelet"]],
            "a running kubelet",
            stripping.kubelet_flags,
        ),
        Item(
            "df.txt",
            [["df", "-k", *filter(os.path.exists, ("/", "/var/lib/kubelet", "/var/lib/containerd"))]],
            "root",
            iter,
        ),
        Item("crictl-images.json", [["crictl", "images", "--output=json"]], "root and crictl", stripping.api_objects),
    ]


def commands(plan: Plan) -> Iterator[str]:
    """Yield what `collect` would run. Without --node, NODE stands for each node that the cluster lists."""
    nodes = [item for node in plan.nodes or ("NODE",) for item in _node_items(plan, node)]
    for item in _local_items(plan) if plan.local else [*_api_items(plan), *nodes]:
        yield " || ".join(map(shlex.join, item.commands))


def _run(command: list[str], item: Item, kept: IO[bytes]) -> str | None:
    """Run a command and keep its stripped output. Return why that gave nothing, if so."""
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                timeout=_TIMEOUT_S,
                check=False,
            )
        except FileNotFoundError:
            return f"{command[0]} is not installed"
        except (OSError, subprocess.TimeoutExpired) as error:
            return "it timed out" if isinstance(error, subprocess.TimeoutExpired) else str(error)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().splitlines()
            return said[-1][:300] if said else f"{command[0]} exited {done.returncode}"
        output.seek(0)
        # With log queries switched off, the kubelet answers with a listing of /var/log.
        if re.match(rb"\s*<(?:pre|!doctype|html)", output.read(64), re.IGNORECASE):
            return "the kubelet does not answer log queries"
        output.seek(0)
        kept.writelines(item.strip(output))
    return None if kept.tell() else "it was empty"


def _fetch(items: list[Item], folder: str) -> list[tuple[Item, str | None, str | None]]:
    """Return each item with its temporary file, and what kept it from being whole."""
    results: list[tuple[Item, str | None, str | None]] = []
    unreachable = None
    for item in items:
        reasons = [unreachable] if unreachable else []
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as kept:
            for command in item.commands if not unreachable else ():
                if not (reason := _run(command, item, kept)):
                    break
                reasons.append(reason)
            is_kept = kept.tell() > 0
        is_partial = is_kept and bool(reasons) and "--all-namespaces" in item.commands[0]
        results.append(
            (
                item,
                kept.name if is_kept else None,
                f"other namespaces: {reasons[0]}" if is_partial else None if is_kept else reasons[0],
            )
        )
        if (
            not is_kept
            and re.search("dial tcp|timed out|[Tt]imeout|was refused|Unable to connect|not installed", reasons[0])
            and item.commands[0][0] == "kubectl"
        ):
            unreachable = reasons[0]
    return results


def _listed_nodes(results: list[tuple[Item, str | None, str | None]]) -> list[str]:
    """Return the nodes that the cluster lists, or else those that its pods run on."""
    for name, part, key in (("nodes.json", "metadata", "name"), ("pods.json", "spec", "nodeName")):
        for path in (path for item, path, _ in results if item.name == name and path):
            with open(path, "rb") as file:
                return sorted(
                    {
                        node
                        for each in branches(decode_json(file.read()), "items")
                        if (node := text(branch(each, part), key))
                    }
                )
    return []


def _about_this_machine() -> dict[str, object]:
    try:
        with open("/proc/stat", encoding="ascii") as file:
            booted = re.search(r"btime (\d+)", file.read())
    except OSError:
        booted = None
    return {"local_node": socket.gethostname(), "booted": int(booted[1]) if booted else None}


def collect(plan: Plan, path: str, say: Callable[[str], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="kube-inquest-") as folder, written_whole(path, 0o600) as file:
        results = _fetch(_local_items(plan) if plan.local else _api_items(plan), folder)
        nodes = () if plan.local else plan.nodes or _listed_nodes(results)
        pool = ThreadPoolExecutor(_NODES_AT_ONCE)
        try:
            for fetched in pool.map(lambda node: _fetch(_node_items(plan, node), folder), nodes):
                results += fetched
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        missing = [
            f"{item.name}: {reason.rstrip('.')}. It needs {item.needs}." for item, _, reason in results if reason
        ]
        kept = {item.name: temporary for item, temporary, _ in results if temporary}
        if not kept:
            raise NothingCollectedError("\n  ".join(["Nothing could be collected.", *missing]))
        now = datetime.now(UTC)
        record = {
            "kube_inquest_bundle": FORMAT_VERSION,
            "collected_at": now.isoformat(timespec="seconds"),
            "since": plan.since.isoformat(timespec="seconds"),
            **(_about_this_machine() if plan.local else {}),
            "not_collected": [{"missing": line} for line in missing],
        }
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as archive:
            _add(archive, "collection.json", io.BytesIO(to_json(record)), now)
            for name, temporary in kept.items():
                with open(temporary, "rb") as content:
                    _add(archive, name, content, now)
    for line in missing:
        say(f"Not collected: {line}")
    say(
        f"Wrote {path} with {len(kept)} of {len(results)} items. It keeps real names; `kube-inquest ticket` makes one"
        " to share."
    )


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes], now: datetime) -> None:
    member = tarfile.TarInfo(f"evidence/{name}")
    member.size, member.mtime = content.seek(0, os.SEEK_END), int(now.timestamp())
    content.seek(0)
    archive.addfile(member, content)
