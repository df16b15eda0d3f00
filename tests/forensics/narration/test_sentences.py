"""A finding's words say no more than its evidence, and its commands fit its node."""

import pytest
from support.morning import ID, UID, cycle, ended, event, findings_of, journal, klog, node_n1, report, web_pod

LOW = "The node was low on resource: memory. "
USING = "{} was using {}, request is {}, has larger consumption of memory. "
TWO = {"app": {"requests": {"memory": "2Gi"}}, "proxy": {"requests": {"memory": "40Mi"}}}
CUT_AT_LIMITS = "Name: web\nContainers:\n  app:\n    Image: a\n    Last State: Terminated\n      Reason: OOMKilled\n      Exit Code: 137\n    Limits:\n"
REMOVING = f'"Removing image to free bytes" imageID="sha256:{ID}" size=1'


def only(folder, files, kind):
    (finding,) = (finding for finding in findings_of(folder, files) if finding["kind"] == kind)
    return finding


def kernel(*lines):
    return {"kern.log": "".join(journal(line, "kernel") for line in lines)}


@pytest.mark.parametrize(
    ("containers", "uses", "words", "in_ranking"),
    [
        (TWO, [("Container proxy", "60Mi", "40Mi")], "Its container proxy used 60 MiB and requested 40 MiB.", None),
        (TWO, [("Container app", "3Gi", "2Gi"), ("Container proxy", "1Gi", "40Mi")], "It used 4 GiB", 4 << 30),
        (TWO, [("Pod web", "300Mi", "3Gi"), ("Container proxy", "60Mi", "40Mi")], "It used 300 MiB", 300 << 20),
        ({"app": {}}, [("Container app", "60Mi", "0")], "It used 60 MiB and had no request.", 60 << 20),
        (None, [("Container app", "60Mi", "0")], "Its container app used 60 MiB", None),
    ],
    ids=["sidecar", "both", "pod-level", "sole", "no spec"],
)
def test_a_containers_figures_are_not_given_as_the_pods(tmp_path, containers, uses, words, in_ranking):
    objects = [event("Evicted", LOW + "".join(USING.format(*use) for use in uses))]
    objects += [web_pod(containers=containers, status={"phase": "Failed"})] if containers else []
    eviction = only(tmp_path, {"kubelet.log": cycle(), "objects.json": {"items": objects}}, "eviction")
    assert words in eviction["summary"]
    assert eviction["ranking"][0]["usage_bytes"] == in_ranking


def test_a_victims_size_counts_its_shared_memory(tmp_path):
    line = report()[-1].replace("anon-rss:100000kB", "anon-rss:1024kB").replace("shmem-rss:0kB", "shmem-rss:92160kB")
    kill = only(tmp_path, kernel(line), "oom_kill")
    assert "91 MiB with 90 MiB of shared memory" in kill["summary"]
    assert (kill["victim_anon_rss_bytes"], kill["victim_shmem_rss_bytes"]) == (1 << 20, 90 << 20)


def killed(**options):
    return {"pod.json": web_pod(last=ended("OOMKilled"), **options)}


@pytest.mark.parametrize(
    ("files", "said", "unsaid"),
    [
        (killed(), "Usually it is the container's 100 MiB limit; the node's memory", "the pod's limit"),
        (killed(containers={"app": {}}), "It has no memory limit now", "container's"),
        (killed(containers={"app": {}}, spec={"resources": {"limits": {"memory": "1Gi"}}}), "Usually it is the pod's limit", "no memory limit"),
        ({"cut.txt": CUT_AT_LIMITS}, "Usually it is the container's limit", "no memory limit"),
        (kernel(report()[0]), "the node's memory", "at a cgroup's limit"),
        (kernel(report()[0], " mem_cgroup_out_of_memory+0x137/0x160"), "at a cgroup's limit", "node's"),
        (kernel(report()[0], " ? mem_cgroup_out_of_memory+0x137/0x160"), "the node's memory", "at a cgroup's limit"),
        (kernel(*report()[:2]), "at a cgroup's limit", "node's"),
        (kernel(report()[-1].replace("adj:900", "adj:0")), "a service outside pods", "Usually"),
        (kernel(report()[0].replace("order=0", "order=-1"), "Mem-Info:"), "SysRq", "ran out"),
        (kernel("oom-kill:constraint=CONSTRAINT_CPUSET,nodemask=0,global_oom,task_memcg=/,task=a,pid=5,uid=0"), "NUMA", "n1 ran out"),
        (kernel(report()[0], "Mem-Info:", "Out of memory: system-wide panic_on_oom is enabled"), "panicked", "nothing to kill"),
        ({"pod.json": web_pod(last=ended("Error"))}, "a failed probe", "deletion"),
        ({"pod.json": web_pod(status={"phase": "Failed", "reason": "Evicted"})}, "short of memory", "storage limit"),
        ({"log": klog(REMOVING)}, "maximum image age", "a program"),
        ({"log": klog(f'[imageGCManager]: Removing image "sha256:{ID}" to free 1 bytes')}, "disk pressure", "age also"),
        ({"e.json": event("NodeShutdown", "Pod was rejected as the node is shutting down.")}, "shutting down", "Evicted"),
    ],
)  # fmt: skip
def test_no_cause_is_offered_that_the_evidence_rules_out(tmp_path, files, said, unsaid):
    (finding,) = findings_of(tmp_path, files)
    assert said in finding["summary"]
    assert unsaid not in finding["summary"]


