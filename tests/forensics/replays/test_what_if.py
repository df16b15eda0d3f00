"""Replays, three of them against the same scenario run again with the change."""

import pytest
from support import CAPTURES, DEMO, FIXTURES, analyze, document, run
from support.objects import container, evicted, listing, node, pod

RERUNS = FIXTURES / "reruns"


def replay(path, *changes):
    return document("what-if", path, *(f"--set={change}" for change in changes))


def verdicts_of(path, *changes, kind=None, subject=None):
    outcomes = replay(path, *changes)["outcomes"]
    return {
        outcome["verdict"]
        for outcome in outcomes
        if kind in (None, outcome["kind"]) and subject in (None, outcome["subject"])
    }


def test_a_higher_gc_threshold_is_predicted_and_seen_to_keep_the_images():
    for kind in ("image_gc", "image_deletion"):
        assert verdicts_of(DEMO, "imageGCHighThresholdPercent=95", kind=kind) == {"avoided"}
    assert verdicts_of(DEMO, "imageGCHighThresholdPercent=95", kind="eviction") == {"still_happens"}
    rerun = analyze(RERUNS / "gc-threshold")
    assert rerun["coverage"][0]["completeness"] == "whole"
    assert sorted(finding["kind"] for finding in rerun["findings"]) == [
        "eviction",
        "eviction",
        "node_pressure",
        "oom_kill",
    ]


@pytest.mark.parametrize(
    ("rerun", "change"),
    [("priority", "shop/thumbnailer:priority=2000"), ("request", "shop/thumbnailer/resize:requests.memory=128Mi")],
)
def test_a_change_of_rank_is_predicted_and_seen_to_spare_the_neighbour(rerun, change):
    assert verdicts_of(DEMO, change, subject="shop/thumbnailer") == {"changed"}
    assert verdicts_of(DEMO, change, subject="shop/cart") == {"still_happens"}
    assert "shop/cart is evicted before shop/thumbnailer." in replay(DEMO, change)["side_effects"]
    assert [finding["pod"] for finding in analyze(RERUNS / rerun, "--kind", "eviction")["findings"]] == ["cart"]


@pytest.mark.parametrize(
    ("capture", "changes", "which", "verdict"),
    [
        ("demo", ["evictionHard.imagefs.available=1%"], {"kind": "image_deletion"}, {"still_happens"}),
        ("demo", ["imageGCHighThresholdPercent=86"], {"kind": "image_gc"}, {"still_happens"}),
        ("demo", ["imageGCHighThresholdPercent=99"], {"kind": "image_deletion"}, {"changed"}),
        (
            "demo",
            ["imageGCHighThresholdPercent=95", "evictionHard.imagefs.available=15%"],
            {"kind": "image_deletion"},
            {"still_happens"},
        ),
        ("demo", ["imageGCLowThresholdPercent=84"], {"kind": "image_deletion"}, {"still_happens", "avoided"}),
        ("demo", ["shop/thumbnailer:priority=500"], {"subject": "shop/thumbnailer"}, {"still_happens"}),
        ("demo", ["shop/thumbnailer:priority=1000"], {"subject": "shop/thumbnailer"}, {"unknown"}),
        ("demo", ["shop/cart:priority=-1"], {"subject": "shop/thumbnailer"}, {"changed"}),
        ("demo", ["shop/thumbnailer:priority=2000000000"], {"subject": "shop/thumbnailer"}, {"avoided"}),
        ("demo", ["shop/thumbnailer/resize:requests.memory=64Mi"], {"subject": "shop/thumbnailer"}, {"still_happens"}),
        ("demo", ["shop/cart/app:limits.memory=500Mi"], {"subject": "shop/cart"}, {"changed"}),
        ("demo", ["evictionHard.memory.available=280Mi"], {"kind": "eviction"}, {"still_happens"}),
        ("demo", ["evictionHard.memory.available=100Mi"], {"kind": "eviction"}, {"unknown"}),
        ("demo", ["batch/nightly-report/report:limits.memory=64Gi"], {"kind": "oom_kill"}, {"unknown"}),
        ("demo", ["batch/nightly-report/report:limits.memory=100Mi"], {"kind": "oom_kill"}, {"still_happens"}),
        ("disk-pressure", ["imageGCHighThresholdPercent=100"], {"kind": "image_deletion"}, {"still_happens"}),
        ("evictions", ["imageMaximumGCAge=0s"], {"kind": "image_deletion"}, {"avoided"}),
        ("evictions", ["imageMaximumGCAge=150s"], {"kind": "image_deletion"}, {"still_happens"}),
        ("evictions", ["imageMaximumGCAge=1h"], {"kind": "image_deletion"}, {"unknown"}),
        ("old-wordings", ["erp/cleanup/clean:requests.memory=1Mi"], {"subject": "erp/cleanup"}, {"avoided"}),
        ("oom-cgroup-v2", ["data/cache/redis:requests.memory=1Gi"], {"subject": "data/cache"}, {"changed"}),
    ],
)
def test_verdict(capture, changes, which, verdict):
    assert verdicts_of(CAPTURES[capture], *changes, **which) == verdict


