"""Settings as the kubelet merges and refuses them, and as they stood at a moment."""

import json

import pytest
from support import document

from forensics.analysis import read_evidence
from forensics.cli.reading import records_of
from forensics.evidence.clocks import Hints
from forensics.evidence.nodes import NodeId
from parsers.records.common import Kind

HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
HARD = {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%"}
HIGH = "imageGCHighThresholdPercent"


def config(**keys):
    return HEAD + "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())


def configz(**keys):
    return json.dumps({"kubeletconfig": keys})


def line(hour, text):
    return f"2026-05-04T{hour:02}:00:00+00:00 n1 kubelet[{hour}]: I0504 {hour:02}:00:00.000100 {hour} server.go:9] {text}\n"


def version(minor):
    return line(1, f'"Kubelet version" kubeletVersion="v1.{minor}.0"')


def start(hour, memory="100Mi", high=85):
    threshold = {"Signal": "memory.available", "Operator": "LessThan", "Value": {"Quantity": memory, "Percentage": 0}}
    node_config = json.dumps({"HardEvictionThresholds": [threshold]}, separators=(",", ":"))
    return line(hour, f'FLAG: --image-gc-high-threshold="{high}"') + line(
        hour, f'"Creating Container Manager object based on Node Config" nodeConfig={node_config}'
    )


def reclaim(hour):
    return line(hour, '"Eviction manager: attempting to reclaim" resourceName="memory"')


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def audited(folder, files):
    return document("audit", written(folder, files))


def raised(audit, name):
    return [check for check in audit["checks"] if check["check"] == name]


def values(node):
    return {setting["key"]: setting["value"] for setting in node["settings"]}


def at_each_reclaim(folder, files, key):
    evidence = read_evidence(records_of([str(written(folder, files))], {}), Hints())[0][1]
    moments = [*map(evidence.when, evidence.of(Kind.RECLAIM_STARTED)), None]
    found = [evidence.settings_at(NodeId("n1"), moment) for moment in moments]
    return ["unknown" if key in settings.unknown else settings.text(key) for settings in found]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"evictionHard": HARD | {"memory.free": "1Gi"}}, "memory.free, which is no signal"),
        ({"evictionMinimumReclaim": {"nodefs": "1Gi"}}, "nodefs, which is no signal"),
        ({"evictionHard": HARD | {"pid.available": 500}}, "the unquoted 500"),
        ({"kubeReserved": {"cpu": 1}}, "the unquoted 1"),
        ({"kubeReserved": {"memory": "1GB"}}, "no quantity"),
        ({"systemReserved": {"storage": "1Gi"}}, "cannot be reserved"),
        ({HIGH: "90"}, 'the string "90"'),
        ({"imageMaximumGCAge": "3d"}, "Write 72h"),
        ({"evictionPressureTransitionPeriod": 300}, "no duration"),
        ({"evictionSoft": {"pid.available": "9%"}, "evictionSoftGracePeriod": {"pid.available": "1d"}}, "Write 24h"),
        ({"imageMaximumGCAge": "2m"}, "is not above imageMinimumGCAge (2m)"),
        ({"evictionSoft": {"nodefs.available": "0.0%"}}, "no grace period"),
        ({"cgroupDriver": "Systemd"}, "no cgroup driver"),
    ],
)
def test_what_the_kubelet_refuses(keys, words, tmp_path):
    (check,) = raised(audited(tmp_path, {"config.yaml": config(**keys)}), "kubelet-rejects-config")
    assert words in f"{check['summary']} {check['advice']}"
    assert check["evidence"]


@pytest.mark.parametrize(
    "keys",
    [
        {"evictionSoft": {"memory.available": "0%", "nodefs.available": "100%"}},
        {"evictionHard": HARD | {"pid.available": "500"}, "kubeReserved": {"cpu": "100m", "pid": "1000"}},
        {"imageMaximumGCAge": "168h", "evictionMinimumReclaim": {"memory.available": "0Mi"}},
    ],
)
def test_what_the_kubelet_accepts(keys, tmp_path):
    assert {check["severity"] for check in audited(tmp_path, {"config.yaml": config(**keys)})["checks"]} == {"info"}


@pytest.mark.parametrize(("minor", "count"), [(34, 0), (35, 1)])
def test_the_sandbox_flag_stops_only_a_new_kubelet(minor, count, tmp_path):
    files = {
        "flags.env": 'ARGS="--image-gc-low-threshold=9 --pod-infra-container-image=pause:3.9"\n',
        "kubelet.log": version(minor),
    }
    assert len(raised(audited(tmp_path, files), "kubelet-rejects-config")) == count


