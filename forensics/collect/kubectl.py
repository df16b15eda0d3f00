"""Ask the API server through the user's own kubectl, so that every kind of login works."""

import re
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import quote, urlencode

from forensics.collect.running import PATIENCE_S, RefusedError, Runner
from parsers.kubectl.tree import Tree, branch, branches, text
from parsers.logs.structured import decode_json

FIRST_ANSWER_S = 8.0  # What a node or a service that cannot be reached costs.
_PAGE_OBJECTS = 5000  # Each page costs a start of kubectl.
# A cloud's login plugin runs anew for every request, and several share the processors. That is no server's silence.
_LOGINS = 4
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ApiResource(NamedTuple):
    kind: str
    group: str = ""
    short: str | None = None

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    @property
    def version(self) -> str:
        return f"{self.group}/v1" if self.group else "v1"


# Everything that is ever listed. Secrets and ConfigMaps are not among them.
NODES = ApiResource("Node", short="no")
PODS = ApiResource("Pod", short="po")
EVENTS = ApiResource("Event")
NAMESPACES = ApiResource("Namespace")
SERVICES = ApiResource("Service")
LIMIT_RANGES = ApiResource("LimitRange")
VOLUMES = ApiResource("PersistentVolume")
QUOTAS = ApiResource("ResourceQuota")
DEPLOYMENTS = ApiResource("Deployment", "apps", "deploy")
STATEFUL_SETS = ApiResource("StatefulSet", "apps", "sts")
DAEMON_SETS = ApiResource("DaemonSet", "apps", "ds")
REPLICA_SETS = ApiResource("ReplicaSet", "apps", "rs")
CONTROLLER_REVISIONS = ApiResource("ControllerRevision", "apps")
JOBS = ApiResource("Job", "batch")
CRON_JOBS = ApiResource("CronJob", "batch", "cj")
WORKLOADS = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, REPLICA_SETS, JOBS, CRON_JOBS)


class Listing(NamedTuple):
    """A request for objects. Without a namespace it covers the cluster."""

    resource: ApiResource
    namespace: str | None = None
    labels: str | None = None
    fields: str | None = None
    limit: int = _PAGE_OBJECTS

    def path(self, following: str | None = None) -> str:
        root = f"/apis/{self.resource.version}" if self.resource.group else "/api/v1"
        scope = f"/namespaces/{quote(self.namespace, safe='')}" if self.namespace else ""
        query = {
            "labelSelector": self.labels,
            "fieldSelector": self.fields,
            # Before 1.31 only this lets the server use its index of pods by node, instead of reading every pod.
            "resourceVersion": "0" if (self.fields or "").startswith("spec.nodeName=") else None,
            "limit": None if self.labels or self.fields else self.limit,
            "continue": following,
        }
        return f"{root}{scope}/{self.resource.plural}?{urlencode({key: v for key, v in query.items() if v})}"


def name_of(tree: Tree) -> str:
    return text(branch(tree, "metadata"), "name") or ""


def namespace_of(tree: Tree) -> str:
    return text(branch(tree, "metadata"), "namespace") or ""


class KubeConfig(NamedTuple):
    """What the kubeconfig says of the context. There is none in a pod."""

    context: str | None = None
    cluster: str | None = None  # Its entry's name.
    namespace: str | None = None
    variables: dict[str, str] = {}

    @property
    def names(self) -> set[str]:
        """Return what an alert or a store may call the cluster."""
        whole = set(filter(None, (self.context, self.cluster)))
        ends = (re.sub(r"^gke_.*_|^arn:.*/|^.*@|\.[\w-]+\.eksctl\.io$", "", name) for name in whole)
        return {*whole, *ends}


class Kubectl:
    def __init__(self, context: str | None = None, kubeconfig: str | None = None) -> None:
        self.runner, self.context = Runner(), context
        self._quickest_s: float | None = None
        # No --request-timeout: with it, kubectl in a pod ignores its service account.
        given = {"kubeconfig": kubeconfig, "context": context}
        self.flags = [f"--{name}={value}" for name, value in given.items() if value]

    def command(self, *arguments: str) -> list[str]:
        return ["kubectl", *self.flags, *arguments]

    def get(self, path: str, patience_s: float = PATIENCE_S) -> IO[bytes]:
        start = time.monotonic()
        answer = self.runner.output(self.command("get", "--raw", path), patience_s + _LOGINS * (self._quickest_s or 0))
        self._quickest_s = min(time.monotonic() - start, self._quickest_s or PATIENCE_S)
        return answer

    def items(self, listing: Listing, patience_s: float = PATIENCE_S) -> list[Tree]:
        return [item for items, _ in self.pages(listing, patience_s) for item in items]

    def pages(self, listing: Listing, patience_s: float = PATIENCE_S) -> Iterator[tuple[list[Tree], str]]:
        """Yield each page's objects, with the list's resource version."""
        following, label = None, {"apiVersion": listing.resource.version, "kind": listing.resource.kind}
        while True:
            with self.get(listing.path(following), patience_s) as answer:
                page = decode_json(answer.read())
            if not isinstance(page, dict) or "items" not in page:
                raise RefusedError("the answer was no list of objects")
            for item in branches(page, "items"):
                branch(item, "metadata").pop("managedFields", None)  # Half of an object's size.
                item.update(label)
            yield branches(page, "items"), text(branch(page, "metadata"), "resourceVersion") or ""
            if not (following := text(branch(page, "metadata"), "continue")):
                return

    @cached_property
    def config(self) -> KubeConfig:
        try:
            with self.runner.output(self.command("config", "view", "--minify", "--output=json")) as answer:
                config = decode_json(answer.read()) or {}
        except RefusedError:
            return KubeConfig()
        named, user = (next(iter(branches(config, key)), {}) for key in ("contexts", "users"))
        variables = branches(branch(branch(user, "user"), "exec"), "env")
        return KubeConfig(
            text(named, "name"),
            text(branch(named, "context"), "cluster"),
            text(branch(named, "context"), "namespace"),
            {str(variable.get("name")): str(variable.get("value")) for variable in variables},
        )

    def contexts(self) -> list[str]:
        with self.runner.output(self.command("config", "get-contexts", "--output=name")) as answer:
            return answer.read().decode(errors="replace").splitlines()

    def namespace(self) -> str:
        """Return the namespace that kubectl uses when none is given."""
        if not self.config.context and _POD_NAMESPACE.is_file():
            return _POD_NAMESPACE.read_text(encoding="ascii").strip()
        return self.config.namespace or "default"
