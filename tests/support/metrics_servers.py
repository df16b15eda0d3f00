"""A real Prometheus and a real VictoriaMetrics on loopback, holding a capture's samples."""

import gzip
import json
import socket
import subprocess
import tarfile
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

from support import FIXTURES, program

HISTORY = FIXTURES / "history"
# Both captures lie in this range.
SINCE, UNTIL = "2027-01-02T09:30:00Z", "2027-01-02T09:51:00Z"


def get(url, body=None):
    with build_opener(ProxyHandler({})).open(url, body, timeout=30) as answer:
        return answer.read()


def saved_series(capture):
    return json.loads(gzip.decompress((HISTORY / capture / "metrics.json.gz").read_bytes()))["data"]["result"]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError("the metrics server did not get ready")


@contextmanager
def _serving(command, address_flag, health, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with open(folder / "server.log", "wb") as log:
        process = subprocess.Popen([*command, f"{address_flag}={address}"], stdout=log, stderr=log, cwd=folder)
    try:
        wait_for(lambda: get(f"http://{address}{health}"))
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()


def unpack_database(capture, folder):
    with tarfile.open(HISTORY / capture / "prometheus-data.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    (folder / "data" / "wal").mkdir(exist_ok=True)
    return folder / "data"


def prometheus(capture, folder, *flags):
    (folder / "empty.yml").write_text("{}")
    command = [
        program("prometheus"),
        "--config.file=empty.yml",
        f"--storage.tsdb.path={unpack_database(capture, folder)}",
    ]
    return _serving([*command, *flags], "--web.listen-address", "/-/ready", folder)


@contextmanager
def victoria_metrics(capture, folder, series=None):
    command = [program("victoria-metrics"), f"-storageDataPath={folder / 'data'}", "-retentionPeriod=100y"]
    series = series or saved_series(capture)
    lines = (
        {
            "metric": other["metric"],
            "timestamps": [round(at * 1000) for at, _ in other["values"]],
            "values": [float(value) for _, value in other["values"]],
        }
        for other in series
    )

    def is_searchable():
        get(f"{url}/internal/force_flush")
        return len(get(f"{url}/api/v1/export", b'match[]={job!=""}').splitlines()) >= len(series)

    with _serving(command, "-httpListenAddr", "/health", folder) as url:
        get(f"{url}/api/v1/import", "\n".join(map(json.dumps, lines)).encode())
        wait_for(is_searchable)
        yield url
