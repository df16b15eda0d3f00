"""Each check, the kubelet's precedence, and the forecast."""

import pytest
from support import CAPTURES, DEMO, FIXTURES, document, run

KUBEADM = """apiVersion: kubelet.config.k8s.io/v1beta1
authentication:
  anonymous:
    enabled: false
cgroupDriver: systemd
evictionPressureTransitionPeriod: 0s
imageMaximumGCAge: 0s
imageMinimumGCAge: 0s
kind: KubeletConfiguration
"""
ALL = {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%"}
DEPLOYMENT = """apiVersion: apps/v1
kind: Deployment
metadata: {{name: web, namespace: shop}}
spec:
  template:
    spec:
      containers: [{{name: app, image: web, resources: {resources}}}]
      volumes: [{{name: shm, emptyDir: {volume}}}]
"""


def hard(**changed):
    thresholds = ALL | {f"{name}.available": value for name, value in changed.items()}
    return KUBEADM + "evictionHard:\n" + "".join(f"  {signal}: {value}\n" for signal, value in thresholds.items())


def raised(*arguments, stdin=None):
    return {
        check["check"]: check["severity"]
        for check in document("audit", *arguments, stdin=stdin)["checks"]
        if check["check"] != "no-reserved-memory"
    }


def test_a_default_kubeadm_configuration_raises_nothing_above_info():
    assert [check["severity"] for check in document("audit", "-", stdin=KUBEADM)["checks"]] == ["info"]
    assert run("audit", "-", "--exit-code", stdin=KUBEADM).exit_code == 0


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        (hard(), {}),
        (hard(imagefs='"90"'), {"threshold-without-percent": "error", "image-gc-before-eviction": "info"}),
        (KUBEADM + "imageGCHighThresholdPercent: 70\n", {"kubelet-rejects-config": "error"}),
        (KUBEADM + "evictionSoft: {memory.available: 1Gi}\n", {"kubelet-rejects-config": "error"}),
        (hard(nodefs="90%"), {"threshold-reads-as-usage": "warning", "eviction-before-image-gc": "warning"}),
        (KUBEADM + "evictionHard: {memory.available: 1Gi}\n", {"eviction-defaults-dropped": "warning"}),
        (KUBEADM + "evictionHard: {memory.available: 1Gi}\nmergeDefaultEvictionSettings: true\n", {}),
        (hard(nodefs="0%"), {"eviction-disabled": "warning"}),
        (KUBEADM + "imageGCHighThresholdPercent: 90\n", {"eviction-before-image-gc": "warning"}),
        (hard(imagefs="3%"), {"image-gc-before-eviction": "info"}),
        (KUBEADM + "imageGCHighThresholdPercent: 100\n", {"image-gc-disabled": "info"}),
        (KUBEADM + "singleProcessOOMKill: true\n", {"single-process-oom-kill": "info"}),
        ('KUBELET_EXTRA_ARGS="--eviction-hard=imagefs.available<15%"\n', {"eviction-defaults-dropped": "warning"}),
        (DEPLOYMENT.format(resources="{}", volume="{}"), {"no-memory-request": "warning"}),
        (
            DEPLOYMENT.format(resources="{limits: {memory: 1Gi}}", volume="{medium: Memory}"),
            {"memory-emptydir-unbounded": "warning"},
        ),
        (DEPLOYMENT.format(resources="{limits: {memory: 1Gi}}", volume="{medium: Memory, sizeLimit: 64Mi}"), {}),
    ],
)
def test_check(text, checks):
    assert raised("-", stdin=text) == checks
    assert run("audit", "-", "--exit-code", stdin=text).exit_code == bool(set(checks.values()) - {"info"})