def test_a_sandbox_is_not_called_a_container(tmp_path):
    messages = (f'TaskOOM event container_id:\\"{ID}\\"', f'StopPodSandbox for \\"{ID}\\"')
    log = "".join(
        journal(f'time="2026-03-01T10:00:00Z" level=info msg="{message}"', "containerd") for message in messages
    )
    assert f"pod sandbox {ID[:12]}" in only(tmp_path, {"log": log}, "oom_kill")["summary"]


def test_a_refused_deletion_is_not_called_a_lack_of_images(tmp_path):
    message = "wanted to free 900 bytes, but freed 0 bytes space with errors in image deletion: in use"
    (target,) = only(tmp_path, {"e.json": event("ImageGCFailed", message, node="n1")}, "image_gc")["details"]
    assert target["text"].endswith("freed nothing. The runtime refused at least one deletion")


def test_pressure_that_cost_no_pod_says_why(tmp_path):
    messages = (
        'attempting to reclaim" resourceName="memory"',
        'cannot evict a critical pod" pod="kube-system/etcd"',
        'unable to evict any pods from the node"',
    )
    log = "".join(klog(f'"Eviction manager: {message}', micros=at) for at, message in enumerate(messages))
    pressure = only(tmp_path, {"log": log}, "node_pressure")
    assert pressure["summary"].endswith("The kubelet found no pod that it may evict.")
    assert "kube-system/etcd" in pressure["details"][0]["text"]


@pytest.mark.parametrize(
    ("info", "command"),
    [
        ({}, "journalctl -u kubelet -u containerd "),
        ({"containerRuntimeVersion": "cri-o://1.30.1"}, "journalctl -u kubelet -u crio "),
        ({"containerRuntimeVersion": "docker://20.10.7"}, "journalctl -u kubelet -u docker "),
        ({"kubeletVersion": "v1.30.2+k3s1"}, "journalctl -u k3s -u k3s-agent "),
        ({"kubeletVersion": "v1.30.2+rke2r1", "containerRuntimeVersion": "containerd://1.7.17-k3s1"}, "cat /var/lib/rancher/rke2/"),
        ({"osImage": "Talos (v1.8.0)"}, "talosctl -n n1 logs kubelet"),
    ],
)  # fmt: skip
def test_the_command_for_a_kubelets_log_fits_the_node(tmp_path, info, command):
    deletion = only(tmp_path, {"log": klog(REMOVING), "node.json": node_n1(**info)}, "image_deletion")
    assert deletion["missing"][0]["command"].startswith(command)


def test_talos_is_not_asked_for_a_journal(tmp_path):
    kill = only(tmp_path, kernel(report()[0], "CPU: 1 PID: 5 Comm: java Not tainted 6.6.30-talos #1"), "oom_kill")
    assert [gap["command"] for gap in kill["missing"]] == ["talosctl -n n1 dmesg"]


def test_a_preemptor_known_by_its_uid_alone_comes_with_the_command_that_names_it(tmp_path):
    other = UID.replace("0", "9")
    eviction = only(tmp_path, {"e.json": event("Preempted", f"Preempted by pod {other} on node n1")}, "eviction")
    assert f"the pod with UID {other}" in eviction["summary"]
    assert eviction["missing"][0]["command"].endswith(f"| grep -F -e {other}")