@pytest.mark.parametrize("name", CAPTURES)
def test_the_value_that_it_already_had_moves_nothing(name):
    report = analyze(CAPTURES[name])
    changes = [
        f"{setting['key']}={setting['value']}"
        for setting in report["nodes"][0]["settings"]
        if setting["key"] != "cgroupDriver"
    ]
    for finding in report["findings"]:
        pod, facts = f"{finding['namespace']}/{finding['pod']}", finding["facts"]
        changes += [f"{pod}:priority={facts['priority']}"] if "priority" in facts else []
        if finding["kind"] == "oom_kill":
            fields = {"requests": "request_bytes", "limits": "container_limit_bytes"}
            changes += [
                f"{pod}/{finding['container']}:{field}.memory={facts[fact]}"
                for field, fact in fields.items()
                if fact in facts
            ]
    assert len(changes) > 5
    for change in (*([change] for change in set(changes)), changes):
        assert verdicts_of(CAPTURES[name], *change) <= {"still_happens", "unknown"}, change


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("imageGCHighThreshold=95", "the nearest are imageGCHighThresholdPercent"),
        ("shop/kart:priority=1", "the nearest are shop/cart"),
        ("shop/cart/ap:limits.memory=1Gi", "the nearest are shop/cart/app"),
        ("imageGCHighThresholdPercent=95%", "without %"),
        ("imageGCHighThresholdPercent=70", "must be below"),
        ("evictionHard.memory.available=1GB", "the kubelet would refuse"),
        ("evictionSoft.memory.available=1Gi", "needs evictionSoftGracePeriod.memory.available"),
        ("batch/nightly-report/report:requests.memory=1Gi", "would exceed its limit"),
        ("priority", "is not KEY=VALUE"),
    ],
)
def test_a_bad_change_is_refused_with_its_reason(change, reason):
    result = run("what-if", DEMO, "--set", change)
    assert (result.exit_code, reason in result.stderr) == (2, True), result.stderr


def test_surprises_are_stated():
    assert "means 90 bytes free" in replay(DEMO, "evictionHard.imagefs.available=90")["side_effects"][0]
    assert (
        "drops its other defaults"
        in replay(CAPTURES["disk-pressure"], "evictionHard.imagefs.available=3%")["side_effects"][0]
    )


def test_the_advice_replays_as_it_promises():
    assert analyze(DEMO, "--kind", "image_gc")["findings"][0]["snippet"] == "imageGCHighThresholdPercent: 90"
    assert verdicts_of(DEMO, "shop/cart/app:limits.memory=512Mi", subject="shop/thumbnailer") == {"avoided"}
    assert verdicts_of(DEMO, "shop/cart/app:limits.memory=768Mi", subject="shop/thumbnailer") != {"avoided"}


def test_a_change_may_name_a_workload_and_may_not_fit():
    pods = listing(node(), pod(containers=[container(limit=None)], status=evicted(3000)))
    changes = ("shop/StatefulSet/api/app:limits.memory=1Gi", "shop/api/app:requests.memory=5Gi")
    capped, large = (document("what-if", "-", "--set", change, stdin=pods) for change in changes)
    assert [outcome["verdict"] for outcome in capped["outcomes"]] == ["changed"]
    assert "no longer fit" in " ".join(large["side_effects"])


def test_single_process_kills_spare_the_rest_of_the_container():
    outcomes = document("what-if", CAPTURES["oom-cgroup-v2"], "--set", "singleProcessOOMKill=true")["outcomes"]
    kills = {
        (outcome["verdict"], "no longer takes the rest" in outcome["summary"])
        for outcome in outcomes
        if outcome["kind"] == "oom_kill"
    }
    assert kills == {("still_happens", True)}


def test_a_gc_threshold_is_compared_with_the_one_that_was_logged():
    said = [replay(DEMO / "kubelet.log", f"imageGCHighThresholdPercent={high}")["outcomes"] for high in (84, 86)]
    lower, higher = (
        next(outcome["summary"] for outcome in outcomes if outcome["kind"] == "image_gc") for outcomes in said
    )
    assert ("85" in lower, "85" in higher) == (True, False), (lower, higher)


def test_notes_that_cannot_change_an_outcome_wait_for_all():
    plain, whole = (run("what-if", DEMO, "--set", "imageGCHighThresholdPercent=95", *more) for more in ([], ["--all"]))
    assert ("without a year" in plain.stderr, "without a year" in whole.stderr) == (False, True)