def test_checks_that_need_more_than_a_file(tmp_path):
    (tmp_path / "config.yaml").write_text(
        KUBEADM.replace("0s", "2m").replace("systemd", "cgroupfs") + "imageGCHighThresholdPercent: 82\n"
    )
    assert raised(tmp_path, DEMO)["config-not-in-effect"] == "warning"
    mismatch = 'time="2027-01-02T04:41:09.000000000Z" level=info msg="Start cri plugin with config {Options:map[SystemdCgroup:true]}"\n'
    (tmp_path / "containerd.log").write_text(mismatch)
    assert raised(tmp_path)["cgroup-driver-mismatch"] == "error"
    pod = "kind: Pod\nmetadata: {name: big}\nspec: {nodeName: worker-1, containers: [{name: a, resources: {limits: {memory: 9Gi}}}]}\n"
    assert raised("-", DEMO / "nodes.json", stdin=pod)["limits-overcommit-node"] == "info"
    assert "limits-overcommit-node" in [check["check"] for check in document("audit", tmp_path)["not_run"]]


def test_precedence_and_origins(tmp_path):
    (tmp_path / "kubelet.conf.d").mkdir()
    (tmp_path / "config.yaml").write_text(hard() + "imageGCHighThresholdPercent: 82\nimageGCLowThresholdPercent: 70\n")
    (tmp_path / "kubelet.conf.d" / "10-disk.conf").write_text(
        "kind: KubeletConfiguration\nevictionHard: {nodefs.available: 7%}\n"
    )
    (tmp_path / "flags").write_text("--image-gc-low-threshold=60\n")
    (node,) = document("audit", tmp_path)["nodes"]
    settings = {setting["key"]: (setting["value"], setting["origin"]) for setting in node["settings"]}
    assert settings["evictionHard.nodefs.available"] == ("7%", "drop-in")
    assert settings["evictionHard.memory.available"] == ("100Mi", "file")
    assert settings["imageGCLowThresholdPercent"] == ("60", "flag")
    assert settings["evictionPressureTransitionPeriod"] == ("5m", "default")  # 0s in a file means unset.


def test_forecast_gives_the_order_in_percent_and_bytes():
    (node,) = document("audit", CAPTURES["disk-pressure"])["nodes"]
    stages = [(stage["used_percent"], stage["free_bytes"]) for stage in node["stages"] if "image" in stage["resource"]]
    assert stages == [(84, 326459719), (85, 306055999)]


def test_forecast_names_who_goes_first():
    (node,) = document("audit", CAPTURES["oom-cgroup-v1"])["nodes"]
    assert [line.partition(",")[0] for line in node["first_oom_killed"]] == [
        "web/php: oom_score_adj 999",
        "etl/load: oom_score_adj 999",
        "web/api: oom_score_adj 935",
    ]
    assert {line.partition(":")[0] for line in node["first_evicted"]} == {"etl/load", "web/api", "web/php"}


def test_evidence_without_settings_or_specs_is_refused():
    assert run("audit", FIXTURES / "pastes" / "earlyoom.txt").exit_code == 2


@pytest.mark.parametrize("indents", [("\t", "  "), ("    ", "\t"), ("    ", "  ")])
def test_unevenly_typed_thresholds_are_never_taken_for_defaults(indents):
    text = "kind: KubeletConfiguration\nevictionHard:\n{}memory.available: 300Mi\n{}imagefs.available: 3%\n"
    (node,) = document("audit", "-", stdin=text.format(*indents))["nodes"]
    assert [setting["value"] for setting in node["settings"] if "Hard" in setting["key"]] == ["3%", "300Mi"]


def test_a_config_with_lines_left_out_shows_no_defaults():
    (node,) = document("audit", "-", stdin="kind: KubeletConfiguration\n...\nimageGCHighThresholdPercent: 90\n")[
        "nodes"
    ]
    assert [setting["key"] for setting in node["settings"]] == ["imageGCHighThresholdPercent"]


def test_a_whole_config_may_start_with_any_key():
    (node,) = document("audit", "-", stdin=f"address: 0.0.0.0\n{KUBEADM}")["nodes"]
    assert {"key": "imageGCHighThresholdPercent", "value": "85", "origin": "default"}.items() <= next(
        setting for setting in node["settings"] if "High" in setting["key"]
    ).items()
