"""Evidence of different clusters never joins."""

import json
import zipfile

import pytest
from support import analyze, document, run
from support.curves import START, answer, series
from support.morning import report_of
from support.objects import MIB, container, listing, pod


def pods(limit, uid, owner_uid):
    owners = [{"kind": "StatefulSet", "name": "api", "controller": True, "uid": owner_uid}]
    return listing(pod(containers=[container(limit=limit)], metadata={"uid": uid, "ownerReferences": owners}))


TWO = {"prod/pods.json": pods("2Gi", "a-1", "o-1"), "staging/pods.json": pods("200Mi", "b-1", "o-2")}
NAMED = TWO | {f"{name}/collection.json": {"kube_inquest_bundle": 1, "cluster": name} for name in ("prod", "staging")}


def limits(report):
    return sorted(problem["facts"]["limit_bytes"] // MIB for problem in report["problems"])


def test_unnamed_clusters_are_told_apart_by_their_owners_uids(tmp_path):
    report = report_of(tmp_path, TWO)
    assert limits(report) == [200, 2048]
    assert len({problem["id"] for problem in report["problems"]}) == 2
    assert {problem["cluster"] for problem in report["problems"]} == {None}
    assert sum(note.startswith("Unnamed cluster") for note in report["notes"]) == 2


def test_two_copies_of_one_cluster_stay_one(tmp_path):
    assert len(report_of(tmp_path, TWO | {"staging/pods.json": pods("2Gi", "b-1", "o-1")})["problems"]) == 1


def test_a_bundle_names_its_cluster(tmp_path):
    problems = report_of(tmp_path, NAMED)["problems"]
    assert {it["cluster"]: it["facts"]["limit_bytes"] // MIB for it in problems} == {"prod": 2048, "staging": 200}
    assert all(problem["title"].endswith(f", in cluster {problem['cluster']}") for problem in problems)


def test_another_clusters_kill_in_a_shared_store_is_not_this_ones(tmp_path):
    points = [(START + 30 * at, 1) for at in range(4)]
    names = {"namespace": "shop", "pod": "api-0"}
    reason = {"container": "app", "reason": "OOMKilled", "uid": "b-1", "cluster": "staging"}
    stored = [
        series("kube_pod_info", points, uid="a-1", cluster="prod", node="node-a", **names),
        series("kube_pod_container_status_last_terminated_reason", points, **names, **reason),
    ]
    healthy = listing(pod(metadata={"uid": "a-1"}, status={"phase": "Running"}))
    (finding,) = report_of(tmp_path, {"pods.json": healthy, "metrics.json": answer(stored)})["findings"]
    assert (finding["cluster"], finding["node"]) == ("staging", None)


@pytest.mark.parametrize("files", [TWO, NAMED], ids=["unnamed", "named"])
def test_tickets_exports_audits_and_replays_keep_them_apart(files, tmp_path):
    (folder := tmp_path / "in").mkdir()
    report_of(folder, files)
    run("ticket", folder, "--output-file", ticket := tmp_path / "ticket.zip")
    run("export", folder, "--output-dir", frames := tmp_path / "frames")
    assert limits(analyze(ticket)) == limits(analyze(frames)) == [200, 2048]
    with zipfile.ZipFile(ticket) as archive:
        assert not any(b"staging" in archive.read(name) for name in archive.namelist())
    assert len(document("what-if", folder, "--set", "shop/api/app:limits.memory=4Gi")["outcomes"]) == 2
    assert json.dumps(document("audit", folder)["checks"]).count("disagree") == 0
