"""--scheduler and URLs, against a real Dask cluster and a real S3 server on loopback."""

import gzip
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import distributed
import pytest
import s3fs
from support import CAPTURES, COMMAND, DEMO, ROOT, analyze, document, program, run, run_process, verdicts
from support.cluster import free_ports

from forensics import dask_reader
from parsers.files.urls import Url

HOST = "127.0.0.1"
KEY, SECRET = "dummy-key-id", "dummy/secret+value"
PATIENCE_S = 90  # Ends a hung test. Nothing is expected to come near it.


def until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}")
        time.sleep(0.05)
    return value


@contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module", autouse=True)
def s3_port():
    """Point every process at the loopback S3 server, and away from the user's own AWS settings and proxies."""
    (port,) = free_ports(1)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "FSSPEC_", "DASK_", "WEED_")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        yield port


class Cluster:
    """A scheduler and its workers, each a process. The workers run in another folder than the command does."""

    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self.workers, self._count = {}, 0
        self.address = f"tcp://{HOST}:{free_ports(1)[0]}"
        self.scheduler = self._start("scheduler", "--port", self.address.rpartition(":")[2])
        self.client = stack.enter_context(distributed.Client(self.address, timeout=PATIENCE_S, set_as_default=False))

    def _start(self, role, *arguments):
        log = self._stack.enter_context((self._folder / "dask.log").open("ab"))
        private = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *private, *arguments]
        environment = os.environ | {"TMPDIR": str(self._folder), "PYTHONPATH": str(ROOT)}
        return self._stack.enter_context(started(*command, cwd=self._folder, env=environment, stdout=log, stderr=log))

    def _names(self):
        return {address: about["name"] for address, about in self.client.scheduler_info()["workers"].items()}

    def staff(self, count):
        while len(self.workers) < count:
            self._count += 1
            name = f"worker-{self._count}"
            self.workers[name] = self._start("worker", self.address, "--no-nanny", "--nthreads", 2, "--name", name)
        until(lambda: set(self._names().values()) == set(self.workers), "the workers")

    def kill_busy_worker(self):
        (address,) = until(self.client.call_stack, "a running task")
        worker = self.workers.pop(self._names()[address])
        worker.kill()
        worker.wait()

    def tasks_run(self):
        return sum(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("dask"))


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.staff(2)
    return shared_cluster


@pytest.fixture(params=["local", "distributed"])
def where(request):
    return ["--scheduler", request.getfixturevalue("cluster").address] if request.param == "distributed" else []


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    for format_ in ("zip", "gztar"):
        shutil.make_archive(folder / "demo", format_, DEMO)
    (folder / "kubelet.log.gz").write_bytes(gzip.compress((DEMO / "kubelet.log").read_bytes()))
    (folder / "cut.tar.gz").write_bytes((folder / "demo.tar.gz").read_bytes()[:-2000])
    with zipfile.ZipFile(folder / "nested.zip", "w") as archive:
        archive.write(folder / "demo.tar.gz", "demo.tar.gz")
    return folder


@pytest.fixture(scope="module")
def s3(s3_port, packed, tmp_path_factory):
    """Run SeaweedFS with the demo capture under s3://evidence/demo, and its archives under s3://evidence/packed."""
    weed = program("weed")
    folder = tmp_path_factory.mktemp("weed")
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    ports = [port for port in free_ports(8) if port != s3_port]
    flags = dict(zip([*names, "s3.port.grpc"], ports, strict=False)) | {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": ".",
        "master.telemetry": "false",
        "master.peers": "none",  # Spares the election.
        "master.volumeSizeLimitMB": 16,
        "volume.minFreeSpace": 0,
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "s3.config": "s3.json",
        "s3.port": s3_port,
        "s3.port.iceberg": 0,
    }
    command = [weed, "-logtostderr", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with (folder / "log").open("wb") as log, started(*command, cwd=folder, stdout=log, stderr=log) as server:

        def listens():
            assert server.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex((HOST, s3_port)) == 0

        until(listens, "SeaweedFS")
        store = s3fs.S3FileSystem(skip_instance_cache=True)
        store.mkdir("evidence")
        # The first write takes 15 s: a new master waits that long for volume servers to join.
        for prefix, files in (("demo", DEMO), ("packed", packed)):
            for file in files.iterdir():
                store.pipe(f"evidence/{prefix}/{file.name}", file.read_bytes())
        yield store
    for port in ports:  # No flag moves these.
        for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):  # noqa: S108
            leftover.unlink()


