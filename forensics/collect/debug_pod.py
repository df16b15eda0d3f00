"""Read a node's logs and measure its disk through a short-lived pod. Nothing else in the product creates anything."""

import os
import re
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import msgspec

from forensics.collect import disks, local
from forensics.collect.bundle import Bundle
from forensics.collect.gaps import Gap, Permission
from forensics.collect.kubectl import PODS, Kubectl, Listing, name_of
from forensics.collect.plan import Plan, Span
from forensics.collect.running import Refusal, RefusedError, Runner
from parsers.kubectl.tree import Tree, branch, branches, text

LIFETIME_S = 300
START_S = 90.0
_POLL_S = 1.0
_REMOVAL_S = 30.0
_PART = "debug-pod/"
_NEEDS = {
    "Evicted|OutOf|Rejected": "another try, since the node's state changed, or `collect --local` on the node",
    "Image|shell ended|CreateContainer": "an image with sh that the node has or can pull (--debug-image)",
    "Error from server": "a namespace that admits the pod (--debug-namespace)",
}
_WILL_NOT_START = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerError")


class Errand(NamedTuple):
    span: Span | None  # Of the logs that are wanted.
    measures_disk: bool
    counts_inodes: bool


def manifest(name: str, node: str, image: str, *, is_critical: bool) -> Tree:
    """Return the debug pod.

    The pod only waits. Logs leave through `exec`, since a pod's own output would reach the cluster's log store.
    """
    container = {
        "name": "reader",
        "image": image,
        "command": ["sh", "-c", f"trap 'exit 0' TERM; sleep {LIFETIME_S} & wait"],
        "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": "host", "mountPath": "/host", "readOnly": True}],
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"], "add": ["SYS_CHROOT", "SYSLOG", "DAC_READ_SEARCH"]},
            "seLinuxOptions": {"type": "spc_t"},  # Any other type may not read the host's files.
        },
    }
    spec = {
        "nodeName": node,
        "hostNetwork": True,  # So that it starts without an address, and gets no sidecar.
        "restartPolicy": "Never",
        "activeDeadlineSeconds": LIFETIME_S + int(START_S),
        "terminationGracePeriodSeconds": 5,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "tolerations": [{"operator": "Exists"}],
        **({"priorityClassName": "system-node-critical"} if is_critical else {}),
        "containers": [container],
        "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
    }
    labels = {"app.kubernetes.io/managed-by": "kube-inquest"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}


@contextmanager
def _handling(handler: Callable[..., object] | signal.Handlers) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)


