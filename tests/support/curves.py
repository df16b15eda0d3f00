"""Generated memory curves, and the series that a Prometheus would hold of them."""

import hashlib
import json
import math
import uuid

from forensics.history.queries import PodKey
from forensics.history.tracks import Tracks
from parsers.files.streams import from_blocks
from parsers.metrics.answers import AnswerReader
from parsers.metrics.collector import Collector
from parsers.metrics.states import with_states
from parsers.records.samples import Metric
from parsers.records.sources import Records

MIB = 1 << 20
START = 1_773_480_000.137  # 2026-03-14T09:20Z. Stored samples seldom fall on a whole second.


def pod_key(name, namespace="shop"):
    return PodKey(namespace, name, str(uuid.uuid5(uuid.NAMESPACE_DNS, name)))


def container_id(pod, run=0):
    return hashlib.sha256(f"{pod}{run}".encode()).hexdigest()


def series(metric, points, **labels):
    return {"metric": {"__name__": metric, **labels}, "values": [[round(t, 3), str(v)] for t, v in points]}


def in_pages(points):
    return [(time, max(int(size), 0) // 4096 * 4096) for time, size in points]


def cgroup(pod, points, metric=Metric.WORKING_SET, run=0, **labels):
    path = f"/kubepods/burstable/pod{pod_key(pod).uid}/{container_id(pod, run)}"
    usual = {"namespace": "shop", "pod": pod, "container": "app", "node": "node-a", "id": path}
    return series(metric, in_pages(points), **(usual | labels))


def answer(results):
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": results}})


def tracks_of(results):
    collector = Collector("metrics.json")
    AnswerReader(collector).read(from_blocks(iter([answer(results).encode()])))
    found, samples = collector.finish()
    return Tracks(with_states(Records(series=found, samples=[samples])).series, samples.table)


def sampled(curve, length_s, interval_s, start=START):
    """Sample a function of the share of the run that has passed."""
    return [(start + at, curve(at / length_s)) for at in range(interval_s // 2, length_s, interval_s)]


def noises(random):
    """Return what runtimes add to the memory that a program needs, in shares of its limit."""
    teeth, height, phase = random.uniform(12, 200), random.uniform(0.02, 0.12), random.random()
    return {
        "none": lambda x: 0,
        "jitter": lambda x: random.gauss(0, 0.008),
        "sawtooth": lambda x: height * ((x * teeth + phase) % 1 - 0.5),
        "bursts": lambda x: random.uniform(0.05, 0.3) * (random.random() < 0.06),
        "waves": lambda x: 0.03 * math.sin(2 * math.pi * (x * 14 + phase)),
    }


def shapes(random):
    """Return curves in shares of the limit, each with the patterns that would be true of a kill at its end."""
    low, high, knee = random.uniform(0.1, 0.6), random.uniform(0.92, 0.96), random.uniform(0.05, 0.45)
    steps, teeth = random.randint(6, 12), random.uniform(3, 9)
    return {
        "leak": (lambda x: low + (0.98 - low) * x, "growth"),
        "leak that speeds up": (lambda x: low + (0.98 - low) * x**1.7, "growth"),
        "leak after a quiet start": (lambda x: low + (0.98 - low) * max(0, x - 0.25) / 0.75, "growth"),
        "leak in steps": (lambda x: low + (0.98 - low) * int(x * steps) / (steps - 1), "growth"),
        "level": (lambda x: low, "spike"),
        "warm-up": (lambda x: low * min(1, 0.2 + x / knee), "spike"),
        "near the limit": (lambda x: high, "tight"),
        "warm-up to the limit": (lambda x: high * min(1, 0.2 + x / knee), "tight"),
        "cache that fills": (lambda x: high * (1 - 0.8 * math.exp(-x * 9)), "tight"),
        "late climb": (lambda x: 0.3 + 0.68 * max(0, x - 0.7) / 0.3, None),
        "slow rise far from the limit": (lambda x: 0.15 + 0.3 * x, None),
        "one step": (lambda x: 0.3 if x < 0.75 else 0.85, None),
        "few long teeth": (lambda x: 0.55 + 0.4 * (x * teeth % 1), None),
    }