@pytest.fixture
def web():
    """Serve the demo's kubelet log. With `hold` set, the next reply stops halfway until the test is over."""
    content = (DEMO / "kubelet.log").read_bytes()
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, hold, server.hold = server.body, server.hold, False
            server.requests.append((self.path, self.headers["Authorization"]))
            self.send_response(403 if "forbidden" in self.path else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body[: len(body) // 2])
                if hold:
                    server.holding.set()
                    over.wait()
                if "cut" not in self.path:
                    self.wfile.write(body[len(body) // 2 :])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.body, server.hold, server.holding, server.requests = content, False, threading.Event(), []
        server.url = f"http://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        over.set()
        server.shutdown()


@contextmanager
def held_run(web, *arguments, command=COMMAND, **options):
    """Yield a run that is in the middle of a file, and cannot finish it."""
    web.hold = True
    arguments = ["analyze", f"{web.url}/kubelet.log", *arguments]
    with started(*command, *arguments, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        until(lambda: web.holding.is_set() or process.poll() is not None, "the request")
        assert process.poll() is None, process.communicate()
        yield process


def command_after(statement):
    return [sys.executable, "-c", f"import sys; {statement}; from forensics.cli import main; main()"]


def one_line_error(process):
    stdout, stderr = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, stdout, len(stderr.splitlines())) == (2, b"", 1), stderr.decode()
    return stderr.decode()


def error_of(command, *arguments):
    with started(*command, "analyze", *arguments, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        return one_line_error(process)


def assert_same_bytes(cluster, *arguments, stdin=None):
    for format_ in ("json", "text"):
        here, there = (
            run(*arguments, "-o", format_, *more, stdin=stdin) for more in ([], ["--scheduler", cluster.address])
        )
        assert (here.exit_code, there.exit_code) == (0, 0), there.stderr
        assert (there.stdout_bytes, there.stderr_bytes) == (here.stdout_bytes, here.stderr_bytes)


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_capture_gives_the_same_bytes(cluster, capture):
    before = cluster.tasks_run()
    assert_same_bytes(cluster, "analyze", CAPTURES[capture])
    assert cluster.tasks_run() - before == 2 * sum(path.is_file() for path in CAPTURES[capture].rglob("*"))


def test_archives_give_the_same_bytes(cluster, packed):
    assert_same_bytes(cluster, "analyze", packed)


def test_audit_gives_the_same_bytes(cluster):
    assert_same_bytes(cluster, "audit", DEMO)


def test_workers_read_relative_paths(cluster, monkeypatch):
    expected = verdicts(analyze(DEMO))
    monkeypatch.chdir(DEMO.parent)
    monkeypatch.setattr(
        dask_reader, "read_source", lambda source: pytest.fail(f"{source.name} was not read by a worker")
    )
    assert verdicts(analyze("input", "--scheduler", cluster.address)) == expected


def test_stdin_and_unreadable_files_give_the_same_bytes(cluster, tmp_path):
    (tmp_path / "empty.log").touch()
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    paths = ["-", DEMO / "pods.json", tmp_path, tmp_path / "absent.log"]
    log = (DEMO / "kubelet.log").read_bytes()
    assert_same_bytes(cluster, "analyze", *paths, stdin=log)
    notes = analyze(*paths, "--scheduler", cluster.address, stdin=log)["notes"]
    assert any("absent.log cannot be read" in note for note in notes)


def test_a_path_that_means_another_file_on_a_worker_is_read_here(cluster):
    with (DEMO / "kubelet.log").open("rb") as log:
        result = run_process("analyze", "/dev/stdin", "-o", "json", "--scheduler", cluster.address, stdin=log)
    assert verdicts(json.loads(result.stdout)) == verdicts(analyze(DEMO / "kubelet.log")) != []


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(dask_reader, "version", lambda _: "0.0.0")
    result = run("analyze", DEMO, "--scheduler", cluster.address)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert "this is 0.0.0" in result.stderr


def test_a_killed_worker_costs_a_retry(cluster, web):
    arguments = [DEMO / "pods.json", DEMO / "dmesg.txt", DEMO / "events.json", "-o", "json"]
    with held_run(web, *arguments, "--scheduler", cluster.address) as process:
        until(lambda: sum(map(len, cluster.client.processing().values())) == 1, "the other files")
        cluster.kill_busy_worker()
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, stderr, len(web.requests)) == (0, b"", 2)
    assert stdout == run("analyze", f"{web.url}/kubelet.log", *arguments).stdout_bytes
    assert f"{web.url}/kubelet.log" in [source["source"] for source in json.loads(stdout)["sources"]]


def test_a_file_that_kills_every_worker_is_named(tmp_path, web, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with ExitStack() as stack:
        own = Cluster(stack, tmp_path)
        own.staff(1)
        with (
            (DEMO / "dmesg.txt").open("rb") as log,
            held_run(web, "-", "-o", "json", "--scheduler", own.address, stdin=log) as process,
        ):
            own.kill_busy_worker()
            report = json.loads(process.communicate(timeout=PATIENCE_S)[0])
        assert any(f"{web.url}/kubelet.log was not read: every worker" in note for note in report["notes"])
        assert verdicts(report) == verdicts(analyze(DEMO / "dmesg.txt")) != []


def test_a_cluster_without_workers_and_a_lost_scheduler_are_one_line_each(tmp_path, web):
    with ExitStack() as stack:
        own = Cluster(stack, tmp_path)
        impatient = command_after("from forensics import dask_reader; dask_reader._WORKERS_S = 0")
        assert "has had no worker" in error_of(impatient, DEMO, "--scheduler", own.address)
        own.staff(1)
        own.client.close()
        impatient = command_after("from forensics import dask_reader; dask_reader._CONNECT_S = 3")
        with held_run(web, "--scheduler", own.address, command=impatient) as process:
            own.scheduler.kill()
            assert f"{own.address} was lost" in one_line_error(process)


@pytest.mark.parametrize(
    ("url", "files"),
    [
        ("demo/kubelet.log", ["kubelet.log"]),
        ("demo", ["."]),
        ("demo/", ["."]),
        ("demo/*.log", ["containerd.log", "kubelet.log"]),
        ("d?mo", ["."]),
        ("**/dmesg.txt", ["dmesg.txt"]),
        ("packed/kubelet.log.gz", ["kubelet.log"]),
        ("packed/demo.zip", ["."]),
        ("packed/demo.tar.gz", ["."]),
    ],
)
def test_s3_gives_the_findings_of_the_local_files(s3, where, url, files):
    report, local = analyze(f"s3://evidence/{url}", *where), analyze(*(DEMO / name for name in files))
    assert verdicts(report, "pod", "time") == verdicts(local, "pod", "time") != []
    assert [source["source"].startswith("s3://evidence/") for source in report["sources"]] == [True] * len(
        local["sources"]
    )


def test_a_chained_url_picks_members_of_a_zip(s3, where):
    report = analyze("zip://*.log::s3://evidence/packed/demo.zip", *where)
    assert verdicts(report) == verdicts(analyze(*DEMO.glob("*.log"))) != []


def test_s3_gives_the_same_bytes(s3, cluster):
    assert_same_bytes(cluster, "analyze", "s3://evidence")


def test_what_s3_lacks_is_named_and_the_rest_is_analysed(s3, where):
    absent = ["s3://evidence/absent.log", "s3://evidence/demo/*.absent", "s3://absent/kubelet.log", "s3://absent"]
    report = analyze("s3://evidence/demo", *absent, *where)
    assert verdicts(report) == verdicts(analyze(DEMO))
    assert [url for url in absent if not any(f"{url} cannot be read" in note for note in report["notes"])] == []


def test_an_object_that_changed_between_runs_is_read_afresh(s3, where):
    for name in ("dmesg.txt", "kubelet.log"):
        s3.pipe("evidence/changing/node.log", (DEMO / name).read_bytes())
        assert verdicts(analyze("s3://evidence/changing", *where)) == verdicts(analyze(DEMO / name))
    s3.rm("evidence/changing/node.log")


def test_s3_credentials_in_a_url_are_used_and_never_shown(s3, where):
    signed = s3fs.S3FileSystem(config_kwargs={"signature_version": "s3v4"}).sign("evidence/demo/dmesg.txt")
    urls = [
        f"s3://{KEY}:{SECRET}@evidence/demo/*.json",
        f"s3://{KEY}:{quote(SECRET, safe='')}@evidence/demo/kubelet.log",
        f"s3://{KEY}:dummy-wrong@evidence/demo/containerd.log",
        signed,
    ]
    report = analyze(*urls, *where)
    assert len(report["sources"]) == len(list(DEMO.iterdir())) - 1
    assert any("s3://evidence/demo/containerd.log cannot be read" in note for note in report["notes"])
    assert "dummy" not in json.dumps(report)
    assert "X-Amz" not in json.dumps(report)


def test_web_credentials_are_used_and_never_shown(web, where):
    login = web.url.replace("://", "://dummy-user:dummy-password@")
    paths = ["a.log?token=dummy-1", "a.log?token=dummy-2", "forbidden.log?token=dummy-3", "cut.log?token=dummy-4"]
    report = document("analyze", *(f"{login}/{path}" for path in paths), *where)
    assert {path for path, authorization in web.requests if authorization} == {f"/{path}" for path in paths}
    assert sum("/a.log?" in source["source"] for source in report["sources"]) == 2
    assert any("forbidden.log" in note and "403" in note for note in report["notes"])
    assert any("cut.log" in note and "not completed" in note for note in report["notes"])
    assert "dummy" not in json.dumps(report)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:a/b@c@bucket/log", "s3://bucket/log"),
        ("https://token@host/log", "https://host/log"),
        ("zip://*.log::s3://key:secret@bucket/a.zip", "zip://*.log::s3://bucket/a.zip"),
        ("http://host:8080/user@1000.journal", "http://host:8080/user@1000.journal"),
        ("abfs://container@account/log", "abfs://container@account/log"),
    ],
)
def test_a_url_is_cited_without_its_login(url, shown):
    assert (Url(url), Url(Url(url)).whole) == (shown, url)


def test_an_unknown_protocol_is_one_line():
    error = error_of(COMMAND, "nonesuch://user:dummy-password@host/log")
    assert "nonesuch://host/log cannot be read" in error
    assert "dummy" not in error


def test_an_unreachable_scheduler_is_one_line():
    with socket.socket() as closed:  # Bound, so that nothing else can take the port, but not listening.
        closed.bind((HOST, 0))
        address = f"tcp://{HOST}:{closed.getsockname()[1]}"
        impatient = command_after("from forensics import dask_reader; dask_reader._CONNECT_S = 0.5")
        assert f"{address} cannot be reached" in error_of(impatient, DEMO, "--scheduler", address)


@pytest.mark.parametrize("absent", ["distributed", "fsspec", "s3fs"])
def test_a_missing_extra_is_one_line(absent, s3_port):
    arguments = [DEMO, "--scheduler", f"{HOST}:{s3_port}"] if absent == "distributed" else ["s3://evidence/demo"]
    assert "kube-inquest[fleet]" in error_of(command_after(f"sys.modules[{absent!r}] = None"), *arguments)


def test_the_default_needs_nothing_of_the_extra():
    command = command_after("sys.modules.update(dict.fromkeys(['dask', 'distributed', 'fsspec', 's3fs']))")
    result = subprocess.run([*command, "analyze", DEMO], capture_output=True, check=True, cwd=ROOT)
    assert result.stdout == run("analyze", DEMO).stdout_bytes


def interrupt(process):
    process.send_signal(signal.SIGINT)
    process.wait(PATIENCE_S)
    return process.returncode, process.stdout.read(), process.stderr.read()


def test_ctrl_c_stops_a_read_that_would_never_end(web, where, tmp_path):
    (output := tmp_path / "report.json").write_text("earlier")
    with held_run(web, DEMO, "--output-file", output, *where, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        assert interrupt(process) == (130, b"", b"")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report.json": "earlier"}


def test_ctrl_c_removes_a_spooled_archive(where, tmp_path):
    # The demo sorts first, so a distributed run has loaded Polars, which has a SIGINT handler of its own.
    os.mkfifo(pipe := tmp_path / "pipe")
    (scratch := tmp_path / "scratch").mkdir()
    arguments = ["analyze", "./forensics/demo", pipe, "--output-file", scratch / "report.json", *where]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(scratch)}}
    with open(pipe, "r+b", buffering=0) as writer, started(*COMMAND, *arguments, cwd=ROOT, **options) as process:
        writer.write(b"PK\x03\x04" + bytes(16_000))
        until(lambda: list(scratch.glob("kube-inquest-*")), "the spooled copy")
        assert interrupt(process) == (130, b"", b"")
    assert list(scratch.iterdir()) == []


def test_ctrl_c_does_not_wait_for_a_frozen_scheduler(cluster, web):
    with held_run(web, "--scheduler", cluster.address) as process:
        cluster.scheduler.send_signal(signal.SIGSTOP)
        try:
            assert interrupt(process) == (130, b"", b"")
        finally:
            cluster.scheduler.send_signal(signal.SIGCONT)