def test_a_file_that_would_stop_the_next_start_is_found_beside_a_running_kubelet(tmp_path):
    audit = audited(tmp_path, {"config.yaml": config(**{HIGH: 70}), "configz.json": configz(**{HIGH: 85})})
    assert len(raised(audit, "kubelet-rejects-config")) == len(raised(audit, "config-not-in-effect")) == 1


def test_only_the_literal_hundred_switches_a_signal_off(tmp_path):
    audit = audited(tmp_path, {"config.yaml": config(evictionHard=HARD | {"nodefs.available": "100.0%"})})
    assert not raised(audit, "eviction-disabled")
    assert "always met" in raised(audit, "threshold-reads-as-usage")[0]["summary"]


def test_drop_ins_merge_over_the_defaults_in_the_order_of_their_names(tmp_path):
    files = {
        "config.yaml": HEAD,
        "conf.d/20-b.conf": config(evictionHard={"memory.available": "2Gi", "nodefs.inodesFree": None}),
        "conf.d/10-a.conf": config(evictionHard={"memory.available": "1Gi"}),
        "conf.d/30-c.yaml": config(evictionHard={"memory.available": "3Gi"}),
    }
    audit = audited(tmp_path, files)
    hard = {key.partition(".")[2]: value for key, value in values(audit["nodes"][0]).items() if "Hard" in key}
    assert hard == {
        "memory.available": "2Gi",
        "nodefs.available": "10%",
        "imagefs.available": "15%",
        "imagefs.inodesFree": "5%",
    }
    assert "30-c.yaml lies among drop-ins" in audit["notes"][0]


def test_a_lone_drop_in_drops_no_default(tmp_path):
    audit = audited(tmp_path, {"conf.d/10-a.conf": config(evictionHard={"memory.available": "1Gi"})})
    assert audit["checks"] == []


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"conf.d/1.conf": config(mergeDefaultEvictionSettings=True)}, "in a drop-in it does nothing."),
        ({"flags": "--eviction-hard=memory.available<1Gi, nodefs.available<5%"}, "is never merged."),
        ({"kubelet.log": version(32)}, "imagefs.inodesFree: 5%."),
        ({"kubelet.log": version(33)}, "set mergeDefaultEvictionSettings: true in the main config file."),
    ],
)
def test_the_merge_switch_is_advised_only_where_it_works(files, advice, tmp_path):
    audit = audited(tmp_path, files | {"config.yaml": config(evictionHard={"memory.available": "1Gi"})})
    assert raised(audit, "eviction-defaults-dropped")[0]["advice"][0].endswith(advice)


@pytest.mark.parametrize(("minor", "count"), [(30, 1), (31, 0)])
def test_the_runtime_may_override_the_files_cgroup_driver(minor, count, tmp_path):
    files = {
        "config.yaml": config(cgroupDriver="cgroupfs"),
        "configz.json": configz(cgroupDriver="systemd"),
        "kubelet.log": version(minor),
    }
    assert len(raised(audited(tmp_path, files), "config-not-in-effect")) == count


def test_overhead_and_sidecars_count_in_who_goes_first(tmp_path):
    def pod(name, **spec):
        app = {"name": "app", "resources": {"requests": {"memory": "100Mi"}}}
        return {
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "a"},
            "spec": {"nodeName": "n1", "containers": [app], **spec},
        }

    sidecar = {"name": "s", "restartPolicy": "Always", "resources": {"requests": {"memory": "60Mi"}}}
    init = {"name": "i", "resources": {"requests": {"memory": "150Mi"}}}
    pods = [pod("vm", overhead={"memory": "120Mi"}), pod("mesh", initContainers=[sidecar, init]), pod("bare")]
    used = [
        {"podRef": {"name": name, "namespace": "a"}, "memory": {"workingSetBytes": mebibytes << 20}}
        for name, mebibytes in (("vm", 200), ("mesh", 200), ("bare", 101))
    ]
    files = {
        "pods.json": json.dumps({"items": pods}),
        "stats.json": json.dumps({"node": {"nodeName": "n1"}, "pods": used}),
    }
    assert [line.partition(", priority")[0] for line in audited(tmp_path, files)["nodes"][0]["first_evicted"]] == [
        "a/bare: uses 101 MiB, requests 100 MiB",
        "a/mesh: uses 200 MiB, requests 210 MiB",
        "a/vm: uses 200 MiB, requests 220 MiB",
    ]


