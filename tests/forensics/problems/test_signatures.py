"""Each known signature, where it fires and where one sign is lacking."""

import json

import pytest
from support import analyze
from support.objects import HASH, MIB, container, evicted, killed, listing, node, pod

from forensics.problems.signatures import SIGNATURES

ID = "ab" * 32
UID = pod()["metadata"]["uid"]


def kill(*names, figures=("anon 260000000",), victim=-1, after=(), limit_mib=256, total_vm_mib=400):
    """Return the report of a kill at api-0's container's limit. The first name is the main process."""
    path, pid, pages = f"/kubepods/burstable/pod{UID}/{ID}", 100 + victim % len(names), limit_mib * 250 // len(names)
    lines = [
        f"{names[victim]} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=900",
        f"memory: usage {limit_mib << 10}kB, limit {limit_mib << 10}kB, failcnt 1",
        f"Memory cgroup stats for {path}:",
        *figures,
        "[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name",
        *(
            f"[    {at}]     0   {at}    90000    {pages}   290816        0           900 {it}"
            for at, it in enumerate(names, 100)
        ),
        f"oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=x,mems_allowed=0,oom_memcg={path},task_memcg={path},task={names[victim]},pid={pid},uid=0",
        f"Memory cgroup out of memory: Killed process {pid} ({names[victim]}) total-vm:{total_vm_mib << 10}kB, anon-rss:{pages * 4}kB, file-rss:0kB, shmem-rss:0kB, UID:0 pgtables:284kB oom_score_adj:900",
        *(line.format(path) for line in after),
    ]
    return "".join(f"2026-03-14T09:00:00+00:00 node-a kernel: {line}\n" for line in lines)


def victim(lived_s=1800, metadata=None, volumes=(), **fields):
    status = killed(fields.get("name", "app"), lived_s=lived_s)
    status["lastState"]["terminated"]["containerID"] = f"containerd://{ID}"
    own = {"phase": "Running", "containerStatuses": [status]}
    return pod(containers=[container(**fields)], status=own, metadata=metadata, volumes=list(volumes))


def with_cores(cores):
    shown = node()
    return shown | {"status": shown["status"] | {"capacity": {"cpu": str(cores), "memory": "4Gi"}}}


def reserving(mib):
    shown = node()
    return shown | {"status": shown["status"] | {"allocatable": {"memory": f"{4096 - mib}Mi"}}}


def statistics(*uses):
    pods = [
        {
            "podRef": shown["metadata"],
            "memory": {"workingSetBytes": used * MIB, "rssBytes": rss * MIB, "time": "2026-03-14T09:00:05Z"},
        }
        for shown, used, rss in uses
    ]
    memory = {"workingSetBytes": 4000 * MIB, "availableBytes": 96 * MIB, "time": "2026-03-14T09:00:05Z"}
    return json.dumps({"node": {"nodeName": "node-a", "memory": memory}, "pods": pods})


def cached(rss):
    replica = pod(f"api-{HASH}-ccccc", kind="Deployment", status={"phase": "Running"})
    return [pod(f"api-{HASH}-bbbbb", kind="Deployment", status=evicted(900)), replica, node()], statistics(
        (replica, 900, rss)
    )


def crowded(request):
    others = [
        pod(f"w{at}", kind=None, containers=[container(limit=None, request=request)], status={"phase": "Running"})
        for at in range(6)
    ]
    return [pod(status=evicted(500)), *others, node()], statistics(*((other, 550, 540) for other in others))


GROUP = ["Tasks in {} are going to be killed due to memory.oom.group set"]
GLOBAL = "2026-03-14T09:00:00+00:00 node-a kernel: Out of memory: Killed process 7 (app) total-vm:9000kB, anon-rss:8000kB, file-rss:0kB, shmem-rss:0kB, UID:0 pgtables:2kB oom_score_adj:999\n"
TMPFS = [{"name": "t", "emptyDir": {"medium": "Memory"}}]
PROBE = {"livenessProbe": {"exec": {"command": ["mongosh", "--eval", "x"]}}}
VPA = {"annotations": {"vpaUpdates": "Pod resources updated by api-vpa: container 0: memory request, memory limit"}}
DEFAULTED = {"annotations": {"kubernetes.io/limit-ranger": "LimitRanger plugin set: memory limit for container app"}}
# The objects and the text where it fires, and then where it must not.
EXAMPLES = {
    "tiny-limit": [
        ([victim(limit=f"{it}Mi", request=None)], kill("runc:[2:INIT]", figures=(), limit_mib=it)) for it in (6, 256)
    ],
    "vpa-shrank-it": [([victim(metadata=it)], kill("app")) for it in (VPA, None)],
    "huge-file-limit": [([victim()], kill("mysqld", total_vm_mib=it)) for it in (16_500, 900)],
    "tmpfs-outlives-restarts": [
        ([victim(volumes=TMPFS)], kill("app", figures=[f"anon {it}", f"shmem {260_000_000 - it}"]))
        for it in (9000, 250_000_000)
    ],
    "dirty-cache": [
        ([victim()], kill("app", figures=["anon 9000", "file 250000000", f"file_dirty {it}"]))
        for it in (240_000_000, 4096)
    ],
    "runtime-blind-to-limit": [
        ([victim(image=f"openjdk:{it}")], kill("java", after=GROUP)) for it in ("8u292", "8u402")
    ],
    "exec-probes": [([victim(**it)], kill("mongod", "mongosh", "mongosh")) for it in (PROBE, {})],
    "worker-per-core": [([victim(), with_cores(it)], kill(*["nginx"] * 33)) for it in (32, 4)],
    "heap-crowds-limit": [([victim(args=[f"-Xmx{it}m"])], kill("java")) for it in (240, 128)],
    "wal-replay": [([victim(it, name="prometheus")], "") for it in (200, 7200)],
    "informer-cache": [([victim(it, name="manager")], "") for it in (90, 7200)],
    "limitrange-default": [([victim(metadata=it)], kill("app")) for it in (DEFAULTED, None)],
    "group-kill": [([victim()], kill("server", "convert", victim=it, after=GROUP)) for it in (1, 0)],
    "no-reservation": [([reserving(it)], GLOBAL) for it in (100, 800)],
    "active-cache": [cached(100), cached(850)],
    "low-requests": [crowded("64Mi"), crowded("600Mi")],
}


@pytest.mark.parametrize("name", [signature.name for signature in SIGNATURES])
def test_it_fires_on_its_signs_and_only_then(name, tmp_path):
    fired = []
    for items, text in EXAMPLES[name]:
        (tmp_path / "objects.json").write_text(listing(*items))
        (tmp_path / "node.txt").write_text(text)
        problems = analyze(tmp_path)["problems"]
        assert problems
        fired.append(name in [problem["signature"] for problem in problems])
    assert fired == [True, False]