class DebugPod:
    """It must run on the main thread, which is where signals arrive."""

    def __init__(self, kubectl: Kubectl, plan: Plan, node: Tree, say: Callable[[str], None]) -> None:
        self._kubectl, self._node, self._say, self._image = kubectl, name_of(node), say, plan.debug_image or ""
        # Under these the kubelet admits only critical pods, whose class a quota may bar outside kube-system.
        conditions = {(it.get("type"), it.get("status")) for it in branches(branch(node, "status"), "conditions")}
        self._is_critical = bool(conditions & {("DiskPressure", "True"), ("PIDPressure", "True")})
        self._namespace = plan.debug_namespace or ("kube-system" if self._is_critical else plan.home)
        self._name = f"kube-inquest-{os.urandom(4).hex()}"  # Known before it exists, so that it can always be removed.

    def _command(self, *arguments: str) -> list[str]:
        return self._kubectl.command(f"--namespace={self._namespace}", *arguments)

    def fetch(self, errand: Errand, bundle: Bundle) -> bool:
        """Return whether the errand was done."""
        self._say(
            f"Creating pod {self._namespace}/{self._name} on {self._node}: image {self._image}, as root on the node's"
            f" network, with the node's files mounted read-only. It ends by itself in {LIFETIME_S // 60} minutes."
            + (" The node admits only critical pods now, so it is system-node-critical." if self._is_critical else "")
        )
        may_exist = True
        with _handling(signal.default_int_handler):
            try:
                try:
                    body = msgspec.json.encode(
                        manifest(self._name, self._node, self._image, is_critical=self._is_critical)
                    )
                    path = f"/api/v1/namespaces/{self._namespace}/pods"
                    self._kubectl.runner.output(self._command("create", "--raw", path, "-f", "-"), given=body).close()
                except RefusedError as error:
                    may_exist = not str(error).startswith(("Error from server (Forbidden)", "Error from server (NotF"))
                    raise
                self._wait()
                self._measure(errand, bundle)
                if errand.span:
                    self._read(errand.span, bundle)
            except RefusedError as error:
                bundle.gaps.append(self._gap(error))
                return False
            else:
                return True
            finally:
                if may_exist:
                    self._remove()

    def _gap(self, error: RefusedError) -> Gap:
        if error.kind is Refusal.FORBIDDEN:
            resource = "pods/exec" if "pods/exec" in str(error) else "pods"
            return Gap(_PART, str(error), Permission("create, get, list, delete", resource), self._node)
        needs = next((needs for signs, needs in _NEEDS.items() if re.search(signs, str(error))), "")
        return Gap(_PART, str(error), needs, self._node)

    def _wait(self) -> None:
        deadline = time.monotonic() + START_S
        while time.monotonic() < deadline:
            pods = self._kubectl.items(Listing(PODS, self._namespace, fields=f"metadata.name={self._name}"))
            status = branch(pods[0], "status") if pods else {"phase": "Failed", "reason": "it was deleted"}
            if status.get("phase") == "Running":
                return
            states = [branch(branch(shown, "state"), "waiting") for shown in branches(status, "containerStatuses")]
            stuck = next((text(state, "reason") for state in states if state.get("reason") in _WILL_NOT_START), None)
            if stuck or status.get("phase") in ("Failed", "Succeeded"):
                raise RefusedError(f"the pod did not start: {stuck or text(status, 'reason') or 'its shell ended'}")
            time.sleep(_POLL_S)
        raise RefusedError(f"the pod did not start in {START_S:.0f} s")

    def _item(self, name: str, script: str) -> local.Item:
        command = self._command("exec", self._name, "--container=reader", "--", "sh", "-c", script)
        return local.Item(f"nodes/{self._node}/debug-{name}", command, "")

    def _measure(self, errand: Errand, bundle: Bundle) -> None:
        wanted = {"du.txt": ("-k", errand.measures_disk), "du-inodes.txt": ("--inodes", errand.counts_inodes)}
        for name, flags in ((name, flags) for name, (flags, is_wanted) in wanted.items() if is_wanted):
            # BusyBox' du counts no inodes, so the node's own is asked for those.
            script = (
                shlex.join(["chroot", "/host", "sh", "-c", disks.du_script("", flags)]) if "inodes" in name else None
            )
            lines = partial(disks.du_lines, root="" if script else "/host")
            item = self._item(name, script or disks.du_script("/host"))._replace(strip=lines)
            bundle.gaps += filter(None, [local.fetch_item(self._kubectl.runner, item, bundle)])

    def _read(self, span: Span, bundle: Bundle) -> None:
        def failure(name: str, script: str) -> Gap | None:
            return local.fetch_item(self._kubectl.runner, self._item(name, script), bundle)

        units, kernel = local.journal_items(span)
        no_journal = failure(kernel.name, shlex.join(["chroot", "/host", *kernel.command]))
        # Talos and Bottlerocket have no journalctl, but the image's own dmesg reads their kernel.
        if no_journal and (no_ring := failure("dmesg.txt", "dmesg")):
            raise RefusedError(no_ring.reason)
        if not any(name.startswith(f"nodes/{self._node}/journal/") for name in bundle.names):
            failure(units.name, shlex.join(["chroot", "/host", *units.command]))
        failure("agent.log", f"cat {' '.join(f'/host{path}' for path in local.LOG_FILES)} 2>/dev/null; true")

    def _remove(self) -> None:
        pod = f"{self._namespace}/{self._name}"
        with _handling(signal.SIG_IGN):  # A second Ctrl-C must not leave the pod behind.
            try:
                command = self._command("delete", "--raw", f"/api/v1/namespaces/{self._namespace}/pods/{self._name}")
                Runner().output(command, _REMOVAL_S).close()
            except RefusedError as error:
                if error.kind is not Refusal.NOT_FOUND:
                    by_hand = shlex.join(self._command("delete", "pod", self._name))
                    self._say(f"Pod {pod} could not be removed ({error}). It ends by itself; to remove it: {by_hand}")
                    return
        self._say(f"Removed pod {pod}.")
