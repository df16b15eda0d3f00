"""Incidents on a real kubelet, and the same again with a change applied. The replay must have foreseen the result."""

import gzip
import json

import pytest
from support import CAPTURES, FIXTURES, ROOT, analyze, document

RERUNS = FIXTURES / "reruns"
BEFORE = CAPTURES | {"shipped": ROOT / "forensics" / "demo"}


def before(name, culprit):
    problems = analyze(BEFORE.get(name, RERUNS / name))["problems"]
    problem = next(problem for problem in problems if problem["culprit"]["name"] == culprit)
    return problem, problem["actions"][0]


def saved(name, file):
    return json.loads(gzip.decompress((RERUNS / f"{name}-fixed" / f"{file}.gz").read_bytes()))


@pytest.mark.parametrize(
    ("name", "culprit", "neighbour"),
    [
        ("demo", "Pod/cart", "thumbnailer"),
        ("shipped", "Pod/cart", "thumbnailer"),
        ("evictions", "Pod/ranker", "embedder"),
        ("indexer", "Deployment/indexer", "suggest"),
    ],
)
def test_the_culprit_dies_at_its_limit_and_its_neighbour_lives(name, culprit, neighbour):
    problem, action = before(name, culprit)
    assert (action["effect"], problem["victims"][0]["name"]) == ("contains", f"Pod/{neighbour}")
    after = analyze(RERUNS / f"{name}-fixed")
    assert not {finding["kind"] for finding in after["findings"]} & {"eviction", "node_pressure"}
    own = next(problem for problem in after["problems"] if problem["culprit"]["name"] == culprit)
    assert (own["victims"], own["facts"]["limit_bytes"] >= action["new"]) == (
        [],
        True,
    )  # A lower limit contains it too.
    phases = {item["metadata"]["name"]: item["status"]["phase"] for item in saved(name, "pods.json")["items"]}
    assert phases[neighbour] == "Running"


def test_the_images_stay():
    problem, action = before("images", "imageGCHighThresholdPercent")
    assert (action["effect"], problem["count"]) == ("prevents", 2)
    replayed = document("what-if", RERUNS / "images", "--set", "imageGCHighThresholdPercent=95")  # As in the rerun.
    assert {outcome["verdict"] for outcome in replayed["outcomes"]} == {"avoided"}
    assert not analyze(RERUNS / "images-fixed")["findings"]
    images = json.dumps(saved("images", "nodes.json")["items"][0]["status"]["images"])
    assert all(name in images for name in ("ci/builder:9", "ci/runner:4"))


def test_a_capped_leak_is_not_given_back_the_memory_that_evicted_its_neighbour():
    first = analyze(RERUNS / "indexer-fixed")["problems"][0]["actions"][0]
    assert first["new"] is None
    assert first["text"].endswith("move it to a larger node: this one has no more to give.")


def test_a_rollback_ends_the_leak():
    leak = next(problem for problem in analyze(BEFORE["shipped"])["problems"] if problem["change"])
    first = leak["actions"][0]
    assert (first["effect"], first["command"]) == (
        "prevents",
        "kubectl -n shop rollout undo deployment/mailer --to-revision=1",
    )
    (mailer,) = (item for item in saved("shipped", "pods.json")["items"] if "mailer" in item["metadata"]["name"])
    (status,) = mailer["status"]["containerStatuses"]
    assert (status["image"].endswith(":1.4"), status["restartCount"], status["ready"]) == (True, 0, True)
