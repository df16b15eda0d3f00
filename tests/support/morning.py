"""Small pieces of evidence, all from one morning on node n1."""

import json

from support import analyze, flat, objects

UID = "00000001-1111-4222-8333-444455556666"
ID = "ab" * 32


def journal(message, program="kubelet", at="10:00:00", day=1):
    return f"2026-03-{day:02}T{at}+00:00 n1 {program}{'' if program == 'kernel' else '[9]'}: {message}\n"


def klog(message, at="10:00:00", micros=0, program="kubelet"):
    return journal(f"I0301 {at}.{micros:06} 9 eviction_manager.go:1] {message}", program, at)


def cycle(at="10:00:00"):
    """Return the kubelet's lines for one eviction of shop/web."""
    messages = (
        'attempting to reclaim" resourceName="memory"',
        'must evict pod(s) to reclaim" resourceName="memory"',
        'pods ranked for eviction" pods=["shop/web","shop/db"]',
        'pod is evicted successfully" pod="shop/web"',
        'pods evicted, waiting for pod to be cleaned up" pods=["shop/web"]',
    )
    return "".join(klog(f'"Eviction manager: {message}', at, micros) for micros, message in enumerate(messages))


def report(uid=UID, container=ID):
    """Return the lines of a kill at a container's limit of 100 MiB."""
    path = f"/kubepods/burstable/pod{uid}/{container}"
    return [
        "java invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=900",
        "memory: usage 102400kB, limit 102400kB, failcnt 1",
        f"Memory cgroup stats for {path}:",
        f"anon {99 << 20}",
        "[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name",
        "[    472]     0   472      565        1    28672        0           900 sh",
        "[    500]     0   500    50000    25000   290816        0           900 java",
        f"oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=x,mems_allowed=0,oom_memcg={path},task_memcg={path},task=java,pid=500,uid=0",
        "Memory cgroup out of memory: Killed process 500 (java) total-vm:200000kB, anon-rss:100000kB, file-rss:0kB, shmem-rss:0kB, UID:0 pgtables:284kB oom_score_adj:900",
    ]


def event(reason, message, at="10:00:00", uid=UID, node=None):
    about = {"kind": "Node", "name": node} if node else {"kind": "Pod", "name": "web", "namespace": "shop", "uid": uid}
    time = f"2026-03-01T{at}Z"
    return {"kind": "Event", "involvedObject": about, "reason": reason, "message": message, "lastTimestamp": time}


def ended(reason, code=137, at="10:00:00", container=ID):
    times = {"startedAt": "2026-03-01T08:00:00Z", "finishedAt": f"2026-03-01T{at}Z"}
    return {"terminated": {"reason": reason, "exitCode": code, "containerID": f"containerd://{container}"} | times}


def web_pod(name="web", uid=UID, node="n1", last=None, containers=None, spec=None, status=None, since="08:00:05"):
    """Return a bare pod that has run since early that morning. `containers` gives resources by container name."""
    containers = containers or {"app": {"limits": {"memory": "100Mi"}}}
    running = {"running": {"startedAt": f"2026-03-01T{since}Z"}}
    shown = {"name": "app", "containerID": f"containerd://{uid[:8] * 8}", "state": running, "lastState": last or {}}
    return objects.pod(
        name,
        kind=None,
        node=node,
        containers=[objects.container(key, image=key, resources=resources) for key, resources in containers.items()],
        status=status or {"phase": "Running", "containerStatuses": [shown]},
        metadata={"uid": uid, "creationTimestamp": "2026-03-01T08:00:00Z"},
        **(spec or {}),
    )


def node_n1(taints=(), **info):
    return objects.node("n1", memory=None, disk="1000Mi", taints=taints, **info)


def report_of(folder, files, *arguments):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return analyze(folder, *arguments)


def findings_of(folder, files, *arguments):
    return [flat(finding) for finding in report_of(folder, files, *arguments)["findings"]]
