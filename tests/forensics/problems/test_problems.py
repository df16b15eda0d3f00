"""Who is blamed, and on what grounds."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CAPTURES, DEMO, analyze
from support.objects import HASH, MIB, container, evicted, killed, listing, node, pod


def problems(*items):
    return analyze("-", stdin=listing(*items))["problems"]


def blamed(report):
    return {
        problem["culprit"]["name"]: sorted(victim["name"] or "" for victim in problem["victims"])
        for problem in report["problems"]
    }


@pytest.mark.parametrize(
    ("capture", "culprit", "victims"),
    [
        ("demo", "Pod/cart", ["Pod/thumbnailer"]),
        ("demo", "Pod/nightly-report", []),
        ("demo", "imageGCHighThresholdPercent", []),
        ("evictions", "Pod/ranker", ["Pod/embedder"]),
        ("evictions", "scheduler", ["Pod/sweep"]),
        ("evictions", "taint", ["Pod/blog"]),
        ("oom-cgroup-v1", "updatedb", ["Pod/carts"]),
        ("oom-cgroup-v2", "backup", ["Pod/cache"]),
    ],
)
def test_a_capture_blames_what_its_scenario_did(capture, culprit, victims):
    assert blamed(analyze(CAPTURES[capture]))[culprit] == victims


@pytest.mark.parametrize("name", CAPTURES)
def test_every_finding_is_in_one_problem(name):
    report = analyze(CAPTURES[name])
    listed = [finding for problem in report["problems"] for finding in problem["findings"]]
    assert sorted(listed) == sorted(finding["id"] for finding in report["findings"])


def test_the_summary_says_why_the_neighbour_went_first():
    first = analyze(DEMO)["problems"][0]
    assert first["title"] == "shop/cart took the memory of worker-1: 2 pods evicted"
    assert "It held 770 MiB of 1.4 GiB, requested 128 MiB and has no limit." in first["summary"]
    assert "its priority, 0, is below the 1000 of shop/cart" in first["summary"]


@pytest.mark.parametrize(("used_mib", "culprit"), [(1024, "StatefulSet/api"), (1023, None)])
def test_a_culprit_holds_a_quarter_of_the_node(used_mib, culprit):
    assert problems(node(), pod(status=evicted(used_mib)))[0]["culprit"]["name"] == culprit


@pytest.mark.parametrize(
    ("used_mib", "culprit", "basis"), [(3000, "unknown", "undetermined"), (30_000, "workload", "likely")]
)
def test_on_a_node_of_unknown_size_only_a_huge_pod_is_blamed_and_only_as_likely(used_mib, culprit, basis):
    (problem,) = problems(pod(status=evicted(used_mib)))
    assert (problem["culprit"]["type"], problem["basis"]) == (culprit, basis)


def test_of_two_like_holders_neither_is_blamed():
    (problem,) = problems(node(), pod(status=evicted(1500)), pod("db", kind="Pod", status=evicted(1400, minute=1)))
    assert (problem["culprit"]["type"], len(problem["victims"])) == ("unknown", 2)
    assert problem["actions"][0]["command"] == "kube-inquest why node/node-a"


def test_one_problem_covers_all_replicas_and_nodes():
    (problem,) = problems(*(pod(f"api-{HASH}-bbbb{end}", kind="Deployment", node=f"node-{end}") for end in "bcd"))
    assert (problem["culprit"]["name"], len(problem["nodes"]), problem["count"]) == ("Deployment/api", 3, 9)
    assert "at least 3 OOM kills" in problem["title"]


def test_a_scheduled_job_counts_as_its_cron_job():
    assert problems(pod("api-29384756-bbbbb", kind="CronJob"))[0]["culprit"]["name"] == "CronJob/api"


@pytest.mark.parametrize(
    ("limit", "restarts", "basis"), [("256Mi", 2, "likely"), ("256Mi", 1, "undetermined"), (None, 9, "undetermined")]
)
def test_a_status_alone_needs_a_limit_and_a_second_sign(limit, restarts, basis):
    status = {"containerStatuses": [killed(restarts=restarts)]}
    report = analyze("-", stdin=listing(pod(containers=[container(limit=limit)], status=status)))
    assert (report["problems"][0]["basis"], report["findings"][0]["cause"]) == (basis, "undetermined")


def test_a_shortage_on_the_node_speaks_against_the_limit():
    found = problems(pod(), pod("db", kind="Pod", status=evicted(200)))
    assert {problem["culprit"]["type"] for problem in found} == {"unknown"}


def test_pods_that_die_together_point_to_their_node():
    assert {problem["basis"] for problem in problems(pod(), pod("db", kind="Pod"))} == {"undetermined"}


@pytest.mark.parametrize(("lived_s", "pattern"), [(60, "startup"), (61, None)])
def test_dying_within_a_minute_is_a_start_up_kill(lived_s, pattern):
    (problem,) = problems(pod(status={"containerStatuses": [killed(lived_s=lived_s)]}))
    assert (problem["pattern"], problem["facts"]["lifetime_seconds"]) == (pattern, lived_s)


@pytest.mark.parametrize(
    ("fields", "mib", "setting"),
    [
        ({"args": ["-Xmx512m", "-Dpassword=hunter2"]}, 512, "-Xmx192m in the arguments of"),
        (
            {
                "command": ["java", "-Xmx1g", "-jar", "a.jar", "-Xmx4g"],
                "env": [{"name": "JAVA_OPTS", "value": "-Xmx2g"}],
            },
            1024,
            "-Xmx192m",
        ),
        (
            {"command": ["sh", "-c", "java $JAVA_OPTS -jar a.jar"], "env": [{"name": "JAVA_OPTS", "value": "-Xmx2g"}]},
            2048,
            "in JAVA_OPTS",
        ),
        ({"args": ["-Xms512m", "-XX:MaxRAMPercentage=50"]}, 512, "=75.0 and -Xms192m"),
        (
            {"env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-XX:MaxRAMPercentage=100 -Dk=hunter2"}]},
            256,
            "Percentage=75.0",
        ),
        ({"env": [{"name": "NODE_OPTIONS", "value": "--max-old-space-size=4096"}]}, 4096, "--max-old-space-size=192"),
        ({"env": [{"name": "GOMEMLIMIT", "value": "1GiB"}]}, 1024, "GOMEMLIMIT=230MiB"),
        ({"env": [{"name": "DOTNET_GCHeapHardLimit", "value": "0x20000000"}]}, 512, "DOTNET_GCHeapHardLimit=0xc000000"),
    ],
)
def test_a_heap_ceiling_is_compared_with_the_limit(fields, mib, setting):
    (problem,) = problems(pod(containers=[container(**fields)], status={"containerStatuses": [killed(restarts=1)]}))
    assert (problem["basis"], problem["facts"]["heap_limit_bytes"]) == ("likely", mib * MIB)
    assert setting in problem["actions"][0]["text"]
    assert "hunter2" not in json.dumps(problem)


def test_a_uid_alone_gets_the_command_that_names_the_pod():
    cart = next(
        problem for problem in analyze(DEMO / "dmesg.txt")["problems"] if problem["culprit"]["type"] == "workload"
    )
    assert cart["culprit"]["name"] is None
    assert cart["missing"][0]["command"].endswith(cart["facts"]["pod_uid"])


@given(st.sampled_from([path for name, path in CAPTURES.items() if name != "healthy"]), st.data())
def test_less_evidence_never_blames_someone_else(capture, data):
    def culprits(report):
        """Return the culprit of each kill or eviction, by what identifies it in any part of the evidence."""
        findings, found = {finding["id"]: finding for finding in report["findings"]}, {}
        for problem in report["problems"]:
            for finding in map(findings.get, problem["findings"]):
                if key := finding["facts"].get("victim_pid") or (finding["kind"] == "eviction" and finding["pod"]):
                    found[key] = problem
        return found

    whole = culprits(analyze(capture))
    with tempfile.TemporaryDirectory() as scratch:
        for path in {
            *data.draw(st.sets(st.sampled_from(sorted(capture.iterdir())), min_size=1)),
            capture / "nodes.json",
        }:
            lines = path.read_text().splitlines(keepends=True)
            if path.suffix != ".json":
                start, end = sorted(data.draw(st.integers(0, len(lines))) for _ in range(2))
                lines = data.draw(st.sampled_from([lines, lines[start:], lines[:end]]))
            elif path.name in ("pods.json", "events.json"):
                items = json.loads("".join(lines))["items"]
                dropped = data.draw(st.sets(st.integers(0, len(items) - 1), max_size=4))
                lines = [listing(*(item for at, item in enumerate(items) if at not in dropped))]
            Path(scratch, path.name).write_text("".join(lines))
        for key, problem in culprits(analyze(scratch)).items():
            part, known = problem["culprit"], whole.get(key, problem)["culprit"]
            if "unknown" not in (part["type"], known["type"]):
                assert part["type"] == known["type"], problem["title"]
                assert part["name"] in (None, known["name"]), problem["title"]


def test_replicas_are_counted_with_their_nodes():
    (problem,) = problems(pod(), pod("api-1", node="node-b"))
    assert problem["summary"].startswith("2 pods on 2 nodes were OOM-killed")
    (problem,) = problems(pod(node=None))
    assert problem["summary"].startswith("It was OOM-killed 30 minutes after starting")


def test_a_container_that_has_lost_its_limit_is_not_blamed_for_an_earlier_kill():
    pods = json.loads((DEMO / "pods.json").read_text())["items"]
    first = next(pod for pod in pods if pod["metadata"]["name"] == "nightly-report")
    first["metadata"]["ownerReferences"] = pod()["metadata"]["ownerReferences"]
    later = pod(containers=[container("report", limit=None)], status={"containerStatuses": [killed("report", 1)]})
    later["metadata"]["namespace"] = "batch"
    report = analyze("-", DEMO / "dmesg.txt", stdin=listing(first, later))
    assert sorted(problem["basis"] for problem in report["problems"]) == ["stated", "undetermined"]


def test_a_group_kill_counts_once_and_a_rate_limited_one_after_it_again():
    def group(at, *pids):
        deaths = [
            f"Memory cgroup out of memory: Killed process {pid} (worker) total-vm:9kB, anon-rss:8kB, file-rss:0kB"
            for pid in pids
        ]
        lines = [deaths[0], f"Tasks in /system.slice/{at}.service are going to be killed due to memory.oom.group set"]
        return "".join(f"[ 70.{at}0{step}000] {line}\n" for step, line in enumerate([*lines, *deaths[1:]]))

    findings = analyze("-", stdin=group(1, 11, 12, 13) + group(2, 21, 22))["findings"]
    assert [finding["facts"]["victim_pid"] for finding in findings] == [11, 21]


def test_a_shortage_whose_victim_is_no_known_pod_is_a_problem_of_its_node():
    rows = "".join(f"Warning  SystemOOM  12m  kubelet, {name}  System OOM encountered\n" for name in ("n1", "n2"))
    report = analyze("-", stdin=f"{rows}\n    Last State:     Terminated\n      Reason:       OOMKilled\n")
    assert sorted(problem["nodes"] for problem in report["problems"]) == [[], ["n1"], ["n2"]]


def test_a_shortage_is_not_claimed_for_kills_that_show_none():
    first = pod("api-1", node="node-b", status={"containerStatuses": [killed(restarts=1)]})
    slice_ = f"kubepods-burstable-pod{pod()['metadata']['uid'].replace('-', '_')}.slice"
    log = (
        "2026-03-14T08:00:00+00:00 node-a kernel: oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),cpuset=/,"
        f"mems_allowed=0,global_oom,task_memcg=/kubepods.slice/kubepods-burstable.slice/{slice_}"
        f"/cri-containerd-{'a' * 64}.scope,task=java,pid=7,uid=0\n"
    )
    status = {
        "containerStatuses": [{"name": "app", "containerID": f"containerd://{'a' * 64}", "state": {"running": {}}}]
    }
    found = analyze("-", stdin=f"{log}{listing(pod(status=status), first)}")["problems"]
    ran_short = {problem["nodes"][0]: "ran short" in problem["title"] for problem in found}
    assert ran_short == {"node-a": True, "node-b": False}
