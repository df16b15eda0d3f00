"""Problems and actions from history, on the real captures and on made-up rollouts."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone
from importlib.metadata import version

import pytest
from support import analyze, document, run
from support.curves import MIB, START, answer, cgroup, container_id, pod_key, sampled
from support.metrics_servers import HISTORY, saved_series

from forensics import dask_reader
from parsers.files.listing import Input
from parsers.read import read_source

LIMITS, NEIGHBOURS = HISTORY / "limits", HISTORY / "neighbours"
WHOLE = [
    LIMITS / name for name in ("dmesg.txt.gz", "pods.json.gz", "nodes.json.gz", "workloads.json.gz", "metrics.json.gz")
]
SHORT = [
    NEIGHBOURS / f"{name}.gz" for name in ("kubelet.log", "events.json", "pods.json", "configz.json", "workloads.json")
]
# What the scenario made each workload do.
PATTERNS = {"api": "growth", "export": "spike", "render": "tight", "search": "startup", "mailer": "growth"}


def problems(*arguments, stdin=None):
    found = analyze(*arguments, stdin=stdin)["problems"]
    return {(problem["culprit"]["name"] or problem["culprit"]["type"]).rpartition("/")[2]: problem for problem in found}


def patterns(*arguments):
    return {name: problem["pattern"] for name, problem in problems(*arguments).items()}


@pytest.fixture(scope="module")
def whole():
    return problems(*WHOLE)


@pytest.mark.parametrize(
    "files",
    [WHOLE, WHOLE[-1:], [WHOLE[1], LIMITS / "working-set.json.gz"], [*WHOLE, *LIMITS.glob("working-set*")]],
    ids=["everything", "metrics alone", "a range query", "raw, resampled and summed at once"],
)
def test_each_workload_gets_its_pattern(files):
    assert patterns(*files) == PATTERNS


def test_a_sum_over_restarts_gives_no_wrong_pattern():
    found = patterns(WHOLE[1], LIMITS / "working-set-summed.json.gz")
    assert all(pattern in (None, PATTERNS.get(name)) for name, pattern in found.items())


def test_the_figures_are_the_scenarios(whole):
    assert whole["api"]["facts"]["growth_bytes_per_hour"] == pytest.approx(200 * MIB / 560 * 3600, rel=0.05)
    assert whole["export"]["facts"]["level_bytes"] == pytest.approx(36 * MIB, rel=0.02)
    assert whole["render"]["facts"]["level_bytes"] == pytest.approx(89 * MIB, rel=0.02)


def test_only_the_two_rollouts_are_blamed_and_no_argument_is_shown(whole):
    assert {name: problem["change"]["fields"] for name, problem in whole.items() if problem["change"]} == {
        "search": [{"field": "limits.memory", "old": 128 * MIB, "new": 64 * MIB}],
        "mailer": [
            {"field": "image", "old": "registry.example/shop/mailer:1.4", "new": "registry.example/shop/mailer:1.5"},
            {"field": "args_or_env", "old": None, "new": None},
        ],
    }
    assert "climb" not in json.dumps(whole)


def test_each_pattern_gets_its_own_actions(whole):
    actions = {
        name: [(it["field"], it["new"], it["effect"]) for it in problem["actions"]] for name, problem in whole.items()
    }
    assert actions == {
        "api": [(None, None, "unknown"), ("limits.memory", 224 * MIB, "delays")],
        "export": [("limits.memory", 256 * MIB, "unknown")],
        "render": [("limits.memory", 112 * MIB, "prevents")],
        "search": [("limits.memory", 128 * MIB, "prevents"), ("revision", 1, "prevents")],
        "mailer": [("revision", 1, "prevents"), (None, None, "unknown")],
    }
    assert whole["mailer"]["actions"][0]["command"] == "kubectl -n shop rollout undo deployment/mailer --to-revision=1"


def test_a_picture_breaks_at_each_kill_and_shows_the_rollout(whole):
    picture = whole["mailer"]["memory_picture"]
    assert [mark["kind"] for mark in picture["marks"]] == ["rollout", "kill", "kill"]
    kills = [mark["time"] for mark in picture["marks"][1:]]
    spans = [(line["points"][0][0], line["points"][-1][0]) for line in picture["lines"]]
    assert len(spans) == 4
    assert not any(start < kill < end for start, end in spans for kill in kills)
    assert [limit["size"] // MIB for limit in whole["search"]["memory_picture"]["limits"]] == [128, 64]


def test_what_if_replays_a_limit_against_the_samples():
    sets = [f"--set=shop/{name}:limits.memory=160Mi" for name in ("api", "export", "render")]
    replay = document(
        "what-if", *WHOLE, *sets, "--set=shop/cache:requests.memory=32Mi", "--set=shop/cache:limits.memory=64Mi"
    )
    fates = {outcome["subject"].partition("/")[2].partition("-")[0]: outcome for outcome in replay["outcomes"]}
    assert [fates[name]["verdict"] for name in ("api", "export", "render")] == ["changed", "unknown", "avoided"]
    assert "about 2 minutes later" in fates["api"]["summary"]
    (effect,) = replay["side_effects"]
    assert "cache" in effect
    assert "sampled at 78" in effect


@pytest.mark.parametrize(
    "files",
    [
        [*SHORT, NEIGHBOURS / "metrics.json.gz"],
        [*SHORT, NEIGHBOURS / "metrics-chart-defaults.json.gz"],
        [NEIGHBOURS / "metrics.json.gz"],
    ],
    ids=["everything", "without the node's cgroups", "metrics alone"],
)
def test_whoever_grew_is_the_culprit_and_not_whoever_was_evicted(files):
    found = problems(*files)
    assert {name: sorted(it["name"] for it in problem["victims"]) for name, problem in found.items()} == {
        "shipper": ["Deployment/front", "Pod/preview"],
        "host": ["Pod/reindex"],
    }
    assert found["shipper"]["pattern"] == "growth"
    assert (found["shipper"]["actions"][0]["field"], found["shipper"]["actions"][0]["effect"]) == (
        "limits.memory",
        "contains",
    )
    culprits = [
        [it["label"] for it in problem["node_picture"]["layers"] if it["is_culprit"]] for problem in found.values()
    ]
    assert culprits == [["logging/shipper"], ["outside pods"]]


def test_one_namespaces_series_do_not_blame_the_host_for_anothers_growth(tmp_path):
    saved = json.loads(gzip.decompress((NEIGHBOURS / "metrics-chart-defaults.json.gz").read_bytes()))["data"]["result"]
    (tmp_path / "web.json").write_text(
        answer([series for series in saved if series["metric"].get("namespace") != "logging"])
    )
    for others in ([], SHORT):
        blamed = [
            problem for problem in analyze(tmp_path, *others)["problems"] if problem["culprit"]["type"] != "unknown"
        ]
        assert not any(victim["name"] == "Deployment/front" for problem in blamed for victim in problem["victims"])


@pytest.mark.parametrize("shift_s", [-86400, 86400])
def test_samples_of_another_day_are_not_joined(tmp_path, shift_s):
    for capture, others in (("limits", WHOLE[:-1]), ("neighbours", SHORT)):
        moved = [
            series | {"values": [[at + shift_s, value] for at, value in series["values"]]}
            for series in saved_series(capture)
            if not series["metric"]["__name__"].startswith("kube_")
        ]
        (tmp_path / "moved.json").write_text(answer(moved))
        assert patterns(tmp_path, *others) == patterns(*others)


def test_the_audit_warns_of_leaks_in_real_runtimes_and_of_no_healthy_one():
    checks = document("audit", HISTORY / "runtimes" / "metrics.json.gz")["checks"]
    growing = {check["workload"] for check in checks if check["check"] == "memory-growing-to-limit"}
    assert growing - {"Deployment/billing"} == {"Deployment/sockets", "Deployment/resolver"}


def test_an_export_carries_the_samples(tmp_path, whole):
    assert run("export", *WHOLE, "--output-dir", tmp_path / "out").exit_code == 0
    again = problems(tmp_path / "out")
    for key in ("id", "summary", "facts", "change", "memory_picture"):
        assert {name: problem[key] for name, problem in again.items()} == {
            name: problem[key] for name, problem in whole.items()
        }


def test_a_dask_worker_sends_the_samples_back():
    source = Input(str(WHOLE[-1]))
    sent = dask_reader._records(
        dask_reader.read_as_arrow(source, dask_reader._fingerprint(source), version("kube-inquest"))
    )
    read = read_source(source)
    assert sent.series == read.series
    assert sent.samples[0].table.equals(read.samples[0].table)


def test_a_ticket_gives_the_same_patterns_under_pseudonyms(tmp_path, whole):
    assert run("ticket", *WHOLE, "--output-file", tmp_path / "ticket.zip").exit_code == 0
    again = problems(tmp_path / "ticket.zip")
    assert not again.keys() & whole.keys()
    for key in ("pattern", "facts"):
        assert sorted(json.dumps(problem[key]) for problem in again.values()) == sorted(
            json.dumps(problem[key]) for problem in whole.values()
        )


def dashboard(tmp_path, legend, zone=None):
    """Write the api and mailer containers' runs as Grafana would, formatted in a zone or else raw."""
    lines = [
        series
        for series in saved_series("limits")
        if series["metric"]["__name__"] == "container_memory_working_set_bytes"
        and series["metric"].get("container") in ("api", "mailer")
    ]
    rows = [",".join(['"Time"', *(f'"{legend.format(**line["metric"])}"' for line in lines)])]
    for at in range(1798882560, 1798883280, 15):
        recent = ([int(value) for time, value in line["values"] if at - 20 < time <= at] for line in lines)
        cells = (
            f"{sizes[-1] / MIB:.3g} MiB" if sizes and zone else str(sizes[-1]) if sizes else "" for sizes in recent
        )
        rows.append(
            ",".join([datetime.fromtimestamp(at, zone).strftime("%Y-%m-%d %H:%M:%S") if zone else f"{at}000", *cells])
        )
    (tmp_path / "panel.csv").write_text("\r\n".join(rows))
    return tmp_path / "panel.csv"


