"""A saved Prometheus answer of any size, in which one workload in fifty leaks and is killed every few hours."""

import hashlib
import json
import random
import shlex
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

MAXIMA = shlex.quote(".data.result[] | [.metric.pod, (.values | map(.[1] | tonumber) | max)]")

_POINTS, _INTERVAL_S, _START_S = 2000, 30, 1_773_480_000
_SERIES_OF_A_POD = 5
_RUN_POINTS = 450
_LIMIT_BYTES = 512 << 20


def _series(name: str, labels: dict[str, str], points: Iterable[tuple[int, int]]) -> str:
    values = ",".join(f'[{_START_S + at * _INTERVAL_S}.137,"{value}"]' for at, value in points)
    return f'{{"metric":{json.dumps({"__name__": name} | labels, separators=(",", ":"))},"values":[{values}]}}'


def _pod(number: int) -> Iterator[str]:
    workload, noise = f"app{number // 4}", random.Random(number)
    name, uid = f"{workload}-7c9d8f6b5-k2m4{'bcdf'[number % 4]}", str(uuid.UUID(int=noise.getrandbits(128)))
    pod = {"namespace": "shop", "pod": name}
    node, state = {"node": f"node-{number % 40}"}, pod | {"uid": uid, "container": "app"}
    leaks = number // 4 % 50 == 0
    length = _RUN_POINTS if leaks else _POINTS
    for start in range(0, _POINTS, length):
        path = f"/kubepods/burstable/pod{uid}/{hashlib.sha256(f'{name}{start}'.encode()).hexdigest()}"
        shares = (
            (at, (0.25 + 0.7 * (at - start) / length if leaks else 0.5) + noise.random() * 0.04)
            for at in range(start, min(start + length, _POINTS))
        )
        sizes = [(at, int(share * _LIMIT_BYTES) & ~4095) for at, share in shares]
        for metric in ("container_memory_working_set_bytes", "container_memory_rss"):
            yield _series(metric, pod | node | {"container": "app", "id": path}, sizes)
    always, killed = range(_POINTS), range(length, _POINTS)
    owner = {"uid": uid, "created_by_kind": "ReplicaSet", "created_by_name": f"{workload}-7c9d8f6b5"}
    yield _series("kube_pod_info", pod | node | owner, ((at, 1) for at in always))
    limit = state | {"resource": "memory"}
    yield _series("kube_pod_container_resource_limits", limit, ((at, _LIMIT_BYTES) for at in always))
    yield _series("kube_pod_container_status_restarts_total", state, ((at, at // length) for at in always))
    if leaks:
        last = "kube_pod_container_status_last_terminated"
        yield _series(f"{last}_reason", state | {"reason": "OOMKilled"}, ((at, 1) for at in killed))
        ends = ((at, _START_S + at // length * length * _INTERVAL_S - 5) for at in killed)
        yield _series(f"{last}_timestamp", state, ends)


def answer(samples: int) -> Iterator[bytes]:
    yield b'{"status":"success","data":{"resultType":"matrix","result":['
    for number in range(max(1, samples // (_POINTS * _SERIES_OF_A_POD))):
        yield (("," if number else "") + ",".join(_pod(number))).encode()
    yield b"]}}"


def short_lived_pods(count: int) -> dict[str, Iterator[bytes]]:
    """Return the samples and events of pods that live four minutes on three nodes. Every tenth is evicted."""
    series, events = [], []
    for number in range(count):
        noise, node, start = random.Random(number), f"node-{number % 3}", number // 3 * 2
        name, uid = f"job{number % 7}-{number}", str(uuid.UUID(int=noise.getrandbits(128)))
        step = (400 if number % 10 == 0 else 4) << 20
        sizes = [(start + at, (50 << 20) + at * step + noise.randrange(256) * 4096) for at in range(8)]
        path = f"/kubepods/burstable/pod{uid}/{hashlib.sha256(name.encode()).hexdigest()}"
        labels = {"namespace": "ci", "pod": name, "node": node, "container": "app", "id": path}
        series.append(_series("container_memory_working_set_bytes", labels, sizes))
        time = f"{datetime.fromtimestamp(_START_S + (start + 7) * _INTERVAL_S + 5, UTC):%FT%T}Z"
        message = (
            "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90000Ki. Container app was"
            f" using {sizes[-1][1] >> 10}Ki, request is 64Mi, has larger consumption of memory."
        )
        about = {"kind": "Pod", "namespace": "ci", "name": name, "uid": uid}
        event = {"kind": "Event", "involvedObject": about, "reason": "Evicted", "message": message}
        if number % 10 == 0:
            events.append(event | {"source": {"component": "kubelet", "host": node}, "lastTimestamp": time})
    matrix = f'{{"status":"success","data":{{"resultType":"matrix","result":[{",".join(series)}]}}}}'
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": events}, indent=4)
    return {"metrics.json": iter([matrix.encode()]), "events.json": iter([listed.encode()])}