@pytest.mark.parametrize("is_one_file", [False, True])
def test_whole_configs_that_name_no_node_are_each_checked(is_one_file, tmp_path):
    files = {"a.yaml": config(**{HIGH: 70}), "b.yaml": config(**{HIGH: 100})}
    audit = audited(tmp_path, {"both.yaml": "---\n".join(files.values())} if is_one_file else files)
    assert [values(node)[HIGH] for node in audit["nodes"]] == ["70", "100"]
    assert raised(audit, "kubelet-rejects-config")[0]["summary"].startswith(audit["nodes"][0]["config"])
    assert len(raised(audit, "image-gc-disabled")) == 1
    assert audit["notes"] == []


def test_no_check_takes_a_disputed_setting_for_an_absent_one(tmp_path):
    def whole(memory, grace):
        return config(
            evictionHard=HARD | {"memory.available": memory},
            evictionSoft={"memory.available": "3Gi"},
            evictionSoftGracePeriod={"memory.available": grace},
            kubeReserved={"memory": memory},
        )

    audit = audited(tmp_path, {"a.yaml": whole("1Gi", "1m"), "b.yaml": whole("2Gi", "2m"), "k.log": version(29)})
    node = audit["nodes"][0]
    assert (node["name"], audit["checks"]) == ("n1", [])
    assert not [key for key in values(node) if key.endswith("Hard.memory.available")]
    assert not [stage for stage in node["stages"] if stage["resource"] == "memory"]
    assert any("disagree" in note for note in audit["notes"])


def test_checks_of_disputed_flags_are_listed_as_not_run(tmp_path):
    audit = audited(tmp_path, {"a": "--image-gc-high-threshold=100\n", "b": "--image-gc-high-threshold=90\n"})
    assert "agree" in {check["check"]: check["needs"] for check in audit["not_run"]}["image-gc-disabled"]


RESTARTED = start(1, "1Gi", high=90) + reclaim(2) + start(3, "2Gi") + reclaim(4)
MEMORY = "evictionHard.memory.available"


def test_a_start_up_line_holds_until_the_next_start(tmp_path):
    assert at_each_reclaim(tmp_path, {"k.log": RESTARTED}, MEMORY) == ["1Gi", "2Gi", "2Gi"]


def test_a_flag_ends_with_a_start_that_lacks_it(tmp_path):
    files = {"k.log": RESTARTED, "config.yaml": config(**{HIGH: 82})}
    assert at_each_reclaim(tmp_path, files, HIGH) == ["90", "82", "82"]


def test_configz_shows_only_the_last_start(tmp_path):
    files = {"k.log": RESTARTED, "configz.json": configz(evictionHard={"memory.available": "2Gi"}, **{HIGH: 85})}
    assert at_each_reclaim(tmp_path, files, MEMORY) == ["1Gi", "2Gi", "2Gi"]
    assert at_each_reclaim(tmp_path, files, HIGH) == ["90", "85", "85"]


def test_an_undated_configz_that_contradicts_the_last_start_settles_nothing(tmp_path):
    files = {"k.log": RESTARTED, "configz.json": configz(evictionHard={"memory.available": "5Gi"})}
    assert at_each_reclaim(tmp_path, files, MEMORY) == ["1Gi", "unknown", "unknown"]


def test_two_spellings_of_one_value_agree(tmp_path):
    files = {name: config(evictionHard={"memory.available": size}) for name, size in (("a", "1Gi"), ("b", "1024Mi"))}
    assert at_each_reclaim(tmp_path, files | {"k.log": reclaim(2)}, MEMORY)[0] in ("1Gi", "1024Mi")


def test_a_signal_that_is_off_is_not_dropped_by_the_start_up_line(tmp_path):
    files = {
        "k.log": start(1),
        "config.yaml": config(evictionHard={"memory.available": "100Mi", "nodefs.available": "0%"}),
    }
    assert at_each_reclaim(tmp_path, files, "evictionHard.nodefs.available") == ["0%"]


@pytest.mark.parametrize(
    ("files", "is_merged"),
    [
        ({"config.yaml": config(mergeDefaultEvictionSettings=True)}, True),
        ({"config.yaml": config(mergeDefaultEvictionSettings=True), "k.log": version(32)}, False),
        ({"config.yaml": config(mergeDefaultEvictionSettings=True), "f": "--eviction-hard=pid.available<9%"}, False),
        ({"config.yaml": HEAD, "conf.d/1.conf": config(mergeDefaultEvictionSettings=True)}, False),
    ],
)
def test_what_if_trusts_the_merge_switch_only_where_it_works(files, is_merged, tmp_path):
    replayed = document("what-if", written(tmp_path, files), "--set", "evictionHard.memory.available=1Gi")
    assert (replayed["side_effects"] == []) is is_merged