@pytest.mark.parametrize("legend", ["{pod}", "{namespace}/{pod} - {container}", "{container}"])
@pytest.mark.parametrize("zone", [None, UTC, timezone(timedelta(hours=9))], ids=["raw", "UTC", "Seoul"])
def test_a_grafana_panel_is_joined_by_its_legend_and_finds_its_zone(tmp_path, legend, zone):
    found = patterns(WHOLE[1], dashboard(tmp_path, legend, zone))
    assert (found["api"], found["mailer"], found["export"]) == ("growth", "growth", None)


def test_a_grafana_panel_that_cannot_be_placed_is_named_in_the_notes(tmp_path):
    report = analyze(WHOLE[1], dashboard(tmp_path, "Value"))
    assert any("has no legend that names a pod" in note for note in report["notes"])
    wrong = problems(WHOLE[1], dashboard(tmp_path, "{pod}", UTC), "--timezone", "Asia/Seoul")
    assert wrong["api"]["pattern"] is None


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def rollout(tmp_path, before, *, kind="Deployment", numbers=(1, 2), history=None, kill_at_s=7200, flags=("", "")):
    """Write a workload whose first revision runs for an hour, and whose second leaks and is killed at `kill_at_s`."""
    is_deployment, items, series = kind == "Deployment", [], []
    for at, (number, flag) in enumerate(zip(numbers, flags, strict=True)):
        name, born_s = f"web-{('5d4f8b7c9', '7c9d8f6b5')[at]}", 3600 * at
        env = [{"name": "JAVA_TOOL_OPTIONS", "value": flag}]
        spec = {
            "containers": [
                {"name": "app", "image": f"web:{at}", "env": env, "resources": {"limits": {"memory": "1000Mi"}}}
            ]
        }
        metadata = {
            "name": name,
            "namespace": "shop",
            "creationTimestamp": iso(born_s),
            "ownerReferences": [{"kind": kind, "name": "web"}],
        }
        annotations = {"deployment.kubernetes.io/revision": str(number)} | (
            {"deployment.kubernetes.io/revision-history": history} if history and not at else {}
        )
        template = {"spec": {"template": {"spec": spec}}}
        items.append(
            {"kind": "ReplicaSet", "metadata": metadata | {"annotations": annotations}, **template}
            if is_deployment
            else {"kind": "ControllerRevision", "metadata": metadata, "revision": number, "data": template}
        )
        pod, owner = (
            f"{name}-k2m4x" if is_deployment else f"web-k2m4{'bc'[at]}",
            {"kind": "ReplicaSet", "name": name} if is_deployment else {"kind": kind, "name": "web"},
        )
        ended = {
            "reason": "OOMKilled",
            "exitCode": 137,
            "startedAt": iso(kill_at_s - 3600),
            "finishedAt": iso(kill_at_s),
            "containerID": f"containerd://{container_id(pod)}",
        }
        status = (
            {"containerStatuses": [{"name": "app", "restartCount": 1, "lastState": {"terminated": ended}}]}
            if at
            else {}
        )
        own = {"name": pod, "uid": pod_key(pod).uid, "ownerReferences": [owner]}
        items.append({"kind": "Pod", "metadata": metadata | own, "spec": spec, "status": status})
        if curve := (lambda x: 0.3 + 0.68 * x) if at else before:
            series.append(
                cgroup(
                    pod,
                    sampled(lambda x, curve=curve: curve(x) * 1000 * MIB, 3600, 30, START + (kill_at_s - 3600) * at),
                )
            )
    (tmp_path / "objects.json").write_text(json.dumps({"kind": "List", "items": items}))
    (tmp_path / "metrics.json").write_text(answer(series))
    return problems(tmp_path)["web"]


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
def test_a_leak_that_came_with_a_revision_is_rolled_back(tmp_path, kind):
    found = rollout(tmp_path, lambda x: 0.3, kind=kind, numbers=(6, 7))
    assert (found["change"]["from_revision"], found["change"]["to_revision"]) == (6, 7)
    assert found["actions"][0]["command"] == f"kubectl -n shop rollout undo {kind.lower()}/web --to-revision=6"


