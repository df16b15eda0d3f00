"""Who grew before a node ran short, on generated nodes."""

from random import Random

import pytest
from support.curves import MIB, START, cgroup, in_pages, sampled, series, tracks_of

from forensics.history.growers import NodeGrowth
from forensics.history.nodes import NodeHistory
from parsers.records.samples import Metric

CAPACITY = 8000 * MIB
OUTSIDE = "outside pods"
SCALES = {"ten minutes": (600, 15), "a day": (86400, 120), "two weeks": (14 * 86400, 1800)}


def ramp(low, high, start=0, end=1):
    return lambda x: low + (high - low) * min(max((x - start) / (end - start), 0), 1)


def level(size, start=0):
    return lambda x: size if x >= start else None


def node(pods, outside, length_s, interval_s, *, has_cgroups, hidden=()):
    """Return the series of a node whose pods and host use these shares of its memory."""
    random = Random(length_s)

    def points(curve, lag_s=0):
        shares = sampled(curve, length_s, interval_s, START + lag_s)
        return [(at, (share + random.gauss(0, 0.002)) * CAPACITY) for at, share in shares if share is not None]

    def in_pods(x):
        return sum(curve(x) or 0 for curve in pods.values())

    results = [cgroup(name, points(curve, -3)) for name, curve in pods.items() if name not in hidden]
    total = in_pages(points(lambda x: in_pods(x) + outside(x)))
    if has_cgroups:
        return [
            *results,
            series(Metric.WORKING_SET, total, id="/", node="node-a"),
            series(Metric.WORKING_SET, in_pages(points(in_pods)), id="/kubepods", node="node-a"),
            series(Metric.MACHINE_MEMORY, [(START, CAPACITY)], node="node-a"),
        ]
    return [
        *results,
        series(Metric.MEMORY_AVAILABLE, [(at, CAPACITY - used) for at, used in total], instance="10.0.0.1:9100"),
        series(Metric.MEMORY_TOTAL, [(START, CAPACITY)], instance="10.0.0.1:9100"),
        series(Metric.UNAME, [(START, 1)], instance="10.0.0.1:9100", nodename="node-a"),
    ]


def culprit(results, length_s, request=None, has_all_pods=True):
    history = NodeHistory(tracks_of(results), "node-a", [])
    shortage = NodeGrowth(history, round((START + length_s) * 1000), has_all_pods=has_all_pods, capacity_bytes=None)
    grower = shortage.grower(lambda pod: pod.name.partition("-")[0], lambda _pod: request)
    return grower and (grower.holder or OUTSIDE)


STORIES = {
    "a small pod leaks beside a large level one": ({"big": level(0.55), "small": ramp(0.02, 0.3)}, level(0.1), "small"),
    "the large one started later": ({"big": level(0.55, 0.3), "small": ramp(0.02, 0.3)}, level(0.1), "small"),
    "the large one warmed up": (
        {"big": ramp(0.05, 0.6, 0, 0.35), "small": ramp(0.02, 0.25, 0.5)},
        level(0.1),
        "small",
    ),
    "the large one creeps a little": (
        {"big": lambda x: 0.5 + 0.06 * x if x > 0.1 else None, "small": ramp(0.02, 0.3)},
        level(0.1),
        "small",
    ),
    "replicas grow together": (
        {"big": level(0.4), **{f"web-{at}": ramp(0.03, 0.11) for at in range(4)}},
        level(0.1),
        "web",
    ),
    "the host grows": ({"big": level(0.5), "small": level(0.1, 0.2)}, ramp(0.05, 0.35, 0.5), OUTSIDE),
    "a new pod is the last straw after a leak": (
        {"leak": ramp(0.1, 0.7), "new": level(0.15, 0.96)},
        level(0.1),
        "leak",
    ),
    "two grow alike": ({"one": ramp(0.1, 0.45), "other": ramp(0.1, 0.4)}, level(0.1), None),
    "all grow a little": ({name: ramp(0.1, 0.14) for name in "abcdef"}, level(0.1), None),
    "nobody grows": ({"big": level(0.6), "small": level(0.25)}, level(0.1), None),
}


@pytest.mark.parametrize("has_cgroups", [True, False], ids=["with the node's cgroups", "with node-exporter"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("story", STORIES)
def test_the_culprit_is_whoever_grew(story, scale, has_cgroups):
    pods, outside, expected = STORIES[story]
    assert culprit(node(pods, outside, *SCALES[scale], has_cgroups=has_cgroups), SCALES[scale][0]) == expected


def test_a_pod_that_has_just_arrived_is_the_culprit_only_over_its_request():
    results = node({"big": level(0.5), "new": level(0.35, 0.98)}, level(0.1), 3600, 15, has_cgroups=True)
    assert culprit(results, 3600, request=100 * MIB) == "new"
    assert culprit(results, 3600, request=3000 * MIB) is None


@pytest.mark.parametrize("has_cgroups", [True, False])
def test_a_pod_without_series_is_not_taken_for_the_host_or_a_lesser_grower(has_cgroups):
    pods = {"seen": ramp(0.1, 0.2), "unseen": ramp(0.1, 0.65)}
    results = node(pods, level(0.1), 3600, 30, has_cgroups=has_cgroups, hidden=["unseen"])
    assert culprit(results, 3600, has_all_pods=False) is None


def test_a_spike_that_only_the_nodes_last_sample_caught_is_not_the_hosts():
    results = node({"big": level(0.5)}, lambda x: 0.45 if x > 0.99 else 0.1, 3600, 30, has_cgroups=False)
    assert culprit(results, 3600) is None


def test_samples_that_end_long_before_the_shortage_name_nobody():
    results = node({"leak": ramp(0.1, 0.8)}, level(0.1), 3600, 30, has_cgroups=True)
    assert culprit(results, 7200) is None


def test_available_memory_is_known_only_where_the_node_was_sampled():
    history = NodeHistory(tracks_of(node({"big": level(0.3)}, level(0.1), 3600, 30, has_cgroups=True)), "node-a", [])
    at_ms = round((START + 1800) * 1000)
    assert history.available(at_ms, (-1, 0, 1), None).bytes == pytest.approx(0.6 * CAPACITY, rel=0.02)
    assert history.available(at_ms + 86_400_000, (-1, 0, 1), None) is None
