"""A real etcd and kube-apiserver on loopback, with a mock of their kubelets."""

import json
import os
import re
import secrets
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml_rs

from support import ROOT

PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
USERS = ("admin", "reader", "debugger", "developer", "nobody")


def documented_rules(role="kube-inquest"):
    """Return the rules of a role as docs/collect.md or docs/why.md prints it."""
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("collect.md", "why.md", "record.md"))
    blocks = re.findall(r"^(apiVersion: rbac.*?)^(?:```|---)", pages, re.DOTALL | re.MULTILINE)
    found = [item for item in map(yaml_rs.loads, blocks) if "rules" in item]
    return next(item["rules"] for item in found if item["metadata"]["name"] == role)


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@dataclass
class Cluster:
    folder: Path
    port: int
    tokens: dict[str, str]
    server: subprocess.Popen | None = None

    @property
    def certificate(self):
        return self.folder / "certs" / "apiserver.crt"

    def kubeconfig(self, current="admin", port=None):
        """Write a kubeconfig with one context for each user, and return its path."""
        server = {"server": f"https://127.0.0.1:{port or self.port}", "certificate-authority": str(self.certificate)}
        users = self.tokens | {"expired": "not-a-token"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}} for user, token in users.items()],
            "contexts": [
                {"name": user, "context": {"cluster": "test", "user": user, "namespace": "shop"}} for user in users
            ],
            "current-context": current,
        }
        path = self.folder / f"{current}-{port or self.port}.json"
        path.write_text(json.dumps(config))
        return path

    def exchange(self, method, path, body, headers):
        trust = ssl.create_default_context(cafile=self.certificate)
        with closing(HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.getheader("Content-Type"), answer.read()

    def request(self, method, path, body=None):
        headers = {
            "Authorization": f"Bearer {self.tokens['admin']}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        status, _, content = self.exchange(method, path, body and json.dumps(body), headers)
        if status >= 300:
            raise OSError(f"{method} {path}: {status} {content!r}")
        return content

    def create(self, path, body):
        """Create an object with its status, as if a kubelet had reported it."""
        self.request("POST", path, body)
        if "status" in body:
            self.request("PATCH", f"{path}/{body['metadata']['name']}/status", {"status": body["status"]})

    def get(self, path):
        return json.loads(self.request("GET", path))

    def shell(self, command, given=None):
        """Run a command as printed, with the administrator's kubectl."""
        config = self.folder / f"admin-{self.port}.json"
        environment = {"KUBECONFIG": str(config if config.exists() else self.kubeconfig()), "HOME": str(self.folder)}
        environment |= {"PATH": os.environ["PATH"], "NO_PROXY": "127.0.0.1"}
        return subprocess.run(
            ["sh", "-c", command], input=given, env=environment, capture_output=True, text=True, check=False
        )

    def grant(self, user, rules, namespace=None):
        group = "rbac.authorization.k8s.io"
        path = f"/apis/{group}/v1/namespaces/{namespace}/role" if namespace else f"/apis/{group}/v1/clusterrole"
        role = {"apiGroup": group, "kind": "Role" if namespace else "ClusterRole", "name": user}
        self.create(f"{path}s", {"metadata": {"name": user}, "rules": rules})
        self.create(
            f"{path}bindings",
            {"metadata": {"name": user}, "roleRef": role, "subjects": [{"kind": "User", "name": user}]},
        )

    def wait_until_ready(self):
        deadline = time.monotonic() + 120
        while True:
            with suppress(OSError):
                self.request("GET", "/readyz")
                return
            if self.server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError((self.folder / "kube-apiserver.log").read_text()[-3000:])
            time.sleep(0.1)

    def stop(self):
        self.server.kill()
        self.server.wait()

    def start_again(self):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.server = subprocess.Popen(self.server.args, cwd=self.folder, **quiet)
        self.wait_until_ready()

    def requests_of(self, user):
        """Return what the server's audit log holds of a user."""
        lines = (self.folder / "audit.log").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if entry["user"].get("username") == user]


@contextmanager
def _started(folder, program, *flags):
    with (folder / f"{program}.log").open("wb") as log:
        process = subprocess.Popen([program, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def running(folder):
    client, peer, port = free_ports(3)
    cluster = Cluster(folder, port, {user: secrets.token_hex(16) for user in USERS})
    (folder / "tokens.csv").write_text(
        "".join(
            f"{token},{user},{user},{'system:masters' if user == 'admin' else 'people'}\n"
            for user, token in cluster.tokens.items()
        )
    )
    rules = [
        {"level": "Metadata", "users": ["reader", "debugger"], "omitStages": ["ResponseStarted", "ResponseComplete"]}
    ]
    (folder / "audit.json").write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    with (
        _started(
            folder,
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls=http://127.0.0.1:{client}",
            f"--advertise-client-urls=http://127.0.0.1:{client}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
            f"--initial-advertise-peer-urls=http://127.0.0.1:{peer}",
            f"--initial-cluster=default=http://127.0.0.1:{peer}",
        ),
        _started(
            folder,
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{client}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            # The server makes this key for itself before it reads these two flags.
            "--service-account-key-file=certs/apiserver.key",
            "--service-account-signing-key-file=certs/apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--disable-admission-plugins=ServiceAccount,Priority",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
        ) as server,
    ):
        cluster.server = server
        try:
            cluster.wait_until_ready()
            yield cluster
        finally:
            cluster.stop()


@contextmanager
def with_controllers(cluster):
    """Run the controllers of workloads and quotas. No scheduler or kubelet runs."""
    controllers = "deployment,replicaset,statefulset,daemonset,job,cronjob,resourcequota"
    flags = "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"
    flags += ("--resource-quota-sync-period=3s",)  # A creation that fails after admission counts until then.
    config = f"--kubeconfig={cluster.kubeconfig()}"
    with _started(cluster.folder, "kube-controller-manager", config, f"--controllers={controllers}", *flags):
        yield


@contextmanager
def with_kubelets(cluster, answer):
    """Yield a port that serves the cluster, and mocks its kubelets and services with `answer(name, path)`.

    kube-apiserver does not proxy to a loopback address, so the mock stands before it. Each request still goes to the
    real server, to be authorised and audited; only its refusal to reach the node or the service is replaced.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            headers = {name: self.headers[name] for name in ("Authorization", "Accept") if name in self.headers}
            path = self.path.replace("timeoutSeconds=300", "timeoutSeconds=1")  # An answer is passed on only whole.
            status, content_type, body = cluster.exchange("GET", path, None, headers)
            is_unreached = status >= 400 and re.search(
                rb"address not allowed|no endpoints available|endpoints .* not found", body
            )
            proxied = re.search(r"/(?:nodes|services)/([^/]+)/proxy/(.*)", self.path)
            if is_unreached and proxied and (answered := answer(*proxied.groups())):
                status, body = answered
                content_type = "application/json" if body.startswith(b"{") else "text/plain"
            with suppress(OSError):  # kubectl may have been ended meanwhile.
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64
        block_on_close = False

    identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_cert_chain(cluster.certificate, cluster.certificate.with_suffix(".key"))
    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = identity.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class MockKubelet:
    """Serves /var/log from `files`, and log queries from `units`, with the traps that upstream's source shows."""

    def __init__(self, capture):
        self.answers = {
            "configz": (capture / "configz.json").read_bytes(),
            "stats/summary": (capture / "stats-summary.json").read_bytes(),
        }
        self.files = {}
        self.units = None  # Log queries are off.
        self.zone = timedelta()
        self.cut_after_bytes = None
        self.asked = []

    def __call__(self, path):
        url = urlsplit(path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        self.asked.append(path)
        if found := self.answers.get(url.path):
            return found if isinstance(found, tuple) else (200, found)
        name = url.path.removeprefix("logs/")
        if self.units is not None and "query" in query:
            return 200, self._queried(query)
        if name in self.files:
            return 200, self.files[name]
        inside = {
            re.match("[^/]*/?", file.removeprefix(name))[0] for file in (*self.files, "pods/") if file.startswith(name)
        }
        if not inside or (name and not name.endswith("/")):
            return 404, b"404 page not found\n"
        links = "".join(f'<a href="{file}">{file}</a>\n' for file in sorted(inside))
        return 200, f"<!doctype html>\n<pre>\n{links}</pre>\n".encode()

    def _queried(self, query):
        if (lines := self.units.get(query["query"])) is None:
            return f"\noptions present and query resolved to log files for [{query['query']}]\n".encode()
        if "sinceTime" in query:
            since = datetime.fromisoformat(query["sinceTime"]) - self.zone
            lines = [(time, line) for time, line in lines if time >= since]
        lines = lines[-int(query.get("tailLines", 0)) :]
        answer = "".join(f"{time:%b %d %H:%M:%S.%f} {line}\n" for time, line in lines).encode()
        return answer[: None if "tailLines" in query else self.cut_after_bytes] or b"-- No entries --\n"
