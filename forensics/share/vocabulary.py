"""The words that may stay in a ticket, since Kubernetes, the kernel or a public platform prints them."""

import re
from functools import cache, lru_cache

from parsers.kubectl.tree import CONTAINER_REASONS
from parsers.logs import scan
from parsers.records.node_logs import Controller, Reason
from parsers.records.samples import Metric
from parsers.wordings import events, kernel, kubelet_config

_OTHER_WORDS = """
    pod pods podUID podID podName podNamespace containerName containerID imageID size usage highThreshold lowThreshold
    amountToFree resourceName gracePeriod exitCode node kubeletVersion runtimeHandler reason message name running
    Exit Code Reason Message Terminating deletionTimestamp Evicted OOMKilled StartOOMKilled Running Pending Succeeded
    Failed Guaranteed Burstable BestEffort DisruptionTarget DiskPressure MemoryPressure PIDPressure Ready True False
    Unknown NodeShutdown available inodesFree pid state lastState someState printf echo kubectl drain sha256 containerd
    docker cri o was using request is has larger consumption which exceeds its CONSTRAINT MEMCG NONE CPUSET POLICY
    nodemask null cpuset mems allowed inactive isolated unreclaimable huge dirty writeback bounce trying down evicted
    cancelled taint eviction a create EvictionThresholdMet Killing Unhealthy TaintManagerEviction ImageGCFailed
    KubeletConfiguration workingSetBytes usedBytes systemd cgroupfs true false unrelated images memory inodes
    nodefs liveness pages imagefs pids NoExecute NoSchedule PreferNoSchedule pagetables
    nodefsInodes imagefsInodes KiB MiB GiB out of range kind flags infra allocatableMemory cpu
    hard soft reached short unknown priority anon shmem sock image limits requests revision
    RestartingAllContainers CrashLoopBackOff ImagePullBackOff ErrImagePull DeadlineExceeded Resize Descheduled
    Underutilized Empty Consolidation Drifted Expired Unhealthy SIGKILL OutOfMemoryError heap Java
    du df overlay deleted logs writable layer empty dir free top var lib containers kubelet rancher
    JAVA TOOL OPTIONS JDK OPTS NODE GOMEMLIMIT arguments
    LowNodeUtilization HighNodeUtilization RemoveDuplicates PodLifeTime RemoveFailedPods RemovePodsHavingTooManyRestarts
    RemovePodsViolatingNodeAffinity RemovePodsViolatingNodeTaints RemovePodsViolatingInterPodAntiAffinity
    RemovePodsViolatingTopologySpreadConstraint
"""
_PLATFORM_WORDS = """
    v eks gke k s rke el amzn generic aws azure gcp cloud amd arm aarch x deb rc containerd docker cri o rhaos uek
    ubuntu debian gnu linux lts amazon red hat enterprise coreos centos rocky alma almalinux oracle suse flatcar talos
    bottlerocket container optimized os from google mariner cbl bookworm trixie bullseye gce openstack vsphere kind
    digitalocean hcloud linode
""".split()


@cache
def _vocabulary() -> frozenset[str]:
    """Return the words that Kubernetes and the kernel themselves print."""
    patterns = " ".join(wording.pattern for wording in (*scan.WORDINGS, *kernel.BODY, *events.NOTICES))
    patterns = re.sub(r"\[(\w)(\w)\](\w+)", r"\1\3 \2\3", re.sub(r"\?P<\w+>|\\[a-zA-Z]", " ", patterns))
    known = (
        *kubelet_config.SCALARS,
        *kubelet_config.MAPS,
        *kubelet_config.SIGNALS,
        *CONTAINER_REASONS,
        *events.BY_REASON,
        *Controller,
        *Reason,
        *Metric,
    )
    return frozenset(re.findall("[A-Za-z]+", f"{patterns} {_OTHER_WORDS} {' '.join(known)}"))


@lru_cache(maxsize=1 << 14)
def is_known(text: str) -> bool:
    """Return whether text holds only such words, and no number long enough to identify anything."""
    if not text.isascii() or not text.isprintable() or re.search(r"\d{3}", text.replace("sha256", "")):
        return False
    return _vocabulary().issuperset(re.findall("[A-Za-z]+", text))


def public_version(text: str) -> str | None:
    """Return a version up to its first word that is no public platform's."""
    words = re.finditer(r"[^\W\d_]+|\d{7,}|[^\x20-\x7e]", text)
    end = next((found.start() for found in words if found[0].lower() not in _PLATFORM_WORDS), len(text))
    return text[:end].rstrip(" (-+.~_") or None
