"""Read a node's journal, dmesg and settings with its own programs: on this machine, or through a debug pod."""

import glob
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

from forensics.collect import disks, strip
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap
from forensics.collect.plan import Span
from forensics.collect.running import RefusedError, Runner

_PATIENCE_S = 600
_UNITS = (
    "kubelet", "containerd", "crio", "docker", "k3s", "k3s-agent", "rke2-agent", "rke2-server",
    "k0sworker", "k0scontroller", "snap.microk8s.daemon-kubelite", "systemd-oomd", "earlyoom",
)  # fmt: skip
_AGENTS = ("/var/lib/rancher/k3s/agent", "/var/lib/rancher/rke2/agent")
# k3s and RKE2 start these daemons themselves, and give them files instead of units.
LOG_FILES = tuple(f"{agent}/{log}" for agent in _AGENTS for log in ("logs/kubelet.log", "containerd/containerd.log"))
_SETTINGS = (
    "/var/lib/kubelet/config.yaml",
    "/etc/kubernetes/kubelet/config.json",  # EKS
    "/etc/kubernetes/kubelet/kubelet-config.json",
    "/etc/default/kubeletconfig.json",  # AKS
    "/home/kubernetes/kubelet-config.yaml",  # GKE
    "/run/k0s/kubelet/config.yaml",
    "/var/lib/k0s/kubelet-config.yaml",
    "/etc/kubernetes/kubelet.conf.d/*.conf",
    "/etc/kubernetes/kubelet/config.json.d/*.conf",
    "/etc/openshift/kubelet.conf.d/*.conf",
    *(f"{agent}/etc/kubelet.conf.d/*.conf" for agent in _AGENTS),
)
# Anywhere but on OpenShift this file is the kubelet's credentials, and is left unopened.
_OPENSHIFT_SETTINGS, _OPENSHIFT_SIGN = "/etc/kubernetes/kubelet.conf", "/etc/machine-config-daemon"
ROOT = "/"


class Item(NamedTuple):
    """One file of the bundle, and the command that prints it."""

    name: str
    command: list[str]
    needs: str
    strip: Callable[[IO[bytes]], Iterable[bytes]] = strip.node_lines
    may_be_empty: bool = False


def _present(*patterns: str) -> Iterator[str]:
    for pattern in patterns:
        yield from (f"/{path}" for path in sorted(glob.glob(pattern.lstrip("/"), root_dir=ROOT)))


def _cat(path: str) -> list[str]:
    return ["cat", os.path.join(ROOT, path.lstrip("/"))]


def journal_items(span: Span) -> list[Item]:
    journal = ["journalctl", "--no-pager", "--quiet", "--output=short-iso-precise"]
    journal.append(f"--since=@{max(0, int(span.start.timestamp()))}")
    if span.end:
        journal.append(f"--until=@{int(span.end.timestamp())}")
    needs = "root or the systemd-journal group, and a journal that covers --since"
    return [
        Item("journal.log", [*journal, *(f"--unit={unit}" for unit in _UNITS)], needs),
        Item("kernel.log", [*journal, "_TRANSPORT=kernel"], needs),
    ]


def _settings_items() -> Iterator[Item]:
    needs = "root and a kubelet that keeps its settings there"
    names = {path: f"settings{path}" for path in _present(*_SETTINGS)}
    if any(_present(_OPENSHIFT_SIGN)):
        names[_OPENSHIFT_SETTINGS] = f"settings{_OPENSHIFT_SETTINGS}.json"  # `analyze` never opens a kubelet.conf.
    for path, name in (names or {_SETTINGS[0]: f"settings{_SETTINGS[0]}"}).items():
        yield Item(name, _cat(path), needs, strip.config_file)


def items(span: Span) -> list[Item]:
    mounts = list(_present("/var/lib/kubelet", "/var/lib/containerd", "/var/lib/containers", *_AGENTS))
    root = ROOT.rstrip("/")
    return [
        *journal_items(span),
        Item("dmesg.txt", ["dmesg"], "root"),
        *(Item(os.path.basename(path), _cat(path), "root") for path in _present(*LOG_FILES)),
        *_settings_items(),
        Item(
            "kubelet-flags.txt",
            ["ps", "-ww", "-o", "args=", "-C", "kubelet"],
            "a running kubelet",
            strip.kubelet_flags,
            may_be_empty=True,  # Most kubelets take every setting from their file.
        ),
        Item("df.txt", ["df", "-k", "/", *mounts], "root", iter),
        Item("df-inodes.txt", ["df", "-i", "/", *mounts], "root", iter),
        Item("du.txt", ["sh", "-c", disks.du_script(root)], "root", partial(disks.du_lines, root=root)),
        Item("crictl-images.json", ["crictl", "images", "--output=json"], "root and crictl", strip.api_objects),
    ]


def fetch_item(runner: Runner, item: Item, bundle: Bundle) -> Gap | None:
    try:
        with runner.output(item.command, _PATIENCE_S) as output:
            is_kept = bundle.add(item.name, item.strip(output))
    except RefusedError as error:
        return Gap(item.name, str(error), item.needs)
    return None if is_kept or item.may_be_empty else Gap(item.name, "it was empty", item.needs)


def fetch(span: Span, bundle: Bundle) -> None:
    runner = Runner()
    bundle.gaps += filter(None, [fetch_item(runner, item, bundle) for item in items(span)])
    try:
        with open("/proc/stat", encoding="ascii") as file:
            booted = re.search(r"btime (\d+)", file.read())
    except OSError:
        booted = None
    bundle.local_facts = {
        "local_node": socket.gethostname(),
        "booted": int(booted[1]) if booted else None,
        # klog's stamps have none.
        "zone": os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2] or time.strftime("%z"),
    }
