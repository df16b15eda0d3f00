"""Each known pattern's signs and fix, in words."""

SIGNS = {
    "tiny-limit": ("the runtime's own setup was killed, so the container never ran"),
    "vpa-shrank-it": ("a VerticalPodAutoscaler set its limit"),
    "huge-file-limit": ("this program sizes a table by its limit on open files, and took gigabytes at once"),
    "tmpfs-outlives-restarts": ("files in a memory-backed emptyDir hold half its limit or more"),
    "dirty-cache": ("dirty page cache, not yet written to disk, held half the limit or more"),
    "runtime-blind-to-limit": (
        "its image holds a runtime too old to read cgroup v2's limits, and no flag sets its heap"
    ),
    "exec-probes": ("its probe's command held a quarter of the limit, or had piled up"),
    "worker-per-core": ("it ran about as many like processes as the node has cores, or a multiple"),
    "heap-crowds-limit": ("its heap may grow to four fifths of the limit or more"),
    "wal-replay": (
        "Prometheus dies again and again soon after starting, as it does while replaying its write-ahead log"
    ),
    "informer-cache": (
        "a controller dies again and again within two minutes of starting, as it does while listing what it watches"
    ),
    "limitrange-default": ("its limit is not its own, but the namespace's default"),
    "group-kill": ("the first victim was a child process, and the kernel then killed the whole container"),
    "no-reservation": ("the node reserves no memory for its own daemons, and ran out before any eviction"),
    "active-cache": ("its working set is twice its own memory or more, so most of it is page cache"),
    "low-requests": ("most pods on the node use more than they request, and none stands out"),
}
FIXES = {
    "huge-file-limit": (
        "If ulimit -n in the container prints about a billion, set LimitNOFILE=1048576 in the runtime's "
        "systemd unit, or run ulimit -n 1048576 before the program. More memory would only feed that table."
    ),
    "tmpfs-outlives-restarts": (
        "Give the memory-backed emptyDir a sizeLimit well under the memory limit, and delete the pod: its "
        "files outlive every restart of the container. Shrinking the heap would not help."
    ),
    "dirty-cache": (
        "Make the program sync as it writes, as dd oflag=direct or a periodic fsync does, or raise the "
        "limit. The heap is not the cause."
    ),
    "runtime-blind-to-limit": (
        "Set an absolute heap size, such as -Xmx or --max-old-space-size, to three quarters of the limit, or "
        "upgrade the runtime. It sizes its heap from the node's memory, so a percentage or a higher limit "
        "would not help."
    ),
    "exec-probes": (
        "Use a TCP or HTTP probe in place of the exec probe, whose command runs inside the container's limit."
    ),
    "worker-per-core": (
        "Pin the number of workers, such as nginx's worker_processes or WEB_CONCURRENCY. It follows the "
        "node's cores, so a larger node would outgrow any limit."
    ),
    "wal-replay": (
        "Keep the higher limit for two hours or more, until the log is compacted, and then cut the number of "
        "series. Deleting the wal folder also starts it, but loses the newest samples."
    ),
    "informer-cache": (
        "Its need grows with the objects in the cluster, so expect 2 to 4 times the old limit. To need less, "
        "narrow what it watches, by namespace or by label."
    ),
    "limitrange-default": (
        "Write a limit into its template, and into its init containers too: each container without one gets "
        "the LimitRange's default."
    ),
    "group-kill": (
        "If the container can outlive a child's death, cap that child, or set singleProcessOOMKill on the "
        "kubelet (1.32 and later), so that only the child dies."
    ),
    "no-reservation": (
        "Reserve memory on the node with kubeReserved and systemReserved, and raise evictionHard's "
        "memory.available, so that the kubelet evicts before the kernel kills."
    ),
    "active-cache": (
        "Set its memory request equal to its limit. The kernel then trims its page cache at that limit, and "
        "it is never over its request."
    ),
    "low-requests": (
        "Raise the requests of the pods on this node to what they use at their peaks, so that the scheduler "
        "spreads them."
    ),
}


def describe_signature(name: str) -> str:
    return f"It likely fits a known pattern: {SIGNS[name]}. More: `kube-inquest explain {name}`"
