"""Each mechanism's arithmetic against figures that a real kubelet or kernel logged."""

import json

import pytest
from support import CAPTURES, analyze, flat

from forensics.mechanisms import eviction, image_gc, oom


def findings(capture, kind):
    return [flat(finding) for finding in analyze(CAPTURES[capture])["findings"] if finding["kind"] == kind]


def image_filesystem(capture):
    return json.loads((CAPTURES[capture] / "stats-summary.json").read_text())["node"]["runtime"]["imageFs"]


@pytest.mark.parametrize(
    ("capture", "usage", "wanted"),
    [("demo", 86, 36037427), ("disk-pressure", 88, 163113369), ("old-wordings", 86, 33694515)],
)
def test_gc_figures_fit_the_real_filesystem(capture, usage, wanted):
    capacity = image_filesystem(capture)["capacityBytes"]
    available = capacity * 20 // 100 - wanted
    assert available % 4096 == 0  # Whole blocks, so the target was computed this way to the byte.
    assert image_gc.usage_percent(capacity, available) == usage
    assert image_gc.bytes_to_free(capacity, available, 80) == wanted
    least, most = image_gc.capacity_bounds(usage, 80, wanted)
    assert least <= capacity < most


def test_gc_fires_just_above_one_percent_short_of_its_threshold():
    free = image_gc.most_free_bytes_triggering(642789376, 85)
    assert image_gc.triggers(image_gc.usage_percent(642789376, free), 85)
    assert not image_gc.triggers(image_gc.usage_percent(642789376, free + 1), 85)


def test_a_percentage_gives_the_threshold_that_the_kubelet_logged():
    logged = {
        finding["threshold_bytes"]
        for finding in findings("disk-pressure", "eviction")
        if finding["cause"] == "disk_pressure"
    }
    assert logged == {eviction.Threshold(percent=15).of(image_filesystem("disk-pressure")["capacityBytes"])}


def test_ranking_gives_the_order_that_the_kubelet_logged():
    # From the demo's messages and stats summary. The kubelet logged thumbnailer, cart, db-0.
    pods = [
        ("db-0", 95064064, 201326592, 0),
        ("cart", 807149568, 134217728, 1000),
        ("thumbnailer", 115830784, 33554432, 0),
    ]
    assert [pod.name for pod in eviction.ranked([eviction.Candidate(*pod) for pod in pods])] == [
        "thumbnailer",
        "cart",
        "db-0",
    ]


@pytest.mark.parametrize("capture", ["demo", "old-wordings", "oom-cgroup-v1", "oom-cgroup-v2"])
def test_adjustment_and_badness_match_every_whole_report(capture):
    whole = [finding for finding in findings(capture, "oom_kill") if finding["cause"] != "undetermined"]
    assert whole
    assert all(kill["expected_oom_score_adj"] == kill["oom_score_adj"] for kill in whole)
    assert all(kill["victim_reproduced"] for kill in whole)


def test_old_kernels_tie_a_guaranteed_pods_processes():
    tasks = [oom.Task(1, "pause", 9, -998), oom.Task(2, "model", 3_900_000, -998)]
    assert oom.chosen(tasks, 4_194_304) == {2}
    assert oom.chosen(tasks, 4_194_304, floored=True) == {1, 2}