@pytest.mark.parametrize(
    "how",
    [
        {"before": lambda x: 0.3 + 0.5 * x},
        {"before": None},
        {"before": lambda x: 0.3, "numbers": (3, 7)},
        {"before": lambda x: 0.3, "kill_at_s": 30 * 86400},
    ],
    ids=[
        "it leaked before too",
        "no samples of the one before",
        "revisions between are gone",
        "it ran well for a month",
    ],
)
def test_a_rollout_is_not_blamed_without_proof(tmp_path, how):
    found = rollout(tmp_path, **how)
    assert (found["pattern"], found["change"]) == ("growth", None)
    assert "revision" not in [action["field"] for action in found["actions"]]


def test_a_rollback_that_was_already_made_is_not_advised(tmp_path):
    found = rollout(tmp_path, lambda x: 0.3, numbers=(3, 2), history="1")
    assert (found["change"]["from_revision"], found["change"]["to_revision"]) == (1, 2)
    assert "revision" not in [action["field"] for action in found["actions"]]
    assert "Revision 3 has been rolled out since" in found["summary"]


def test_a_changed_heap_ceiling_is_given_by_its_figure(tmp_path):
    found = rollout(tmp_path, lambda x: 0.3, flags=("-Xmx512m -Dpassword=old", "-Xmx2g -Dpassword=new"))
    assert {"field": "heap", "old": 512 * MIB, "new": 2048 * MIB} in found["change"]["fields"]
    assert "password" not in json.dumps(found)


def test_samples_that_no_problem_rests_on_point_to_the_audit():
    assert "`kube-inquest audit`" in analyze(HISTORY / "runtimes" / "metrics.json.gz")["notes"][0]


MIXED = HISTORY / "mixed"


def test_a_sidecar_replicas_bursts_and_a_stateful_set_on_a_node_that_ran_out():
    found = problems(*(MIXED / f"{name}.gz" for name in ("dmesg.txt", "pods.json", "workloads.json", "metrics.json")))
    assert {name: (problem["culprit"]["container"], problem["pattern"]) for name, problem in found.items()} == {
        "loader": ("loader", "growth"),
        "thumbs": ("thumbs", "tight"),
        "web": ("proxy", "growth"),
        "queue": ("queue", "growth"),
        "report": ("report", "spike"),
    }
    assert found["loader"]["actions"][0]["effect"] == "contains"


def test_a_bare_status_on_an_exhausted_node_is_likely_the_growers_doing():
    loader = problems(MIXED / "pods.json.gz", MIXED / "metrics.json.gz")["loader"]
    assert (loader["basis"], loader["pattern"]) == ("likely", "growth")
    assert "likely cause" in loader["summary"]
